"""Where each quantile of a population can lie, given a sample in which some values were replaced.

The i-th of n sorted clean values is at or above the u-quantile unless a Beta(i, n + 1 − i) variable falls below u.
Replacing m values moves a rank by at most m. The event does not mention any decision, so it serves all of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from wdro.checks import Array

RANKS = 4.0  # times √n. Fewer make each step of the band wider, and more give it more places to fail.
MOST_RANKS = 150
BLOCKS = 12  # into which the counts at a failing rank are grouped; each is a tenth of their deviation wide


class Ranks(NamedTuple):
    """For each i, the `levels[i]`-quantile is at most the clean sample's `shares[i]`-quantile."""

    shares: Array
    levels: Array


@dataclass(frozen=True, eq=False)
class Band:
    """The population, sorted and cut into cells: the share `mass[i]` lies between `low[i]` and `high[i]`."""

    low: Array
    high: Array
    mass: Array

    @staticmethod
    def of(values: Array, ranks: Ranks, bad: float, absent: float = 0.0) -> Band:
        """The band of a sample in which the share `bad` was replaced, and of which `values` lack the share `absent`."""
        shares, levels = ranks
        places = np.ceil((shares + bad) / (1 - absent) * len(values) - 1e-6).astype(np.intp)
        places = np.clip(np.append(places, len(values) + 1), 1, len(values) + 1)
        ranked = np.concatenate([[-np.inf], np.sort(values), [np.inf]])
        above, below = ranked[places], ranked[-1 - places]
        edges = np.unique(np.concatenate([[0, 1], levels, 1 - levels]))
        middles = (edges[1:] + edges[:-1]) / 2
        low, high = below[np.searchsorted(levels, 1 - middles)], above[np.searchsorted(levels, middles)]
        return Band(low, high, np.diff(edges))

    def __and__(self, other: Band) -> Band:
        """What two bands on the same ranks say together."""
        return Band(np.maximum(self.low, other.low), np.minimum(self.high, other.high), self.mass)

    def coarsened(self, cells: int) -> Band:
        """Join neighbouring cells, but not one that has no end with one that has."""
        ends = np.flatnonzero((np.diff(np.isinf(self.low))) | np.diff(np.isinf(self.high))) + 1
        firsts = np.union1d(np.linspace(0, len(self.mass), cells, endpoint=False).astype(np.intp), ends)
        return Band(self.low[firsts], np.maximum.reduceat(self.high, firsts), np.add.reduceat(self.mass, firsts))

    def cut_at(self, levels: Array) -> Band:
        """The same band, with cells that also end at these levels."""
        ends = np.cumsum(self.mass)
        edges = np.union1d(ends, levels)
        cells = np.minimum(np.searchsorted(ends, edges), len(ends) - 1)
        return Band(self.low[cells], self.high[cells], np.diff(edges, prepend=0))

    def quantile(self, level: float) -> tuple[float, float]:
        """The least and the most that a quantile can be."""
        cell = min(int(np.searchsorted(np.cumsum(self.mass), level)), len(self.mass) - 1)
        return float(self.low[cell]), float(self.high[cell])


@lru_cache(maxsize=64)
def ranks_for(size: float, bad: float, failure: float) -> Ranks:
    """Ranks that all hold but for a chance of `failure`, or twice that if a band uses them from both ends.

    The ranks are spaced evenly in the arcsine scale, in which each has the same standard error. They stop short of
    the share `bad`, beyond which a rank says nothing.
    """
    if (good := math.floor(size * (1 - bad) + 1e-6)) < 1:
        return Ranks(np.zeros(0), np.zeros(0))
    angles = np.linspace(0, np.pi / 2, min(MOST_RANKS, math.ceil(RANKS * math.sqrt(size))) + 1)[1:]
    ranks = np.unique(np.clip(np.round(good * np.sin(angles) ** 2), 1, good))
    each = failure / len(ranks)  # Bonferroni's choice, which is always safe
    bolder = each * failure / _chance_of_failing(ranks, size, each)
    if _chance_of_failing(ranks, size, bolder) <= failure:
        each = bolder
    return Ranks(ranks / size, special.betaincinv(ranks, size + 1 - ranks, each))


def _chance_of_failing(ranks: Array, size: float, each: float) -> float:
    """Hunter's bound on the chance that some rank fails: the sum of the chances that it does and the last did not.

    A rank r fails if j ≥ r uniform values fall below its level. Given j, the count below the last level is binomial,
    and the chance that it is small falls with j, so a block of counts can be charged that of its first.
    """
    levels = special.betaincinv(ranks, size + 1 - ranks, each)
    rank, level, last = ranks[1:, None], levels[1:, None], ranks[:-1, None]
    counts = rank + np.ceil(np.sqrt(size * level * (1 - level)) / 10) * np.arange(BLOCKS)
    reached = np.where(counts <= size, special.betainc(counts, np.maximum(size + 1 - counts, 1), level), 0)
    held = special.betaincc(last, counts + 1 - last, levels[:-1, None] / level)
    return each + float((-np.diff(reached, append=0) * held).sum())
