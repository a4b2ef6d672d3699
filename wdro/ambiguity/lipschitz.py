"""How fast a loss can grow as a row moves: its Lipschitz constant in a metric.

Terms that move independently combine through the dual norm. Terms that share a coordinate are joined, and the
steepest sum of their slopes is found among all the choices of one slope from each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from wdro.ambiguity.metric import Metric
from wdro.checks import Array, Rows
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.joining import MAX_COMBINATIONS, combinations, stacked_slopes
from wdro.losses.loss import Term


def lipschitz_expression(loss: Loss, metric: Metric) -> cp.Expression:
    """The Lipschitz constant, as a convex function of the decision."""
    if loss.has_constant_slopes and not any(term.slope.parameters() for term in loss.terms):
        return cp.Constant(steepest_move(loss, metric)[0])
    constants = [group.expression() for group in _groups(loss, metric)]
    if len(constants) <= 1:
        return constants[0] if constants else cp.Constant(0.0)
    return cp.norm(cp.hstack(constants), metric.dual)


def check_size(loss: Loss, metric: Metric) -> None:
    """Refuse a loss whose Lipschitz constant is out of reach."""
    for group in _groups(loss, metric):
        group.check()


def steepest_move(loss: Loss, metric: Metric) -> tuple[float, Array]:
    """The Lipschitz constant at the decision that the variables hold, and a move of cost one that approaches it."""
    groups = _groups(loss, metric)
    found = [group.steepest() for group in groups]
    constants, v = np.array([constant for constant, _ in found]), np.zeros(loss.dim)
    if not constants.any():
        return 0.0, v
    for group, (_, direction), length in zip(groups, found, ascent(constants, metric.norm), strict=True):
        v[group.coordinates] = length * direction
    return float(np.linalg.norm(constants, metric.dual)), metric.displacement(v)


def ascent(slope: Array, norm: float) -> Array:
    """The vector of length one, or zero, that has the largest product with `slope`."""
    if norm == 2:
        return slope / (np.linalg.norm(slope) or 1.0)
    return np.sign(slope) * (True if norm == math.inf else np.arange(len(slope)) == np.abs(slope).argmax())


def independent_terms(terms: Sequence[Term], metric: Metric) -> list[list[Term]]:
    """Partition terms so that no move of one part's coordinates affects another part."""
    owner = np.full(len(metric.prices), -1)
    members: dict[int, list[Term]] = {}
    for index, term in enumerate(terms):
        coordinates = metric.coordinates(term.columns)
        met = sorted(set(owner[coordinates].tolist()) - {-1})
        members[index] = [other for key in met for other in members.pop(key)] + [term]
        if met:
            owner[np.isin(owner, met)] = index
        owner[coordinates] = index
    return list(members.values())


@dataclass(frozen=True)
class _Group:
    terms: list[Term]
    coordinates: Rows
    metric: Metric

    def check(self) -> None:
        if not self._euclidean_weight():
            self._mixtures()
        elif self.metric.norm == math.inf:
            self._corners()

    def expression(self) -> cp.Expression:
        slope, columns = stacked_slopes(self.terms)
        slope = self.metric.rates(slope, columns)
        if not (weight := self._euclidean_weight()):
            mixtures = _distinct(self._mixtures())
            if mixtures.size == 1:
                return float(mixtures[0, 0]) * _longest_row(slope, self.metric.dual)
            return _longest_row(mixtures @ slope, self.metric.dual)
        if self.metric.norm == 2:
            return weight * cp.sigma_max(slope)
        return weight * _longest_row(self._corners() @ slope.T, 2)

    def steepest(self) -> tuple[float, Array]:
        expression, columns = stacked_slopes(self.terms)
        slope = self.metric.rates(evaluate(expression, {}), columns)
        if not (weight := self._euclidean_weight()):
            candidates = self._mixtures() @ slope
            lengths = np.linalg.norm(candidates, self.metric.dual, axis=1)
            return float(lengths.max()), ascent(candidates[lengths.argmax()], self.metric.norm)
        directions = np.linalg.svd(slope, full_matrices=False)[2] if self.metric.norm == 2 else self._corners()
        lengths = weight * np.linalg.norm(directions @ slope.T, axis=1)
        return float(lengths.max()), directions[lengths.argmax()]

    def _mixtures(self) -> Array:
        return combinations([term.outer.asymptotes for term in self.terms if term.outer.asymptotes is not None])

    def _euclidean_weight(self) -> float:
        weights = [term.outer.steepness(1.0) for term in self.terms if term.outer.asymptotes is None]
        if weights and len(self.terms) > 1:
            raise UnsupportedError(
                "a Euclidean-norm term shares movable columns with another term, and the slope of such a sum has no "
                "conic form; use an l1 or linf norm in its place"
            )
        return sum(weights)

    def _corners(self) -> Array:
        """The corners of the unit ball of norm 1 or ∞, up to sign."""
        size = len(self.coordinates)
        if self.metric.norm == 1:
            return np.eye(size)
        if 2 ** (size - 1) > MAX_COMBINATIONS:
            raise UnsupportedError(
                f"a Euclidean-norm loss on a ball of norm inf needs all 2^{size - 1} corners of its {size} movable "
                f"columns, over the limit of {MAX_COMBINATIONS:,}; use norm 1 or 2, or an l1 or linf residual"
            )
        return combinations([np.ones((1, 1)), *[np.array([[1.0], [-1.0]])] * (size - 1)])


def _groups(loss: Loss, metric: Metric) -> list[_Group]:
    parts = independent_terms(loss.terms, metric)
    used = [metric.coordinates(np.unique(np.concatenate([term.columns for term in part]))) for part in parts]
    return [
        _Group(part, coordinates, metric) for part, coordinates in zip(parts, used, strict=True) if len(coordinates)
    ]


def _distinct(mixtures: Array) -> Array:
    """Drop the rows whose image cannot be longer than another's."""
    if mixtures.shape[1] == 1:
        return np.full((1, 1), np.abs(mixtures).max())
    leading = np.take_along_axis(mixtures, (mixtures != 0).argmax(axis=1)[:, None], axis=1)
    return np.unique(mixtures * np.sign(leading) + 0.0, axis=0)


def _longest_row(matrix: cp.Expression, norm: float) -> cp.Expression:
    return cp.norm(matrix[0], norm) if matrix.shape[0] == 1 else cp.max(cp.norm(matrix, norm, axis=1))
