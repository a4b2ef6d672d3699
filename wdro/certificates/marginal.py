"""The worst mean of a piecewise-linear function of one score, over the populations that a band and a scale allow.

If the score has a deviation of at most one, and μ is the point of a lattice nearest its mean, then for every λ ≥ 0

    E g ≤ λ (1 + step² / 4) + Σ_cells mass · max_{s in the cell} (g(s) − λ (s − μ)²).

The bound is the largest over μ of the least over λ. See docs/mathematics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wdro.certificates.band import Band
from wdro.certificates.piecewise import Piecewise
from wdro.certificates.tails import Tails
from wdro.checks import Array

STEP = 0.2  # of the lattice of means, in deviations; it adds 1% to the variance
VARIANCE = 1 + STEP**2 / 4
# The sizes of these grids trade sharpness for time. A bound is valid on any grid.
RISK_PRICES = np.geomspace(0.003, 3, 28)  # of the variance, in units of the steepest slope
GAIN_PRICES = np.geomspace(0.008, 0.5, 11)
PRICED_SHIFTS = np.array([0.3, 0.6, 1, 1.5, 2.2, 3.2, 4.5, 7, 12, 40])  # in deviations
REFINED = 10  # more shifts are tried around the one that gains most
PRICED_CELLS = 48
TAIL_SHARES = np.geomspace(1e-9, 0.1, 60)  # at which a statement on the tails is applied
NEIGHBOURS = np.unique(np.geomspace(1, 150, 20).astype(np.intp))  # the lines kept on each side of the middle one


class Lines(NamedTuple):
    """A concave function, as the least of some lines."""

    slopes: Array
    intercepts: Array


@dataclass(frozen=True, eq=False)
class Marginal:
    """What is known of a score: its band, in units in which its deviation is at most one."""

    band: Band

    @cached_property
    def means(self) -> Array:
        """The points of the lattice that can be nearest the mean, which is within a deviation of the median."""
        band, (low, high) = self.band, self.band.quantile(0.5)
        if not high - low < 1 / STEP**2:  # So wide a band says nothing.
            return np.zeros(0)
        lattice = STEP * np.arange(math.floor((low - 1) / STEP), math.ceil((high + 1) / STEP) + 1)[:, None]
        least_variances = (np.clip(lattice, band.low, band.high) - lattice) ** 2 @ band.mass
        return np.asarray(lattice[least_variances <= VARIANCE, 0])

    def risk(self, function: Piecewise, tails: Tails | None) -> float:
        """Bound the mean of the function. It is infinite if no population fits the band and the scale."""
        if not len(self.means):
            return math.inf
        band = self.band if tails is None else self._within(tails)
        points = np.sort(function.kinks) if len(function.kinks) else np.zeros(1)
        ends, steepest = (function.slope, function.last_slope), max(-function.slope, function.last_slope)
        return float(self._worst(band, points[None], function(points)[None], ends, steepest * RISK_PRICES)[0])

    def gain(self, function: Piecewise, priced: bool) -> Lines:
        """Lines above E[function(v) − function(v + t)], for all t. Unless `priced`, they do not rest on the scale."""
        band = self.band
        mirrored = Marginal(Band(-band.high[::-1], -band.low[::-1], band.mass[::-1]))
        right, right_slopes = self._gain_to_the_right(function, priced)
        left, left_slopes = mirrored._gain_to_the_right(function.mirrored(), priced)
        lowest, highest = right_slopes[-1], -left_slopes[-1]
        if lowest > highest:  # The bound curves upwards, so no line lies above it.
            return Lines(np.zeros(0), np.zeros(0))

        def intercepts(slopes: Array) -> tuple[Array, Array]:
            return (right[1] - np.outer(slopes, right[0])).max(axis=1), (left[1] + np.outer(slopes, left[0])).max(
                axis=1
            )

        slopes = np.unique(np.clip(np.append(right_slopes, -left_slopes), lowest, highest))
        on_right, on_left = intercepts(slopes)
        bridge = np.interp(0, on_left - on_right, slopes)  # This line touches both sides.
        near = np.searchsorted(slopes, bridge) + np.append(-NEIGHBOURS, NEIGHBOURS - 1)
        slopes = np.append(slopes[np.clip(near, 0, len(slopes) - 1)], [bridge, 0, lowest, highest])
        slopes = np.unique(np.clip(slopes, lowest, highest))
        return Lines(slopes, np.maximum(*intercepts(slopes)))

    def _gain_to_the_right(self, function: Piecewise, priced: bool) -> tuple[Array, Array]:
        """The corners (t, gain) of a broken line above the gain at t ≥ 0, and its slope after each.

        The gain's slope is at most what it is with every cell at its low end. It is also concave and starts from
        zero, so beyond any t its slope is at most gain(t) / t.
        """
        band, (anchors, bounds) = self.band, self._anchors(function) if priced and len(self.means) else np.zeros((2, 0))
        crossings = (function.kinks[:, None] - band.low).ravel()
        order = np.argsort(crossings)
        passed = np.append(0, np.cumsum(np.outer(function.jumps, band.mass).ravel()[order]))
        shifts = np.union1d(np.append(0, anchors), crossings[(crossings > 0) & np.isfinite(crossings)])
        slopes = -function.slope - passed[np.searchsorted(crossings[order], shifts, side="right")]
        gains = np.append(0, np.cumsum(slopes[:-1] * np.diff(shifts)))
        corners = gains.copy()
        for at, bound in zip(np.searchsorted(shifts, anchors), bounds, strict=True):
            start = min(gains[at], bound)
            slopes[at:] = np.minimum(slopes[at:], start / shifts[at])
            gains[at + 1 :] = corners[at + 1 :] = start + np.cumsum(slopes[at:-1] * np.diff(shifts[at:]))
        return np.array([shifts, corners]), slopes

    def _anchors(self, function: Piecewise) -> Array:
        """Some shifts in rising order, above the bounds that the scale puts on their gains."""
        coarse = np.array([PRICED_SHIFTS, self._priced_gains(function, PRICED_SHIFTS)])
        if coarse[1].max() <= 0:
            return coarse
        around = np.concatenate([[0], PRICED_SHIFTS, PRICED_SHIFTS[-1:]])[coarse[1].argmax() + np.array([0, 2])]
        fine = np.linspace(around[0], around[1], REFINED + 2)[1:-1]
        both = np.hstack([coarse, [fine, self._priced_gains(function, fine)]])
        return both[:, np.argsort(both[0])]

    def _priced_gains(self, function: Piecewise, shifts: Array) -> Array:
        points = np.sort(np.hstack([function.kinks + 0 * shifts[:, None], function.kinks - shifts[:, None]]), axis=1)
        gains = function(points) - function(points + shifts[:, None])
        return self._worst(self.band.coarsened(PRICED_CELLS), points, gains, (0, 0), function.jumps.sum() * GAIN_PRICES)

    def _worst(self, band: Band, points: Array, values: Array, ends: tuple[float, float], prices: Array) -> Array:
        """The bound for each of some broken lines, with `values` at `points`, and `ends` as their outer slopes."""
        widths, edge = np.diff(points, axis=1), np.ones((len(points), 1))
        inner = np.diff(values, axis=1) / np.where(widths > 0, widths, 1)
        slopes = np.hstack([ends[0] * edge, inner, ends[1] * edge])
        starts, stops = np.hstack([-np.inf * edge, points]), np.hstack([points, np.inf * edge])
        means, prices = self.means[:, None, None], prices[:, None]
        best = np.full((len(points), len(means), len(prices), len(band.mass)), -np.inf)
        for piece in range(slopes.shape[1]):
            known = max(piece - 1, 0)
            parts = slopes[:, piece], starts[:, piece], stops[:, piece], points[:, known], values[:, known]
            slope, start, stop, point, value = (part[:, None, None, None] for part in parts)
            low, high = np.maximum(band.low, start), np.minimum(band.high, stop)
            top = np.minimum(np.maximum(means + slope / (2 * prices), low), high)  # the parabola's vertex, clipped
            level = np.where(low <= high, value - slope * point, -np.inf)
            np.maximum(best, level + slope * top - prices * (top - means) ** 2, out=best)
        return np.asarray((best @ band.mass + VARIANCE * prices[:, 0]).min(axis=2).max(axis=1))

    def _within(self, tails: Tails) -> Band:
        """For each of the `means`, the band narrowed by what light tails say of the outer quantiles."""
        band = self.band.cut_at(np.append(TAIL_SHARES, 1 - TAIL_SHARES))
        before = np.array([np.cumsum(band.mass)[:-1], np.cumsum(band.mass[::-1])[-2::-1]])
        below, above = STEP / 2 + tails.quantile(before)
        means = self.means[:, None, None]
        floor, ceiling = means - np.append(np.inf, below), means + np.append(above, np.inf)
        return Band(np.clip(floor, band.low, band.high), np.clip(ceiling, band.low, band.high), band.mass)
