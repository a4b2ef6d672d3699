"""The convex functions that a loss applies to affine features of a row.

Each has a conic form for cvxpy and a numeric form for passes over the rows. Features have shape (m, n): one
column for each of n rows.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import cvxpy as cp
import numpy as np

from wdro.checks import Array, Rows


class Outer(ABC):
    """A convex function of m features."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call a term with this function."""

    @property
    def asymptotes(self) -> Array | None:
        """The gradients far from the origin, one a row, if they are finitely many."""
        return None

    @property
    def is_lipschitz(self) -> bool:
        return True

    @property
    def obstacle(self) -> str:
        """Why there is no certificate, if the function is not Lipschitz."""
        return (
            "A squared loss has no Lipschitz constant: a few rows far out can change its mean by any amount, and the "
            "kept rows do not rule them out. State a scale to w2project, or use the Huber or absolute loss."
        )

    @property
    def bend(self) -> float:
        """The width over which its own slope turns: zero at a kink, and infinite if it turns everywhere."""
        return math.inf

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @abstractmethod
    def conic(self, features: cp.Expression) -> cp.Expression: ...

    @abstractmethod
    def value(self, features: Array) -> Array: ...

    @abstractmethod
    def gradient(self, features: Array, width: float) -> Array:
        """The gradient, with any kink rounded off over `width`."""

    @abstractmethod
    def curvature(self, features: Array, width: float) -> Array:
        """Factors f of shape (r, m, n), such that the derivative of `gradient` at a row is the sum of f fᵀ."""

    @abstractmethod
    def margin(self, features: Array) -> Array:
        """The size of the part of each row's loss that a small change of decision competes with."""

    @abstractmethod
    def steepness(self, margin: float) -> float:
        """The size of the gradient at rows with this margin."""


@dataclass(frozen=True, eq=False)
class Max(Outer):
    """The largest entry of `pieces` @ features: absolute, quantile, hinge, newsvendor and any max-affine loss."""

    pieces: Array
    name: ClassVar[str] = "piecewise-linear"

    @property
    def asymptotes(self) -> Array:
        return self.pieces

    @property
    def bend(self) -> float:
        return 0.0

    def scaled(self, factor: float) -> Self:
        return replace(self, pieces=factor * self.pieces)

    def conic(self, features: cp.Expression) -> cp.Expression:
        return cp.max(self.pieces @ features, axis=0)

    def value(self, features: Array) -> Array:
        return np.asarray(np.dot(self.pieces, features).max(axis=0))

    def active(self, features: Array) -> Rows:
        """The index of each row's largest piece."""
        if len(self.pieces) == 2:
            return (self._difference(features) < 0).astype(np.intp)
        return np.asarray((self.pieces @ features).argmax(axis=0))

    def gradient(self, features: Array, width: float) -> Array:
        base, toward, lead = self._contest(features)
        return np.asarray(base + toward * np.clip(0.5 + lead * (0.5 / width), 0, 1))

    def curvature(self, features: Array, width: float) -> Array:
        _, toward, lead = self._contest(features)
        return np.asarray(toward * ((np.abs(lead) <= width) / math.sqrt(2 * width)))[None]

    def margin(self, features: Array) -> Array:
        return np.abs(self._contest(features)[2] if len(self.pieces) > 1 else self.value(features))

    def steepness(self, margin: float) -> float:
        return float(np.abs(self.pieces).max())

    def _difference(self, features: Array) -> Array:
        return np.asarray(np.dot(self.pieces[0] - self.pieces[1], features))

    def _contest(self, features: Array) -> tuple[Array, Array, Array]:
        """Of each row's two largest pieces: one's gradient, the step to the other's, and the other's lead."""
        if len(self.pieces) == 2:
            return self.pieces[1][:, None], (self.pieces[0] - self.pieces[1])[:, None], self._difference(features)
        values, rows = self.pieces @ features, np.arange(features.shape[1])
        first = values.argmax(axis=0)
        largest = values[first, rows]
        values[first, rows] = -np.inf
        second = values.argmax(axis=0)
        return self.pieces[second].T, (self.pieces[first] - self.pieces[second]).T, largest - values[second, rows]


@dataclass(frozen=True)
class _Weighted(Outer):
    weight: float = 1.0

    def scaled(self, factor: float) -> Self:
        return replace(self, weight=factor * self.weight)

    def steepness(self, margin: float) -> float:
        return self.weight


