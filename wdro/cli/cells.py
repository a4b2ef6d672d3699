"""Read cells as text or as numbers."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from wdro.checks import Array
from wdro.cli import amounts

GROUPED = {  # by decimal mark: a number whose thousands may be set apart, or with a point its lakhs and crores
    mark: re.compile(rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}({groups})|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, groups in {".": r"([, '’]\d{3})+|(,\d\d)+,\d{3}", ",": r"([. '’]\d{3})+"}.items()
}
ERROR = re.compile(r"#(N/A|NV|N/D|GETTING_DATA|##+|[^\W\d][\w/]+[!?]|¡[\w/]+!)")  # as spreadsheets show their errors
THOUSANDS_OF_DOLLARS = re.compile(r"[\s(-]*[$£][^.]*,")  # Who writes $ or £ first writes no decimal comma.


def text(cell: object) -> str:
    """A cell without its padding, and with one spelling for each accent."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return str(cell).removesuffix(".0" if isinstance(cell, float) else " 00:00:00")


def key(name: str) -> str:
    """What two spellings of a name have in common."""
    return unicodedata.normalize("NFKC", text(name)).casefold()


def one_spelling(words: pd.Series) -> pd.Series:
    """Spell words that differ only in their case as most of them are spelled."""
    usual: dict[str, str] = {}
    counts = collections.Counter(words.tolist()).most_common()
    return words.map({word: usual.setdefault(key(word), word) for word, _ in counts})


@functools.lru_cache(maxsize=2**14, typed=True)
def number(cell: object, mark: str) -> float:
    """The number in a cell, given the decimal mark; NaN if it holds none."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) else math.nan
    if mark == "." and "_" not in cell:
        with contextlib.suppress(ValueError):
            return float(cell)
    found = amount(cell, mark)
    return math.nan if found is None else float(found.value)


@functools.lru_cache(maxsize=2**14)
def amount(cell: str, mark: str) -> amounts.Amount | None:
    """The exact number in some text, with its currency or percent sign if it has one."""
    spelled = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if GROUPED[mark].fullmatch(spelled):
        with contextlib.suppress(ArithmeticError):  # The exponent may have too many digits.
            return amounts.Amount(Decimal(plain(spelled, mark)), spelled, "")
    found = amounts.read(spelled, mark)
    return found if found and GROUPED[mark].fullmatch(found.digits) else None


def plain(digits: str, mark: str) -> str:
    """A numeral with a decimal point, and with nothing between its thousands."""
    return re.sub(rf"[^\deE+{mark}-]", "", digits).replace(",", ".")


def are_plain(column: pd.Series) -> bool:
    """Whether a column's text has only the characters of plain numerals. This is far quicker than reading each cell."""
    words = "".join([cell for cell in column.tolist() if isinstance(cell, str)])
    return not re.search(r"[^\d.eE+-]", words)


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
            if THOUSANDS_OF_DOLLARS.match(cell):
                continue
            if abs(point - comma) > 0 and ("," in cell or not point_is_usual):
                doubt = doubt or f"row {row} of the file, column {name!r}: {cell!r} is either {point:g} or {comma:g}"
    if doubt and not votes:
        raise ValueError(f"{doubt}; give --decimal point or --decimal comma")
    return "," if votes < 0 else "."
