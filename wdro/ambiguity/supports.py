"""Sets that rows cannot leave."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.checks import Array, Mask, Rows
from wdro.distribution import Samples
from wdro.distribution.labels import Labels, are_names, arranged, arranged_square, as_pandas, labels_of, positions

ROUNDING = 1e-9  # a row this close to a slanted or curved boundary, relative to its size, is on it


class Support(ABC):
    """A closed convex set of rows. For a loss with a label, it holds the columns before the label.

    If it is given as series, dicts or frames, a ball matches their names to those of its columns.
    """

    dim: int | None
    names: Labels | None = None

    def for_columns(self, columns: Labels | None) -> Self:
        """The same set, in the order of a table's columns."""
        if (order := positions(self.names, columns, f"the {type(self).__name__}")) is None:
            return self
        matched = copy.copy(self)
        vars(matched).update(self._reordered(order), names=columns)
        return matched

    @abstractmethod
    def _reordered(self, order: Rows) -> dict[str, Array]:
        """The attributes that change when the columns are taken in this order."""

    @abstractmethod
    def breach(self, rows: Array) -> tuple[int, int | None, str] | None:
        """The first row outside the set, the column at fault if there is one, and what is wrong."""

    @abstractmethod
    def resistance(self, rows: Array, columns: Rows) -> tuple[cp.Expression, cp.Expression]:
        """A new variable force f_i on `columns` for each row z_i, and a bound on f_i · (z − z_i) over the set."""

    @abstractmethod
    def clearance(self, rows: Array, columns: Rows, way: Array, sway: Array, dual: float) -> Array:
        """For rows of some columns, a length t up to which z + t (way + sway @ v) stays in the set for all ‖v‖ ≤ 1.

        `dual` is the dual of that norm. There is one `way`, or one for each row.
        """

    def require(self, samples: Samples, kept: Mask, dim: int) -> None:
        """Check that the first `dim` columns of every kept row lie in the set."""
        if self.dim not in (None, dim):
            raise ValueError(f"the support has {self.dim} columns, but the data has {dim}")
        for rows, block in samples.blocks():
            counted = np.flatnonzero(kept[rows] & (samples.weights[rows] > 0))
            if breach := self.breach(block[counted, :dim]):
                row, column, fault = breach
                row = rows.start + int(counted[row])
                place = samples.cell_name(row, column or 0)
                place = place if column is not None else place.removesuffix(f", {samples.column_name(0)}")
                raise ValueError(f"{place} {fault}; correct it, filter it out with w2project, or widen the support")


class Box(Support):
    """lower ≤ z ≤ upper, column by column. Each bound is a number, one number per column, or left out.

    Examples
    --------
    >>> Box(lower=0)
    Box(0.0, inf)
    """

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        self.names = _first_names(lower, upper)
        lower, upper = arranged(lower, self.names, "lower"), arranged(upper, self.names, "upper")
        low = checks.numbers(-np.inf if lower is None else lower, "lower", infinite=True)
        high = checks.numbers(np.inf if upper is None else upper, "upper", infinite=True)
        if max(low.ndim, high.ndim) > 1 or (low.ndim and high.ndim and low.shape != high.shape):
            raise ValueError(f"lower and upper must be numbers or vectors of one length, not {low.shape}, {high.shape}")
        self.lower, self.upper = np.broadcast_arrays(low, high)
        self.dim = len(self.lower) if self.lower.ndim else None
        for column in np.flatnonzero(self.lower > self.upper)[:1]:
            name = column if self.names is None else self.names[column]
            raise ValueError(f"the box is empty: in column {name}, the lower bound exceeds the upper")

    def __repr__(self) -> str:
        return f"Box({self.lower}, {self.upper})"

    def _reordered(self, order: Rows) -> dict[str, Array]:
        return {"lower": self.lower[order], "upper": self.upper[order]}

    def bounds(self, columns: Rows) -> tuple[Array, Array]:
        """The bounds of some columns; one past the last, a label's place, has none."""
        if self.dim is None:
            return np.full(len(columns), self.lower), np.full(len(columns), self.upper)
        return np.append(self.lower, -np.inf)[columns], np.append(self.upper, np.inf)[columns]

    def room(self, rows: Array, columns: Rows, direction: Array) -> Array:
        """How far each cell of some columns can move, each column in the sign of `direction`."""
        lower, upper = self.bounds(columns)
        return np.where(direction > 0, upper - rows, rows - lower)

    def breach(self, rows: Array) -> tuple[int, int | None, str] | None:
        lower, upper = self.bounds(np.arange(rows.shape[1]))
        for row, column in np.argwhere((rows < lower) | (rows > upper))[:1]:
            return row, column, f"is {rows[row, column]:g}, outside the support [{lower[column]:g}, {upper[column]:g}]"
        return None

    def faces(self, columns: Rows) -> tuple[Array, Array]:
        """The finite bounds of some columns, as faces @ z[columns] ≤ limits."""
        lower, upper = self.bounds(columns)
        limits, faces = np.concatenate([upper, -lower]), np.vstack([np.eye(len(columns)), -np.eye(len(columns))])
        return faces[np.isfinite(limits)], limits[np.isfinite(limits)]

    def resistance(self, rows: Array, columns: Rows) -> tuple[cp.Expression, cp.Expression]:
        return _face_resistance(*self.faces(columns), rows[:, columns])

    def clearance(self, rows: Array, columns: Rows, way: Array, sway: Array, dual: float) -> Array:
        (lower, upper), spread = self.bounds(columns), np.linalg.norm(sway, dual, axis=1)
        return np.minimum(_first_face(upper - rows, spread + way), _first_face(rows - lower, spread - way))


