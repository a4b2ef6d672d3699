"""Read cells as text or as numbers."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from wdro.checks import Array, Mask
from wdro.cli import amounts

GROUPED = {  # by decimal mark: a number whose thousands may be set apart, or with a point its lakhs and crores
    mark: re.compile(rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}({groups})|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, groups in {".": r"([, '’]\d{3})+|(,\d\d)+,\d{3}", ",": r"([. '’]\d{3})+"}.items()
}
ERROR = re.compile(r"#(N/A|NV|N/D|GETTING_DATA|##+|[^\W\d][\w/]+[!?]|¡[\w/]+!)")  # as spreadsheets show their errors
SHAPE = str.maketrans("23456789", "11111111")  # Whether text is a number, and in what unit, is the same for its shape.
NUMERALS = "0123456789.eE+-"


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
        try:
            return float(cell)
        except ValueError:
            pass
    found = amount(cell, mark)
    return math.nan if found is None else float(found.value)


def amount(cell: str, mark: str) -> amounts.Amount | None:
    """The exact number in some text, with its currency or percent sign if it has one."""
    spelled = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if GROUPED[mark].fullmatch(spelled):
        with contextlib.suppress(ArithmeticError):  # The exponent may have too many digits.
            return amounts.Amount(Decimal(plain(spelled, mark)), spelled, "")
    found = amounts.read(spelled, mark)
    return found if found and GROUPED[mark].fullmatch(found.digits) else None


@functools.lru_cache(maxsize=2**10)
def unit(cell: str, mark: str) -> str | None:
    """The currency or percent sign of a number; empty if it has none, and None for other text."""
    return None if (found := amount(cell, mark)) is None else found.unit


def plain(digits: str, mark: str) -> str:
    """A numeral with a decimal point, and with nothing between its thousands."""
    return re.sub(rf"[^\deE+{mark}-]", "", digits).replace(",", ".")


def has_only(column: pd.Series, characters: str) -> bool:
    """Whether a column's text has no other characters. This is far quicker than reading each cell."""
    words = "".join([cell for cell in column.tolist() if isinstance(cell, str)])
    return not words.translate(str.maketrans("", "", characters))


def shapes(cells: Iterable[object]) -> list[str]:
    """Each cell's text with 1 for any digit but 0. A column has few shapes, however many different cells it has."""
    return [cell.translate(SHAPE) if isinstance(cell, str) else "0" for cell in cells]


def numbers(column: pd.Series, mark: str) -> Array:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype.kind != "O":
        return np.full(len(column), np.nan)
    cells = column.tolist()
    with contextlib.suppress(TypeError, ValueError):  # A column of plain numerals and gaps is read in one go.
        if "_" not in (words := "".join(cells)) and (mark == "." or "." not in words):
            return np.array([float(cell.replace(mark, ".") or "nan") for cell in cells])
    own = shapes(cells)
    is_text = {shape: math.isnan(number(shape, mark)) for shape in set(own)}
    return np.array(
        [math.nan if is_text[shape] else number(cell, mark) for cell, shape in zip(cells, own, strict=True)]
    )


def filled(column: pd.Series) -> Mask:
    is_filled = column.notna().to_numpy()
    return is_filled & (column.to_numpy() != "") if column.dtype.kind == "O" else is_filled
