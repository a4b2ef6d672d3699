"""Read a CSV, Excel or Parquet file as a grid of cells, indexed by the row numbers that a spreadsheet shows.

Each format imports its own library, since a command should not wait for the others.
"""

from __future__ import annotations

import csv
import glob
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wdro import data

EXAMPLES = {"example:restaurant": data.RESTAURANT}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
DELIMITERS = [",", ";", "\t", "|"]
ONE_COLUMN = "\x1f"  # a delimiter that no line holds
SNIFFED = 50_000  # characters


def locate(name: str) -> Path:
    return EXAMPLES.get(name, Path(name))


def read_delimited(path: Path, encoding: str, delimiter: str | None) -> tuple[pd.DataFrame, str]:
    """The cells, all as text, and the delimiter between them."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff").replace("\0", " ")  # fixed-width exports pad so
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"not {encoding} text ({error}); name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    delimiter = delimiter or _sniff(text)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return _grid(list(map(tuple, rows))), delimiter
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num}: {error}; check the quotes up to there, or give --delimiter") from None


def read_sheet(path: Path, sheet: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The cells of the named or else the first sheet, and the names of all the sheets."""
    import python_calamine

    try:
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
        if sheet not in (None, *book.sheet_names):
            raise ValueError(f"no sheet is named {sheet!r}; --sheet takes one of {book.sheet_names}")
        cells = book.get_sheet_by_name(sheet or book.sheet_names[0]).to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise ValueError(f"not a readable workbook ({error})") from None
    return _grid(cells), book.sheet_names


def read_parquet(path: Path) -> pd.DataFrame:
    """The typed columns, under their own names."""
    import duckdb

    path.open("rb").close()  # a missing file is reported as for any other format
    try:
        with duckdb.connect() as reader:
            table: pd.DataFrame = reader.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False).df()
    except duckdb.Error as error:
        raise ValueError(f"not a readable Parquet file ({str(error).splitlines()[0]})") from None
    for name in table.columns[table.dtypes == np.dtype(object)]:  # lists and records count as text
        table[name] = table[name].map(str, na_action="ignore")
    return table.drop(columns="__index_level_0__", errors="ignore").set_axis(table.index + 1)  # pandas's own


def _sniff(text: str) -> str:
    import clevercsv

    sample = text if len(text) <= SNIFFED else text[: text.rfind("\n", 0, SNIFFED) + 1] or text[:SNIFFED]
    if (dialect := clevercsv.Sniffer().sniff(sample, delimiters=DELIMITERS)) is None:
        raise ValueError("cannot tell what separates its columns; give --delimiter")
    return dialect.delimiter or ONE_COLUMN


def _grid(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)