class Polyhedron(Support):
    """matrix @ z ≤ bound.

    Examples
    --------
    >>> Polyhedron([[1, 1]], [100])  # total demand is at most 100
    Polyhedron(1 faces, 2 columns)
    """

    def __init__(self, matrix: Any, bound: Any) -> None:
        self.names = labels_of(matrix := as_pandas(matrix))
        bound = arranged(bound, labels_of(matrix, 0) if np.ndim(matrix) == 2 else None, "bound")
        self.matrix = np.atleast_2d(checks.numbers(matrix, "matrix"))
        self.bound = checks.per_column(checks.numbers(bound, "bound"), len(self.matrix), "bound")
        self.dim = self.matrix.shape[1]

    def __repr__(self) -> str:
        return f"Polyhedron({len(self.matrix)} faces, {self.dim} columns)"

    def _reordered(self, order: Rows) -> dict[str, Array]:
        return {"matrix": self.matrix[:, order]}

    def breach(self, rows: Array) -> tuple[int, int | None, str] | None:
        excess = rows @ self.matrix.T - self.bound
        for row, face in np.argwhere(excess > ROUNDING * (np.abs(rows) @ np.abs(self.matrix.T)))[:1]:
            return row, None, f"is outside the support: it breaks inequality {face} by {excess[row, face]:g}"
        return None

    def resistance(self, rows: Array, columns: Rows) -> tuple[cp.Expression, cp.Expression]:
        return _face_resistance(self.matrix, self.bound, rows[:, columns])

    def clearance(self, rows: Array, columns: Rows, way: Array, sway: Array, dual: float) -> Array:
        rates = way @ self.matrix.T + np.linalg.norm(self.matrix @ sway, dual, axis=1)
        return _first_face(self.bound - rows @ self.matrix.T, rates)


class Ellipsoid(Support):
    """(z − center)ᵀ shape⁻¹ (z − center) ≤ radius², a Euclidean ball if `shape` is left out.

    Examples
    --------
    >>> Ellipsoid([0, 0], np.diag([1, 4]), radius=3)
    Ellipsoid(2 columns)
    """

    def __init__(self, center: Any, shape: Any = None, radius: float = 1.0) -> None:
        self.names = _first_names(center, shape)
        center, shape = arranged(center, self.names, "center"), arranged_square(shape, self.names, "shape")
        self.center = checks.numbers(center, "center").ravel()
        self.dim = dim = len(self.center)
        shape = np.eye(dim) if shape is None else checks.covariance(shape, "shape")
        if len(shape) != dim:
            raise ValueError(f"shape must be {dim} by {dim}, like the center, not {shape.shape}")
        try:
            self.axes = np.linalg.cholesky(shape * checks.number(radius, "radius") ** 2)
        except np.linalg.LinAlgError:
            raise ValueError("the ellipsoid is flat: shape must be positive definite, and radius positive") from None

    def __repr__(self) -> str:
        return f"Ellipsoid({self.dim} columns)"

    def _reordered(self, order: Rows) -> dict[str, Array]:
        return {"center": self.center[order], "axes": self.axes[order]}

    def breach(self, rows: Array) -> tuple[int, int | None, str] | None:
        lengths = np.linalg.norm(np.linalg.solve(self.axes, (rows - self.center).T), axis=0)
        for row in np.flatnonzero(lengths > 1 + ROUNDING)[:1]:
            return row, None, f"is outside the support: it is {lengths[row]:g} times as far out as the boundary"
        return None

    def resistance(self, rows: Array, columns: Rows) -> tuple[cp.Expression, cp.Expression]:
        force = cp.Variable((len(rows), len(columns)))
        inward = cp.sum(cp.multiply(force, self.center - rows[:, columns]), axis=1)
        return force, cp.norm(force @ self.axes, 2, axis=1) + inward

    def clearance(self, rows: Array, columns: Rows, way: Array, sway: Array, dual: float) -> Array:
        """Where the ellipsoid is the unit ball, this solves ‖start + t step‖ + t spread = 1."""
        whiten = np.linalg.inv(self.axes).T
        start, step, sway = (rows - self.center) @ whiten, way @ whiten, sway.T @ whiten
        lengths = np.linalg.norm(sway, axis=1)
        spread = np.linalg.norm(sway, 2) if dual == 2 else np.linalg.norm(lengths, dual)
        slack, outward = np.maximum(1 - (start**2).sum(axis=1), 0), (start * step).sum(axis=1) + spread
        bend = (step**2).sum(axis=-1) - spread**2
        total = np.abs(outward) + np.sqrt(np.maximum(outward**2 + bend * slack, 0))
        with np.errstate(divide="ignore", invalid="ignore"):
            found = np.fmax(np.where(outward < 0, total / bend, slack / total), 0)
        return np.where(step.any() or spread, found, np.inf)


def _first_names(first: Any, second: Any) -> Any:
    """The labels of the first of two arguments that has names, or else any numbering."""
    labels = [each for each in (labels_of(first), labels_of(second)) if each is not None]
    return max(labels, key=are_names, default=None)


def _first_face(slacks: Array, rates: Array) -> Array:
    """For each row, how soon the first of its slacks runs out."""
    lengths = np.divide(np.maximum(slacks, 0), rates, np.full(slacks.shape, np.inf), where=rates > 0)
    return np.asarray(lengths.min(axis=1, initial=np.inf))


def _face_resistance(faces: Array, limits: Array, rows: Array) -> tuple[cp.Expression, cp.Expression]:
    if not len(faces):
        return cp.Constant(np.zeros(rows.shape)), cp.Constant(np.zeros(len(rows)))
    pressure = cp.Variable((len(rows), len(faces)), nonneg=True)
    return pressure @ faces, cp.sum(cp.multiply(pressure, np.maximum(limits - rows @ faces.T, 0)), axis=1)