@dataclass(frozen=True)
class Euclidean(_Weighted):
    """The Euclidean length of two or more features."""

    name: ClassVar[str] = "Euclidean-norm"

    def conic(self, features: cp.Expression) -> cp.Expression:
        return self.weight * cp.norm(features, 2, axis=0)

    def value(self, features: Array) -> Array:
        return self.weight * self._length(features)

    def gradient(self, features: Array, width: float) -> Array:
        return features * (self.weight / np.maximum(self._length(features), width / self.weight))

    def curvature(self, features: Array, width: float) -> Array:
        length = self._length(features)
        rounded = np.maximum(length, width / self.weight)
        along = features * ((length == rounded) / rounded)
        across = np.eye(len(features))[:, :, None] - along[:, None] * along
        return np.asarray(across * np.sqrt(self.weight / rounded))

    def margin(self, features: Array) -> Array:
        return self.value(features)

    @staticmethod
    def _length(features: Array) -> Array:
        largest = np.abs(features).max(axis=0) + np.finfo(float).tiny  # squares of huge features would overflow
        return np.asarray(largest * np.sqrt(np.square(features / largest).sum(axis=0)))


@dataclass(frozen=True)
class Huber(_Weighted):
    """Half the square of one feature up to `threshold`, and linear beyond. An infinite threshold gives a square."""

    threshold: float = math.inf

    @property
    def name(self) -> str:
        return "Huber" if self.is_lipschitz else "squared"

    @property
    def is_lipschitz(self) -> bool:
        return self.threshold < math.inf

    @property
    def asymptotes(self) -> Array | None:
        return self.weight * self.threshold * np.array([[1.0], [-1.0]]) if self.is_lipschitz else None

    def conic(self, features: cp.Expression) -> cp.Expression:
        twice = cp.huber(features[0], self.threshold) if self.is_lipschitz else cp.square(features[0])
        return self.weight / 2 * twice

    def value(self, features: Array) -> Array:
        clipped = np.clip(features[0], -self.threshold, self.threshold)
        return np.asarray(self.weight * clipped * (features[0] - clipped / 2))

    @property
    def bend(self) -> float:
        return self.weight * self.threshold**2 / 2

    def gradient(self, features: Array, width: float) -> Array:
        stiffness = self._stiffness(width)
        return np.clip(stiffness * features, -self.weight * self.threshold, self.weight * self.threshold)

    def curvature(self, features: Array, width: float) -> Array:
        stiffness = self._stiffness(width)
        return np.asarray(math.sqrt(stiffness) * (stiffness * np.abs(features) <= self.weight * self.threshold))[None]

    def _stiffness(self, width: float) -> float:
        """A width beyond its own bend stretches the quadratic part to the rows whose loss is within that width."""
        return self.weight / max(1, (width / self.bend + 1) / 2)

    def margin(self, features: Array) -> Array:
        return self.value(features)

    def steepness(self, margin: float) -> float:
        return self.weight * min(self.threshold, math.sqrt(2 * margin / self.weight))


@dataclass(frozen=True)
class Softplus(_Weighted):
    """log(1 + exp(u)) of one feature."""

    name: ClassVar[str] = "logistic"

    @property
    def asymptotes(self) -> Array:
        return np.array([[self.weight], [0.0]])

    def conic(self, features: cp.Expression) -> cp.Expression:
        return self.weight * cp.logistic(features[0])

    def value(self, features: Array) -> Array:
        return np.asarray(self.weight * (np.maximum(features[0], 0) + np.log1p(np.exp(-np.abs(features[0])))))

    def gradient(self, features: Array, width: float) -> Array:
        return np.asarray(self.weight / (1 + np.exp(np.minimum(-features, 700))))

    def curvature(self, features: Array, width: float) -> Array:
        root = np.exp(-np.abs(features) / 2)
        return np.asarray(math.sqrt(self.weight) * root / (1 + root**2))[None]

    def margin(self, features: Array) -> Array:
        return np.full(features.shape[1], self.weight)


LINEAR = Max(np.array([[1.0]]))
ABSOLUTE = Max(np.array([[1.0], [-1.0]]))
POSITIVE_PART = Max(np.array([[1.0], [0.0]]))
