"""Read a table's dates, for the filter's calendar and for the order of the rows in time."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass

import pandas as pd

from wdro.cli import cells, remark
from wdro.cli.table import READABLE, Table, spells_days, title

DATE_LIKE = re.compile(r"(?=.*\d{4}|\d+[-./]\w+[-./]\d+)(\d{8}$|.*\w[-./ ,]+\w)")  # 20240131, 31.1.24, Jan 2024
SERIAL_DAYS = (10_000, 100_000)  # Spreadsheets count days from 1899; these are the years 1927 to 2173.
YEAR_FIRST, ISO = re.compile(r"\d{4}"), re.compile(r"\d{4}-\d")


@dataclass(frozen=True)
class Calendar:
    """The column that dates the rows, and the local time of each data row if that column could be read."""

    column: str | None = None
    times: pd.Series | None = None

    def of(self, rows: pd.Index) -> pd.DatetimeIndex | None:
        return None if self.times is None else pd.DatetimeIndex(self.times[rows])

    def besides(self, source: Table) -> list[str | None]:
        """The column that serves as the rows' dates and not as data, which it is only if --columns names it."""
        return [] if self.times is None or source.options.columns else [self.column]


def read(source: Table, *, for_order: bool = False) -> Calendar:
    """The file's first column of dates. Where the order in time matters, one that leaves it in doubt is an error."""
    unreadable = None
    for name in source.unignored():
        is_named = cells.key(name) == "date"
        if name in source.numbers and not is_named and not spells_days(source.numbers[name]):
            continue
        if (column := source.raw[name]).dtype.kind == "M":
            return Calendar(name, column.dt.tz_localize(None))
        if name in source.numbers and (days := source.numbers[name]).dropna().between(*SERIAL_DAYS).all():
            return Calendar(name, pd.to_datetime(days, unit="D", origin="1899-12-30"))
        if not is_named and not any(DATE_LIKE.match(cells.text(cell)) for cell in column[cells.filled(column)][:1]):
            continue
        words = source.words(name)
        distinct = pd.Series([word for word in words.unique() if word not in ("", "NA")], dtype=object)
        readings = _readings(distinct, source.options.date_order)
        if len(readings) == 1:
            times = pd.Series(readings[0].set_axis(distinct).reindex(words).array, words.index)
            if len(odd := words[words.isin(distinct[readings[0].isna()])]):
                fault = f"{source.place(odd.index[0], name)}: {odd.iloc[0]!r} is not a date like the others"
                if for_order:
                    raise ValueError(f"{fault}, so its place in time is unknown; correct it")
                remark(f"{fault}; the filter has no date for {len(odd):,} of {len(words):,} rows")
            return Calendar(name, times)
        if readings:
            doubt = f"in {title(name)}, either the day or the month may come first, as in {distinct[0]!r}"
            is_in_order = all(dates.is_monotonic_increasing for dates in readings)
            cure = "give --date-order day-first or month-first"
            return _unread(source, name, doubt, cure, is_needed=for_order and not is_in_order)
        unreadable = name if is_named else unreadable
    if unreadable is None:
        return Calendar()
    doubt = f"{unreadable!r} does not hold dates of one form, such as 2024-01-31"
    cure = f"correct it, or give --ignore {unreadable!r} to take the rows in the order of the file"
    return _unread(source, unreadable, doubt, cure, is_needed=for_order)


def _unread(source: Table, name: str, doubt: str, cure: str, *, is_needed: bool) -> Calendar:
    if is_needed:
        raise ValueError(f"{source.path}: {doubt}, so the order of the rows in time is unknown; {cure}")
    if source.options.contamination:
        remark(f"{doubt}, so the filter ignores the calendar; {cure}")
    return Calendar(name)


def _readings(words: pd.Series, order: str | None) -> list[pd.Series]:
    """The ways to read some words as dates. Where the day or the month may come first, their order may decide."""
    if words.empty or not DATE_LIKE.match(words[0]):
        return []
    orders = [False] if YEAR_FIRST.match(words[0]) else [order == "day-first"] if order else [False, True]
    readings = [dates for day_first in orders if (dates := _parsed(words, day_first)) is not None]
    most = max([READABLE * len(words), *(dates.count() for dates in readings)])
    readings = [dates for dates in readings if dates.count() >= most]
    if len(readings) < 2 or readings[0].equals(readings[1]):
        return readings[:1]
    in_order = [
        dates for dates in readings if any(each.dropna().is_monotonic_increasing for each in (dates, dates[::-1]))
    ]
    return in_order or readings


def _parsed(words: pd.Series, day_first: bool) -> pd.Series | None:
    local = words.str.replace(r":(\d\d)(\.\d+)?\s*(Z|[+-]\d\d:?\d\d)$", r":\1", regex=True)  # The offset goes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # pandas remarks on the form that it infers.
        try:
            form = "ISO8601" if ISO.match(local.iloc[0]) else None
            return pd.to_datetime(local, dayfirst=day_first, format=form, errors="coerce").dt.tz_localize(None)
        except (ValueError, OverflowError):
            return None
