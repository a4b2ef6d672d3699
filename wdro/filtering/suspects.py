"""What geometry alone holds against the rows of a table that has targets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.distribution.ranks import histogram, quantile
from wdro.filtering.pursuit import peel
from wdro.filtering.sketch import Units
from wdro.filtering.views import View, core_view, whitening

GROSS = 16.0  # a row is gross if it lies this many times as far out as 99% of the core
HEAP = 0.03  # the least share of the rows that makes a heap


@dataclass(frozen=True)
class Suspects:
    """Sorts standardised rows into groups: the core, what each cut takes, each heap, and last the gross rows.

    `heaps` maps a column to its heaped value. `levers` measures the features, with the core's median distance as 1,
    and `reach` with the distance of gross rows as 1. `shifts` maps a class that lies apart as a whole to its centre.
    """

    cuts: tuple[View, ...]
    heaps: dict[int, float]
    levers: View
    reach: View
    shifts: dict[float, Array]

    @staticmethod
    def of(
        rows: Array, weights: Array, units: Units, features: int, share: float, shifts: dict[float, Array]
    ) -> Suspects:
        rows, columns = _shifted(rows, shifts), units.measured & (np.arange(rows.shape[1]) < features)
        cuts, core = peel(rows, weights, units, share)
        heaps = _heaps(rows[core], weights[core], columns, share * weights.sum() - weights[~core].sum())
        for column, value in heaps.items():
            core &= rows[:, column] != value
        rows, weights = rows[core], weights[core]
        levers = core_view(rows[:, columns], weights, units.grain[columns], 0.25).within(columns)
        reach = whitening(rows[:, columns], weights, units.grain[columns]).within(columns)
        usual = max(float(quantile(levers.distances(rows), weights, 0.5)), 0.5)
        far = max(float(quantile(reach.distances(rows), weights, 0.99)), 1.0)
        return Suspects(tuple(cuts), heaps, levers.over(usual), reach.over(GROSS * far), shifts)

    @property
    def count(self) -> int:
        return len(self.cuts) + len(self.heaps) + 2

    def examine(self, rows: Array) -> tuple[Rows, Array, Array]:
        """Return each row's group, its leverage, which is at least 1, and its reach."""
        rows = _shifted(rows, self.shifts)
        leverage, reach = np.maximum(1, self.levers.distances(rows)), np.zeros(len(rows))
        remote = leverage > GROSS / 4  # no other row can be gross
        reach[remote] = self.reach.distances(rows[remote])
        members = [cut.distances(rows) > 1 for cut in self.cuts] + [rows[:, j] == at for j, at in self.heaps.items()]
        groups = np.zeros(len(rows), np.intp)
        for group, member in reversed(list(enumerate(members, 1))):  # a row is in the first group that takes it
            groups[member] = group
        groups[reach > 1] = self.count - 1
        return groups, leverage, reach


def classes_apart(rows: Array, weights: Array, core: Mask) -> dict[float, Array]:
    """The median of each class that geometry would all but remove."""
    members = {float(label): rows[:, -1] == label for label in np.unique(rows[:, -1])}
    return {
        label: np.append(quantile(rows[own, :-1].T, weights[own], 0.5), 0)
        for label, own in members.items()
        if weights[own & core].sum() < weights[own].sum() / 4
    }


def _heaps(rows: Array, weights: Array, columns: Mask, limit: float) -> dict[int, float]:
    """A column's lowest or highest value, where it is far commoner than any other, as a code for "missing" is."""
    heaps = {}
    for column in np.flatnonzero(columns):
        values, mass = histogram(rows[:, column], weights)
        least = max(1.5 * np.sort(mass)[:-1].max(initial=0), HEAP * weights.sum(), 5)
        if least <= mass.max() <= limit and mass.argmax() in (0, len(mass) - 1):
            heaps[int(column)], limit = float(values[mass.argmax()]), limit - mass.max()
    return heaps


def _shifted(rows: Array, shifts: dict[float, Array]) -> Array:
    for label, centre in shifts.items():
        rows = rows - (rows[:, -1:] == label) * centre
    return rows
