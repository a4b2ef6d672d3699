"""Read a CSV, Excel or Parquet file as a grid of cells, indexed by the row numbers that a spreadsheet shows.

Each format imports its own library, since a command should not wait for the others.
"""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wdro import data
from wdro.cli import cells

EXAMPLES = {"example:restaurant": data.RESTAURANT}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
DELIMITERS = [",", ";", "\t", "|"]
ONE_COLUMN = "\x1f"  # a delimiter that no line holds
SNIFFED_CHARACTERS, SNIFFED_LINES = 50_000, 200


def locate(name: str) -> Path:
    return EXAMPLES.get(name, Path(name))


def read_delimited(path: Path, encoding: str, delimiter: str | None) -> tuple[pd.DataFrame, str]:
    """The cells, all as text, and the delimiter between them."""
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff").replace("\0", " ")  # Some exports pad so.
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"not {encoding} text ({error}); name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    delimiter = delimiter or _sniff(text)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return _grid(list(map(tuple, rows))), delimiter
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num}: {error}; check the quotes up to there, or give --delimiter") from None


def read_sheet(path: Path, sheet: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The cells of the named or else the first sheet, and the names of all the sheets. An error is its text."""
    import python_calamine

    try:
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
        if sheet not in (None, *book.sheet_names):
            raise ValueError(f"no sheet is named {sheet!r}; --sheet takes one of {book.sheet_names}")
        page = book.get_sheet_by_name(sheet or book.sheet_names[0], load_merged_cells=False)
        stored = page.to_python(skip_empty_area=False, preserve_errors=True)
    except python_calamine.CalamineError as error:
        raise ValueError(f"not a readable workbook ({error})") from None
    rows = [[cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in row] for row in stored]
    return _grid(rows), book.sheet_names


def read_parquet(path: Path) -> tuple[pd.DataFrame, list[str], Any]:
    """The typed columns under their own names, the names of those that are a pandas index, and the Arrow table."""
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:  # Given a name, Arrow would also take it for a folder or an address.
            stored = pyarrow.parquet.ParquetFile(file).read()
        layout = stored.schema.pandas_metadata or {}
        kinds = {column.get("field_name"): column["numpy_type"] for column in layout.get("columns", [])}
        columns = [_series(stored.column(at), kinds.get(name, "")) for at, name in enumerate(stored.column_names)]
    except pyarrow.ArrowException as error:
        raise ValueError(f"not a readable Parquet file ({str(error).splitlines()[0]})") from None
    table = pd.DataFrame(dict(enumerate(columns))).set_axis(stored.column_names, axis=1)
    indexes = []
    for index in layout.get("index_columns", []):
        if isinstance(index, str):
            indexes.append(index)
            continue
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])  # A range is stored so.
        if name is not None and name not in table and len(labels) == len(table):
            table.insert(0, str(name), labels)
            indexes.append(str(name))
    return table.set_axis(table.index + 1), indexes, stored


def _series(column: Any, pandas_type: str = "") -> pd.Series:
    """An Arrow column with every digit and time zone. Bytes become hexadecimal text, and lists and records JSON."""
    from pyarrow import types

    if pandas_type.startswith("period["):  # pandas stores a period as a count from 1970.
        counts = column.cast("int64").fill_null(pd.NaT.value).to_numpy()
        return pd.Series(pd.arrays.PeriodArray(counts, dtype=pd.PeriodDtype(pandas_type)).to_timestamp())
    if types.is_dictionary(kind := column.type):
        return _series(column.cast(kind.value_type))
    if types.is_time(kind):
        return _series(column.cast("string"))
    if types.is_integer(kind):
        return pd.Series(column.to_pandas(types_mapper=pd.ArrowDtype))
    if types.is_floating(kind) or types.is_temporal(kind):
        return pd.Series(column.to_pandas(date_as_object=False))
    return pd.Series(list(map(_flat, column.to_pylist())), dtype=object)


def _flat(cell: object) -> object:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=lambda part: cells.text(_flat(part)))
    return f"0x{cell.hex()}" if isinstance(cell, bytes) else cell


def _sniff(text: str) -> str:
    import clevercsv

    lines = io.StringIO(text[:SNIFFED_CHARACTERS], newline=None).readlines()  # Any line end becomes a newline.
    if len(text) > SNIFFED_CHARACTERS and len(lines) > 1:
        lines.pop()  # It may have been cut.
    sample = "".join(lines[:SNIFFED_LINES])
    if (dialect := clevercsv.Sniffer().sniff(sample, delimiters=DELIMITERS)) is None:
        raise ValueError("cannot tell what separates its columns; give --delimiter")
    return dialect.delimiter or ONE_COLUMN


def _grid(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)
