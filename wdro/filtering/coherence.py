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
PLAINLY_LARGER = math.log(2.5)  # So wide a copy need not differ in rank, which it cannot in columns of many zeros.


@dataclass(frozen=True)
class Comparison:
    """How a group differs from the other rows in the witnesses, the columns other than the one that set it apart.

    Attributes
    ----------
    measured, differing : int
        How many of the witnesses hold measurements, and in how many of all the witnesses the group differs.
    explaining : int
        The measured witnesses in which it differs as no error makes it: near their range, and not twice as spread.
    is_marked : bool
        Whether a witness marks it: a code in which it differs, a level of its own, or one end of a column's range.
    log_spread : float
        The logarithm of its spread over that of the other rows, in the median feature.
    is_copy : bool
        Whether it is the table moved or rescaled.
    is_tight, is_repeated : bool
        Whether its rows are near-duplicates, and whether they are that or exact copies in finely measured columns.
    is_far, is_scattered : bool
        Whether in most witnesses it lies ten ranges away, and whether it reaches beyond the table on both sides.
    """

    measured: int
    differing: int
    explaining: int
    is_marked: bool
    log_spread: float
    is_copy: bool
    is_tight: bool
    is_repeated: bool
    is_far: bool
    is_scattered: bool

    @staticmethod
    def of(group: Array, others: Array, measured: Mask, step: Array, features: int, judged: int | None) -> Comparison:
        """The witnesses are the first `features` columns, except the one that is `judged`."""
        is_feature = np.arange(len(measured)) < features
        witnesses = is_feature & (np.arange(len(measured)) != judged)
        size, columns = len(group), int(np.count_nonzero(measured & witnesses))
        group, others = np.sort(group.T), np.sort(others.T)
        own, usual = _spread(group), _spread(others)
        (first, last), (low, high), middle = _range(group, 0.1), _range(others, 0.01), median_of_sorted(group)

        excess = np.maximum(low - middle, middle - high)
        is_outside = measured & (excess > NEARBY * (high - low))
        # A table of eight columns needs `EVIDENCE`, and a wider one more, by Bonferroni's correction.
        needed = max(EVIDENCE + math.log(len(group) / 8), LEAST_DIVERGENCE * size)
        differs = witnesses & (is_outside | (_berk_jones(group, others) > needed))

        varying = measured & (usual > 0)
        ratios = np.log(own[varying & is_feature] / usual[varying & is_feature] + TIGHT / 5)
        is_even = len(ratios) > 1 and ratios.std() < COPY_SCATTER and ratios.mean() > NARROWEST_COPY
        is_copy = bool(is_even and (differs.sum() >= max(MOST_COLUMNS * columns, 2) or ratios.mean() > PLAINLY_LARGER))

        # Rounding gives exact ties too, so a column without spread counts as tight only if the table has few ties
        # there. In any table, though, the copies of a single record that lies outside the range are one observation.
        is_fine = np.mean(others[:, 1:] == others[:, :-1], axis=1) < 0.5 if others.shape[1] > 1 else ~measured
        is_fine |= not own[varying].any() and bool((excess > high - low)[varying].any())
        tight = varying & np.where(own > 0, own < TIGHT * others.std(axis=1), is_fine)
        enough = varying.sum() / 2 if varying.sum() > 1 and size > EVIDENCE / 2 else np.inf
        is_repeated = bool(tight.sum() > enough)

        # A swapped-in cell is foreign to its column: it leaves a space beside the range, or has a far smaller spread.
        space = np.maximum(first - high, low - last)
        adjoins = space <= own + step * (1 + 1e-9)
        is_level = (first == last) & (np.sum(others == first[:, None], axis=1) < size / 4)
        is_end = (space > 0) & (own < usual) & (own > TIGHT / 2 * usual)
        marks = ~measured | (adjoins & (is_level | is_end) & (size >= EVIDENCE and not is_copy and not is_repeated))
        bottom, top = _range(others, 0.05)
        return Comparison(
            measured=columns,
            differing=int(differs.sum()),
            explaining=int(np.sum(differs & measured & ~is_outside & adjoins & (own < 2 * usual))),
            is_marked=bool((differs & marks).any()),
            log_spread=float(np.median(ratios)) if len(ratios) else 0.0,
            is_copy=is_copy,
            is_tight=bool(np.sum(tight & (own > 0)) > enough),
            is_repeated=is_repeated,
            is_far=bool(np.sum(witnesses & varying & (excess > 10 * (high - low))) >= max(MOST_COLUMNS * columns, 1)),
            is_scattered=bool(np.sum(witnesses & varying & (first < bottom) & (last > top)) > columns / 2),
        )

    def is_explained(self, is_wide: bool) -> bool:
        """Whether the rest of its rows explains the group. A wide gap takes two columns, since a swap spoils one."""
        if self.is_marked or self.is_copy:
            return self.is_marked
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


def _range(ordered: Array, share: float) -> tuple[Array, Array]:
    """The ends of each sorted list, without this share of it on either side."""
    trimmed = int(share * ordered.shape[1])
    return ordered[:, trimmed], ordered[:, -1 - trimmed]


def _spread(ordered: Array) -> Array:
    """The winsorised mean absolute deviation of each sorted list."""
    distances = np.abs(ordered - median_of_sorted(ordered)[:, None])
    return np.asarray(np.minimum(distances, order_statistic(distances, 0.95)[:, None]).mean(axis=1))
