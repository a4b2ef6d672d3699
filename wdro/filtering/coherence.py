"""Compare a far group with the other rows, column by column, to tell a real group from errors.

An error strikes rows at random, so the rest of its row looks like the table: as it is where one cell is wrong, and
moved or rescaled where the whole row is. A real group, such as a city or a product line, has a character of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from wdro.checks import Array, Mask
from wdro.filtering.constants import COPY_SCATTER, EVIDENCE, TIGHT
from wdro.filtering.scales import median_of_sorted, order_statistic

DECILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
LEAST_DIVERGENCE = 0.1  # The evidence for each row of a group. Errors in other columns skew its shares by less.
NEARBY = 0.25  # A group lies near a column's range if it is within this share of that range's length.
MOST_COLUMNS = 0.8  # A fault of the whole row shows in this share of the columns; a column of zeros may hide it.
NARROWEST_COPY = math.log(0.75)  # A narrower group is one that is low in every column, as weekends are.


@dataclass(frozen=True)
class Comparison:
    """How a group differs from the other rows in the witnesses, the columns other than the one that set it apart.

    Attributes
    ----------
    measured, differing : int
        How many of the witnesses hold measurements, and in how many of all the witnesses the group differs.
    explaining : int
        The measured witnesses in which it differs as no error makes it: near their range, and not twice as spread.
    has_code : bool
        Whether it differs in a two-valued witness.
    log_spread : float
        The logarithm of its spread over that of the other rows, in the median column.
    is_copy, is_tight : bool
        Whether it is the table moved or rescaled, and whether its rows are near-duplicates.
    is_far, is_centred : bool
        Whether its median is ten ranges away in most witnesses, and whether it is within the range in all.
    """

    measured: int
    differing: int
    explaining: int
    has_code: bool
    log_spread: float
    is_copy: bool
    is_tight: bool
    is_far: bool
    is_centred: bool

    @staticmethod
    def of(group: Array, others: Array, measured: Mask, witnesses: Mask) -> Comparison:
        size, columns = len(group), int(np.count_nonzero(measured & witnesses))
        group, others = np.sort(group.T), np.sort(others.T)
        low, high = others[:, others.shape[1] // 100], others[:, -1 - others.shape[1] // 100]
        middle = median_of_sorted(group)
        excess = np.maximum(low - middle, middle - high)
        is_outside = measured & (excess > NEARBY * (high - low))
        # A table of eight columns needs `EVIDENCE`, and a wider one more, by Bonferroni's correction.
        needed = max(EVIDENCE + math.log(len(group) / 8), LEAST_DIVERGENCE * size)
        differs = witnesses & (is_outside | (_berk_jones(group, others) > needed))

        own, usual = _spread(group), _spread(others)
        varying = measured & (usual > 0)
        ratios, several = np.log(own[varying] / usual[varying] + TIGHT / 5), np.count_nonzero(varying) > 1
        is_even = several and columns > 1 and ratios.std() < COPY_SCATTER and ratios.mean() > NARROWEST_COPY
        # Exact ties are what rounding gives, so only a spread that is small but not zero marks near-duplicates.
        tight = (own[varying] > 0) & (own[varying] < TIGHT * others[varying].std(axis=1))
        return Comparison(
            measured=columns,
            differing=int(differs.sum()),
            explaining=int(np.count_nonzero(differs & measured & ~is_outside & (own < 2 * usual))),
            has_code=bool((differs & ~measured).any()),
            log_spread=float(np.median(ratios)) if len(ratios) else 0.0,
            is_copy=bool(is_even and (differs.sum() >= MOST_COLUMNS * columns or ratios.mean() > math.log(2.5))),
            is_tight=bool(several and size > EVIDENCE / 2 and tight.mean() > 0.5),
            is_far=bool(np.sum(witnesses & varying & (excess > 10 * (high - low))) >= max(MOST_COLUMNS * columns, 1)),
            is_centred=bool((excess[measured & witnesses] < 0).all()),
        )

    def is_explained(self, is_wide: bool) -> bool:
        """Whether the rest of its rows explains the group. A wide gap takes two columns, since a swap spoils one."""
        if self.has_code or self.is_copy:
            return self.has_code
        return self.explaining >= 2 if is_wide else self.differing > 0


def binomial_evidence(hits: Any, trials: float | Array, chance: float | Array) -> Array:
    """The log-likelihood ratio against a binomial law with this chance."""
    return np.asarray(special.rel_entr(hits, trials * chance) + special.rel_entr(trials - hits, trials * (1 - chance)))


def _berk_jones(group: Array, others: Array) -> Array:
    """For each sorted list, the largest two-sample log-likelihood ratio of the shares beyond a decile of the others."""
    size, count = group.shape[1], others.shape[1]
    cuts = others[:, (DECILES * count).astype(np.intp)].T[:, :, None]
    own, rest = (np.concatenate([(lists > cuts).sum(axis=2), (lists < cuts).sum(axis=2)]) for lists in (group, others))
    pooled = (own + rest) / (size + count)
    return np.asarray((binomial_evidence(own, size, pooled) + binomial_evidence(rest, count, pooled)).max(axis=0))


def _spread(ordered: Array) -> Array:
    """The winsorised mean absolute deviation of each sorted list."""
    distances = np.abs(ordered - median_of_sorted(ordered)[:, None])
    return np.asarray(np.minimum(distances, order_statistic(distances, 0.95)[:, None]).mean(axis=1))
