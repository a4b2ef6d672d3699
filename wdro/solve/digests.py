"""What one pass tells of a term's mean near a decision: a few rows if it has kinks, else two derivatives.

The workers get numbers only. Each digest of a block adds to that of another, and is no larger for it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.distribution.grid import uniform
from wdro.losses.outer import Max, Outer
from wdro.solve.newton import Model
from wdro.solve.parts import Part

ROWS, ROWS_PER_COLUMN, MOST_ROWS = 5000, 300, 50_000  # the working set of a term
CLOSEST = 1e-7  # in typical margins: any row nearer a kink than this counts as on it


@dataclass(frozen=True, eq=False)
class Probe:
    """A term at one decision: outer(`coefficients` @ (u, 1)), where u holds its columns, standardised.

    `whiten` decorrelates u, `unit` is the margin of a typical row, and the table has at least about `distinct` rows.
    """

    outer: Outer
    columns: Rows
    mean: Array
    deviation: Array
    whiten: Array
    coefficients: Array
    unit: float
    distinct: float
    seed: int

    def __call__(self, block: Samples) -> Kinks | Curvature:
        rows = block.with_values(block.values if len(self.columns) == block.dim else block.values[:, self.columns])
        standard = (rows.values - self.mean) / self.deviation
        features = self.coefficients[:, :-1] @ standard.T + self.coefficients[:, -1:]
        value = float(self.outer.value(features) @ rows.weights)
        if isinstance(self.outer, Max):
            cutoff = 2 * self.distinct / _capacity(rows)  # rows below it would lose to other blocks' rows anyway
            return Kinks(value, rows, *self._ranked(self.outer, standard, features), cutoff).condensed()
        size = self.coefficients.size
        part = Part(self.outer, rows.with_values(standard), np.eye(size), np.zeros(size), np.arange(size))
        model = Model([part], [features], [CLOSEST * self.unit], size)
        return Curvature(value, model.gradient(), model.hessian(damping=0.0))

    def _ranked(self, outer: Max, standard: Array, features: Array) -> tuple[Rows, Array, Array]:
        """Group the rows by piece, by the direction in which they lie and by margin; and rank them.

        A row is important if a small step of the decision takes it across a kink, or if few others lie its way.
        """
        white, dim = standard @ self.whiten, len(self.columns)
        margins = outer.margin(features) / self.unit + CLOSEST
        axis = np.abs(white).argmax(axis=1)
        direction = 2 * axis + (white[np.arange(len(white)), axis] > 0)
        band = (np.log2(np.minimum(margins / CLOSEST, 1e18)) * max(0.25, 16 / dim**2)).astype(np.intp)
        groups = (band * 2 * dim + direction) * len(outer.pieces) + outer.active(features)
        leverage = (1 + np.einsum("ij,ij->i", white, white)) / (1 + dim)
        importance = np.sqrt(leverage) / margins + 2 * leverage
        draws = uniform(np.einsum("ij,j->i", standard, np.random.default_rng(self.seed).normal(size=dim)))
        return groups, importance, importance / draws  # equal rows draw alike, and so merge


@dataclass(frozen=True, eq=False)
class Kinks:
    """The rows of highest priority, and the group means of the others, which have a priority of zero.

    A row is among the first with probability importance / `cutoff` (Duffield, Lund and Thorup's priority sampling).
    """

    value: float
    rows: Samples
    groups: Rows
    importance: Array
    priority: Array
    cutoff: float = 0.0

    def __add__(self, other: Kinks) -> Kinks:
        mine, theirs = ((k.rows.values, k.rows.weights, k.groups, k.importance, k.priority) for k in (self, other))
        joined: list[Any] = [np.concatenate(pair) for pair in zip(mine, theirs, strict=True)]
        both = Kinks(self.value + other.value, self.rows.with_values(*joined[:2]), *joined[2:])
        return replace(both, cutoff=max(self.cutoff, other.cutoff)).condensed()

    def condensed(self) -> Kinks:
        size, levels = _capacity(self.rows), np.unique(self.priority)
        cutoff = max(self.cutoff, float(levels[-size - 1]) if len(levels) > size else 0.0)
        alone = self.priority > cutoff
        _, which = np.unique(np.where(alone, -self.priority, self.groups), return_inverse=True)
        member = np.zeros(which.max() + 1, np.intp)
        member[which] = np.arange(len(which))
        ranks = self.groups[member], self.importance[member], (self.priority * alone)[member]
        return Kinks(self.value, self.rows.group_means(which), *ranks, cutoff)

    def reweighted(self, outer: Max) -> tuple[Samples, Array]:
        """The single rows, weighted to stand for all; and what their gradient in the coefficients then lacks."""
        alone = self.priority > 0
        weights = self.rows.weights * alone * np.maximum(1, self.cutoff / self.importance)
        lacking = outer.pieces[self.groups % len(outer.pieces)].T * (self.rows.weights - weights)
        gradient = np.column_stack([lacking @ self.rows.values, lacking.sum(axis=1)])
        return self.rows.with_values(self.rows.values[alone], weights[alone]), gradient


@dataclass(frozen=True, eq=False)
class Curvature:
    """A smooth term's sum over some rows, and its derivatives in the probe's coefficients."""

    value: float
    gradient: Array
    hessian: Array

    def __add__(self, other: Curvature) -> Curvature:
        return Curvature(self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian)


def _capacity(rows: Samples) -> int:
    return min(ROWS + ROWS_PER_COLUMN * rows.dim, MOST_ROWS)
