"""Masses as whole numbers, so that sums are exact, and plans that move them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wdro.checks import Array, Mask, Rows

Units = NDArray[np.int64]

BITS = 50  # each side holds between 2**49 and 2**50 units
DUST = 128  # fewer units than this are rounding error, which must not be charged an outlier's distance


class Flow(NamedTuple):
    """The entries of a plan: `units[k]` go from row `sources[k]` to row `targets[k]`."""

    sources: Rows
    targets: Rows
    units: Units


class Solution(NamedTuple):
    """An optimal plan, with potentials f(x) + g(y) ≤ (‖x − y‖ / unit)^order."""

    flow: Flow
    f: Array
    g: Array
    unit: float


def whole_masses(first: Array, second: Array) -> tuple[Units, Units]:
    """Turn two sets of weights into whole numbers with one total: exactly for counts, else to 1e-15."""
    counts = [_counts(first), _counts(second)]
    common = math.lcm(*(int(count.sum()) for count in counts if count is not None))
    if common.bit_length() > BITS:
        counts, common = [None, None], 1
    total = common << (BITS - common.bit_length())
    supply, demand = (
        _rounded(weights, total) if count is None else count * (total // int(count.sum()))
        for weights, count in zip((first, second), counts, strict=True)
    )
    return supply, demand


def edges(units: Units | Mask) -> Units:
    """Return the running totals, from 0."""
    return np.concatenate([[0], np.cumsum(units)])


def lengths(moves: Array) -> Array:
    """Return the Euclidean length of each row, without overflow or underflow."""
    return np.asarray(np.hypot.reduce(moves, axis=1, initial=0.0))


def weighted_norm(distances: Array, masses: Array, order: float) -> float:
    """Return (Σ mass · distance^order)^(1/order), without overflow or underflow."""
    longest = float(distances.max(initial=0.0))
    return longest * float(masses @ (distances / longest) ** order) ** (1 / order) if longest else 0.0


def weighted_median(values: Array, weights: Array) -> Array:
    """Return the median of each column; it is one of the values."""
    return np.asarray(np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf"))


def median_radius(values: Array, weights: Array) -> float:
    """Return the median distance of the rows from their median."""
    return float(weighted_median(lengths(values - weighted_median(values, weights)), weights))


def _counts(weights: Array) -> Units | None:
    if weights.min() == weights.max():
        return np.ones(len(weights), np.int64)
    return weights.astype(np.int64) if weights.sum() < 2**BITS and not (weights % 1).any() else None


def _rounded(weights: Array, total: int) -> Units:
    running = np.cumsum(weights / weights.max(), dtype=np.longdouble)
    totals: Units = np.rint(running / running[-1] * total).astype(np.int64)
    return np.diff(totals, prepend=0)
