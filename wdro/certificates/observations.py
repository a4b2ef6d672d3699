"""How many independent observations some weighted rows are, and rows of equal weight that stand for them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.filtering import Filtered

SINGLES = 0.1  # Whole weights are counts if the rows seen once hold this share of them; a survey's hold far less.
COPIES = 20  # Unequal weights are rounded to this many equal rows for each, on average.
DRAW_DEVIATIONS = 3.0  # A random part of the rows may hold this many standard errors more than its share of bad ones.


class Counted(Samples):
    """Rows whose weights are known to be numbers of independent observations, as when equal rows were merged."""


def observations(samples: Samples) -> float:
    """The sum of the weights if they are counts, and otherwise Kish's effective size (Σw)² / Σw².

    A survey weight says how many people a row stands for, not how many were asked, and so adds no evidence.
    """
    weights, total = samples.weights, samples.total
    if isinstance(samples, Counted):
        return total
    singles = float((weights == 1).sum())
    if singles == total or (singles >= SINGLES * total and bool((weights % 1 == 0).all())):
        return total
    return 1 / float(((weights / total) ** 2).sum())


def kept_observations(count: float, data: Filtered) -> float:
    """The kept rows' part of a table's `count` observations."""
    return round(count * (1 - data.removed_share), 6)


@dataclass(frozen=True, eq=False)
class Draw:
    """Dense rows of equal weight, which are worth `size` observations.

    They are `exact` if they are the table itself. `noise` is the variance that drawing them adds to a mean, per unit
    of the variance of a row.
    """

    rows: Array
    size: float
    noise: float
    exact: bool

    @staticmethod
    def of(samples: Samples, size: float, most: int) -> Draw:
        """All the rows if they are at most `most`, and else a stratified draw by weight."""
        held = samples.subsample
        weights, count = held.weights, len(held)
        if samples.in_memory and size <= most and abs(size - held.total) < 1e-6 and (weights % 1 == 0).all():
            which = slice(None) if (weights == 1).all() else np.repeat(np.arange(count), weights.astype(np.intp))
            return Draw(held.dense(which), round(size), 0.0, True)
        is_even = weights.min() == weights.max()
        number = min(most, count if is_even else COPIES * count)
        places = (np.arange(number) + np.random.default_rng(0).uniform(0.001, 0.999, number)) / number
        rows = held.dense(np.minimum(np.searchsorted(np.cumsum(held.probabilities), places), count - 1))
        drawn = min(number, count if samples.in_memory else max(count, held.total))  # Dask merges the equal rows.
        noise = max(0.0, 1 / drawn - 1 / len(samples))
        return Draw(rows, min(round(1 / (1 / size + noise), 6), math.inf if is_even else number), noise, False)

    def share(self, of_table: float) -> float:
        """The largest share of these rows that belongs to some share of the table."""
        if self.exact:
            return math.floor(of_table * self.size + 1e-9) / self.size
        return of_table + DRAW_DEVIATIONS * math.sqrt(of_table * self.noise)
