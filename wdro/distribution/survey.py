"""What one pass learns of a table that comes in blocks: its size, its moments and a subsample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wdro.checks import Array
from wdro.distribution import grid
from wdro.distribution.samples import Samples

SUBSAMPLE = 30_000  # rows
# To spare the workers' memory, a part of a table passes on only this multiple of its share of the subsample. The
# filter removes at most half of the rows, so no part needs over twice its share unless it has heavier weights.
SURPLUS = 3
LEAST_SHARE = 0.2  # A part passes on this much in any case, which is all that is drawn if the parts repeat each other.


@dataclass(frozen=True)
class Survey:
    """The count, the weights' sum and sum of squares, and the moments of some rows; and those of highest priority.

    A row's priority is its weight over a uniform number, so it is drawn with the chance weight / `cutoff` (Duffield,
    Lund and Thorup's priority sampling). That number is a hash of its cells, so its place in the table does not count.
    Each row drawn stands for its weight over its chance.
    """

    count: int
    total: float
    squares: float
    mean: Array
    covariance: Array
    drawn: Samples
    hashes: Any
    chances: Array
    length: int  # of the whole table
    cutoff: float = 0.0

    @staticmethod
    def of(length: int, block: Samples) -> Survey:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = block.mean, block.covariance
        weights, hashes = block.weights, block.map_rows(grid.row_hashes)
        sums = len(block), block.total, float(weights @ weights)
        return Survey(*sums, *moments, block.reweighted(weights), hashes, np.ones(len(block)), length)._thinned()

    def __add__(self, other: Survey) -> Survey:
        share, first, second = other.total / (self.total + other.total), self.drawn, other.drawn
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            covariance = (1 - share) * (self.covariance + share * np.outer(step, step)) + share * other.covariance
        sums = self.count + other.count, self.total + other.total, self.squares + other.squares
        both = first.with_values(np.vstack([first.values, second.values]), np.append(first.weights, second.weights))
        draws = np.append(self.hashes, other.hashes), np.append(self.chances, other.chances)
        return Survey(
            *sums, self.mean + share * step, covariance, both, *draws, self.length, max(self.cutoff, other.cutoff)
        )._thinned()

    def subsample(self) -> Samples:
        """The rows drawn, in the order of their hashes, and weighted to stand for all."""
        weights = self.drawn.weights
        weights = np.maximum(weights / (self.chances * self.cutoff), 1) if self.cutoff else weights
        return self.drawn.reweighted(weights).take(np.lexsort([weights, self.hashes]))

    def _thinned(self) -> Survey:
        """Merge equal rows, which are drawn together, and keep those of highest priority. A small table stays whole."""
        size = round(SUBSAMPLE * min(1, max(LEAST_SHARE, SURPLUS * self.count / self.length)))
        if self.count <= size or self.length <= SUBSAMPLE:
            return self
        hashes, first, which = np.unique(self.hashes, return_index=True, return_inverse=True)
        chances = np.zeros(len(hashes))
        np.maximum.at(chances, which, self.chances)
        weights = np.bincount(which, self.drawn.weights * (chances[which] / self.chances)).astype(np.float64)
        priorities, cutoff = weights / grid.uniform(hashes), self.cutoff
        if len(hashes) > size:
            cutoff = max(cutoff, float(np.partition(priorities, -size - 1)[-size - 1]))
        chosen, chances = priorities > cutoff, np.minimum(chances, weights / cutoff) if cutoff else chances
        drawn = self.drawn.with_values(self.drawn.dense(first[chosen]), weights[chosen])
        return replace(self, drawn=drawn, hashes=hashes[chosen], chances=chances[chosen], cutoff=cutoff)
