"""Recognise a long table, which has a row for each period and item, and give each of its items a column."""

from __future__ import annotations

import argparse
import itertools
import re
from dataclasses import dataclass

import pandas as pd

from wdro.cli import cells, gaps, remark
from wdro.cli.dates import Calendar
from wdro.cli.table import Table, are_whole, listed

ITEM = re.compile(r"(item|product|sku|article|ticker|symbol|asset|variable)([ _-]?(id|name|code|no|number))?")
PERIOD = re.compile(r"period|scenario|time|hour|day|weekday|week|month|quarter|year")
ROWS_PER_PERIOD = 1.5  # A column tells a period's rows apart if it takes this many values there, on average.
FULL_GRID = 0.9  # Numbers are the codes of items only if they fill this share of the grid of periods and items.


def add_arguments(parser: argparse.ArgumentParser, *, for_model: bool) -> None:
    add = parser.add_argument_group("a long table, with a row for each period and item").add_argument
    use = "each item gets a column, with its total in each period" if for_model else "each item is filtered on its own"
    add("--by", nargs="+", metavar="NAME", help=f"the columns that name the item; {use}")
    add("--period", metavar="NAME", help="the column that names the period (default: the dates)")
    if for_model:
        add("--absent", choices=("zero", "skip"), help="where an item has no row: count 0, or leave the period out")


@dataclass(frozen=True)
class Layout:
    """The columns that name a row's item and its period, and whether the table could be meant in another way."""

    items: list[str]
    period: str | None
    is_certain: bool

    def options(self) -> tuple[str, str]:
        """The options that keep the items apart, and that pool them."""
        names = " ".join(map(repr, self.items))
        return f"--by {names}", f"--ignore {names}"


def layout(source: Table, calendar: Calendar) -> Layout | None:
    """The layout that the options give, or else the one that the table seems to have; None for a wide table."""
    told, measures = source.options, source.measures()
    stated = source.find(told.by or [])
    periods = _period_columns(source, calendar, stated)
    period = periods[0] if periods else None
    if stated:
        return Layout(stated, period, True)
    when = None if period is None else _periods(source, period, calendar)
    is_dated = bool(told.period) or period == calendar.column
    if when is not None and ROWS_PER_PERIOD * when.nunique() > len(when):
        when = None  # Periods hardly repeat, so only its name can mark a column of items.
        period = None if period in measures and not is_dated else period  # Such a "time" may be a duration.
    taken = {*periods, *(measures if told.columns or len(measures) == 1 else ())}
    items = [name for name in source.unignored() if name not in taken and _names_items(source, name, when)]
    if keys := [name for name in items if when is not None and _pairs(when, source.words(name)) == len(when)]:
        key = min(keys, key=lambda name: (not _is_item(name), name in source.numbers))
        is_plain = _is_item(key) or (period == calendar.column and not _is_quantity(source, key))
        return Layout([key], period, is_plain and len(set(measures) - {key, period}) == 1)
    if when is not None and period is not None and not is_dated and not _is_log(source, period):
        items = [name for name in items if _is_item(name) or 2 * _pairs(when, source.words(name)) > len(when)]
    return Layout(items, period, False) if items else None


def item_names(source: Table, found: Layout) -> pd.Series:
    first, *others = (source.words(name) for name in found.items)
    return first.str.cat(pd.concat(others, axis=1), sep=" / ") if others else first


def widened(source: Table, found: Layout, calendar: Calendar) -> tuple[pd.DataFrame, pd.Series]:
    """A row for each period, under the number of its first data row, and that number for each data row."""
    values = source.numeric(besides=[*found.items, found.period, calendar.column])
    apart, pooled = found.options()
    several = values.shape[1] > 1 and not source.options.columns
    if several or not found.is_certain:
        choice = f" --columns NAME, with one of {listed(map(repr, values))}," * several
        raise ValueError(
            f"{source.path} seems to be a long table, whose rows belong to different items; give {apart}{choice} "
            f"for a column for each item, or {pooled} to pool the rows"
        )
    for name in filter(None, [*found.items, found.period]):
        if (blank := source.columns([name], [])[name].isna()).any():
            place = source.place(blank.index[blank][0], name)
            raise ValueError(f"{place} is empty, but each row of a long table needs its item and its period")
    items = item_names(source, found)
    when = _periods(source, found.period, calendar) if found.period else _turns(source, cells.one_spelling(items))
    if _pairs(when, alike := cells.one_spelling(items)) == _pairs(when, items):  # Else the case tells items apart.
        items = alike
    first = pd.Series(source.raw.index, source.raw.index).groupby(when).transform("first")
    groups = values.groupby([first.rename("period"), items.rename("item")], sort=False)
    totals = groups.sum().where(groups.count().eq(groups.size(), axis=0))  # An empty cell leaves the total unknown.
    is_absent = groups.size().unstack().isna()
    _require_rule_for_absent(source, is_absent)
    order = list(items.unique())
    wide = {
        item if values.shape[1] == 1 else f"{item} / {name}": column
        for name in values.columns
        for item, column in _grid(totals[name], is_absent, source.options.absent)[order].items()
    }
    added = f", and added up the rows that share both ({len(values):,} in all)" * (len(totals) < len(values))
    shape = f"{len(order):,} items by {listed(map(repr, found.items))} in {len(is_absent):,} periods"
    remark(f"read a long table of {shape}{added}; a period has the number of its first row")
    cure = (
        "give --absent zero" if is_absent.any(axis=None) and source.options.absent == "skip" else "delete their items"
    )
    return gaps.complete(source, pd.DataFrame(wide).rename_axis(None), cure), first


