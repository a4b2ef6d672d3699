"""Tell whether a file's columns have decimal points or decimal commas."""

from __future__ import annotations

import collections
import itertools
import math
import re
from dataclasses import dataclass

import pandas as pd

from wdro.cli import amounts, cells

JUDGED_CELLS = 1000
DOLLARS = re.compile(r"[\s(-]*[$£]")  # Who writes $ or £ first mostly writes a decimal point.


@dataclass
class Evidence:
    """What one column's cells say.

    Attributes
    ----------
    votes : int
        How many more of them are numbers with a decimal point than with a decimal comma.
    has_units : bool
        Whether they are money or percentages, which are often text in the style of another country than the file's.
    has_thousands_of_dollars : bool
        Whether one is like $1,234.
    doubt : str or None
        Describes the first that may well be either of two numbers.
    """

    votes: int = 0
    has_units: bool = False
    has_thousands_of_dollars: bool = False
    doubt: str | None = None

    @property
    def own_votes(self) -> int:
        return (self.votes or self.has_thousands_of_dollars) * self.has_units


def find(table: pd.DataFrame, point_is_usual: bool) -> dict[str, str]:
    """Each column's mark: that under which more of the file's cells are numbers, unless its amounts show their own."""
    columns = {str(name): _evidence(column, point_is_usual) for name, column in table.items()}
    votes = sum(own.votes for own in columns.values() if not own.has_units) or sum(
        own.votes for own in columns.values()
    )
    for own in columns.values():
        if own.doubt and not (own.own_votes or votes):
            raise ValueError(f"{own.doubt}; give --decimal point or --decimal comma")
    return {name: "," if (own.own_votes or votes) < 0 else "." for name, own in columns.items()}


def _evidence(column: pd.Series, point_is_usual: bool) -> Evidence:
    found, words = Evidence(), column.tolist() if column.dtype.kind == "O" else []
    marked = (cell for cell in words if isinstance(cell, str) and ("," in cell or "." in cell))
    judged = list(itertools.islice(marked, JUDGED_CELLS))
    shapes = cells.shapes(judged)
    for shape, count in collections.Counter(shapes).items():
        point, comma = cells.number(shape, "."), cells.number(shape, ",")
        if math.isnan(point) and math.isnan(comma):
            continue
        unit = cells.unit(shape, "," if math.isnan(point) else ".")
        found.votes += count * (math.isnan(comma) - math.isnan(point))
        found.has_units |= bool(unit)
        if not abs(point - comma) > 0:
            continue
        is_dollars = bool(DOLLARS.match(shape))
        found.has_thousands_of_dollars |= is_dollars and "," in shape
        is_plain_point = point_is_usual and "," not in shape and (is_dollars or unit in ("", amounts.PERCENT))
        if not is_plain_point and not found.doubt:
            cell = judged[shapes.index(shape)]
            place = f"row {column.index[words.index(cell)]} of the file, column {column.name!r}"
            found.doubt = f"{place}: {cell!r} is either {cells.number(cell, '.'):g} or {cells.number(cell, ','):g}"
    return found
