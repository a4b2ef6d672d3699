"""The change of variables under which a solver's absolute tolerances mean something.

A frame is centred on a point, and measures the objective in `unit`, the margin of a typical row there. One step
along any axis changes the loss by about one unit. Intercepts absorb the offsets of the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic
from wdro.solve.parts import Part, Reading
from wdro.solve.scaling import Entries, reciprocal
from wdro.solve.summary import Summary, median


@dataclass(frozen=True, eq=False)
class Frame:
    """The program in u, where x = origin + basis @ u, with its objective divided by `unit`."""

    conic: Conic
    parts: list[Part]
    origin: Array
    basis: sparse.csr_array
    unit: float
    row_scales: Array

    def point(self, u: Array) -> Array:
        x = self.origin + self.basis @ u
        return np.asarray(np.where(self.conic.lattice > 0, np.round(x), x))


class Geometry:
    """How the loss responds to each entry of x, whatever the point.

    `terms` are to be minimised. `guides` are the modeler's own, which a reformulation may have replaced or moved
    into its constraints; they set the origin and the unit.
    """

    def __init__(self, conic: Conic, terms: Sequence[Reading], guides: Sequence[Reading], summary: Summary) -> None:
        self.conic, self.terms, self.summary, self.size = conic, terms, summary, len(conic.cost)
        self._guides, self._every = guides, list(dict.fromkeys([*guides, *terms]))
        self._rows = [summary.table(reading.term) for reading in terms]
        self._shear, self.start = sparse.eye_array(self.size, format="csr"), np.zeros(self.size)
        self._read, self._responses = np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        if self._every:
            self._measure()
        sheared = self._shear.nnz > self.size and conic.matrix.nnz
        self._sheared = replace(conic, matrix=sparse.csc_array(conic.matrix @ self._shear)) if sheared else conic
        self._entries = Entries(self._sheared)

    def on_bounds(self, frame: Frame, u: Array) -> Array:
        """The point of a frame, with entries that are within the solver's accuracy of a bound put exactly on it."""
        x, matrix = frame.point(u), self._sheared.matrix
        columns = np.repeat(np.arange(self.size), np.diff(matrix.indptr))
        alone = (np.bincount(matrix.indices, minlength=len(frame.row_scales)) == 1) & self.conic.kinds("nonneg")
        bounds = alone[matrix.indices] & (matrix.data != 0) & (np.diff(self._shear.indptr)[columns] == 1)
        columns, limits = columns[bounds], self.conic.bound[matrix.indices[bounds]] / matrix.data[bounds]
        near = np.abs(limits - x[columns]) <= 1e-9 * frame.basis.diagonal()[columns]
        near &= self.conic.lattice[columns] == 0
        step = np.zeros(self.size)
        step[columns[near]] = (limits - x[columns])[near]
        x += self._shear @ step
        x[columns[near]] = limits[near] + 0.0
        return x

    def margin(self, x: Array, nudged: bool = False) -> float:
        """The margin of a typical row at x, perhaps after the adversary's nudge, summed over the guides."""
        margin = sum(self.term_margin(guide, x, nudged) for guide in self._guides)
        if not any(guide.jacobian.nnz for guide in self._guides):  # a decision once made leaves rows on its kinks
            for guide in self._guides:
                widths = (self.summary.spread + self.summary.reach)[guide.term.columns]
                margin += guide.term.outer.steepness(1.0) * float(
                    (np.abs(guide.coefficients(x)[:, :-1]) @ widths).max()
                )
        return margin

    def rounding(self, x: Array, unit: float) -> float:
        """How much of the loss is lost in floating point at x, as where an intercept cancels an offset."""
        return sum(self._rounding(guide, x, unit) for guide in self._guides)

    def _rounding(self, reading: Reading, x: Array, unit: float) -> float:
        term, centre = reading.term, np.abs(self.summary.centre) + self.summary.spread
        sizes = (abs(reading.jacobian) @ np.abs(x)).reshape(term.offset.size, -1) @ np.append(centre[term.columns], 1)
        return float(np.finfo(float).eps * term.outer.steepness(unit) * sizes.max())

    def term_margin(self, reading: Reading, x: Array, nudged: bool = False) -> float:
        rows = self.summary.glimpse + self.summary.reach if nudged else self.summary.glimpse
        features = reading.features(rows, x)
        rounding = 1e-14 * np.abs(reading.coefficients(x)[:, :-1]) @ abs(reading.term.select(rows)).T
        margins = reading.term.outer.margin(np.where(np.abs(features) > rounding, features, 0))
        return float(median(margins)) or (float(median(margins[margins > 0])) if margins.any() else 0.0)

    def frame(self, origin: Array, unit: float) -> Frame:
        """The frame around a point. A `unit` of zero is taken from the constraints."""
        origin = np.where(self.conic.lattice > 0, np.round(origin), origin)
        shifted = replace(self._sheared, bound=self.conic.bound - self.conic.matrix @ origin)
        gradient, unknown = self.conic.gradient(origin) @ self._shear, np.zeros(self.size)
        if not unit:
            natural = self._entries.column_scales(unknown, unknown, shifted.bound)
            unit = float((natural * (self._response(1.0) + np.abs(gradient))).max()) or 1.0
        anchors = unit * reciprocal(self._response(unit))
        by_cost = unit * reciprocal(np.abs(gradient) * np.count_nonzero(gradient[anchors == 0]))
        scales = self._entries.column_scales(anchors, by_cost, shifted.bound)
        scales[scales == 0] = 1
        rows = self._entries.row_scales(scales, shifted.bound)

        basis, matrix = self._shear.copy(), shifted.matrix.copy()
        basis.data *= scales[basis.indices]
        matrix.data *= np.repeat(scales, np.diff(matrix.indptr)) / rows[matrix.indices]
        quadratic = None if self.conic.quadratic is None else basis.T @ (self.conic.quadratic / unit) @ basis
        lattice = self.conic.lattice / scales
        conic = Conic(gradient * scales / unit, quadratic, matrix, shifted.bound / rows, shifted.cones, lattice)
        parts = [
            Part.compact(r.term.outer.scaled(1 / unit), table, r.jacobian @ basis, r.coefficients(origin).ravel())
            for r, table in zip(self.terms, self._rows, strict=True)
        ]
        if np.any(origin != self.start):
            parts = [
                replace(p, noise=8 * self._rounding(r, origin, unit) / unit)
                for p, r in zip(parts, self.terms, strict=True)
            ]
        return Frame(conic, parts, origin, basis, unit, rows)

    def _response(self, unit: float) -> Array:
        """The change of the loss per step of each entry of x."""
        response = np.zeros(self.size)
        response[self._read] = np.array([r.term.outer.steepness(unit) for r in self._every]) @ self._responses
        return response

    def _measure(self) -> None:
        """Split each feature into its level, the value at the centre of the data, and its variation about that."""
        self._read = read = np.unique(np.concatenate([r.jacobian.indices for r in self._every]))
        by_term, varying = zip(*(_levels(r, read, self.summary) for r in self._every), strict=True)
        levels, constants = np.vstack(by_term)[:, :-1], np.vstack(by_term)[:, -1]
        starts = np.cumsum([0, *map(len, by_term)])
        guiding = levels[: starts[len(self._guides)]]
        intercepts = np.flatnonzero(guiding.any(axis=0) & ~np.any(varying, axis=0))
        if len(intercepts):
            lengths = np.abs(guiding[:, intercepts]).max(axis=0)
            others = np.setdiff1d(np.flatnonzero(guiding.any(axis=0)), intercepts)
            targets = np.column_stack([guiding[:, others], constants[: len(guiding)]])
            absorbed = _least_squares(guiding[:, intercepts] / lengths, targets) / lengths[:, None]
            self.start[read[intercepts]] = -absorbed[:, -1]
            absorbed = absorbed[:, :-1] * (self.conic.lattice[read[intercepts], None] == 0)
            if absorbed.any():
                rows, columns = np.nonzero(absorbed)
                entries = (absorbed[rows, columns], (read[intercepts[rows]], read[others[columns]]))
                self._shear = self._shear - sparse.csr_array(entries, shape=self._shear.shape)
                levels[:, others] -= levels[:, intercepts] @ absorbed
        self._responses = np.array(varying) + np.add.reduceat(np.abs(levels), starts[:-1])


