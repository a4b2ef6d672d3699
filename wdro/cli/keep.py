"""The option `--keep`, which vouches for rows by their numbers or by a column of marks."""

from __future__ import annotations

import argparse
import re

import numpy as np
import pandas as pd

from wdro.checks import Mask
from wdro.cli import cells
from wdro.cli.table import Table

ROW_NUMBERS = re.compile(r"\d+(-\d+)?(,\d+(-\d+)?)*,?")
YES, NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")


def add_argument(parser: argparse.ArgumentParser) -> None:
    real = "never remove these rows: data row numbers such as 12,40-45, or a column that marks them with 1, yes or x"
    parser.add_argument("--keep", nargs="+", default=[], metavar="ROWS", help=real)


def columns(arguments: argparse.Namespace) -> list[str]:
    """The columns of marks, which are no data."""
    return [word for word in arguments.keep if not ROW_NUMBERS.fullmatch(word)]


def vouched(source: Table) -> pd.Series | None:
    """Whether the option names each data row."""
    if not source.options.keep:
        return None
    rows = source.raw.index
    mask = np.zeros(len(rows), bool)
    for word in source.options.keep:
        mask |= _numbered(source, rows, word) if ROW_NUMBERS.fullmatch(word) else _marked(source, word)
    return pd.Series(mask, rows)


def among(marks: pd.Series | None, rows: pd.Index) -> Mask | None:
    return None if marks is None else marks[rows].to_numpy(bool)


def _numbered(source: Table, rows: pd.Index, word: str) -> Mask:
    mask = np.zeros(len(rows), bool)
    for span in filter(None, word.split(",")):
        first, last = int(span.split("-")[0]), int(span.split("-")[-1])
        if not 1 <= first <= last <= len(source.raw):
            raise ValueError(f"--keep {span}: the data rows of {source.path.name} run from 1 to {len(source.raw):,}")
        mask |= (rows >= first) & (rows <= last)
    return mask


def _marked(source: Table, word: str) -> Mask:
    (name,) = source.find([word])
    marks = source.raw[name].astype(object).map(cells.text).str.casefold().str.removesuffix(".0")
    if len(stray := marks[~marks.isin([*YES, *NO])]):
        place = f"data row {stray.index[0]}, column {name!r}"
        raise ValueError(
            f"--keep: {place} is {stray.iloc[0]!r}; mark rows with {', '.join(YES)}, and leave the others empty"
        )
    return marks.isin(YES).to_numpy(bool)
