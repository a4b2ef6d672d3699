"""The cost of moving a row."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from scipy import sparse

from wdro import checks
from wdro.checks import Array, Rows
from wdro.distribution.labels import arranged_square, labels_of

DUAL_NORM = {1: math.inf, 2: 2, math.inf: 1}


@dataclass(frozen=True, eq=False)
class Metric:
    """Moving a row by B v costs ‖v‖, and no other move is possible.

    `prices` holds each column's own price, infinite if it is pinned. B is `coupling` or, for a diagonal metric,
    1 / `prices`.
    """

    norm: float
    prices: Array
    coupling: Array | None = None

    @staticmethod
    def read(metric: Any, norm: float, dim: int) -> Metric:
        given = checks.numbers(1.0 if metric is None else metric, "metric", infinite=True)
        if given.ndim == 2:
            if given.shape != (dim, dim):
                raise ValueError(f"a metric matrix must have shape ({dim}, {dim}), not {given.shape}")
            if np.count_nonzero(given) > np.count_nonzero(given.diagonal()):
                return Metric(norm, given.diagonal(), _inverse(given))
            given = given.diagonal()
        prices = checks.per_column(given, dim, "metric")
        for column in np.flatnonzero(prices <= 0)[:1]:
            raise ValueError(f"metric must be positive (inf pins a column), but metric[{column}] is {prices[column]:g}")
        return Metric(norm, prices)

    @property
    def dual(self) -> float:
        return DUAL_NORM[self.norm]

    @property
    def movable(self) -> Rows:
        return np.flatnonzero(np.isfinite(self.prices))

    @property
    def reach(self) -> Array:
        """About how far each column moves at a cost of one."""
        return 1 / self.prices if self.coupling is None else np.linalg.norm(self.coupling, axis=1)

    def coordinates(self, columns: Rows) -> Rows:
        """The entries of v that move some columns."""
        if self.coupling is None:
            return columns[np.isfinite(self.prices[columns])]
        return np.flatnonzero(self.coupling[columns].any(axis=0))

    def moves(self, columns: Rows) -> Any:
        """The matrix that takes those entries of v to the move of those columns."""
        if self.coupling is not None:
            return self.coupling[np.ix_(columns, self.coordinates(columns))]
        own = np.flatnonzero(np.isfinite(self.prices[columns]))
        entries = (1 / self.prices[columns[own]], own, np.arange(len(own) + 1))
        return sparse.csc_array(entries, shape=(len(columns), len(own)))

    def rates(self, slopes: Any, columns: Rows) -> Any:
        """Slopes on some columns, numbers or expressions, as slopes in v."""
        plain = self.coupling is None and (self.prices[columns] == 1).all()
        return slopes if plain else slopes @ self.moves(columns)

    def displacement(self, v: Array) -> Array:
        """B v for each row of v. Like a row of data, v has an entry for each column; pinned ones are idle."""
        return v / self.prices if self.coupling is None else v @ self.coupling.T

    def pin_last(self) -> Metric:
        """The same metric with the last column, a label, held still."""
        coupling = self.coupling
        if coupling is not None:
            if coupling[-1, :-1].any() or coupling[:-1, -1].any():
                raise ValueError("the metric couples the label to the features; its last row and column must be zero "
                                 "off the diagonal")  # fmt: skip
            coupling = coupling * (np.arange(len(coupling)) < len(coupling) - 1)
        return replace(self, prices=np.append(self.prices[:-1], np.inf), coupling=coupling)


@overload
def mahalanobis(covariance: Array, pinned: Sequence[Hashable] = ()) -> Array: ...
@overload
def mahalanobis(covariance: object, pinned: Sequence[Hashable] = ()) -> Any: ...
def mahalanobis(covariance: Any, pinned: Sequence[Hashable] = ()) -> Any:
    """The `metric` that whitens data with this covariance, so that a radius is free of units.

    Columns listed in `pinned`, and constant ones, cannot move. Directions in which collinear columns do not vary
    are given a hundred-thousandth of the usual deviation. A data frame gives a data frame, which a ball matches by
    name, and `pinned` may then hold names as well as positions.

    Examples
    --------
    >>> mahalanobis([[4.0, 0.0], [0.0, 1.0]], pinned=[1])
    array([[0.5, 0. ],
           [0. , inf]])
    """
    names = labels_of(covariance) if np.ndim(covariance) == 2 else None
    covariance = checks.covariance(arranged_square(covariance, names, "covariance"), "covariance")
    moving = covariance.diagonal() > 0
    moving[[_position(column, names) for column in pinned]] = False
    block, deviation = np.ix_(moving, moving), np.sqrt(covariance.diagonal()[moving])
    variances, axes = np.linalg.eigh(covariance[block] / deviation / deviation[:, None])
    metric = np.diag(np.where(moving, 0.0, np.inf))
    metric[block] = (axes / np.sqrt(np.maximum(variances, 1e-10))) @ axes.T / deviation
    if names is None:
        return metric
    import pandas as pd

    return pd.DataFrame(metric, names, names)


def _position(column: Any, names: Any) -> int:
    if isinstance(column, int | np.integer):
        return int(column)
    if names is None or column not in names:
        raise ValueError(f"pinned holds {column!r}, which is neither a position nor a column of the covariance")
    return int(names.get_loc(column))


def _inverse(matrix: Array) -> Array:
    moving = ~np.isposinf(matrix.diagonal())
    block = matrix[np.ix_(moving, moving)]
    if not np.isfinite(block).all():
        raise ValueError("a metric matrix may hold inf only on its diagonal, where it pins that column")
    if np.linalg.matrix_rank(block / (np.abs(block).max(axis=0, initial=0) + np.finfo(float).tiny)) < len(block):
        raise ValueError("the metric matrix is singular, so some move would cost nothing")
    inverse = np.zeros_like(matrix)
    inverse[np.ix_(moving, moving)] = np.linalg.inv(block)
    return inverse
