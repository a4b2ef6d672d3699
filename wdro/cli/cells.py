"""Read cells as text or as numbers."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import re
import unicodedata

import numpy as np
import pandas as pd

from wdro.checks import Array

GROUPED = {  # by decimal mark: a number whose thousands may be set apart
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{other} '’]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def text(cell: object) -> str:
    """A cell without its padding, and with one spelling for each accent."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    return str(cell).removesuffix(".0" if isinstance(cell, float) else " 00:00:00")


def key(name: str) -> str:
    """What two spellings of a name have in common."""
    return unicodedata.normalize("NFKC", text(name)).casefold()


@functools.lru_cache(maxsize=2**14, typed=True)
def number(cell: object, mark: str) -> float:
    """The number in a cell, given the decimal mark; NaN if it holds none."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) and not isinstance(cell, bool) else math.nan
    if mark == "." and "_" not in cell:
        with contextlib.suppress(ValueError):
            return float(cell)
    spelled = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if not GROUPED[mark].fullmatch(spelled) or not re.match(r"[+-]?[.,]?\d", spelled):
        return math.nan
    return float(re.sub(rf"[^\deE+{mark}-]", "", spelled).replace(",", "."))


def numbers(column: pd.Series, mark: str) -> Array:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    cells = column.tolist()
    with contextlib.suppress(TypeError, ValueError):  # a column of plain numerals is read in one go
        if mark == "." and "_" not in "".join(cells):
            return np.fromiter(map(float, cells), float, len(cells))
    return np.array([number(cell, mark) for cell in cells], dtype=float)


def filled(column: pd.Series) -> pd.Series:
    return column.notna() & column.ne("") if column.dtype.kind == "O" else column.notna()


def decimal_mark(table: pd.DataFrame, point_is_usual: bool) -> str:
    """The decimal mark under which more cells are numbers. Cells such as 1,234 and 1.234 do not settle it."""
    votes, doubt = 0, None
    for name, column in table.select_dtypes(exclude="number").items():
        cells = zip(column.index, column.tolist(), strict=True)
        marked = ((row, cell) for row, cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
        for row, cell in itertools.islice(marked, 1000):
            point, comma = number(cell, "."), number(cell, ",")
            votes += math.isnan(comma) - math.isnan(point)
            if abs(point - comma) > 0 and ("," in cell or not point_is_usual):
                doubt = doubt or f"row {row} of the file, column {name!r}: {cell!r} is either {point:g} or {comma:g}"
    if doubt and not votes:
        raise ValueError(f"{doubt}; give --decimal point or --decimal comma")
    return "," if votes < 0 else "."
