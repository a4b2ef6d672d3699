"""The decisions that a certificate compares a decision with, as a conic program that needs cvxpy no longer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro.ambiguity.lipschitz import independent_terms
from wdro.ambiguity.metric import Metric
from wdro.certificates.marginal import Lines
from wdro.checks import Array
from wdro.errors import UnboundedError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate
from wdro.losses.joining import stacked_slopes
from wdro.losses.loss import Term
from wdro.problem.merged_means import loosened
from wdro.solve import row_length_bounds
from wdro.solve.backends import solve_conic
from wdro.solve.compiling import Compiled
from wdro.solve.conic import Conic
from wdro.solve.scaling import Entries, reciprocal

SQUARABLE = 1e3  # A matrix with this condition number has a square that a solver still resolves to its tolerance.


class FeasibleSet:
    """The `Alternatives` of a solved problem, with integers relaxed, and centred on its decision."""

    def __init__(self, loss: Loss, constraints: Sequence[cp.Constraint], values: Values) -> None:
        parts = [(term.slope, term.offset) for term in loss.terms]
        variables = [variable for variable in loss.variables() if variable.id in values]
        affine = [*variables, *(each for part in parts for each in part)]
        compiled = Compiled(loosened(loss.free), list(map(loosened, constraints)), affine)
        conic, readings = compiled.conic, [compiled.read(*part) for part in parts]
        origin = np.zeros(len(conic.cost))
        for variable in variables:  # Each entry of a variable is a multiple of one entry of the program's vector.
            entries = compiled.read(variable)[0].tocoo()
            origin[entries.col] = np.ravel(values[variable.id])[entries.row] / entries.data
        whole = sparse.vstack([sparse.csr_array((0, len(origin))), *(matrix for matrix, _ in readings)], format="csr")
        self._read = np.unique(whole.indices[whole.data != 0])
        self.jacobians, self.size = [matrix[:, self._read] for matrix, _ in readings], len(self._read)
        self._constant = conic.objective(origin) + compiled.constant - float(evaluate(loss.free, values))
        bound = conic.bound - conic.matrix @ origin
        self._conic = replace(conic, cost=conic.gradient(origin), bound=bound, lattice=0 * conic.lattice)

    def steps(self, matrix: Array, unit: float) -> ConicSteps:
        conic, whole = self._conic, np.zeros((len(matrix), len(self._conic.cost)))
        whole[:, self._read] = matrix
        anchors, by_cost = reciprocal(np.linalg.norm(whole, axis=0)), unit * reciprocal(np.abs(conic.cost))
        scales = Entries(conic).column_scales(anchors, by_cost, conic.bound)
        basis = sparse.diags_array(np.where(scales > 0, scales, 1.0), format="lil")
        if (turn := _conditioning((whole @ basis)[:, self._read])) is not None:
            basis[np.ix_(self._read, self._read)] = basis.diagonal()[self._read, None] * turn
        quadratic = None if conic.quadratic is None else basis.T @ conic.quadratic @ basis / unit
        conic = replace(
            conic, cost=conic.cost @ basis / unit, quadratic=quadratic, matrix=(conic.matrix @ basis).tocsc()
        )
        rows = Entries(conic).row_scales(np.ones(len(scales)), conic.bound)
        conic = replace(conic, matrix=(sparse.diags_array(1 / rows) @ conic.matrix).tocsc(), bound=conic.bound / rows)
        return ConicSteps(conic, whole @ basis, self._constant / unit)


def _conditioning(matrix: Array) -> Array | None:
    """New variables that make a matrix well conditioned, if it is not, as when an intercept offsets a slope."""
    if not matrix.size:
        return None
    _, lengths, axes = np.linalg.svd(matrix)
    lengths = np.pad(lengths, (0, len(axes) - len(lengths)))
    lengths[lengths < 1e-13] = 1
    return axes.T / lengths if lengths.min() * SQUARABLE < lengths.max() else None


class ConicSteps:
    """The `Steps` y = matrix @ u, for the points u of a conic program. They cost its objective plus `constant`."""

    def __init__(self, conic: Conic, matrix: Array, constant: float) -> None:
        self._conic, self._matrix, self._constant = conic, sparse.csr_array(matrix), constant
        self.is_unconstrained = not len(conic.bound) and conic.quadratic is None

    def nearest(self, targets: Array, lengths: Array) -> tuple[Array, Array]:
        if self.is_unconstrained:
            steps = targets - lengths[:, None] * self._prices
            return steps, steps @ self._prices + self._constant
        conic, matrix, square = self._conic, self._matrix, sparse.csc_array(self._matrix.T @ self._matrix)
        programs = (
            conic.plus(-(target @ matrix) / length, square / length, 0 * conic.cost)
            for target, length in zip(targets, lengths, strict=True)
        )
        points = np.array([solve_conic(program).x for program in programs])
        return points @ matrix.T, np.array([conic.objective(point) for point in points]) + self._constant

    @cached_property
    def _prices(self) -> Array:
        return np.asarray(np.linalg.lstsq(self._matrix.T.toarray(), self._conic.cost)[0])

    def highest(self, gains: Sequence[Lines]) -> tuple[float, Array]:
        program, size = self._conic, len(gains)
        if gains:  # Each coordinate gets a variable that lies below its lines.
            owners = np.repeat(np.arange(size), [len(lines.slopes) for lines in gains])
            slopes, intercepts = (np.concatenate(part) for part in zip(*gains, strict=True))
            rises, heights = sparse.diags_array(-slopes) @ self._matrix[owners], sparse.eye_array(size, format="csr")
            below = sparse.hstack([rises, heights[owners]])
            program = program.extended(np.append(program.cost, -np.ones(size)), below, intercepts)
        if not len(program.bound) and program.quadratic is None:
            return (math.inf if program.cost.any() else -self._constant), np.zeros(0)
        try:
            answer = solve_conic(program)
        except UnboundedError:
            return math.inf, np.full(size, np.inf)
        return answer.gap - program.objective(answer.x) - self._constant, self._matrix @ answer.x[
            : len(self._conic.cost)
        ]


def steepest_feasible(loss: Loss, constraints: Sequence[cp.Constraint], metric: Metric) -> float:
    """A bound on the Lipschitz constant of every feasible decision; infinite if the constraints give none."""
    parts = independent_terms(loss.terms, metric)
    slope, columns = stacked_slopes([term for part in parts for term in part])
    if not len(metric.coordinates(columns)):
        return 0.0
    lengths = iter(row_length_bounds(metric.rates(slope, columns), list(map(loosened, constraints))))

    def bound(term: Term) -> float:
        own = np.array([next(lengths) for _ in range(term.offset.size)])
        if np.isinf(own).any():
            return math.inf
        if term.outer.asymptotes is None:
            return term.outer.steepness(1.0) * float(np.linalg.norm(own))
        return float((np.abs(term.outer.asymptotes) @ own).max())

    return math.hypot(*(sum(map(bound, part)) for part in parts))
