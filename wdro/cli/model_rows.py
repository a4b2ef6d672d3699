"""From a table to the filtered rows of a model: a column for each item, dates, and returns in place of prices."""

from __future__ import annotations

import argparse
import inspect

import wdro
from wdro.cli import dates, gaps, keep, long_table, model_options, options, remark
from wdro.cli.table import Table
from wdro.models import _prices
from wdro.studies.methods import Model


def filtered(source: Table, model: Model, *, in_time: bool = False) -> wdro.Filtered:
    """The rows carry their dates, by which the filter finds seasons and, if `in_time`, a study splits them."""
    arguments = source.options
    is_portfolio = arguments.function is wdro.models.portfolio
    prices = model_options.settings(arguments).get("prices") if is_portfolio else False
    calendar = dates.read(source, for_order=in_time or bool(prices))
    vouched = keep.vouched(source)
    if (arguments.by or not _predicts(arguments)) and (found := long_table.layout(source, calendar)):
        table, periods = long_table.widened(source, found, calendar)
        vouched = None if vouched is None else vouched.groupby(periods).any()
    else:
        table = gaps.complete(source, source.numeric(besides=calendar.besides(source)))
    rows = wdro.Samples(table)
    rows.dates = calendar.of(table.index)
    if in_time and rows.dates is not None and rows.dates.hasnans:
        place = source.place(table.index[rows.dates.isna()][0], str(calendar.column))
        raise ValueError(f"{place} is empty, but rolling splits need a date for each row")
    if prices:
        rows = _prices.returns_of(rows)
        order = "in the order of the file" if rows.dates is None else "in the order of their dates"
        remark(f"turned {len(table):,} rows of prices into {len(rows):,} rows of returns, {order}")
    elif prices is None and (doubt := _prices.why_prices(rows)):
        cures = "--prices to turn prices into returns, --no-prices if these are returns, or --ignore if it is no asset"
        raise ValueError(f"{source.path}: {doubt}; give {cures}")
    return options.training(arguments, model, rows, vouched).filtered


def _predicts(arguments: argparse.Namespace) -> bool:
    """Whether the model's columns are features and targets, for which the rows of several items are rightly pooled."""
    return arguments.function is wdro.models.svm or "targets" in inspect.signature(arguments.function).parameters
