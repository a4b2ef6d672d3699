"""How large an affine expression can get over a feasible set."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.errors import UnboundedError, WdroError
from wdro.solve.extremes import Extremes


def row_length_bounds(matrix: cp.Expression, constraints: Sequence[cp.Constraint]) -> Array:
    """Bounds on the Euclidean length of each row; all are infinite unless every entry is bounded.

    They come from each entry's range. Where no entry changes sign, ‖a‖₂² ≤ ‖a‖₁ ‖a‖∞ may do better: on a simplex
    it is exact. Integer variables are relaxed.
    """
    unbounded = np.full(matrix.shape[0], np.inf)
    if not constraints and not any(
        variable.domain or variable.attributes["boolean"] for variable in matrix.variables()
    ):
        return unbounded
    extremes = Extremes(matrix, constraints)

    def largest(mixture: Array) -> float:
        if math.isinf(bound := extremes.highest(mixture)):
            raise UnboundedError
        return bound

    def placed(row: int, entries: Array) -> Array:
        return np.concatenate([np.zeros(row * len(entries)), entries, np.zeros(matrix.size - (row + 1) * len(entries))])

    bounds = []
    try:
        for row in range(matrix.shape[0]):
            units = np.eye(matrix.shape[1])
            above, below = np.array([[largest(placed(row, sign * unit)) for sign in (1, -1)] for unit in units]).T
            reach, lesser = np.maximum(above, below), np.maximum(np.minimum(above, below), 0)
            total = largest(placed(row, np.where(above >= below, 1.0, -1.0))) + 2 * lesser.sum()
            bounds.append(min(np.linalg.norm(reach), np.sqrt(max(total * reach.max(initial=0), 0))))
    except WdroError:
        return unbounded
    return np.array(bounds)
