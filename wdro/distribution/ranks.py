"""Order statistics of weighted values. Equal weights need no permutation, and a plain sort is several times faster."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wdro.checks import Array, Rows

EITHER_SIDE = np.array([1 - 1e-10, 1 + 1e-10])


def are_equal(weights: Array) -> bool:
    return not np.count_nonzero(weights != weights[:1])


def quantile(lists: Array, weights: Array, levels: ArrayLike) -> Array:
    """Weighted quantiles along the last axis, midway between two values where both qualify."""
    wanted = np.multiply.outer(EITHER_SIDE, levels) * weights.sum()

    def of_one(values: Array) -> Array:
        order = values.argsort()
        return np.asarray(values[order[weights[order].cumsum()[:-1].searchsorted(wanted)]])

    if are_equal(weights):
        both = np.sort(lists).take(weights.cumsum()[:-1].searchsorted(wanted), axis=-1)
    else:
        both = of_one(lists) if lists.ndim == 1 else np.array([of_one(values) for values in lists])
    low, high = both.swapaxes(0, lists.ndim - 1)
    return np.asarray(low / 2 + high / 2)


def histogram(keys: Any, weights: Array) -> tuple[Any, Array]:
    """The distinct keys in order, and the weight of each."""
    if are_equal(weights):
        distinct, counts = np.unique(keys, return_counts=True)
        return distinct, weights[:1] * counts
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(which, weights).astype(np.float64)


def evenly_spaced(weights: Array, count: int) -> Rows:
    total = np.cumsum(weights)
    positions = np.arange(count) + 2**0.5 - 1  # irrational, to avoid ties
    return np.asarray(np.searchsorted(total, positions * total[-1] / count))
