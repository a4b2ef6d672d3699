"""Conic constraints as smooth functions g(x) ≤ 0, in dense arrays, for Newton steps from a good start.

A second-order cone is ‖u‖ − t, and a semidefinite one is minus its least eigenvalue. Neither is smooth at its tip,
where the steps may fail. A tangent of g relaxes its cone, so what an audit proves of the tangent holds for the cone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wdro.checks import Array

if TYPE_CHECKING:
    from wdro.solve.conic import Cone

TIP = 1e-12  # the least length of u, or distance to the next eigenvalue, that a curvature is divided by


class Tangent(NamedTuple):
    values: Array
    gradients: Array
    normals: list[Array]  # of the curved cones: their multipliers, for a multiplier of one on g
    curvatures: list[Array]

    def curvature(self, multipliers: Array) -> Any:
        """The Hessian of multipliers · g."""
        own = multipliers[len(multipliers) - len(self.curvatures) :].tolist()
        return sum(max(multiplier, 0.0) * matrix for multiplier, matrix in zip(own, self.curvatures, strict=True))


class Boundary:
    """The entries of g are the `equations`, then the linear inequalities, then one for each curved cone."""

    def __init__(self, matrix: Array, bound: Array, cones: Sequence[Cone]) -> None:
        rows: dict[str, list[int]] = {"zero": [], "nonneg": []}
        self._curved: list[tuple[slice, _SecondOrder | _Semidefinite]] = []
        end = 0
        for cone in cones:
            place = slice(end, end := end + cone.size)
            if cone.kind in rows:
                rows[cone.kind] += range(place.start, place.stop)
            else:
                kind = _SecondOrder if cone.kind == "soc" else _Semidefinite
                self._curved.append((place, kind(matrix[place], bound[place])))
        self.equations, self._linear = len(rows["zero"]), np.array(rows["zero"] + rows["nonneg"], dtype=np.intp)
        self._matrix, self._bound, self._height = matrix[self._linear], bound[self._linear], end

    def at(self, x: Array) -> Tangent:
        count = len(self._linear)
        values, gradients = np.empty(count + len(self._curved)), np.empty((count + len(self._curved), len(x)))
        values[:count], gradients[:count] = self._matrix @ x - self._bound, self._matrix
        normals, curvatures = [], []
        for row, (_, cone) in enumerate(self._curved, count):
            values[row], gradients[row], normal, curvature = cone.at(x)
            normals.append(normal)
            curvatures.append(curvature)
        return Tangent(values, gradients, normals, curvatures)

    def multipliers(self, duals: Array) -> Array:
        """The multipliers of g, from those of the cones."""
        return np.append(duals[self._linear], [cone.multiplier(duals[place]) for place, cone in self._curved])

    def debt(self, x: Array, duals: Array) -> float:
        """About what it costs to mend the constraints that x breaks."""
        values = self.at(x).values
        np.maximum(values[self.equations :], 0, out=values[self.equations :])
        return float(values @ self.multipliers(duals))

    def duals(self, tangent: Tangent, multipliers: Array) -> Array:
        """The multipliers of the cones, from those of g."""
        duals = np.empty(self._height)
        duals[self._linear] = multipliers[: len(self._linear)]
        for row, ((place, _), normal) in enumerate(zip(self._curved, tangent.normals, strict=True), len(self._linear)):
            duals[place] = multipliers[row] * normal
        return duals


class _SecondOrder:
    def __init__(self, matrix: Array, bound: Array) -> None:
        self._matrix, self._bound, self._gram = matrix, bound, matrix[1:].T @ matrix[1:]

    def at(self, x: Array) -> tuple[float, Array, Array, Array]:
        normal = self._matrix @ x - self._bound
        value = normal[0] + (length := math.sqrt(normal[1:] @ normal[1:]))
        normal /= (length := max(length, TIP))
        normal[0] = 1
        along = normal[1:] @ self._matrix[1:]
        return value, along + self._matrix[0], normal, (self._gram - along[:, None] * along) / length

    def multiplier(self, duals: Array) -> float:
        return float(duals[0])


class _Semidefinite:
    """The rows hold a triangle of the matrix, with the entries off its diagonal times √2."""

    def __init__(self, matrix: Array, bound: Array) -> None:
        side = math.isqrt(2 * len(bound))
        self._triangle = rows, columns = np.tril_indices(side)
        self._factors, entry = np.where(rows == columns, 1, math.sqrt(2)), np.zeros((side, side), dtype=np.intp)
        entry[rows, columns] = entry[columns, rows] = np.arange(len(bound))
        self._slopes, self._constant = (matrix / self._factors[:, None])[entry], (bound / self._factors)[entry]

    def at(self, x: Array) -> tuple[float, Array, Array, Array]:
        values, axes = np.linalg.eigh(self._constant - self._slopes @ x)
        mixed = axes.T @ (axes[:, 0] @ self._slopes)
        root = mixed[1:] * np.sqrt(2 / np.maximum(values[1:] - values[0], TIP))[:, None]
        normal = np.outer(axes[:, 0], axes[:, 0])[self._triangle] * self._factors
        return -values[0], mixed[0], normal, root.T @ root

    def multiplier(self, duals: Array) -> float:
        return float(duals[self._factors == 1].sum())
