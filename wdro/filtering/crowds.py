"""Discount rows that are near-copies of one another: however many they are, they are about one observation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array
from wdro.filtering.sketch import Units, evenly_spaced
from wdro.filtering.views import lengths, moments

ANCHORS = 200
POWER = 2
RADII = (0.1, 0.3)  # of a crowd, as a share of the usual distance between two rows
SURROUND = 2.5  # even rows on a line have this many times the neighbours in a ball this many times as wide
ALLOWED = 0.02  # the share of the table that may crowd at one spot undiscounted


@dataclass(frozen=True)
class Crowds:
    """Counts a row's neighbours among some anchor rows, in units of the usual distance."""

    scale: Array
    anchors: Array

    @staticmethod
    def of(rows: Array, weights: Array, units: Units) -> Crowds:
        scale = np.where(units.measured, np.sqrt(moments(rows, weights)[1].diagonal() + 1e-6), np.inf)
        anchors = rows[evenly_spaced(weights, min(ANCHORS, len(rows)))] / scale
        usual = np.sqrt(max(float(np.median(_squared_distances(anchors, anchors))), 1e-6))
        return Crowds(scale * usual, anchors / usual)

    def moved(self, old: Units, new: Units) -> Crowds:
        """The same crowds, for rows that are standardised in other units."""
        varying = np.isfinite(old.scale)
        ratio = np.divide(old.scale, new.scale, out=np.ones(len(varying)), where=varying)
        scale = self.scale * ratio
        return Crowds(scale, self.anchors + new.standardise(old.centre[None]) / scale)

    def discounts(self, rows: Array) -> Array:
        """A factor for each row's weight: 1 if its neighbourhood is no denser than the surroundings explain."""
        squares = _squared_distances(np.clip(rows / self.scale, -1e4, 1e4), self.anchors)

        def within(radius: float) -> Array:
            return np.asarray(np.count_nonzero(squares < radius**2, axis=1))

        surplus = np.max([SURROUND * within(r) - within(SURROUND * r) for r in RADII], axis=0) / (SURROUND - 1) - 1
        return np.asarray((ALLOWED / np.maximum(surplus / len(self.anchors), ALLOWED)) ** POWER)


def _squared_distances(rows: Array, others: Array) -> Array:
    return np.asarray(rows @ (-2 * others.T) + lengths(rows)[:, None] ** 2 + lengths(others) ** 2)
