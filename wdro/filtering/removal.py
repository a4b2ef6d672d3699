"""What a filter removed, as a share of the rows, of each column's total and of each class."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wdro.checks import Mask
from wdro.distribution import Samples
from wdro.distribution.ranks import histogram

MOST_NAMED = 12  # So many columns or classes are printed, those that lost most first.


@dataclass(frozen=True)
class Removal:
    """How much of a table a filter removed. Every share counts the rows by their weights.

    Attributes
    ----------
    count, rows : int
        How many rows were removed, and of how many.
    share : float
    totals : dict
        For each target, or for each column of a table without targets or labels, the removed rows' share of its
        total. Values count by their size, so that gains and losses do not cancel.
    classes : dict
        For each class, the share of it that was removed.

    Examples
    --------
    >>> import wdro
    >>> print(wdro.w2project([*range(1, 25), 900], contamination=0.1).removal)
    Removed 1 of 25 rows (4%).
    Share of the total removed: column 0 75%.
    """

    count: int
    rows: int
    share: float
    totals: dict[Hashable, float]
    classes: dict[Hashable, float]

    @staticmethod
    def of(source: Samples, kept: Mask, targets: int, labels: bool) -> Removal | None:
        """The removal, or None if no row of positive weight was removed."""
        sums = source.tally(partial(_Sums.of, targets, labels), kept)
        if not sums.lost["weight"]:
            return None
        names = list(range(source.dim) if source.columns is None else source.columns)[-targets:]
        shares = {key: sums.lost[key] / (size or 1) for key, size in sums.whole.items()}
        share = shares.pop("weight")
        if labels:
            return Removal(sums.count, len(kept), share, {}, {_plain(key): shares[key] for key in sorted(shares)})
        return Removal(sums.count, len(kept), share, {name: shares.get(j, 0.0) for j, name in enumerate(names)}, {})

    def __str__(self) -> str:
        shares = textwrap.fill(self.shares(), 100, subsequent_indent="  ")
        return f"Removed {self.count:,} of {self.rows:,} rows ({_percent(self.share)}).\n{shares}"

    def shares(self) -> str:
        """A sentence on the share of each class, or of each total."""
        if self.classes:
            return f"Share of each class removed: {_listed(self.classes, '{!r}:')}."
        totals = {name if isinstance(name, str) else f"column {name}": share for name, share in self.totals.items()}
        return f"Share of the total removed: {_listed(totals)}."

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with text for keys."""
        shares = {"totals": self.totals, "classes": self.classes}
        return vars(self) | {key: {str(name): share for name, share in each.items()} for key, each in shares.items()}


def with_removal(text: str, removal: Removal | None) -> str:
    """A printed result, with what was removed below it."""
    return text if removal is None else f"{text}\n{removal}"


@dataclass(frozen=True)
class _Sums:
    """The number of removed rows; and of all the rows and of those, the weight and each class's or column's total."""

    count: int
    whole: Any
    lost: Any

    @staticmethod
    def of(targets: int, labels: bool, rows: Samples, kept: Mask) -> _Sums:
        return _Sums(int((~kept).sum()), *(_totals(part, targets, labels) for part in (rows, rows.take(~kept))))

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(self.count + other.count, self.whole + other.whole, self.lost + other.lost)


def _totals(rows: Samples, targets: int, labels: bool) -> Any:
    totals: dict[Any, Any] = {}
    if (weight := rows.total) and labels:
        classes, weights = histogram(rows.map_rows(lambda block: block[:, -1]), rows.weights)
        totals = dict(zip(classes[weights > 0].tolist(), weights[weights > 0].tolist(), strict=True))
    elif weight:
        totals = dict(enumerate(rows.average(lambda block: np.abs(block[:, -targets:])).tolist()))
        totals = {column: weight * mean for column, mean in totals.items()}
    return Counter(totals | {"weight": weight})


def _plain(label: float) -> float:
    return int(label) if float(label).is_integer() else float(label)


def _listed(shares: Mapping[Any, float], form: str = "{}") -> str:
    names = sorted(shares, key=lambda name: -shares[name])
    words = [f"{form.format(name)} {_percent(shares[name])}" for name in names[:MOST_NAMED]]
    return ", ".join(words + [f"and no more for {len(names) - MOST_NAMED:,} others"] * (len(names) > MOST_NAMED))


def _percent(share: float) -> str:
    """To two digits, but never 100% for less than the whole."""
    return ">99%" if 0.995 <= share < 1 else f"{float(f'{100 * share:.2g}'):g}%"
