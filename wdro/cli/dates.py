"""Read a table's dates, so that the filter can keep what the calendar explains."""

from __future__ import annotations

import re
import warnings

import pandas as pd

from wdro.cli import cells, remark
from wdro.cli.table import Table

DATE_LIKE = re.compile(r"(?=.*\d{4}|\d+[-./]\w+[-./]\d+)(\d{8}$|.*\w[-./ ,]+\w)")  # 20240131, 31.1.24, Jan 2024
SERIAL_DAYS = (10_000, 100_000)  # Spreadsheets count days from 1899; these are the years 1927 to 2173.
YEAR_FIRST, ISO = re.compile(r"\d{4}"), re.compile(r"\d{4}-\d")


def of_rows(source: Table, rows: pd.Index) -> pd.DatetimeIndex | None:
    """What the file's first column of dates holds for some data rows, if it has one and the filter is to run."""
    ignored = source.find(source.options.ignore)
    for name in source.raw.columns if source.options.contamination else ():
        if name in ignored or (name in source.numbers and cells.key(name) != "date"):
            continue
        column = source.raw[name][rows]
        filled = column[cells.filled(column)]
        if name in source.numbers and (days := source.numbers[name][filled.index]).between(*SERIAL_DAYS).all():
            filled = pd.to_datetime(days, unit="D", origin="1899-12-30")
        if not len(filled) or not (cells.key(name) == "date" or DATE_LIKE.match(cells.text(filled.iloc[0]))):
            continue
        if (dates := _read(filled)) is not None:
            return pd.DatetimeIndex(dates.reindex(rows)).tz_localize(None)
    return None


def _read(column: pd.Series) -> pd.Series | None:
    """The dates in a column, or None. Where the day or the month may come first, the order of the rows decides."""
    if column.dtype.kind == "M":
        return column
    words = column.astype(object).map(cells.text)
    orders = [False] if YEAR_FIRST.match(words.iloc[0]) else [False, True]
    orders = orders if DATE_LIKE.match(words.iloc[0]) else []
    readings = [dates for day_first in orders if (dates := _parsed(words, day_first)) is not None]
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        readings = [dates for dates in readings if dates.is_monotonic_increasing or dates.is_monotonic_decreasing]
        if len(readings) != 1:
            doubt = f"in {column.name!r}, either the day or the month may come first, as in {words.iloc[0]!r}"
            remark(f"{doubt}, so the filter ignores the calendar; write the dates as 2024-01-31")
            return None
    if not readings and cells.key(str(column.name)) == "date":
        remark(
            f"{column.name!r} does not hold dates of one form, such as 2024-01-31, so the filter ignores the calendar"
        )
    return readings[0] if readings else None


def _parsed(words: pd.Series, day_first: bool) -> pd.Series | None:
    local = words.str.replace(r"(?<=:\d\d)(\.\d+)?\s*(Z|[+-]\d\d:?\d\d)$", "", regex=True)  # The offset is dropped.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # pandas remarks on the form that it infers.
        try:
            return pd.to_datetime(local, dayfirst=day_first, format="ISO8601" if ISO.match(local.iloc[0]) else None)
        except (ValueError, OverflowError):
            return None