def _grid(totals: pd.Series, is_absent: pd.DataFrame, rule: str | None) -> pd.DataFrame:
    grid = totals.unstack()
    return grid.mask(is_absent, 0.0) if rule == "zero" else grid


def _require_rule_for_absent(source: Table, is_absent: pd.DataFrame) -> None:
    """A day without a row may have had no sales or no record, and the two lead to different orders."""
    if not source.options.absent and (counts := is_absent.sum()).any():
        raise ValueError(
            f"{source.path} is a long table, in which {counts.idxmax()!r} has no row in {counts.max():,} of "
            f"{len(is_absent):,} periods; give --absent zero if no row means 0, or --absent skip to leave such "
            "periods out, or correct the name if it is misspelled"
        )


def _period_columns(source: Table, calendar: Calendar, items: list[str]) -> list[str]:
    """The columns that may name the period, with the likeliest first."""
    names, told = source.unignored(), source.options.period
    periods = source.find([told]) if told else [calendar.column] if calendar.column else []
    named = [name for name in names if PERIOD.fullmatch(cells.key(name)) and name not in items]
    return periods + named or [name for name in _crossed(source, names) if name not in items]


def _is_log(source: Table, period: str) -> bool:
    """Whether a table may list sales one by one. The days of any other also share a month and differ in weather."""
    is_in_order = period not in source.numbers or source.numbers[period].is_monotonic_increasing
    return is_in_order and len(set(source.measures()) - {period}) == 1


def _crossed(source: Table, names: list[str]) -> list[str]:
    """Of three columns, the one whose many values each meet every one of a few words once, as periods meet items."""
    if len(names) != 3 or all(_is_quantity(source, name) for name in names):
        return []
    counts = {name: source.raw[name].nunique() for name in names}
    for period, item in itertools.permutations(names, 2):
        is_grid = 2 <= counts[item] < counts[period] and counts[item] * counts[period] == len(source.raw)
        if is_grid and not _is_item(period) and _pairs(source.raw[period], source.raw[item]) == len(source.raw):
            return [period]
    return []


def _periods(source: Table, name: str, calendar: Calendar) -> pd.Series:
    """A number for each row's period."""
    times = calendar.times if name == calendar.column else None
    labels = source.words(name) if times is None or times.hasnans else times
    return pd.Series(pd.factorize(labels)[0], source.raw.index)


def _turns(source: Table, items: pd.Series) -> pd.Series:
    """Without a column of periods, the first row of each item makes the first period, and so on."""
    if items.value_counts().nunique() > 1:
        raise ValueError(f"the items of {source.path} differ in their number of rows; name the periods with --period")
    return items.groupby(items).cumcount()


def _names_items(source: Table, name: str, when: pd.Series | None) -> bool:
    if when is None and not _is_item(name):
        return False
    values = source.numbers[name] if name in source.numbers else source.words(name)
    if not 2 <= (count := values.nunique()) <= len(values) / 2:
        return False
    if _is_quantity(source, name) and not are_whole(values):
        return False
    if when is None or _is_item(name):
        return True
    pairs, periods = _pairs(when, values), when.nunique()
    if _is_quantity(source, name):
        return pairs == len(values) >= FULL_GRID * periods * count
    return pairs >= ROWS_PER_PERIOD * periods


def _is_quantity(source: Table, name: str) -> bool:
    return name in source.numbers and name not in source.labels


def _is_item(name: str) -> bool:
    return bool(ITEM.fullmatch(cells.key(name)))


def _pairs(when: pd.Series, items: pd.Series) -> int:
    return len(pd.DataFrame({"period": when, "item": items}).drop_duplicates())
