"""The one place that reads input: a file as named columns of numbers and of text."""

from __future__ import annotations

import argparse
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from wdro.cli import amounts, cells, decimal_marks, files, header, remark

MARKS = {"point": ".", "comma": ","}
LABELS = ("date", "id")  # These names label the rows, whatever the cells hold.
ID = re.compile(r"(?i:.*[\W_]id)|.*[a-z]I[dD]")  # So do these, such as order_id, unless the cells have fractions.
COUNTERS = ("index", "level_0", "rownames")  # as pandas and R name a column of row numbers
NOTE, MOST_NOTES = re.compile(r"[^\d#+-]{3}"), 5  # A note starts unlike a number, a date or an error.
COMPACT_DAYS = (1900_01_01, 2099_12_31)
READABLE = 0.9  # A few mistyped dates do not cost the other rows their calendar.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, Parquet or Excel file, or example:restaurant")
    add = parser.add_argument_group("reading the file").add_argument
    add("--columns", nargs="+", metavar="NAME", help="use only these columns, in this order")
    add("--ignore", nargs="+", default=[], metavar="NAME", help="leave these columns out")
    add("--missing", nargs="+", default=[], metavar="WORD", help="words that stand for an empty cell, besides NA")
    few = "accept as few as N rows without an empty cell (default: half of the rows)"
    add("--min-rows", type=int, metavar="N", help=few)
    add("--header-row", type=int, metavar="N", help="the row with the column names; 0 if there is none")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")
    add("--decimal", choices=MARKS, help="the decimal mark, if the numbers leave it open")
    add("--date-order", choices=("day-first", "month-first"), help="how to read 01/02/2024, if the dates leave it open")
    add("--delimiter", type=_character, metavar="CHAR", help="what separates the columns, such as ';' or tab")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")


