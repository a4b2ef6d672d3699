"""A grid on which any number of values has a short histogram: the floats with 12 bits after the point."""

from __future__ import annotations

from typing import Any

import numpy as np

from wdro.checks import Array
from wdro.distribution.ranks import histogram

SHIFT = 40  # of a float's 52 bits
RESOLUTION = 2.0 ** (SHIFT - 52)

Histogram = tuple[Any, Array]  # distinct whole-number keys, and the weight of each


def code_above(values: Array) -> Any:
    """Number the grid points in order, and give each non-negative value the first that is not below it."""
    return ((np.abs(values).view(np.int64) + (2**SHIFT - 1)) >> SHIFT).astype(np.int32)


def decoded(codes: Any) -> Array:
    return np.asarray((codes.astype(np.int64) << SHIFT).view(np.float64))


def added(first: Histogram, second: Histogram) -> Histogram:
    return histogram(np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]]))


def spread(values: Array, weights: Array) -> Histogram:
    """Split each value between the grid points on its two sides: the mean stays, and no tail mean falls."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    codes, outer = bits >> SHIFT, weights * (bits % 2**SHIFT / 2**SHIFT)
    keys, shares = np.concatenate([codes, codes + 1]), np.concatenate([weights - outer, outer])
    return histogram(keys[shares > 0], shares[shares > 0])


def row_hashes(rows: Array) -> Array:
    """A 64-bit hash of each row."""
    odd = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    bits = (rows + 0.0).view(np.uint64)
    bits = (bits ^ bits >> 32) * odd
    return np.asarray((bits ^ bits >> 29) @ odd)


def uniform(bits: Any) -> Array:
    """Hash 64-bit words to numbers in (0, 1] that behave as independent draws, by SplitMix64."""
    bits = bits.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray((((bits ^ bits >> 31) >> 11) + 1) / 2.0**53)
