"""What a filter removed, as a share of the rows, of each column's total and of each class."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples, grid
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
        if not (weight := float((source.weights * ~kept).sum())):
            return None
        removed, share = source.take(~kept), weight / source.total
        totals, classes = dict[Hashable, float](), dict[Hashable, float]()
        if labels:
            whole, lost = (
                dict(zip(*rows.gather(_class_weights, grid.added), strict=True)) for rows in (source, removed)
            )
            classes = {_plain(label): float(lost.get(label, 0) / size) for label, size in whole.items() if size}
        else:
            sizes, lost_sizes = (rows.average(lambda block: np.abs(block[:, -targets:])) for rows in (source, removed))
            names = list(range(source.dim) if source.columns is None else source.columns)[-targets:]
            totals = dict(zip(names, (share * lost_sizes / np.where(sizes > 0, sizes, 1)).tolist(), strict=True))
        return Removal(int((~kept).sum()), len(kept), share, totals, classes)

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


def _class_weights(rows: Samples) -> tuple[Array, Array]:
    return histogram(rows.map_rows(lambda block: block[:, -1]), rows.weights)


def _plain(label: float) -> float:
    return int(label) if float(label).is_integer() else float(label)


def _listed(shares: Mapping[Any, float], form: str = "{}") -> str:
    names = sorted(shares, key=lambda name: -shares[name])
    words = [f"{form.format(name)} {_percent(shares[name])}" for name in names[:MOST_NAMED]]
    return ", ".join(words + [f"and no more for {len(names) - MOST_NAMED:,} others"] * (len(names) > MOST_NAMED))


def _percent(share: float) -> str:
    """To two digits, but never 100% for less than the whole."""
    return ">99%" if 0.995 <= share < 1 else f"{float(f'{100 * share:.2g}'):g}%"
