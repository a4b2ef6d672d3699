"""The gap test: do the farthest rows continue the tail of the others, or stand apart from it?

For Gaussian, exponential, lognormal, Student and Pareto tails alike, the logarithm of the distance from the centre has
a log-concave density. Foreign rows break this in two ways: over some stretch, the tail stops thinning out (a stall), or
is thinner than on both sides (a valley). The evidence for a gap is the larger of the two log-likelihood ratios.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wdro.checks import Array, Rows

EVIDENCE = 3.5  # what establishes a gap, after a charge of half the logarithm of the number of rows beyond it
SLACK = 0.75  # a real tail may fall this far short of log-concavity
START, REACH = 2.2, 4.2  # in deviations of the rows inside: where a gap may start, and where half its group must lie
INDEX = (1.0, 8.0)  # the range of Pareto indices that a real tail is held to
SURVIVORS = (1.0, 0.85, 0.6)  # the stretches that are tried, by the share of the rows that get across
TINY = 1e-150


class Gaps(NamedTuple):
    """For each list of distances: the evidence for its best gap, and a distance that lies in that gap."""

    evidence: Array
    radius: Array


class _Stretches(NamedTuple):
    """Stretches in list `view`: rows 0 to `last` lie beyond the log-distance `start`, and 0 to `end` get across."""

    view: Rows
    last: Rows
    end: Rows
    start: Array


def find_gaps(distances: Array, weights: Array, limit: float, grain: Array, rank: Array | int = 1) -> Gaps:
    """Test each row of `distances` for a gap with at most the weight `limit` beyond it.

    `grain` is the distance that rounding alone can cause, and `rank` the dimension in which a distance is taken.
    """
    tails = _Tails(distances, weights, grain)
    stretches = tails.stretches(limit, np.reshape(rank, (-1, 1)))
    evidence = tails.evidence(stretches)
    gaps = Gaps(np.zeros(len(distances)), np.full(len(distances), np.inf))
    for view in np.unique(stretches.view[evidence >= EVIDENCE]):
        best = np.where(stretches.view == view, evidence, 0).argmax()
        gaps.evidence[view] = evidence[best]
        gaps.radius[view] = tails.emptiest(view, stretches.last[best], stretches.end[best], stretches.start[best])
    return gaps


def tail_end(distances: Array, weights: Array, limit: float, grain: float) -> float:
    """Cut one list of distances at its gaps for as long as it has any, and return the innermost cut."""
    radius = np.inf
    while True:
        inside = distances <= radius
        gaps = find_gaps(distances[None, inside], weights[inside], limit - weights[~inside].sum(), np.array([grain]))
        if not gaps.evidence[0]:
            return radius
        radius = float(gaps.radius[0])


class _Tails:
    """Lists of distances, each sorted from the farthest row in."""

    def __init__(self, distances: Array, weights: Array, grain: Array) -> None:
        order = np.argsort(-distances, axis=1)
        self.far, self.weight = np.take_along_axis(distances, order, 1), weights[order]
        self.beyond = np.cumsum(self.weight, axis=1)
        self.grain = grain + TINY
        self.logs = np.log(self.far + self.grain[:, None])

    def stretches(self, limit: float, rank: Array) -> _Stretches:
        count = max(0, min(int((self.beyond <= limit).sum(axis=1).max()), self.far.shape[1] - 1))
        squares = np.cumsum((self.weight * self.far**2)[:, ::-1], axis=1)[:, ::-1][:, 1 : count + 1]
        inside = np.maximum(self.beyond[:, -1:] - self.beyond[:, :count], TINY)
        deviation = np.sqrt(squares / inside + self.grain[:, None] ** 2)
        reach, start = (1 + (bar - 1) / np.sqrt(rank) for bar in (REACH, START))  # a norm varies less as rank grows
        remote = self.far[:, np.arange(count) // 2] >= reach * deviation
        view, last = np.nonzero(remote & (self.beyond[:, :count] <= limit))
        first = np.maximum(self._blurred(view, last + 1), np.log((start * deviation)[view, last] + self.grain[view]))
        end = np.concatenate([(share * last).astype(np.intp) for share in SURVIVORS])
        view, last, first = (np.tile(each, len(SURVIVORS)) for each in (view, last, first))
        wide = self.logs[view, end] > first + 1e-6
        return _Stretches(view[wide], last[wide], end[wide], first[wide])

    def evidence(self, stretches: _Stretches) -> Array:
        view, last, end, start = stretches
        size, logs, beyond = self.far.shape[1], self.logs, self.beyond
        width, total, across = logs[view, end] - start, beyond[view, last], beyond[view, end]
        inner = np.maximum(np.minimum(2 * last + min(20, 2 + size // 6), int(0.7 * size)), last + 1)
        inner_count, inner_width = np.maximum(beyond[view, inner] - total, TINY), start - logs[view, inner] + 0.01
        sums = np.cumsum(self.weight * logs, axis=1)
        exposure = sums[view, inner] - sums[view, last] + total * start - beyond[view, inner] * logs[view, inner]
        index = SLACK * np.clip(
            (inner_count + 1) / (exposure + 0.5), *INDEX
        )  # Hill's estimate, steadied where rows are few
        stall = _surprise(across, total - across, -index * width)

        outer = (0.4 * end).astype(np.intp)
        outer_count = across - beyond[view, outer] + self.weight[view, outer]
        outer_width = self._blurred(view, outer) - logs[view, end] + width / np.maximum(across, 1) + 0.01
        mix = (outer_width + width) / (outer_width + inner_width + 2 * width)
        expected = SLACK * width * (inner_count / inner_width) ** mix * (outer_count / outer_width) ** (1 - mix)
        flanks = 1 / (mix**2 / inner_count + (1 - mix) ** 2 / outer_count)  # the count that is as precise as `expected`
        valley = _surprise(flanks, total - across, -np.log1p(expected / flanks))
        return np.asarray(np.maximum(stall, valley) - np.log(np.maximum(total, 1)) / 2)

    def emptiest(self, view: int, last: int, end: int, start: float) -> float:
        """The middle of the widest space between neighbours in a stretch."""
        high, low = self.logs[view, end : last + 1], np.maximum(self.logs[view, end + 1 : last + 2], start)
        widest = np.argmax(high - low)
        return float(np.exp((high[widest] + low[widest]) / 2) - self.grain[view])

    def _blurred(self, view: Rows, position: Rows) -> Array:
        """The log-distance one step of the grid farther out: the space between grid points is no gap."""
        return np.asarray(np.log(self.far[view, position] + 3 * self.grain[view]))


def _surprise(hits: Array, misses: Array, log_chance: Array) -> Array:
    """The binomial log-likelihood ratio of getting so many hits, or zero if they are fewer than chance gives."""
    total, miss_chance = hits + misses, np.maximum(-np.expm1(log_chance), TINY)
    excess = np.log(hits / total) - log_chance
    return np.where(excess > 0, hits * excess + special.xlogy(misses, misses / total / miss_chance), 0)
