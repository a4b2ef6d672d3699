"""The extremes of an affine expression over a feasible set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import UnboundedError
from wdro.solve.backends import solve_conic
from wdro.solve.compiling import Compiled
from wdro.solve.frame import Geometry
from wdro.solve.summary import Summary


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
            answer = solve_conic(replace(self._conic, cost=-direction))
        except UnboundedError:
            return math.inf
        return constant + float(direction @ answer.x) + answer.gap
