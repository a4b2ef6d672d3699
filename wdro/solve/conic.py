"""A conic program as plain matrices, and the check of a solver's answer to it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from wdro.checks import Array, Rows
from wdro.solve.boundary import Boundary

ADRIFT = 1e4  # steps from the frame's centre
BREACH = 1e-7  # the largest relative violation of a constraint that is accepted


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

    @cached_property
    def boundary(self) -> Boundary | None:
        """The constraints in dense form, if they are few, and of kinds that have one."""
        (height, size), curved = self.matrix.shape, [cone for cone in self.cones if cone.kind not in ("zero", "nonneg")]
        if (height + size * (1 + len(curved))) * size > 2**24 or len(curved) > 20:
            return None
        known = all(cone.kind in ("soc", "psd") for cone in curved)
        return Boundary(self.matrix.toarray(), self.bound, self.cones) if known else None

    @property
    def is_linear(self) -> bool:
        return self.quadratic is None and all(cone.kind in ("zero", "nonneg") for cone in self.cones)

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

    def breaches(self, x: Array) -> tuple[Array, Array]:
        """For each row: by how much x breaks it, and the size of its terms. A second-order cone counts as a whole."""
        slack, head = self.bound - self.matrix @ x, np.diff(self.blocks(), prepend=-1) > 0
        excess = np.sqrt(self.by_block((slack * ~head) ** 2)) - self.by_block(slack * head)
        excess = np.where(self.kinds("zero"), np.abs(slack), excess * self.kinds("nonneg", "soc"))
        return excess, self.by_block(np.abs(self.bound) + abs(self.matrix) @ np.abs(x))

    def admits(self, x: Array) -> bool:
        """Whether x is known to meet the constraints of a scaled program."""
        known = self.kinds("zero", "nonneg", "soc").all() and not self.lattice.any()
        return bool(known and self.breaches(x)[0].max(initial=0) <= BREACH / 1000)

    def by_block(self, values: Array) -> Array:
        """For each row, the sum of some values over its block."""
        blocks = self.blocks()
        return np.asarray(np.bincount(blocks, values)[blocks], dtype=float)

    def plus(self, gradient: Array, hessian: Any, around: Array) -> Conic:
        """Add a quadratic model to the objective."""
        quadratic = hessian if self.quadratic is None else hessian + self.quadratic
        return self.with_objective(self.cost + gradient - hessian @ around, quadratic)

    def with_objective(self, cost: Array, quadratic: Any) -> Conic:
        changed = copy.copy(self)  # the boundary, once built, is shared
        vars(changed).update(cost=cost, quadratic=quadratic)
        return changed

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


class Curvature(NamedTuple):
    """The Hessian of the smooth parts at a point."""

    hessian: Any
    x: Array


@dataclass(frozen=True)
class Answer:
    """A point, the multipliers of the rows, and how far the objective there may be from the optimum."""

    x: Array
    duals: Array
    gap: float
    loss: float = 0.0  # of the parts, at x
    features: Sequence[Array] = ()  # of each part's rows at x, where they have been computed
    curvature: Curvature | None = None


class Guess(NamedTuple):
    """A point near the answer, with multipliers near its own if any are known."""

    x: Array
    duals: Array | None = None
    features: Sequence[Array] = ()  # of each part's rows at x, or near enough to tell their sides
    doubtful: Sequence[int] = ()  # for each part, how many of the rows nearest a kink may be on the wrong side of it
    curvature: Curvature | None = None
    predicted: bool = False  # from the solutions before it on a path


@np.errstate(all="ignore")  # a failed solve leaves infinities
def audit(matrix: Any, bound: Array, gradient: Array, x: Array, slack: Array, duals: Array) -> tuple[float, float]:
    """Measure an answer from its residuals alone: the worst relative breach of a row, and the gap."""
    residual, stationarity, size = np.abs(bound - matrix @ x - slack), np.abs(gradient + matrix.T @ duals), np.abs(x)
    breach = residual / (1 + np.abs(bound) + abs(matrix) @ size)
    gap = abs(slack @ duals) + residual @ np.abs(duals) + stationarity @ size
    return float(breach.max(initial=0)), float(gap + stationarity.max(initial=0))


def bordered(hessian: Array, rows: Array) -> Callable[[Array], Array]:
    """Factor [[hessian, rowsᵀ], [rows, 0]], with a little give where it is singular, and return its solver."""
    size, total = len(hessian), len(hessian) + len(rows)
    system = np.zeros((total, total))
    system[:size, :size], system[size:, :size], system[:size, size:] = hessian, rows, rows.T
    diagonal = system.ravel()[:: total + 1]
    diagonal[:size], diagonal[size:] = diagonal[:size] * (1 + 1e-15) + 1e-14, -1e-14
    factors, pivots, _ = lapack.dgetrf(system.T, overwrite_a=True)
    return lambda target: lapack.dgetrs(factors, pivots, target)[0]