def _levels(reading: Reading, read: Rows, summary: Summary) -> tuple[Array, Array]:
    """A term's levels, as rows of coefficients on x[read] and a constant; and how much x[read] scales its variation.

    With a label, each feature has two levels: one changes sign with the label, and one does not.
    """
    term, jacobian, features = reading.term, reading.jacobian, reading.term.offset.size
    entry = np.concatenate(
        [np.repeat(np.arange(jacobian.shape[0]), np.diff(jacobian.indptr)), np.arange(jacobian.shape[0])]
    )
    column = np.concatenate([np.searchsorted(read, jacobian.indices), np.full(jacobian.shape[0], len(read))])
    values, width = np.concatenate([jacobian.data, reading.constant]), len(read) + 1
    feature, cell = np.divmod(entry, len(term.columns) + 1)
    level = feature + features * summary.labelled * (cell == len(term.columns))
    centre, spread = (
        np.append(summary.centre[term.columns], 1),
        np.append((summary.spread + summary.reach)[term.columns], 0),
    )
    levels = np.bincount(level * width + column, centre[cell] * values, (1 + summary.labelled) * features * width)
    varying = np.bincount(column, spread[cell] * np.abs(values), width)
    return levels.reshape(-1, width).astype(float), varying[:-1].astype(float)


def _least_squares(matrix: Array, targets: Array) -> Array:
    if np.count_nonzero(matrix, axis=1).max() == 1:  # one intercept a feature, as for each of many items
        return np.asarray(sparse.csr_array(matrix.T / (matrix**2).sum(axis=0)[:, None]) @ targets)
    return np.asarray(np.linalg.pinv(matrix) @ targets)
