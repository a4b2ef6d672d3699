"""The gap test: do the farthest rows continue the tail of the others, or stand apart from it?

For Gaussian, exponential, lognormal, Student and Pareto tails alike, the logarithm of the distance from the centre has
a log-concave density. Foreign rows break this in two ways: over some stretch, the tail stops thinning out (a stall), or
is thinner than on both sides (a valley). The evidence for a gap is the larger of the two log-likelihood ratios.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution.ranks import ranked

EVIDENCE = 3.5  # what establishes a gap, after a charge of half the logarithm of the number of rows beyond it
SLACK = 0.75  # a real tail may fall this far short of log-concavity
START, REACH = 2.2, 4.2  # in deviations of the rows inside: where a gap may start, and where half its group must lie
INDEX = (1.0, 8.0)  # the range of Pareto indices that a real tail is held to
SURVIVORS = (1.0, 0.85, 0.6)  # the stretches that are tried, by the share of the rows that get across
FLANK = 20  # a stretch is compared with as many rows inside it as lie beyond, and this many more
CELLS = 2**16  # distances that are tested at a time, in the processor's cache
TINY = 1e-150


class _Stretches(NamedTuple):
    """Stretches in list `view`: rows 0 to `last` lie beyond the log-distance `start`, and 0 to `end` get across."""

    view: Rows
    last: Rows
    end: Rows
    start: Array


def clearest(
    distances: Array, weights: Array, limit: float, grain: Array, rank: Array, charges: Array
) -> tuple[int, float] | None:
    """Test each row of `distances` for a gap with at most the weight `limit` beyond it.

    `grain` is the distance that rounding alone can cause, and `rank` the dimension in which a distance is taken.
    Returns the list with the most evidence after its charge, and a distance in its gap; None if no list has a gap.
    """
    most, found, step = -np.inf, None, 1 + CELLS // max(1, len(weights))
    for some in (slice(first, first + step) for first in range(0, len(distances), step)):
        tails = _Tails(distances[some], weights, limit, grain[some])
        stretches = tails.stretches(rank[some, None])
        if not len(stretches.view):
            continue
        evidence = tails.evidence(stretches)
        net = evidence - charges[some][stretches.view]
        rounded = np.round(net, 6)
        view = stretches.view[rounded == rounded.max()].min()
        best = np.where(stretches.view == view, evidence, -np.inf).argmax()
        if rounded[best] > most and net[best] >= EVIDENCE:
            most, found = rounded[best], (some.start + int(view), tails.emptiest(*(each[best] for each in stretches)))
    return found


def tail_end(distances: Array, weights: Array, limit: float, grain: float) -> float:
    """Cut one list of distances at its gaps for as long as it has any, and return the innermost cut."""
    radius, settings = np.inf, np.array([[grain], [1], [0]])
    while found := clearest(distances[None], weights, limit, *settings):
        inside = distances <= (radius := found[1])
        distances, weights, limit = distances[inside], weights[inside], limit - weights[~inside].sum()
    return radius


class _Tails:
    """Lists of distances from the farthest row in, as far as a gap with the weight `limit` beyond it is affected."""

    def __init__(self, distances: Array, weights: Array, limit: float, grain: Array) -> None:
        far, weight = ranked(-distances, weights)
        beyond = np.cumsum(weight, axis=1)
        self.size, self.total, self.limit, self.grain = far.shape[1], beyond[:, -1:], limit, grain + TINY
        self.count = max(0, min(int((beyond <= limit).sum(axis=1).max()), self.size - 1))
        head, rest = np.s_[:, : 2 * self.count + FLANK], np.s_[:, 2 * self.count + FLANK :]
        self.far, self.rest = -far[head], np.vecdot(weight[rest], far[rest] ** 2)[:, None]
        self.weight, self.beyond = weight[head], beyond[head]
        self.logs = np.log(self.far + self.grain[:, None])

    def stretches(self, rank: Array) -> _Stretches:
        count, beyond = self.count, self.beyond[:, : self.count]
        squares = np.cumsum((self.weight * self.far**2)[:, ::-1], axis=1)[:, ::-1][:, 1 : count + 1] + self.rest
        deviation = np.sqrt(squares / np.maximum(self.total - beyond, TINY) + self.grain[:, None] ** 2)
        reach, start = (1 + (bar - 1) / np.sqrt(rank) for bar in (REACH, START))  # a norm varies less as rank grows
        remote = self.far[:, np.arange(count) // 2] >= reach * deviation
        view, last = np.nonzero(remote & (beyond <= self.limit))
        first = np.maximum(self._blurred(view, last + 1), np.log(_at(start * deviation, view, last) + self.grain[view]))
        end = np.multiply.outer(SURVIVORS, last).astype(np.intp)
        wide = _at(self.logs, view, end) > first + 1e-6
        which = np.nonzero(wide)[1]
        return _Stretches(view[which], last[which], end[wide], first[which])

    def evidence(self, stretches: _Stretches) -> Array:
        view, last, end, start = stretches
        inner = np.maximum(np.minimum(2 * last + min(FLANK, 2 + self.size // 6), int(0.7 * self.size)), last + 1)
        outer, sums = (0.4 * end).astype(np.intp), np.cumsum(self.weight * self.logs, axis=1)
        total, across, to_inner, to_outer = (_at(self.beyond, view, place) for place in (last, end, inner, outer))
        end_log, inner_log = _at(self.logs, view, end), _at(self.logs, view, inner)

        width, inner_count, inner_width = end_log - start, np.maximum(to_inner - total, TINY), start - inner_log + 0.01
        exposure = _at(sums, view, inner) - _at(sums, view, last) + total * start - to_inner * inner_log
        hill = (inner_count + 1) / (exposure + 0.5)  # Hill's estimate of the index, steadied where rows are few
        stall = _surprise(across, total - across, -SLACK * np.clip(hill, *INDEX) * width)

        outer_count = across - to_outer + _at(self.weight, view, outer)
        outer_width = self._blurred(view, outer) - end_log + width / np.maximum(across, 1) + 0.01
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
        return np.asarray(np.log(_at(self.far, view, position) + 3 * self.grain[view]))


def _at(lists: Array, view: Rows, position: Rows) -> Array:
    """`lists[view, position]`, but several times faster; a single list stands for all."""
    return lists.take(position if len(lists) == 1 else view * lists.shape[1] + position)


def _surprise(hits: Array, misses: Array, log_chance: Array) -> Array:
    """The binomial log-likelihood ratio of getting so many hits, or zero if they are fewer than chance gives."""
    total, miss_chance = hits + misses, np.maximum(-np.expm1(log_chance), TINY)
    excess = np.log(hits / total) - log_chance
    return np.where(excess > 0, hits * excess + misses * np.log(misses / total / miss_chance + TINY), 0)
