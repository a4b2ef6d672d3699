"""The optimal value of a linear program, as a convex function of its right-hand side."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro import highs
from wdro.checks import Array, Mask, Rows
from wdro.errors import SolverError, UnsupportedError
from wdro.losses.deadline import OutOfTime, seconds_left
from wdro.losses.equilibration import blocks
from wdro.losses.outer import Outer
from wdro.losses.polyhedra import MAX_BASES, ROUNDING, Generators, distinct, finest, generators

MAX_LISTED_FEATURES = 200  # past this many constraints, no attempt is made to list the dual's vertices
BREACH = 1e-7  # the share of a constraint's size by which it may fail; the first stage is solved more accurately
WIDEST_SIDE = 1e-5  # the least unit, as a share of the largest side to be met, whose rounding is then within tolerance
LOST = 1e-2  # a solution this far below its unit has too few digits above the tolerances
SIMPLEX = {"presolve": "off", "primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


@dataclass(frozen=True, eq=False)
class SecondStage(Outer):
    """R(f) = min { cost · y : matrix @ y ≥ f } = max { π · f : π ∈ Π }, and infinite where no y is feasible.

    Constraints marked `equal` are equations, and entries of y marked `signed` are non-negative. Those marked
    `uncertain` read the row. `words` names each constraint as the modeler wrote it. The program arrives equilibrated.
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
        """All the vertices and rays of Π, if they are few. It is the product of a polyhedron for each block."""
        if (size := len(self.words)) > MAX_LISTED_FEATURES:
            return None
        vertices, rays = np.zeros((1, size)), np.zeros((0, size))
        for rows, columns in self._blocks:
            matrix, cost, signed = self.matrix[rows][:, columns].T.toarray(), self.cost[columns], self.signed[columns]
            signs = -np.eye(len(matrix.T))[~self.equal[rows]]
            limits = np.append(cost[signed], np.zeros(len(signs)))
            found = generators(np.vstack([matrix[signed], signs]), limits, matrix[~signed], cost[~signed])
            if found is None or len(vertices) * len(found.vertices) > MAX_BASES:
                return None
            place = np.eye(size)[rows]
            vertices = (vertices[:, None] + found.vertices @ place).reshape(-1, size)
            rays = np.vstack([rays, found.rays @ place])
        return Generators(vertices, rays)

    def known_rays(self, deadline: float = math.inf) -> Array:
        """All the rays of Π if they are listed; else one for each uncertain side that cannot go far up, or down."""
        if self.listed is not None:
            return self.listed.rays
        prices, bounded = self._along_axes(deadline)
        return distinct(prices[~bounded])

    @cached_property
    def priced(self) -> Mask:
        """The constraints in blocks that have a cost. The others decide only whether there is a solution."""
        mask = np.zeros(len(self.words), dtype=bool)
        for rows, columns in self._blocks:
            mask[rows] = self.cost[columns].any()
        return mask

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
        if (spread := self.spread(features)).any():
            return spread
        sides = np.abs(features[self.priced & self.uncertain])  # all the rows are alike
        return np.full(len(spread), self.price_unit * _typical(sides) * sides.any())

    def spread(self, features: Array) -> Array:
        """About what it costs that each column of features differs from their mean."""
        deviations = np.abs(features - features.mean(axis=1, keepdims=True))
        deviations[deviations <= ROUNDING * np.abs(features)] = 0
        return np.asarray(self.price_unit * deviations[self.priced].sum(axis=0))

    def steepness(self, margin: float) -> float:
        return self._steepest if 0 < self._steepest < np.inf else self.price_unit

    def prices(self, features: Array, deadline: float = math.inf, terms: Array | float = 0) -> tuple[Array, Mask]:
        """An optimal π for each column of features, and whether it is feasible; where not, π is a ray that shows it.

        A breach is measured against the features, and against the size of the `terms` that they are sums of.
        """
        if self.listed is None:
            return self._prices_by_simplex(features, deadline, terms)
        vertices, rays = self.listed
        parts = np.array_split(features, 1 + features.shape[1] * len(vertices) // 2**22, axis=1)
        prices = vertices[np.concatenate([(vertices @ part).argmax(axis=0) for part in parts])]
        feasible = np.ones(len(prices), dtype=bool)
        slack = BREACH * self.sizes(features, terms) if len(rays) else 0
        for ray in rays:
            broken = ray @ features > np.abs(ray) @ slack
            prices[broken], feasible[broken] = ray, False
        return prices, feasible

    def solve(self, features: Array, deadline: float = math.inf) -> tuple[Array, Array, Mask]:
        """π, y and whether there is any y, for each column of features.

        A side that is huge and slack, as with a big-M, may set a unit in which the solution is lost. Such a program is
        solved again in the unit of its solution or, if that is zero, of its smallest side.
        """
        units = self._units(features)
        prices, actions, feasible = self._simplex(features, units, deadline)
        finer, forcing = units.copy(), self._forcing(features)
        for rows, columns in self._blocks:
            reached = np.vstack([forcing[rows], np.abs(actions[:, columns].T)]).max(axis=0)
            smallest = np.abs(features[rows]).min(axis=0, initial=np.inf, where=features[rows] != 0)
            size = np.maximum(reached, smallest)
            finer[rows] = np.where(size < LOST * units[rows], size, units[rows])
        if (again := feasible & (finer < units).any(axis=0)).any():
            prices[again], actions[again], feasible[again] = self._simplex(
                features[:, again], finer[:, again], deadline
            )
        return prices, actions, feasible

    def extremes(self, directions: Array, deadline: float = math.inf) -> tuple[Array, Array]:
        """The largest value over Π of π · each column, and the vertices at which the finite ones are reached."""
        sizes = np.abs(directions[self.priced]).max(axis=0, initial=0)
        prices, bounded = self.prices(directions / np.where(sizes > 0, sizes, 1), deadline)
        return np.where(bounded, np.einsum("im,mi->i", prices, directions), np.inf), prices[bounded]

    def sizes(self, features: Array, terms: Array | float) -> Array:
        """What a breach of each constraint is measured against.

        Fixed sides arrive with their terms already summed, perhaps to a rounding error. So a block shares the size of
        its smallest side that reads the row, which is no big-M, or else borrows one from the other blocks. A
        constraint on the first stage alone was scaled to a size of one.
        """
        own, typical = np.abs(features) + terms, _typical(features[self.priced])
        sizes, forcing = own.copy(), self._forcing(features)
        for rows, columns in self._blocks:
            moving = [_typical(side) for side in own[rows[self.uncertain[rows]]] if side.any()]
            shared = min(moving, default=typical if len(columns) else max(typical, 1))
            sizes[rows] += np.maximum(shared, WIDEST_SIDE * forcing[rows].max(axis=0))
        return np.asarray(sizes)

    def meets(self, actions: cp.Expression, features: cp.Expression) -> list[cp.Constraint]:
        """The constraints of the program, for one column of actions and of features or for many."""
        surplus = self.matrix @ actions - features
        parts = [(surplus, ~self.equal), (actions, self.signed)]
        return [part[mask] >= 0 for part, mask in parts if mask.any()] + (
            [surplus[self.equal] == 0] if self.equal.any() else []
        )

    @cached_property
    def _blocks(self) -> list[tuple[Rows, Rows]]:
        """The constraints and the entries of y of each independent program."""
        rows, columns = blocks(self.matrix)
        return [(np.flatnonzero(rows == block), np.flatnonzero(columns == block)) for block in np.unique(rows)]

    @cached_property
    def _steepest(self) -> float:
        """A bound on the length of π, over the constraints that read the row."""
        prices, bounded = self._along_axes(math.inf)
        highest = np.where(bounded, np.einsum("im,mi->i", prices, self._axes), np.inf)
        return float(np.linalg.norm(highest.reshape(2, -1).max(axis=0)))

    @property
    def _axes(self) -> Array:
        units = np.eye(len(self.words))[:, self.uncertain]
        return np.hstack([units, -units])

    def _along_axes(self, deadline: float) -> tuple[Array, Mask]:
        """The `prices` far up and far down each uncertain side. They are kept, as a cached property would be."""
        if "_axis_prices" not in vars(self):
            vars(self)["_axis_prices"] = self.prices(self._axes, deadline)
        found: tuple[Array, Mask] = vars(self)["_axis_prices"]
        return found

    def _forcing(self, features: Array) -> Array:
        """How far y = 0 is from meeting each constraint."""
        return np.where(self.equal[:, None], np.abs(features), features.clip(0))

    def _units(self, features: Array) -> Array:
        """For each feature, a unit that its block shares, and in which absolute tolerances mean something.

        The sides that read the row set it, if any do, since a fixed bound may be huge and mean nothing.
        """
        units, forcing = np.ones(features.shape), self._forcing(features)
        for rows, _ in self._blocks:
            moving, largest = features[rows[self.uncertain[rows]]], forcing[rows].max(axis=0)
            typical = _typical(next((part for part in (moving, largest) if part.any()), features[rows]))
            units[rows] = np.maximum(typical, WIDEST_SIDE * largest)
        return units

    def _simplex(self, features: Array, units: Array, deadline: float) -> tuple[Array, Array, Mask]:
        """`solve` in given units. Each program starts from the last one's basis."""
        count, (m, size) = features.shape[1], self.matrix.shape
        prices, actions, feasible = np.zeros((count, m)), np.zeros((count, size)), np.ones(count, dtype=bool)
        bounds, every = (np.where(self.signed, 0, -np.inf), np.inf), np.arange(m, dtype=np.int32)
        solver = highs.load(
            self.cost / self.price_unit, self.matrix, (0, 0), bounds, time_limit=seconds_left(deadline), **SIMPLEX
        )
        for i, side in enumerate((features / units).T):
            seconds_left(deadline)
            if solver.changeRowsBounds(m, every, side, np.where(self.equal, side, np.inf)).name == "kError":
                raise ValueError("a constraint of the second stage has a side that is infinite or not a number")
            solver.run()
            if (status := solver.getModelStatus().name) == "kOptimal":
                solution = solver.getSolution()
                prices[i], actions[i] = solution.row_dual, solution.col_value
            elif status == "kInfeasible":
                feasible[i] = False
            elif status == "kUnbounded":
                raise ValueError("the second stage is unbounded: its cost falls without limit; bound its variables")
            elif status == "kTimeLimit":
                raise OutOfTime
            else:
                cause = solver.modelStatusToString(solver.getModelStatus())
                raise SolverError(f"HiGHS failed on a second stage: {cause}")
        for rows, columns in self._blocks:
            actions[:, columns] *= units[rows[0], :, None]
        return prices * self.price_unit, actions, feasible

    def _prices_by_simplex(self, features: Array, deadline: float, terms: Array | float) -> tuple[Array, Mask]:
        prices, _, feasible = self.solve(features, deadline)
        if feasible.all():
            return prices, feasible
        failed = np.flatnonzero(~feasible)
        sides, slack = features[:, failed], BREACH * self.sizes(features, terms)[:, failed]
        rays, actions, _ = self._elastic().solve(sides, deadline)
        excess = rays * sides.T - np.abs(rays) * slack.T
        for rows, _ in self._blocks:
            rays[:, rows] *= excess[:, rows].sum(axis=1, keepdims=True) > 0
        prices[failed] = rays
        if (slight := ~rays.any(axis=1)).any():  # the nearest sides that can be met stand in for these
            met = self.matrix @ actions[slight, : len(self.cost)].T
            nearest = np.where(self.equal[:, None], met, np.minimum(met, sides[:, slight]))
            prices[failed[slight]], _, feasible[failed[slight]] = self.solve(nearest, deadline)
        return prices, feasible

    def _elastic(self) -> Self:
        """The least total breach of the constraints, whose dual vertices are rays of Π."""
        slack = sparse.eye_array(len(self.words), format="csc")
        matrix = sparse.hstack([self.matrix, slack, -slack[:, self.equal]], format="csr")
        extra = np.ones(matrix.shape[1] - len(self.cost))
        return replace(
            self, cost=np.append(0 * self.cost, extra), matrix=matrix, signed=np.append(self.signed, extra > 0)
        )


def _typical(values: Array) -> float:
    return float(np.quantile(np.abs(values[values != 0]), 0.5, method="lower")) if values.any() else 1.0
