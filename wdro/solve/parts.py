"""A term of the loss on its rows, as a numeric function of the conic program's vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.distribution import BLOCK_CELLS, Samples
from wdro.losses.loss import Term
from wdro.losses.outer import Max, Outer
from wdro.solve.conic import Conic
from wdro.solve.groups import Merger, leverage


@dataclass(frozen=True, eq=False)
class Reading:
    """A term whose coefficients, flattened by rows, are jacobian @ x + constant."""

    term: Term
    jacobian: sparse.csr_array
    constant: Array

    @cached_property
    def sizes(self) -> sparse.csr_array:
        return abs(self.jacobian)

    def equals(self, other: Reading) -> bool:
        return self is other or (
            type(self.term.outer) is type(other.term.outer)
            and all(map(np.array_equal, self._numbers(), other._numbers()))
        )

    def _numbers(self) -> list[Any]:
        matrix, term = self.jacobian, self.term
        return [*vars(term.outer).values(), term.columns, self.constant, matrix.indptr, matrix.indices, matrix.data]

    def coefficients(self, x: Array) -> Array:
        return np.asarray(self.jacobian @ x + self.constant).reshape(self.term.offset.size, -1)

    def features(self, table: Any, x: Array) -> Array:
        matrix = self.coefficients(x)
        return np.asarray(matrix[:, :-1] @ self.term.select(table).T + matrix[:, -1:])

    def varying_columns(self) -> Rows:
        """The columns of the data whose slope depends on x."""
        entries = np.diff(self.jacobian.indptr).reshape(self.term.offset.size, -1)
        return np.compress(entries[:, :-1].any(axis=0), self.term.columns)


@dataclass(frozen=True, eq=False)
class Part:
    """Σ_i weight_i · outer(M (z_i, 1)), where the (m, d + 1) matrix M is jacobian @ x[columns] + constant, reshaped."""

    outer: Outer
    rows: Samples
    jacobian: Any  # dense for dense rows of ordinary width, else sparse
    constant: Array
    columns: Rows
    noise: float = 0.0  # the rounding error of a row's loss

    @staticmethod
    def compact(outer: Outer, rows: Samples, jacobian: sparse.csr_array, constant: Array, noise: float) -> Part:
        """Keep only the entries of x that the term depends on."""
        columns, indices = np.unique(jacobian.indices, return_inverse=True)
        narrow = sparse.csr_array((jacobian.data, indices, jacobian.indptr), shape=(len(constant), len(columns)))
        dense = not sparse.issparse(rows.values) and narrow.shape[0] * narrow.shape[1] <= 2**22
        return Part(outer, rows, narrow.toarray() if dense else narrow, constant, columns.astype(np.intp), noise)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def weights(self) -> Array:
        return self.rows.weights

    @property
    def work(self) -> int:
        """About what each row costs in a Newton step, in multiplications."""
        return (len(self.columns) + 20) ** 2

    @property
    def pieces(self) -> Array:
        assert isinstance(self.outer, Max)
        return self.outer.pieces

    def features(self, x: Array) -> Array:
        return self._apply(self.jacobian @ x[self.columns] + self.constant)

    def value(self, x: Array) -> float:
        return total_loss([self], [self.features(x)])

    def change(self, step: Array) -> Array:
        """How the features change along a step of x."""
        return self._apply(self.jacobian @ step[self.columns])

    def pull_back(self, gradient: Array) -> Array:
        """The gradient in x[columns], from that in each row's features."""
        weighted = gradient * self.weights
        moments = np.concatenate([weighted @ self.rows.values, weighted.sum(axis=1, keepdims=True)], axis=1)
        return np.asarray(moments.ravel() @ self.jacobian)

    def design(self, mixture: Array) -> Any:
        """Row by row, the gradient in x[columns] of one fixed mixture of the features."""
        if isinstance(self.jacobian, np.ndarray):
            mixed = (mixture @ self.jacobian.reshape(len(mixture), -1)).reshape(self.rows.dim + 1, -1)
            return self.rows.values @ mixed[:-1] + mixed[-1]
        return self._padded @ (sparse.kron(mixture[None], sparse.eye_array(self.rows.dim + 1)) @ self.jacobian)

    def gram(self, rows: Rows, factors: Array) -> Array:
        """Σ g gᵀ over the gradients g in x[columns] of the mixtures `factors` (r, m, rows) of some rows' features."""
        if not len(rows):
            return np.zeros((len(self.columns),) * 2)
        if not isinstance(self.jacobian, np.ndarray):
            padded = self._padded[rows]
            roots = (
                sparse.hstack([padded * weight[:, None] for weight in factor]) @ self.jacobian for factor in factors
            )
            return np.asarray(sum((root.T @ root).toarray() for root in roots))
        origin = self.rows.dense(rows[:1])[0]  # products of rows far from zero would lose digits
        jacobian = self.jacobian.reshape(factors.shape[1], len(origin) + 1, -1).copy()
        jacobian[:, -1] += origin @ jacobian[:, :-1]
        jacobian, total = jacobian.reshape(self.jacobian.shape), 0
        narrow, step = len(jacobian) > 2 * len(self.columns), 64 + BLOCK_CELLS // len(jacobian)
        for start in range(0, len(rows), step):
            block = np.ones((len(chosen := rows[start : start + step]), len(origin) + 1))
            np.subtract(self.rows.dense(chosen), origin, out=block[:, :-1])
            for factor in factors[:, :, start : start + step]:
                root = (factor.T[:, :, None] * block[:, None]).reshape(len(block), -1)
                root = root @ jacobian if narrow else root
                total += root.T @ root
        return np.asarray(total if narrow else jacobian.T @ total @ jacobian)

    def take(self, rows: Rows) -> Part:
        return replace(self, rows=self.rows.take(rows))

    def merged(self, groups: Rows) -> Part:
        """The rows of group 0 as they are, and then the mean of each other group that has rows."""
        if not groups.any():
            return self
        few = replace(self, rows=self._merger.merged(groups))
        kept = None if self.leverage is None else self.leverage[groups == 0]
        vars(few)["leverage"] = None if kept is None else np.append(kept, np.ones(len(few) - len(kept)))
        return few

    def thinned(self, size: int) -> Part:
        """A fixed random subsample with the same total weight."""
        if len(self) <= size:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self), size, replace=False))
        weights = self.weights[rows] * (self.weights.sum() / self.weights[rows].sum())
        return replace(self, rows=self.rows.with_values(self.rows.values[rows], weights))

    @cached_property
    def leverage(self) -> Array | None:
        return leverage(self.rows)

    @cached_property
    def _merger(self) -> Merger:
        return Merger(self.rows)

    @cached_property
    def _padded(self) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array(self.rows.values), np.ones((len(self), 1))], format="csr")

    def _apply(self, coefficients: Array) -> Array:
        matrix = coefficients.reshape(-1, self.rows.dim + 1)
        slope, values = matrix[:, :-1], self.rows.values
        features: Array = np.dot(slope, values.T) if isinstance(values, np.ndarray) else slope @ values.T
        features += matrix[:, -1:]
        return features


def total_loss(parts: Sequence[Part], features: Sequence[Array]) -> float:
    return sum(float(part.outer.value(own) @ part.weights) for part, own in zip(parts, features, strict=True))


def is_dense(conic: Conic, parts: Sequence[Part]) -> bool:
    """Whether the rows tie so many of the variables together that dense algebra beats a sparse solver."""
    widest = max((len(part.columns) for part in parts), default=-math.inf)
    filled = all(isinstance(part.rows.values, np.ndarray) for part in parts) or conic.matrix.nnz > widest**2 / 4
    return len(conic.cost) <= 4 * widest + 50 and filled and conic.boundary is not None