@dataclass(frozen=True)
class Table:
    """The data rows of a file, numbered from 1 whatever stands above or between them.

    Attributes
    ----------
    raw : data frame
        The cells as they were written, without empty columns, a row of totals or notes.
    numbers : data frame
        The columns that mostly hold numbers, with NaN for any other cell.
    lines : series
        The row of the file that each data row came from.
    marks : dict
        Each column's decimal mark.
    """

    path: Path
    raw: pd.DataFrame
    numbers: pd.DataFrame
    lines: pd.Series
    marks: dict[str, str]
    contents: header.Contents
    options: argparse.Namespace

    @cached_property
    def labels(self) -> list[str]:
        """The columns that name the rows, whatever they hold: ids, dates and a pandas index."""
        counting = [name for name in COUNTERS if name in self.numbers and _counts_rows(self.numbers[name])]
        dating = [name for name in self.numbers.columns if spells_days(self.numbers[name])]
        known = {*self.contents.indexes, *counting, *dating, *self.ids}
        return [name for name in self.raw.columns if name in known or cells.key(name) in LABELS]

    @cached_property
    def ids(self) -> list[str]:
        """The columns that identify something, as order_id or shopId does."""
        named = filter(ID.fullmatch, self.raw.columns)
        return [name for name in named if name not in self.numbers or are_whole(self.numbers[name])]

    def find(self, names: Iterable[str]) -> list[str]:
        """The file's own spelling of some column names."""
        found = []
        for name in names:
            same = (
                [name] if name in self.raw else [own for own in self.raw.columns if cells.key(own) == cells.key(name)]
            )
            if not same:
                raise ValueError(f"{self.path} has no column {name!r}; it has {listed(map(repr, self.raw), 20)}")
            if len(same) > 1:
                raise ValueError(
                    f"{name!r} may be {' or '.join(map(repr, same))} in {self.path}; spell it as one of them"
                )
            found += same
        return list(dict.fromkeys(found))

    def unignored(self) -> list[str]:
        ignored = self.find(name for name in self.options.ignore if name in self.raw or name not in self.contents.cells)
        return [name for name in self.raw.columns if name not in ignored]

    def chosen(self) -> list[str]:
        """The columns that the options select."""
        allowed = set(self.unignored())
        return [name for name in self.find(self.options.columns or self.raw.columns) if name in allowed]

    def measures(self) -> list[str]:
        """The chosen columns that are data."""
        if self.options.columns:
            return self.chosen()
        return [name for name in self.chosen() if name in self.numbers and name not in self.labels]

    def numeric(self, besides: Sequence[str | None]) -> pd.DataFrame:
        """The data as numbers, `besides` some columns that have another use. Says which columns have none."""
        names = [name for name in self.measures() if name not in besides]
        if others := [name for name in self.chosen() if name not in names and name not in besides]:
            remark(f"ignored {listed(map(title, others), 20)}: text or labels")
        if not names:
            raise ValueError(f"{self.path} has no numeric column; check --header-row, --delimiter or --sheet")
        return self.columns(names, names)

    def columns(self, names: Sequence[str], numeric: Sequence[str]) -> pd.DataFrame:
        """Some columns, as numbers or else as text, with NaN for an empty cell."""
        return pd.DataFrame({name: self._numbers(name) if name in numeric else self._text(name) for name in names})

    def row_names(self, rows: pd.Index) -> list[str]:
        """What the first column of labels, or else of text or dates, calls some rows. A numeric index says least."""
        names = [name for name in self.raw.columns if name not in self.numbers or name in self.labels]
        names.sort(key=lambda name: (name in self.contents.indexes and name in self.numbers, name not in self.labels))
        return list(map(cells.text, self.raw[names[0]][rows])) if names else [""] * len(rows)

    def words(self, name: str) -> pd.Series:
        """A column as text, which is empty where a value is missing."""
        codes, distinct = pd.factorize(self.raw[name])
        words = [word * (word not in self.options.missing) for word in map(cells.text, distinct.tolist())]
        return pd.Series(np.array([*words, ""], object)[codes], self.raw.index, name=name)

    def place(self, row: int, name: str) -> str:
        return f"{self.path}: data row {row} (row {self.lines[row]} of the file), column {name!r}"

    def _text(self, name: str) -> pd.Series:
        words = self.words(name)
        if errors := [word for word in words.unique() if cells.ERROR.fullmatch(word)]:
            raise self._stray(name, words[words.isin(errors)])
        return words.mask(words == "")

    def _numbers(self, name: str) -> pd.Series:
        values = self.numbers[name].to_numpy() if name in self.numbers else np.full(len(self.raw), np.nan)
        if not (is_usable := np.isfinite(values)).all():
            words = self.raw[name][~is_usable].astype(object).map(cells.text)
            if len(stray := words[~words.isin(["", "NA", *self.options.missing])]):
                raise self._stray(name, stray)
        self._require_one_unit(name)
        codes = [cells.number(word, self.marks[name]) for word in self.options.missing]  # such as -999
        return pd.Series(np.where(is_usable & ~np.isin(values, codes), values, np.nan), self.raw.index)

    def _stray(self, name: str, stray: pd.Series) -> ValueError:
        row, word = stray.index[0], stray.iloc[0]
        fixes = f"--missing {' '.join(map(repr, stray.unique()[:5]))} to leave such rows out, or --ignore {name!r}"
        if cells.ERROR.fullmatch(word):
            fault = "is an Excel error"
            if name in self.contents.positions:
                from xlsxwriter.utility import xl_col_to_name

                fault += f", in cell {xl_col_to_name(self.contents.positions[name])}{self.lines[row]}"
        else:
            fault = "is not a finite number"
            if row <= 3:
                fixes += f"; if row {self.lines[row]} belongs to the header, delete it or give --header-row"
        more = f" ({len(stray) - 1:,} more cells are unusable too)" * (len(stray) > 1)
        return ValueError(f"{self.place(row, name)}: {word!r} {fault}{more}. Correct it, or give {fixes}")

    def _require_one_unit(self, name: str) -> None:
        """Refuse two currencies in a column, and a bare numeral among percentages, where 5 may mean 5% or 500%."""
        column = self.raw[name]
        if name not in self.numbers or column.dtype.kind != "O" or cells.has_only(column, f"{cells.NUMERALS},"):
            return
        column = column[
            (self.numbers[name].fillna(0).to_numpy() != 0) & [isinstance(cell, str) for cell in column.tolist()]
        ]
        first: dict[str, int] = {}
        for row, shape in pd.Series(cells.shapes(column.tolist()), column.index).drop_duplicates().items():
            if (unit := cells.unit(shape, self.marks[name])) is not None:
                first.setdefault(unit, cast(int, row))
        rows = [row for unit, row in first.items() if unit or amounts.PERCENT in first]
        if len(rows) > 1:
            clash = f"{column[rows[1]]!r} has another unit than {column[rows[0]]!r} in data row {rows[0]}"
            raise ValueError(
                f"{self.place(rows[1], name)}: {clash}. Write the column in one unit, or --ignore {name!r}"
            )


