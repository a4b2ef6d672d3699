"""Write a table as CSV, as a workbook or as Parquet, with text staying text and numbers keeping every digit."""

from __future__ import annotations

import datetime
import json
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from wdro.cli import cells
from wdro.cli.header import UNNAMED_INDEX

FORMAT_VERSION = 1
FORMULA_STARTS = tuple("=+-@\t\r＝＋－＠")  # A spreadsheet runs a cell that starts so, unless it is a number.
REFERENCE = re.compile(r"[^\d]*[^\W\d]")  # Letters before the digits may name a cell, as in -R$5.
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH, SHEET_DIGITS = 1_048_576, 16_384, 32_767, 15  # Excel's limits
FIRST_DAY = datetime.datetime(1900, 3, 1)  # Spreadsheets disagree on the days before this one.
OTHER_FORMAT = "write .csv or .parquet instead"


def write_text(table: pd.DataFrame, path: Path) -> None:
    def inert(cell: object) -> str:
        if not isinstance(cell, str):
            return cells.text(cell)
        is_run = cell.startswith(FORMULA_STARTS) and (REFERENCE.match(cell) or math.isnan(cells.number(cell, ".")))
        return f"'{cell}" if is_run else cell

    table = pd.DataFrame({name: own.map(inert) if own.dtype.kind == "O" else own for name, own in table.items()})
    titles = [inert(_title(name)) for name in table.columns]
    words = [titles, *(column.tolist() for _, column in table.items() if column.dtype.kind == "O")]
    end = "\r\n" if any("\r" in "".join(each) for each in words) else None  # Only then is a carriage return quoted.
    table.to_csv(path, index=False, header=titles, sep="\t" if path.suffix == ".tsv" else ",", lineterminator=end)


def write_parquet(table: pd.DataFrame, path: Path, stored: Any = None) -> None:
    """Write the table's columns, after those of an Arrow table if one is given."""
    import pyarrow
    import pyarrow.parquet

    for name, column in table.items():
        if column.dtype == object and pd.api.types.infer_dtype(column) not in ("boolean", "time"):  # It may be mixed.
            column = _as_text(column)
        array = pyarrow.array(column, from_pandas=True)
        stored = pyarrow.table({name: array}) if stored is None else stored.append_column(name, array)
    notes = (stored.schema.metadata or {}) | {b"wdro_format_version": str(FORMAT_VERSION)}
    if layout := stored.schema.pandas_metadata:  # pandas would take the added names for numbers, if the others were.
        notes[b"pandas"] = json.dumps(layout | {"column_indexes": []})
    with path.open("wb") as file:
        pyarrow.parquet.write_table(stored.replace_schema_metadata(notes), file)


def require_room_in_sheet(rows: int, columns: int) -> None:
    if rows >= SHEET_ROWS:
        raise ValueError(f"a sheet holds {SHEET_ROWS - 1:,} rows below its header, not {rows:,}; {OTHER_FORMAT}")
    if columns > SHEET_COLUMNS:
        raise ValueError(f"a sheet holds {SHEET_COLUMNS:,} columns, not {columns:,}; {OTHER_FORMAT}")


def write_workbook(table: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    require_room_in_sheet(*table.shape)
    book = xlsxwriter.Workbook(path)
    book.set_custom_property("wdro_format_version", FORMAT_VERSION)
    sheet = _Sheet(book)
    for position, (name, column) in enumerate(table.items()):
        values = (column if _fits_sheet(column) else _as_text(column)).tolist()
        for row, cell in enumerate([_title(str(name)), *values]):
            if isinstance(cell, str) and len(cell) > CELL_LENGTH:
                place = f"data row {row}, column {name!r} has {len(cell):,} characters"
                raise ValueError(f"{place}, and a sheet's cell holds {CELL_LENGTH:,}; {OTHER_FORMAT}")
            sheet.write(row, position, cell)
    try:
        book.close()
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise OSError(f"cannot write the workbook ({error}); {OTHER_FORMAT}") from None


class _Sheet:
    """A worksheet that takes each cell by its type, and never as a formula or a link."""

    def __init__(self, book: Any) -> None:
        self.sheet = book.add_worksheet("wdro")
        forms = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss")
        self.day, self.moment, self.time, self.duration = (book.add_format({"num_format": form}) for form in forms)

    def write(self, row: int, column: int, cell: Any) -> None:
        if pd.isna(cell) or cell == "":
            return
        if isinstance(cell, bool):
            self.sheet.write_boolean(row, column, cell)
        elif isinstance(cell, int | float | Decimal) and math.isfinite(cell):
            self.sheet.write_number(row, column, _EveryDigit(cell))
        elif form := self._time_format(cell):
            self.sheet.write_datetime(row, column, cell, form)
        elif (word := str(cell)).startswith("<r>") and word.endswith("</r>"):  # XlsxWriter would take it for markup.
            self.sheet.write_rich_string(row, column, word[0], word[1], word[2:])
        else:
            self.sheet.write_string(row, column, word)

    def _time_format(self, cell: object) -> Any:
        if isinstance(cell, datetime.datetime):
            return self.day if cell.time() == datetime.time() else self.moment
        kinds = {datetime.date: self.day, datetime.time: self.time, datetime.timedelta: self.duration}
        return next((form for kind, form in kinds.items() if isinstance(cell, kind)), None)


class _EveryDigit(float):
    """XlsxWriter prints a number to 16 digits, where a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _fits_sheet(column: pd.Series) -> bool:
    """Whether a sheet can hold a column's numbers or times. It has 15 digits, milliseconds and no time zones."""
    filled = column.dropna()
    if column.dtype.kind in "iu":
        return filled.empty or max(int(filled.max()), -int(filled.min())) < 10**SHEET_DIGITS
    if column.dtype.kind in "mM":
        is_placed = column.dtype.kind == "m" or (filled.dt.tz is None and (filled >= FIRST_DAY).all())
        return bool(is_placed and (filled == filled.dt.floor("ms")).all())
    decimals = (cell for cell in filled.tolist() if isinstance(cell, Decimal))
    return all(Decimal(f"{cell:.{SHEET_DIGITS}g}") == cell for cell in decimals)


def _as_text(column: pd.Series) -> pd.Series:
    words = [cell if isinstance(cell, str) else cells.text(cell) or None for cell in column.tolist()]
    return pd.Series(words, column.index, dtype="string")


def _title(name: str) -> str:
    return "" if UNNAMED_INDEX.match(name) else name


BY_SUFFIX = {".csv": write_text, ".tsv": write_text, ".xlsx": write_workbook, ".parquet": write_parquet}
