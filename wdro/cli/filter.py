"""`wdro filter FILE`."""

from __future__ import annotations

import argparse
import warnings

import numpy as np
import pandas as pd

import wdro
from wdro.checks import Array, Mask, Rows
from wdro.cli import cells, copying, dates, describe, gaps, keep, long_table, options, output, remark, table

ROWS_PER_ITEM = 20  # With fewer rows than this, an item's own outliers can hardly be told from its spread.


def add_arguments(parser: argparse.ArgumentParser, words: list[str]) -> None:
    options.add_arguments(parser)
    options.add_scale(parser)
    written = "write the table with `score` and `kept` columns, as .csv, .tsv, .xlsx or .parquet"
    parser.add_argument("--output", "-o", type=output.table_path, metavar="FILE", help=written)
    long_table.add_arguments(parser, for_model=False)
    table.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    output.check_targets([arguments.output], [arguments.file])
    source = options.read(arguments)
    copying.check_room(arguments.output, source, added=2)
    calendar, vouched = dates.read(source), keep.vouched(source)
    items, used = _items(source, calendar)
    rows = wdro.Samples(gaps.complete(source, source.numeric(besides=[*used, *calendar.besides(source)])))
    rows.dates = calendar.of(rows.index)
    if items is None:
        data = options.training(arguments, None, rows, vouched).filtered
        kept, scores, removed = data.kept, data.scores, describe.removals(data, source)
    else:
        kept, scores, removed = _by_item(source, rows, items[rows.index], vouched)
    flags = pd.DataFrame({"score": scores, "kept": kept}, rows.index)
    if arguments.output:
        copying.write(arguments.output, source, flags)
    listed = {"scores": output.records(flags.reset_index(names="row")) if arguments.json else None}
    output.show(arguments, removed, (listed, ""))


def _items(source: table.Table, calendar: dates.Calendar) -> tuple[pd.Series | None, list[str | None]]:
    """Each row's item, if the items of a long table are to be filtered apart, and the columns that lay it out."""
    if (found := long_table.layout(source, calendar)) is None:
        return None, []
    items, (apart, pooled) = cells.one_spelling(long_table.item_names(source, found)), found.options()
    if not source.options.by:
        if found.period is None and (codes := [name for name in found.items if name in source.measures()]):
            remark(f"took {codes[0]!r} for a quantity; if it names the items, {apart} filters each on its own")
            return None, []
        if items.value_counts().median() < ROWS_PER_ITEM:
            remark(f"filtered the items of a long table together, since each has few rows; {apart} keeps them apart")
            return None, []
        remark(f"filtered each of the {items.nunique():,} items of a long table on its own; {pooled} pools them")
    return items, [*found.items, found.period]


def _by_item(
    source: table.Table, rows: wdro.Samples, items: pd.Series, vouched: pd.Series | None
) -> tuple[Mask, Array, output.Part]:
    kept, scores = np.ones(len(rows), bool), np.zeros(len(rows))
    parts: dict[object, tuple[Rows, wdro.Filtered]] = {}
    for item, positions in items.groupby(items, sort=False).indices.items():
        own = np.asarray(positions)
        with warnings.catch_warnings(record=True, action="always") as caught:
            data = options.training(source.options, None, rows.take(own), vouched).filtered
        for warning in caught:
            warnings.warn(f"{item}: {warning.message}", warning.category, stacklevel=1)
        kept[own], scores[own], parts[item] = data.kept, data.scores, (own, data)

    def explain(row: int) -> pd.DataFrame:
        own, data = parts[item := items.iloc[row]]
        odd: pd.DataFrame = data.explain(int(own.searchsorted(row)))
        return odd.rename(index=lambda name: f"{name} of {item}")

    removal = wdro.Removal.of(rows, kept, targets=0, labels=False)
    return kept, scores, describe.removed_of(kept, scores, explain, removal, rows.index, source)
