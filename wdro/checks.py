"""Checks on what users pass in. Each error names the argument and, for an array, the place."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


def unmasked(values: Any) -> Any:
    """A masked array, or a list that holds some, with NaN in each masked cell. Anything else comes back as it is."""
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        return list(map(unmasked, values))
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    return np.where(values.mask, np.nan, values.data if values.dtype.kind in "biufc" else values.data.astype(object))


def number(value: object, name: str, *, minimum: float = 0.0, below: float = math.inf) -> float:
    """Return a finite number in [minimum, below)."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = unmasked(value).item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not minimum <= float(value) < below or math.isinf(value):
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be at least {minimum:g} and {limit}, not {value}")
    return float(value)


def share(value: object, name: str) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < (result := number(value, name, minimum=-math.inf)) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value}")
    return result


def numbers(values: Any, name: str, *, nonnegative: bool = False, infinite: bool = False) -> Array:
    """Return a float copy of an array of any shape, free of NaN and, unless allowed, of infinity."""
    values = unmasked(values)
    try:
        array = np.asarray(values).astype(np.float64, casting="unsafe" if np.isrealobj(values) else "safe")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    bad = np.isnan(array) if infinite else ~np.isfinite(array)
    if nonnegative:
        bad |= array < 0
    if bad.any():
        place = tuple(int(i) for i in np.argwhere(np.atleast_1d(bad))[0])[: array.ndim]
        rule = " and ".join(["numbers" if infinite else "finite"] + ["non-negative"] * nonnegative)
        labels = (
            [axis.tolist()[i] for axis, i in zip(values.axes, place, strict=True)] if hasattr(values, "iloc") else place
        )
        raise ValueError(f"{name} must be {rule}, but {name}{list(labels) or ''} is {array[place]}")
    return array


def per_column(values: Array, size: int, name: str) -> Array:
    """Spread a scalar over `size` entries, or check that a vector has that many."""
    if values.shape not in ((), (size,)):
        raise ValueError(f"{name} must be one number or {size} of them, not an array of shape {values.shape}")
    return np.broadcast_to(values, (size,))


def covariance(values: Any, name: str) -> Array:
    """Return a symmetric positive semidefinite matrix."""
    matrix = np.atleast_2d(numbers(values, name))
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    deviation = np.sqrt(np.abs(matrix.diagonal()))
    deviation[deviation == 0] = 1
    correlation = matrix / deviation / deviation[:, None]
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] < -1e-8:
        raise ValueError(f"{name} must be symmetric and positive semidefinite")
    return matrix
