"""The one place that reads input: a file as named columns of numbers and of text."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wdro.cli import cells, files, header, remark

MARKS = {"point": ".", "comma": ","}
LABELS = ("date", "id")  # columns of these names label the rows, even where they hold numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, Parquet or Excel file, or example:restaurant")
    add = parser.add_argument_group("reading the file").add_argument
    add("--columns", nargs="+", metavar="NAME", help="use only these columns, in this order")
    add("--ignore", nargs="+", default=[], metavar="NAME", help="leave these columns out")
    add("--missing", nargs="+", default=[], metavar="WORD", help="words that stand for an empty cell, besides NA")
    add("--header-row", type=int, metavar="N", help="the row with the column names; 0 if there is none")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")
    add("--decimal", choices=MARKS, help="the decimal mark, if the numbers leave it open")
    add("--delimiter", type=_character, metavar="CHAR", help="what separates the columns, such as ';' or tab")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")


@dataclass(frozen=True)
class Table:
    """The data rows of a file, numbered from 1 whatever stands above or between them.

    Attributes
    ----------
    raw : data frame
        The cells as they were written.
    numbers : data frame
        The columns that mostly hold numbers, with NaN for any other cell.
    lines : series
        The row of the file that each data row came from.
    """

    path: Path
    raw: pd.DataFrame
    numbers: pd.DataFrame
    lines: pd.Series
    options: argparse.Namespace

    def find(self, names: Iterable[str]) -> list[str]:
        """The file's own spelling of some column names."""
        known = {cells.key(name): name for name in self.raw.columns}
        for name in (names := list(names)):
            if cells.key(name) not in known:
                raise ValueError(f"{self.path} has no column {name!r}; it has {_listed(map(repr, self.raw), 20)}")
        return list(dict.fromkeys(name if name in self.raw else known[cells.key(name)] for name in names))

    def chosen(self) -> list[str]:
        """The columns that the options select."""
        ignored = self.find(self.options.ignore)
        return [name for name in self.find(self.options.columns or self.raw.columns) if name not in ignored]

    def numeric(self) -> pd.DataFrame:
        """The complete rows of the chosen numeric columns. Says which columns those are not."""
        names = self.chosen()
        if not self.options.columns:
            used = [name for name in names if name in self.numbers and cells.key(name) not in LABELS]
            if others := [name for name in names if name not in used]:
                remark(f"ignored {_listed(map(repr, others), 20)}: text, dates or labels")
            names = used
        if not names:
            raise ValueError(f"{self.path} has no numeric column; check --header-row, --delimiter or --sheet")
        return self.complete(names, names)

    def complete(self, names: Sequence[str], numeric: Sequence[str]) -> pd.DataFrame:
        """Some columns, as numbers or else as text, without the rows in which one of them is empty."""
        table = pd.DataFrame({name: self._numbers(name) if name in numeric else self._text(name) for name in names})
        if len(rows := table.index[table.isna().any(axis=1)]):
            places = _listed(f"{row} ({table.loc[row].isna().idxmax()})" for row in rows[:9])
            remark(
                f"{self.path.name}: left out {len(rows):,} of {len(table):,} rows for empty cells: data row {places}"
            )
        if len(rows) == len(table):
            emptiest = table.isna().sum().idxmax()
            raise ValueError(f"every row of {self.path} has an empty cell; try --ignore {emptiest!r}")
        return table.drop(index=rows)

    def row_names(self, rows: pd.Index) -> list[str]:
        """What the first column of text, dates or labels calls some rows."""
        names = (name for name in self.raw.columns if name not in self.numbers or cells.key(name) in LABELS)
        return [""] * len(rows) if (name := next(names, None)) is None else list(map(cells.text, self.raw[name][rows]))

    def _text(self, name: str) -> pd.Series:
        words = self.raw[name].astype(object).map(cells.text)
        return words.mask(words.isin(["", *self.options.missing]))

    def _numbers(self, name: str) -> pd.Series:
        values = self.numbers[name] if name in self.numbers else pd.Series(np.nan, self.raw.index)
        words = self.raw[name][~np.isfinite(values)].astype(object).map(cells.text)
        if len(stray := words[~words.isin(["", "NA", *self.options.missing])]):
            row, word = stray.index[0], stray.iloc[0]
            place = f"data row {row} (row {self.lines[row]} of the file), column {name!r}"
            fixes = f"--missing {word!r} to leave such rows out, or --ignore {name!r}"
            if row <= 3:
                fixes += f"; if row {self.lines[row]} belongs to the header, delete it or give --header-row"
            more = f" ({len(stray) - 1:,} more cells are not either)" * (len(stray) > 1)
            raise ValueError(
                f"{self.path}: {place}: {word!r} is not a finite number{more}. Correct it, or give {fixes}"
            )
        return values.where(np.isfinite(values))


def read(name: str, options: argparse.Namespace) -> Table:
    path = files.locate(name)
    try:
        raw, delimiter = header.named_columns(path, options)
        mark = MARKS.get(options.decimal) or cells.decimal_mark(raw, point_is_usual=delimiter != ";")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    lines = pd.Series(raw.index, range(1, len(raw) + 1))
    raw = raw.set_axis(lines.index)
    parsed = {name: cells.numbers(raw[name], mark) for name in raw}
    numbers = pd.DataFrame({name: parsed[name] for name in raw if _is_numeric(raw[name], parsed[name])}, raw.index)
    if _ends_in_total(numbers):
        remark(f"{path.name}: left out row {lines.iloc[-1]} of the file, which is the total of the rows above it")
        raw, numbers = raw[:-1], numbers[:-1]
    return Table(path, raw, numbers, lines, options)


def _is_numeric(column: pd.Series, values: np.ndarray) -> bool:
    """Whether half of the cells are numbers, or half of the different values: one word may fill many gaps."""
    found, words = values[~np.isnan(values)], column[np.isnan(values)]
    words = words[cells.filled(words)]
    return len(found) > 0 and (len(found) >= len(words) or len(np.unique(found)) >= words.astype(str).nunique())


def _ends_in_total(numbers: pd.DataFrame) -> bool:
    last = numbers.iloc[-1].dropna()
    above = numbers[last.index][:-1]
    with np.errstate(all="ignore"):
        return bool(((above != 0).sum() > 5).any() and np.allclose(last, above.sum(), rtol=1e-6, atol=0))


def _listed(items: Iterable[str], limit: int = 8) -> str:
    shown = list(items)
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))


def _character(word: str) -> str:
    if len(character := "\t" if word in ("tab", r"\t") else word) != 1:
        raise argparse.ArgumentTypeError(f"must be one character or the word tab, not {word!r}")
    return character
