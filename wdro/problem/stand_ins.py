"""A variable that stands for a mean over many rows, and the small models of that mean which can bound it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.losses.expressions import Values, evaluate, generic_values, shaped
from wdro.reformulations.pieces import glimpse
from wdro.reformulations.row_means import RowMean
from wdro.solve.groups import Merger, group_far_rows
from wdro.solve.merging import TOLERANCE
from wdro.solve.scaling import reciprocal

DAMPING = 1e-3


class StandIn:
    """`level` stands for `expression`, which spells out `mean`."""

    def __init__(self, mean: RowMean, expression: cp.Expression) -> None:
        self.expression, self.level = expression, cp.Variable(nonneg=expression.is_nonneg())
        self._mean, self._outer, self._rows = mean, mean.outer, mean.rows
        self._flat = shaped(mean.coefficients, mean.coefficients.size)
        generic = generic_values([self._flat])
        moved = {**generic, **{variable.id: generic[variable.id] ** 2 for variable in self._flat.variables()}}
        self._varying = np.flatnonzero(evaluate(self._flat, generic) != evaluate(self._flat, moved))
        self._freedom = min(len(self._varying), sum(variable.size for variable in self._flat.variables()))
        self._kept = 3 * self._freedom + 30
        self._seen: tuple[Array, Array, Rows] | None = None
        self._before = self._groups = np.zeros(0, dtype=np.intp)
        self._merged = self._rows

    @property
    def is_grouped(self) -> bool:
        return len(self._groups) > 0

    @property
    def width(self) -> int:
        """The number of coefficients that depend on the decision."""
        return len(self._varying)

    def is_known(self, values: Values) -> bool:
        return all(variable.id in values for variable in self._flat.variables())

    def on_subsample(self) -> cp.Expression:
        return replace(self._mean, rows=subsample(self._rows, self._freedom)).expression()

    def by_newton(self, values: Values) -> cp.Expression:
        """The mean's tangent at a point, and the curvature that the rows nearest a kink give it."""
        at, features, self._before = self._look(values)
        tangent = (self._outer.pieces.T[:, self._before] * self._rows.weights) @ self._rows.values
        if not self.width:
            return tangent.ravel() @ self._flat
        factors, unit = self._curvature(features)
        root = np.linalg.qr(np.vstack([factors, self._damping(features)]), mode="r") / np.sqrt(2 * unit)
        return tangent.ravel() @ self._flat + unit * cp.sum_squares(root @ (self._flat - at)[self._varying])

    def _curvature(self, features: Array) -> tuple[Array, float]:
        """Factors of the Hessian in the varying coefficients, from a band of rows, and the loss that lies in it."""
        rows, margins = self._rows, self._outer.margin(features)
        count = min(len(rows) // 30 + self._freedom, 100 * self._freedom + 500, len(rows) - 1)
        edge = max(np.partition(margins, count)[count], 1e-3 * self._typical_margin(features)) or 1.0
        band = np.flatnonzero(margins <= edge)
        band = band[:: (stride := 1 + len(band) // (2 * count + 1))]
        masses, (feature, column) = stride * rows.weights[band], np.divmod(self._varying, rows.dim)
        factors = self._outer.curvature(features[:, band], edge)[0] * np.sqrt(masses)
        return factors[feature].T * rows.dense(band)[:, column], edge * masses.sum()

    def _damping(self, features: Array) -> Array:
        """More factors, by which any move of any feature costs a little: some kinks have no row near them."""
        feature, column = np.divmod(self._varying, self._rows.dim)
        some = glimpse(self._rows)[:: 1 + len(features) // 8, column]
        factors = ((feature == np.arange(len(features))[:, None, None]) * some).reshape(-1, self.width)
        stiffness = DAMPING * self._rows.total / (len(factors) * (self._typical_margin(features) or 1.0))
        return np.asarray(factors * np.sqrt(stiffness))

    def is_settled(self, model: cp.Expression, values: Values) -> bool:
        """Whether Newton's model is slack, or took so few rows across a kink that those kept apart will do."""
        _, features, active = self._look(values)
        slack = evaluate(self.level - model, values) > 1e-4 * self._typical_margin(features) * self._rows.total
        return bool(slack or np.count_nonzero(active != self._before) <= 2 * self._kept)

    def group(self, values: Values) -> None:
        if self.is_known(values):
            features = self._look(values)[1]
            features = features / (self._typical_margin(features) or 1.0)
            self._groups = group_far_rows(self._outer, features, self._kept, graded=True)
        else:
            self._groups = 1 + np.arange(len(self._rows)) % self._kept
        self._merged = Merger(self._rows).merged(self._groups)

    def on_groups(self) -> cp.Expression:
        return replace(self._mean, rows=self._merged).expression()

    def excess(self, values: Values) -> float:
        """How far the mean over all the rows is above `level`."""
        return max(0.0, float(self._outer.value(self._look(values)[1]) @ self._rows.weights - values[self.level.id]))

    def split(self, values: Values) -> bool:
        """Split the groups that straddle a kink, if they hide more than `level` has to spare. Say if any were."""
        (at, features, _), outer = self._look(values), self._outer
        merged = float(outer.value(self._features(at, self._merged.values)) @ self._merged.weights)
        hidden = self.excess(values) - max(0.0, merged - float(values[self.level.id]))
        if hidden <= TOLERANCE * self._typical_margin(features) * self._rows.total:
            return False
        return self._cross(group_far_rows(outer, features, self._kept))

    def scatter(self) -> bool:
        """Split every group, where they are too coarse to bound the decision. Say if there was any to split."""
        count = len(self._rows)
        shares = np.random.default_rng(len(self._merged)).integers(1, 9, count)
        return (30 * len(self._merged) < count and self._cross(shares)) or self._cross(0 * shares)

    def _cross(self, others: Rows) -> bool:
        """Keep together only the rows that are together in other groups too. Group 0 is of rows on their own."""
        keys, before = (self._groups * others.max() + others) * (self._groups * others > 0), len(self._merged)
        self._groups = np.cumsum(np.bincount(keys[keys > 0], minlength=1) > 0)[keys]
        self._merged = Merger(self._rows).merged(self._groups)
        return len(self._merged) > before

    def _look(self, values: Values) -> tuple[Array, Array, Rows]:
        """The coefficients at some values, and each row's features and largest piece there."""
        at = evaluate(self._flat, values)
        if self._seen is None or not np.array_equal(at, self._seen[0]):
            features = self._features(at, self._rows.values)
            self._seen = at, features, self._outer.active(features)
        return self._seen

    def _features(self, at: Array, rows: Any) -> Array:
        return np.asarray(at.reshape(-1, self._rows.dim) @ rows.T)

    def _typical_margin(self, features: Array) -> float:
        margins = self._outer.margin(features[:, :: 1 + len(self._rows) // 256])
        return float(np.median(margins) or margins.mean())


def subsample(rows: Samples, freedom: int) -> Samples:
    """A fixed random choice of rows, enough for a first fit of some variables, with the same total weight."""
    few = rows.take(np.random.default_rng(0).choice(len(rows), min(len(rows), 200 + 8 * freedom), replace=False))
    return few.reweighted(few.probabilities * rows.total)


def by_direction(rows: Samples) -> Samples:
    """Merge the rows that are farthest out in the same column, on the same side, and by about as much."""
    some = glimpse(rows)
    centre, scales = some.mean(axis=0), reciprocal(some.std(axis=0))

    def groups(block: Array) -> Array:
        standard = (block - centre) * scales
        both = np.hstack([standard, -standard])
        return np.asarray(1 + 4 * both.argmax(axis=1) + np.minimum(both.max(axis=1), 3).astype(np.intp))

    return Merger(rows).merged(rows.map_rows(groups).astype(np.intp))