def read(name: str, options: argparse.Namespace) -> Table:
    path = files.locate(name)
    try:
        contents = header.contents(path, options)
        if options.decimal:
            marks = dict.fromkeys(contents.cells.columns, MARKS[options.decimal])
        else:
            marks = decimal_marks.find(contents.cells, point_is_usual=contents.delimiter != ";")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    lines = pd.Series(contents.cells.index, range(1, len(contents.cells) + 1))
    empty = [name for name in contents.cells.columns if not cells.filled(contents.cells[name]).any()]
    if empty:
        remark(f"ignored {listed(map(repr, empty), 20)}: {'it is' if len(empty) == 1 else 'they are'} empty")
    raw = contents.cells.drop(columns=empty).set_axis(lines.index)
    if notes := _count_notes(raw):
        remark(f"{path.name}: took the text from row {lines.iloc[-notes]} of the file on for notes below the table")
        raw = raw[:-notes]
    parsed = {name: cells.numbers(raw[name], marks[name]) for name in raw.columns}
    numbers = pd.DataFrame(
        {name: values for name, values in parsed.items() if _is_numeric(raw[name], values)}, raw.index
    )
    if _ends_in_total(numbers.drop(columns=contents.indexes, errors="ignore")):
        remark(f"{path.name}: left out row {lines[len(raw)]} of the file, which is the total of the rows above it")
        raw, numbers = raw[:-1], numbers[:-1]
    return Table(path, raw, numbers, lines, marks, contents, options)


def title(name: str) -> str:
    return "the unnamed index" if header.UNNAMED_INDEX.match(name) else repr(name)


def spells_days(values: pd.Series) -> bool:
    """Whether numbers are dates such as 20240131. Of other numbers in that range, under 4% pass for one."""
    days = values.to_numpy()
    if not len(within := days[(COMPACT_DAYS[0] <= days) & (days <= COMPACT_DAYS[1])]):
        return False
    dated = within[np.isin(within // 100 % 100, range(1, 13)) & np.isin(within % 100, range(1, 32))]
    return len(np.unique(dated)) > 2 and len(dated) >= READABLE * values.count()


def are_whole(values: pd.Series) -> bool:
    return bool((values.dropna() % 1 == 0).all())


def _counts_rows(values: pd.Series) -> bool:
    return values.is_unique and are_whole(values) and values.min() < len(values)


def _is_numeric(column: pd.Series, values: np.ndarray) -> bool:
    """Whether half of the cells are numbers, or half of the different values: one word may fill many gaps.

    A spreadsheet's errors count for neither side, and a column of nothing else is one of failed calculations.
    """
    found = values[~np.isnan(values)]
    if 2 * len(found) >= len(values) or column.dtype.kind != "O":
        return len(found) > 0
    words = column.to_numpy()[np.isnan(values) & cells.filled(column)]
    if len(found) >= len(words):
        return len(found) > 0
    others = (word for word in pd.unique(words) if not cells.ERROR.fullmatch(str(word)))
    return not any(True for _ in itertools.islice(others, len(np.unique(found)), None))


def _count_notes(raw: pd.DataFrame) -> int:
    """How many of the last rows hold only words, below a first column of dates or numbers, as a footnote does."""
    if raw.shape[1] < 2 or NOTE.match(cells.text(raw.iloc[0, 0])):
        return 0
    for count, row in enumerate(raw[::-1][: min(MOST_NOTES, len(raw) // 2) + 1].itertuples(index=False)):
        first, *others = map(cells.text, row)
        if any(others) or not NOTE.match(first):
            return count
    return 0


def _ends_in_total(numbers: pd.DataFrame) -> bool:
    last = numbers.iloc[-1].dropna()
    above = numbers[last.index][:-1]
    with np.errstate(all="ignore"):
        return bool(((above != 0).sum() > 5).any() and np.allclose(last, above.sum(), rtol=1e-6, atol=0))


def listed(items: Iterable[str], limit: int = 8) -> str:
    shown = list(items)
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))


def _character(word: str) -> str:
    if len(character := "\t" if word in ("tab", r"\t") else word) != 1:
        raise argparse.ArgumentTypeError(f"must be one character or the word tab, not {word!r}")
    return character
