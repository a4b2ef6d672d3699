"""The extremes of an affine expression over a feasible set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import highs
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import SolverError, UnboundedError
from wdro.solve.backends import solve_conic
from wdro.solve.compiling import Compiled
from wdro.solve.conic import BREACH, Answer, audit
from wdro.solve.frame import Geometry
from wdro.solve.summary import Summary

EXACT = 1e-9  # the largest gap of a vertex, as a share of the largest cost


class Extremes:
    """Compile once, and then bound any weighted sum of the expression's entries. Integer variables are relaxed."""

    def __init__(self, expression: cp.Expression, constraints: Sequence[cp.Constraint]) -> None:
        compiled = Compiled(cp.Constant(0.0), constraints, [expression])
        relaxed = replace(compiled.conic, lattice=0 * compiled.conic.lattice)
        frame = Geometry(relaxed, [], [], Summary(Samples([0.0]))).frame(np.zeros(len(relaxed.cost)), 0)
        jacobian, self._constant = compiled.read(expression)
        self._conic, self._jacobian = frame.conic, jacobian @ frame.basis

    def highest(self, weights: Array) -> float:
        """An upper bound, tight to the solver's accuracy, on the sum of the entries, taken by rows, times weights."""
        direction, constant = weights @ self._jacobian, float(weights @ self._constant)
        if not direction.any() or not len(self._conic.bound):
            return math.inf if direction.any() else constant
        try:
            answer = self._by_simplex(-direction) or solve_conic(replace(self._conic, cost=-direction))
        except UnboundedError:
            return math.inf
        return constant + float(direction @ answer.x) + answer.gap

    def _by_simplex(self, cost: Array) -> Answer | None:
        """An audited vertex, a few pivots from the last one; None if the set is curved or the audit fails."""
        if (solver := self._simplex) is None:
            return None
        conic, size = self._conic, np.abs(cost).max()
        solver.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), cost / size)
        solver.run()
        if not ((found := solver.getSolution()).value_valid and found.dual_valid):
            return None
        x, duals, is_equation = np.array(found.col_value), -np.array(found.row_dual), conic.kinds("zero")
        slack = np.where(is_equation, 0, np.maximum(conic.bound - conic.matrix @ x, 0))
        duals = np.where(is_equation, duals, np.maximum(duals, 0))
        breach, gap = audit(conic.matrix, conic.bound, cost / size, x, slack, duals)
        return Answer(x, size * duals, size * gap) if breach <= BREACH and gap <= EXACT else None

    @cached_property
    def _simplex(self) -> Any:
        conic = self._conic
        rows = np.where(conic.kinds("zero"), conic.bound, -np.inf), conic.bound
        try:
            return highs.load(conic.cost, conic.matrix, rows, (-np.inf, np.inf)) if conic.is_linear else None
        except SolverError:
            return None
