"""What geometry alone holds against the rows of a table that has targets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.filtering.pursuit import peel
from wdro.filtering.sketch import Units, quantile
from wdro.filtering.views import View, core_view, whitening

SHARE = 0.35  # the least share of the rows that may be set aside; those that the others predict come back
GROSS = 8.0
HEAP = 1.5


@dataclass(frozen=True)
class Suspects:
    """The cuts of a sketch, and two distances from its core: in all measured columns, and in the features alone.

    `shifts` holds the centre of each class that lies apart as a whole; its rows are seen from there.
    """

    cuts: tuple[View, ...]
    heaps: dict[int, float]
    reach: View
    levers: View
    shifts: dict[float, Array]

    @staticmethod
    def of(
        rows: Array, weights: Array, units: Units, features: int, share: float, shifts: dict[float, Array]
    ) -> Suspects:
        rows = _shifted(rows, shifts)
        cuts, core = peel(rows, weights, units, share)
        heaps = _heaps(
            rows[core, :features], weights[core], units.measured, share * weights.sum() - weights[~core].sum()
        )
        for column, value in heaps.items():
            core &= rows[:, column] != value
        rows, weights, measured = rows[core], weights[core], units.measured
        reach = whitening(rows[:, measured], weights, units.grain[measured]).within(measured)
        reach = reach.over(GROSS * max(float(quantile(reach.distances(rows), weights, 0.99)), 1.0))
        measured = measured & (np.arange(len(measured)) < features)
        levers = core_view(rows[:, measured], weights, units.grain[measured], 0.25).within(measured)
        levers = levers.over(max(float(quantile(levers.distances(rows), weights, 0.5)), 0.5))
        return Suspects(tuple(cuts), heaps, reach, levers, shifts)

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.cuts) + len(self.heaps) + 2

    def examine(self, rows: Array) -> tuple[Rows, Array, Array]:
        """Return each row's group, its distance (gross past 1), and its leverage (1 up to the median).

        Group 0 is the core, and group k + 1 is what cut k took first. Gross rows form a last group of their own.
        """
        rows = _shifted(rows, self.shifts)
        groups, reach = np.zeros(len(rows), np.intp), self.reach.distances(rows)
        for number, (column, value) in enumerate(self.heaps.items(), len(self.cuts) + 1):
            groups[rows[:, column] == value] = number
        for number, cut in reversed(list(enumerate(self.cuts, 1))):
            groups[cut.distances(rows) > 1] = number
        groups[reach > 1] = self.count - 1
        return groups, reach, np.maximum(1, self.levers.distances(rows))


def classes_apart(rows: Array, weights: Array, core: Mask) -> dict[float, Array]:
    """The median of each class that geometry would all but remove."""
    members = {float(label): rows[:, -1] == label for label in np.unique(rows[:, -1])}
    return {
        label: np.append(quantile(rows[own, :-1].T, weights[own], 0.5), 0)
        for label, own in members.items()
        if weights[own & core].sum() < weights[own].sum() / 4
    }


def _heaps(rows: Array, weights: Array, measured: Mask, limit: float) -> dict[int, float]:
    """The value that is far commoner in its column than any other, as a code for "missing" is."""
    heaps = {}
    for column in np.flatnonzero(measured[: rows.shape[1]]):
        values, which = np.unique(rows[:, column], return_inverse=True)
        mass = np.bincount(which, weights)
        others = np.sort(mass)[:-1].max(initial=0)
        if max(HEAP * others, 0.03 * weights.sum(), 5) <= mass.max() <= limit and mass.argmax() in (0, len(mass) - 1):
            heaps[int(column)], limit = float(values[mass.argmax()]), limit - mass.max()
    return heaps


def _shifted(rows: Array, shifts: dict[float, Array]) -> Array:
    for label, centre in shifts.items():
        rows = rows - (rows[:, -1:] == label) * centre
    return rows
