"""Write a file's own table again, with some more columns, in a form that loses none of its cells."""

from __future__ import annotations

import datetime
import re
import unicodedata
from decimal import Context, Decimal
from pathlib import Path

import pandas as pd

from wdro.cli import cells, output, writers
from wdro.cli.header import UNNAMED_INDEX
from wdro.cli.table import Table

CODE = re.compile(r"[+-]?0\d.*|\+\d+|-?\d{16,}|\d+E\d+")  # As a number, it would lose a zero, a plus, digits or its E.
NOT_SHORT = re.compile(r";(?!-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]{0,6})?;|;|\Z)")  # A float keeps any other numeral.
FLOAT_DIGITS = 15  # A float keeps any number of so many digits.


def check_room(path: Path | None, source: Table, added: int) -> None:
    """Refuse, before any work is done, a table that is too large for a sheet."""
    if path and path.suffix.lower() == ".xlsx":
        rows, columns = source.contents.cells.shape
        writers.require_room_in_sheet(rows, columns + added)


def write(path: Path, source: Table, added: pd.DataFrame) -> None:
    """The added columns are given by data row, and give way to any column of the file that has their name."""
    suffix, stored, table = path.suffix.lower(), source.contents.stored, {}
    for name, column in added.items():
        while name in source.contents.cells:
            name = f"wdro_{name}"
        table[name] = column.convert_dtypes(convert_integer=column.dtype.kind != "f").reindex(source.lines.index)
    if suffix == ".parquet" and stored is not None:
        output.write(path, lambda draft: writers.write_parquet(pd.DataFrame(table), draft, stored))
    else:
        own = {name: _copied(source, name, as_text=suffix in (".csv", ".tsv")) for name in _names(source)}
        output.write_table(path, pd.DataFrame(own | table))


def _names(source: Table) -> list[str]:
    """The file's columns, with an index first as pandas has it. An unnamed one that only counts the rows is dropped."""
    table = source.contents.cells
    unnamed = [name for name in table.columns if UNNAMED_INDEX.match(name)]
    named = [name for name in table.columns if name not in unnamed]
    if len(unnamed) == 1:
        labels = list(map(cells.text, table[unnamed[0]]))
        if any(labels == list(map(str, range(first, first + len(table)))) for first in (0, 1)):
            return named
    return unnamed + named


def _copied(source: Table, name: str, as_text: bool) -> pd.Series:
    column = source.contents.cells[name].set_axis(source.lines.index)
    if column.dtype.kind != "O":
        return column
    is_text_file = source.contents.delimiter is not None
    if is_text_file and not as_text and _are_short(source, name):
        return _whole_if_exact(source.numbers[name])
    if source.contents.stored is None:  # Only Parquet tells empty text from none.
        column = column.where(cells.filled(column), None)
    if name in source.numbers and (as_text or is_text_file):
        if (mark := source.marks[name]) == "," or not cells.has_only(column, cells.NUMERALS):
            column = pd.Series([_respelled(cell, mark) for cell in column.tolist()], column.index, dtype=object)
        if not as_text:
            return _as_numbers(column)
    return column if is_text_file else _typed(column)


def _are_short(source: Table, name: str) -> bool:
    """Whether a column holds only gaps and short, plain numerals, as most do. Then it need not be read again."""
    column = source.contents.cells[name]
    if name not in source.numbers or source.marks[name] != "." or len(column) > len(source.raw):
        return False
    words = ";".join(["", *(cell or "" for cell in column.tolist()), ""])
    return words.count(";") == len(column) + 1 and not NOT_SHORT.search(words)


def _respelled(cell: object, mark: str) -> object:
    """A number with a decimal point and nothing between its thousands. Money and percentages keep their signs."""
    if not isinstance(cell, str) or (unit := cells.unit(cell.translate(cells.SHAPE), mark)) is None:
        return cell
    if (unit and mark == ".") or (found := cells.amount(cell, mark)) is None:
        return cell
    if found.unit:
        digits = cells.plain(found.digits, mark)
        return cell if digits == found.digits else unicodedata.normalize("NFKC", cell).replace(found.digits, digits)
    digits = cells.plain(found.digits, mark)
    return f"-{digits}" if found.value.is_signed() and not digits.startswith("-") else digits


def _as_numbers(column: pd.Series) -> pd.Series:
    """Numerals as numbers, unless that would lose a word, a currency, a leading zero or a digit."""
    if not all(map(_is_float, set(column.dropna().tolist()))):
        return column
    return _whole_if_exact(column.astype(float))


def _is_float(word: str) -> bool:
    """Whether a float gives the numeral back, when it is printed to as many digits."""
    if not cells.GROUPED["."].fullmatch(word) or CODE.fullmatch(word):
        return False
    if (len(word) <= FLOAT_DIGITS and "e" not in word.lower()) or word == repr(float(word)):
        return True
    if (found := cells.amount(word, ".")) is None:
        return False
    printed = Context(prec=len(found.value.as_tuple().digits)).create_decimal_from_float(float(word))
    return found.value in (printed, Decimal(repr(float(word))))


def _typed(column: pd.Series) -> pd.Series:
    """A workbook's column as numbers, times or durations, if all of its cells are of that kind."""
    kinds = set(map(type, column.dropna().tolist()))
    if kinds and kinds <= {int, float}:
        return _whole_if_exact(column.astype(float))
    if kinds and kinds <= {datetime.date, datetime.datetime}:
        return column.astype("datetime64[us]")
    return column.astype("timedelta64[us]") if kinds == {datetime.timedelta} else column


def _whole_if_exact(values: pd.Series) -> pd.Series:
    filled = values.dropna()
    return values.astype("Int64") if ((filled % 1 == 0) & (filled.abs() < 10**FLOAT_DIGITS)).all() else values
