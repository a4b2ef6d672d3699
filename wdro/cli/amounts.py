"""Read money, percentages and accountants' negative numbers. price-parser knows the currencies and reads the digits.

That library finds a number in any text and drops its sign, so a cell counts only if nothing but a sign and
one symbol stand around the digits.
"""

from __future__ import annotations

import functools
import re
from decimal import Decimal
from typing import Any, NamedTuple

PERCENT = "%"
SIGNED = re.compile(r"[^()+-]*([+-]|\([^()+-]*\))?[^()+-]*")  # At most one sign is given.
PARTS = re.compile(r"(?P<before>\D{0,10}?)(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,'’ ]*\d)?)(?P<after>\D{0,10})")
ACCOUNTING_ZERO = re.compile(r"(?<=[$€£¥])\s*-$|^-\s*(?=[$€£¥]$)")  # Spreadsheets write no money as "$ -".
ESCAPE = re.compile(r"^'(?=[+-]\D)")  # In a CSV file, this keeps a spreadsheet from taking -R$5 for a formula.
WORDS = ("ALL", "CUP", "GEL", "MOP", "PEN", "TOP")  # These currency codes are more often words, as in "TOP 10".


class Amount(NamedTuple):
    """A cell's value, its digits as they are written, and its currency, which may also be a percent sign or empty."""

    value: Decimal
    digits: str
    unit: str


def read(cell: str, mark: str) -> Amount | None:
    """The amount in a cell, given the decimal mark. The caller checks that the digits are grouped properly."""
    cell = ACCOUNTING_ZERO.sub("0", cell) if "-" in cell else cell
    if not (parts := PARTS.fullmatch(cell)):
        return None
    before, digits, after = parts.groups()
    if (unit := _symbol(before, after)) is None or _is_code(before, digits, unit) or not _is_unit(unit):
        return None
    if (value := _library().parse_number(digits.replace("'", "").replace("’", ""), mark)) is None:
        return None
    value = value.copy_negate() if "-" in cell or "(" in cell else value
    return Amount(value.scaleb(-2) if unit == PERCENT else value, digits, unit)


@functools.lru_cache(maxsize=2**10)
def _symbol(before: str, after: str) -> str | None:
    """The one symbol that stands around some digits, besides a sign; empty if there is none, and None if more."""
    before = ESCAPE.sub("", before)
    symbols = [symbol for side in (before, after) if (symbol := re.sub(r"[\s()+-]", "", side))]
    if len(symbols) > 1 or not SIGNED.fullmatch(f"{before}0{after}") or ")" in before or "(" in after or "+" in after:
        return None
    return "".join(symbols)


@functools.lru_cache(maxsize=2**10)
def _is_unit(symbol: str) -> bool:
    if symbol in ("", PERCENT):
        return True
    known = _library().Price.fromstring(f"{symbol} 1").currency
    return bool(known) and symbol.rstrip("$.") == known.replace(" ", "").rstrip("$.")


@functools.cache
def _library() -> Any:
    from price_parser import parser  # Most files have no use for it.

    return parser


def _is_code(before: str, digits: str, unit: str) -> bool:
    """Whether letters and a whole number are a name, such as RM101, EUR-12, USD 007 or TOP 10."""
    is_attached = before.rstrip("-")[-1:].isalpha()
    return digits.isdigit() and unit.isalpha() and (is_attached or unit in WORDS or bool(re.match(r"0\d", digits)))
