"""The optimal value of a linear program, as a convex function of its right-hand side."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse

from wdro.checks import Array, Mask
from wdro.errors import SolverError, UnsupportedError
from wdro.losses.outer import Outer
from wdro.losses.polyhedra import Generators, distinct, finest, generators

MAX_LISTED_FEATURES = 200  # past this many constraints, no attempt is made to list the dual's vertices
BREACH = 1e-7


@dataclass(frozen=True, eq=False)
class SecondStage(Outer):
    """R(f) = min { cost · y : matrix @ y ≥ f } = max { π · f : π ∈ Π }, and infinite where no y is feasible.

    Constraints marked `equal` are equations, and entries of y marked `signed` are non-negative. Those marked
    `uncertain` read the row. `words` names each constraint as the modeler wrote it.
    """

    cost: Array
    matrix: sparse.csr_array
    equal: Mask
    signed: Mask
    uncertain: Mask
    words: tuple[str, ...]
    name: ClassVar[str] = "second-stage"

    @cached_property
    def listed(self) -> Generators | None:
        """All the vertices and rays of Π, if they are few."""
        if len(self.words) > MAX_LISTED_FEATURES:
            return None
        columns = self.matrix.T.toarray()
        faces = np.vstack([columns[self.signed], -np.eye(len(self.words))[~self.equal]])
        limits = np.concatenate([self.cost[self.signed], np.zeros((~self.equal).sum())])
        return generators(faces, limits, columns[~self.signed], self.cost[~self.signed])

    @property
    def known_rays(self) -> Array:
        """All the rays of Π if they are listed; else one for each uncertain side that cannot go far up, or down."""
        if self.listed is not None:
            return self.listed.rays
        prices, bounded = self.prices(self._axes)
        return distinct(prices[~bounded])

    @property
    def asymptotes(self) -> Array | None:
        return None if self.listed is None else self.listed.vertices

    @property
    def is_lipschitz(self) -> bool:
        return self._steepest < np.inf

    @property
    def obstacle(self) -> str:
        return (
            "The second stage has no solution for some rows, so a few rows far out can make the mean cost infinite. "
            "With a penalised slack in each constraint that reads the row, it has a certificate."
        )

    @property
    def price_unit(self) -> float:
        return max(finest(self.cost), 1e-3 * _typical(self.cost))

    def scaled(self, factor: float) -> Self:
        return replace(self, cost=factor * self.cost)

    def conic(self, features: cp.Expression) -> cp.Expression:
        raise UnsupportedError("a second stage has no closed form; its constraints belong to a program")

    def value(self, features: Array) -> Array:
        prices, feasible = self.prices(features)
        return np.where(feasible, np.einsum("im,mi->i", prices, features), np.inf)

    def gradient(self, features: Array, width: float) -> Array:
        return self.prices(features)[0].T

    def curvature(self, features: Array, width: float) -> Array:
        return np.zeros((0, *features.shape))

    def margin(self, features: Array) -> Array:
        return np.asarray(self.price_unit * np.abs(features - features.mean(axis=1, keepdims=True)).sum(axis=0))

    def steepness(self, margin: float) -> float:
        return self._steepest if 0 < self._steepest < np.inf else self.price_unit

    def prices(self, features: Array) -> tuple[Array, Mask]:
        """An optimal π for each column of features, and whether it is feasible; where not, π is a ray that shows it."""
        if self.listed is None:
            prices, _, feasible = self.solve(features)
            if not feasible.all():
                prices[~feasible] = self._elastic().solve(features[:, ~feasible])[0]
            return prices, feasible
        vertices, rays = self.listed
        blocks = np.array_split(features, 1 + features.shape[1] * len(vertices) // 2**22, axis=1)
        prices = vertices[np.concatenate([(vertices @ block).argmax(axis=0) for block in blocks])]
        feasible, slack = np.ones(len(prices), dtype=bool), BREACH * (np.abs(features) + _typical(features))
        for ray in rays:
            broken = ray @ features > np.abs(ray) @ slack
            prices[broken], feasible[broken] = ray, False
        return prices, feasible

    def solve(self, features: Array) -> tuple[Array, Array, Mask]:
        """π, y and whether there is any y, for each column of features. Each solve starts from the last one's basis."""
        count, (m, size) = features.shape[1], self.matrix.shape
        prices, actions, feasible = np.zeros((count, m)), np.zeros((count, size)), np.ones(count, dtype=bool)
        units = np.maximum(_typical(features), 1e-6 * np.abs(features[self.uncertain]).max(axis=0, initial=0))
        solver, every = self._solver(), np.arange(m, dtype=np.int32)
        for i, side in enumerate((features / units).T):
            solver.changeRowsBounds(m, every, side, np.where(self.equal, side, np.inf))
            solver.run()
            if (status := solver.getModelStatus()) == highspy.HighsModelStatus.kOptimal:
                solution = solver.getSolution()
                prices[i], actions[i] = solution.row_dual, solution.col_value
            elif status == highspy.HighsModelStatus.kInfeasible:
                feasible[i] = False
            elif status == highspy.HighsModelStatus.kUnbounded:
                raise ValueError("the second stage is unbounded: its cost falls without limit; bound its variables")
            else:
                raise SolverError(f"HiGHS failed on a second stage: {solver.modelStatusToString(status)}")
        return prices * self.price_unit, actions * units[:, None], feasible

    def extremes(self, directions: Array) -> tuple[Array, Array]:
        """The largest value over Π of π · each column, and the vertices at which the finite ones are reached."""
        directions = directions / (sizes := np.abs(directions).max(axis=0) + np.finfo(float).tiny)
        prices, bounded = self.prices(directions)
        return np.where(bounded, np.einsum("im,mi->i", prices, directions), np.inf) * sizes, prices[bounded]

    def meets(self, actions: cp.Expression, features: cp.Expression) -> list[cp.Constraint]:
        """The constraints of the program, for one column of actions and of features or for many."""
        surplus = self.matrix @ actions - features
        parts = [(surplus, ~self.equal), (actions, self.signed)]
        return [part[mask] >= 0 for part, mask in parts if mask.any()] + (
            [surplus[self.equal] == 0] if self.equal.any() else []
        )

    @cached_property
    def _steepest(self) -> float:
        """A bound on the length of π, over the constraints that read the row."""
        return float(np.linalg.norm(self.extremes(self._axes)[0].reshape(2, -1).max(axis=0)))

    @property
    def _axes(self) -> Array:
        units = np.eye(len(self.words))[:, self.uncertain]
        return np.hstack([units, -units])

    def _elastic(self) -> Self:
        """The least total breach of the constraints, whose dual vertices are rays of Π."""
        slack = sparse.eye_array(len(self.words), format="csc")
        matrix = sparse.hstack([self.matrix, slack, -slack[:, self.equal]], format="csr")
        extra = np.ones(matrix.shape[1] - len(self.cost))
        return replace(
            self, cost=np.append(0 * self.cost, extra), matrix=matrix, signed=np.append(self.signed, extra > 0)
        )

    def _solver(self) -> Any:
        solver, (m, size), rows = highspy.Highs(), self.matrix.shape, self.matrix
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("presolve", "off")
        solver.setOptionValue("dual_feasibility_tolerance", 1e-9)
        solver.addVars(size, np.where(self.signed, 0, -np.inf), np.full(size, np.inf))
        solver.changeColsCost(size, np.arange(size, dtype=np.int32), self.cost / self.price_unit)
        solver.addRows(m, np.zeros(m), np.zeros(m), rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
        return solver


def _typical(values: Array) -> float:
    return float(np.quantile(np.abs(values[values != 0]), 0.5, method="lower")) if values.any() else 1.0
