"""A conic program as plain matrices, and the check of a solver's answer to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows


class Cone(NamedTuple):
    kind: str  # "zero", "nonneg", "soc", "psd", "exp" or "power"
    size: int
    parameter: Any = None  # the side of a semidefinite matrix, or a power cone's exponents


@dataclass(frozen=True, eq=False)
class Conic:
    """Minimise cost · x + xᵀ quadratic x / 2, with bound − matrix x in the cones.

    Where `lattice` is positive, x is a whole multiple of it.
    """

    cost: Array
    quadratic: Any  # a symmetric matrix, sparse or dense, or None
    matrix: sparse.csc_array
    bound: Array
    cones: tuple[Cone, ...]
    lattice: Array

    def objective(self, x: Array) -> float:
        return float((self.cost + self.gradient(x)) @ x / 2)

    def gradient(self, x: Array) -> Array:
        return self.cost if self.quadratic is None else self.cost + self.quadratic @ x

    def kinds(self, *kinds: str) -> Any:
        """A mask of the rows that lie in cones of these kinds."""
        return np.repeat(np.array([cone.kind in kinds for cone in self.cones], dtype=bool), self._sizes())

    def needs(self) -> str:
        """What a solver must support, in words."""
        words = {
            "soc": "second-order cones",
            "psd": "semidefinite cones",
            "exp": "exponential cones",
            "power": "power cones",
        }
        needs = sorted({words[cone.kind] for cone in self.cones if cone.kind in words})
        needs += ["a quadratic objective"] * (self.quadratic is not None) + ["integers"] * bool(self.lattice.any())
        return " and ".join(needs) or "linear constraints"

    def blocks(self) -> Rows:
        """A number for each row, shared by the rows that must be scaled together."""
        first = self.kinds("zero", "nonneg")
        first[np.cumsum(self._sizes()) - self._sizes()] = True
        return np.asarray(np.cumsum(first) - 1)

    def plus(self, gradient: Array, hessian: Any, around: Array) -> Conic:
        """Add a quadratic model to the objective."""
        quadratic = hessian if self.quadratic is None else hessian + self.quadratic
        return replace(self, cost=self.cost + gradient - hessian @ around, quadratic=quadratic)

    def extended(self, cost: Array, matrix: Any, bound: Array, cones: Sequence[Cone] = ()) -> Conic:
        """Add rows, by default inequalities, with any further columns that they have, and replace the cost."""
        size = len(cost)
        wide = self.matrix.tocsr()
        wide.resize((len(self.bound), size))
        quadratic = self.quadratic
        if quadratic is not None:
            quadratic = sparse.csc_array(quadratic, copy=True)
            quadratic.resize((size, size))
        cones = (*self.cones, *(cones or [Cone("nonneg", len(bound))]))
        lattice = np.concatenate([self.lattice, np.zeros(size - len(self.lattice))])
        stacked = sparse.vstack([wide, matrix], format="csr").tocsc()
        return Conic(cost, quadratic, stacked, np.concatenate([self.bound, bound]), cones, lattice)

    def _sizes(self) -> Rows:
        return np.array([cone.size for cone in self.cones], dtype=np.intp)


@dataclass(frozen=True)
class Answer:
    """A point, the multipliers of the rows, and how far the objective there may be from the optimum."""

    x: Array
    duals: Array
    gap: float


@np.errstate(all="ignore")  # a failed solve leaves infinities
def audit(program: Conic, x: Array, slack: Array, duals: Array) -> tuple[float, float]:
    """Measure a solver's answer from its residuals alone: the worst relative breach of a row, and the gap."""
    residual = program.bound - program.matrix @ x - slack
    stationarity = program.gradient(x) + program.matrix.T @ duals
    breach = np.abs(residual) / (1 + np.abs(program.bound) + abs(program.matrix) @ np.abs(x))
    gap = abs(slack @ duals) + np.abs(residual) @ np.abs(duals) + np.abs(stationarity) @ np.abs(x)
    return float(breach.max(initial=0)), float(gap + np.abs(stationarity).max(initial=0))
