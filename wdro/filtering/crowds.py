"""Discount rows that are near-copies of one another: however many they are, they are about one observation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wdro.checks import Array
from wdro.distribution.ranks import evenly_spaced
from wdro.filtering.sketch import Units
from wdro.filtering.views import moments

ANCHORS = 200  # few enough to count in a byte
RADII = (0.1, 0.3)  # of a crowd, as a share of the usual distance between two rows
SURROUND = 2.5  # even rows on a line have this many times the neighbours in a ball this many times as wide
ALLOWED = 0.02  # the share of the table that may crowd at one spot undiscounted
CROWDED = 0.5  # a row is in a crowd if its weight is discounted below this


@dataclass(frozen=True)
class Crowds:
    """Counts a row's neighbours among some anchor rows, in coordinates where the usual distance is 1."""

    units: Units
    stretch: Array
    anchors: Array

    @staticmethod
    def of(rows: Array, weights: Array, units: Units) -> Crowds:
        """From rows in the data's own units, none of them grossly far out."""
        standard = units.standardise(rows)
        stretch = units.measured / np.sqrt(moments(standard, weights)[1].diagonal() + 1e-6)
        anchors = standard[evenly_spaced(weights, min(ANCHORS, len(rows)))] * stretch
        usual = np.sqrt(max(float(np.median(_squared_distances(anchors, anchors))), 1e-6))
        crowds = Crowds(units, stretch / usual, anchors / usual)
        is_the_table = np.mean(crowds._discounts(crowds.anchors) < CROWDED) > 2 / 3
        return replace(crowds, anchors=anchors[:0]) if is_the_table else crowds

    def discounts(self, rows: Array) -> Array:
        """A factor for each row's weight: 1 if its neighbourhood is no denser than the surroundings explain."""
        return self._discounts(np.clip(self.units.standardise(rows) * self.stretch, -1e4, 1e4))

    def _discounts(self, points: Array) -> Array:
        squares = _squared_distances(self.anchors, points)

        def within(radius: float) -> Array:
            return np.asarray((squares < radius**2).view(np.uint8).sum(axis=0, dtype=np.uint8), np.float64)

        near, around = np.array([[within(times * radius) for radius in RADII] for times in (1, SURROUND)])
        ring = (around - near) / (SURROUND - 1)
        surplus = (near - ring - np.sqrt(ring) - 1).max(axis=0) / max(1, len(self.anchors))
        return np.asarray((ALLOWED / np.maximum(surplus, ALLOWED)) ** 2)


def _squared_distances(rows: Array, others: Array) -> Array:
    squares = -2 * rows @ others.T
    squares += np.vecdot(rows, rows)[:, None]
    squares += np.vecdot(others, others)
    return np.asarray(squares)
