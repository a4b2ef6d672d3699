"""The change of variables under which a solver's absolute tolerances mean something.

A frame is centred on a point, and measures the objective in `unit`, the margin of a typical row there. One step
along any axis changes the loss by about one unit. Intercepts absorb the offsets of the data.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.losses.outer import Max
from wdro.solve.conic import Answer, Conic
from wdro.solve.parts import Part, Reading
from wdro.solve.scaling import Entries, reciprocal
from wdro.solve.sensitivity import Sensitivity
from wdro.solve.summary import Summary, median

REDUNDANT = 1e3  # how much longer a redundant intercept's step may grow; at 1e6, rounding showed in benchmarks.stress
ROOM = 10  # the longest step along an axis, in multiples of the room that a constraint leaves


@dataclass(frozen=True, eq=False)
class Frame:
    """The program in u, where x = origin + basis @ u, with its objective divided by `unit`."""

    conic: Conic
    parts: list[Part]
    origin: Array
    basis: sparse.csr_array
    unit: float
    scales: Array
    row_scales: Array
    constraints: Conic  # those that it was made from
    entry: Array  # the step to the nearest point within the ranges that the linear constraints give each axis

    def point(self, u: Array) -> Array:
        x = self.origin + self.basis @ u
        return np.asarray(np.where(self.conic.lattice > 0, np.round(x), x))


@dataclass(frozen=True)
class Attempt:
    """A point and its multipliers, in the modeler's units, with the frame in which they were found."""

    x: Array
    duals: Array
    objective: float
    gap: float
    margin: float
    frame: Frame
    answer: Answer  # the same in the frame's units


class Geometry:
    """What the frames of one program share.

    `terms` are to be minimised. `guides` are the modeler's own, which a reformulation may have replaced or moved
    into its constraints; they set the origin and the unit.
    """

    def __init__(self, conic: Conic, terms: Sequence[Reading], guides: Sequence[Reading], summary: Summary) -> None:
        self.conic, self.terms, self.summary, self.size = conic, terms, summary, len(conic.cost)
        self._guides, self._rows = guides, [summary.table(reading.term) for reading in terms]
        sensitivity = Sensitivity(list(dict.fromkeys([*guides, *terms])), len(guides), summary, conic.lattice)
        self._shear, self.start, self._response = sensitivity.shear, sensitivity.start, sensitivity.response
        self._shear_transposed, self._redundant = self._shear.T, sensitivity.redundant
        self._equilibrated = False
        self.row_limits: Array | None = None
        self._read_constraints()
        still, nudged = self.margin(self.start), self.margin(self.start, nudged=True)
        self.first_unit = (still if still > 1e-10 * nudged else nudged) or self.margin(0 * self.start)

    def fits(self, conic: Conic, terms: Sequence[Reading], summary: Summary) -> bool:
        """Whether another program has the same shape, and the same terms on the same rows."""
        shapes = conic.matrix.shape == self.conic.matrix.shape and len(terms) == len(self.terms)
        return shapes and summary.has_rows_of(self.summary) and all(map(Reading.equals, terms, self.terms))

    def with_conic(self, conic: Conic) -> Geometry:
        changed = copy.copy(self)
        changed.conic = conic
        if conic.matrix is not self.conic.matrix:
            changed._read_constraints()
        return changed

    def _read_constraints(self) -> None:
        conic = self.conic
        sheared = self._shear.nnz > self.size and conic.matrix.nnz
        self._sheared = replace(conic, matrix=sparse.csc_array(conic.matrix @ self._shear)) if sheared else conic
        self._entries, matrix = Entries(self._sheared), self._sheared.matrix
        columns = np.repeat(np.arange(self.size), np.diff(matrix.indptr))
        alone = (np.bincount(matrix.indices, minlength=len(conic.bound)) == 1) & conic.kinds("nonneg")
        bounds = alone[matrix.indices] & (matrix.data != 0) & (np.diff(self._shear.indptr)[columns] == 1)
        bounds &= conic.lattice[columns] == 0
        self._bounds = columns[bounds], conic.bound[matrix.indices[bounds]] / matrix.data[bounds]

    def with_scaling(self, equilibrated: bool, row_limits: Array | None = None) -> Geometry:
        """The same program, in frames where no step changes a row by more than its limit."""
        changed = copy.copy(self)
        changed._equilibrated, changed.row_limits = equilibrated, row_limits
        return changed

    def on_bounds(self, frame: Frame, x: Array) -> Array:
        """The point, with entries that are within the solver's accuracy of a bound put exactly on it."""
        columns, limits = self._bounds
        if not (near := np.abs(limits - x[columns]) <= 1e-9 * frame.scales[columns]).any():
            return x
        step = np.zeros(self.size)
        step[columns[near]] = (limits - x[columns])[near]
        x = x + self._shear @ step
        x[columns[near]] = limits[near] + 0.0
        return x

    def only_what_is_read(self, x: Array) -> Array:
        """The point with zero for the continuous entries that no term reads, as at the first frame's origin."""
        return np.where((self._response(1.0) > 0) | (self.conic.lattice > 0), x, 0.0)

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
        sizes = (reading.sizes @ np.abs(x)).reshape(term.offset.size, -1) @ np.append(centre[term.columns], 1)
        return float(np.finfo(float).eps * term.outer.steepness(unit) * sizes.max())

    def term_margin(self, reading: Reading, x: Array, nudged: bool = False) -> float:
        rows = self.summary.glimpse + self.summary.reach if nudged else self.summary.glimpse
        features = reading.features(rows, x)
        rounding = 1e-14 * np.abs(reading.coefficients(x)[:, :-1]) @ abs(reading.term.select(rows)).T
        margins = reading.term.outer.margin(np.where(np.abs(features) > rounding, features, 0))
        return float(median(margins)) or (float(median(margins[margins > 0])) if margins.any() else 0.0)

    def reframed(self, frame: Frame) -> Frame:
        """A frame of a program that this one `fits`, with this program in it."""
        cost = frame.scales * (self._shear_transposed @ self.conic.gradient(frame.origin)) / frame.unit
        if frame.constraints is not self._sheared or np.abs(cost).max() > 100:
            return self.frame(frame.origin, frame.unit, frame.parts)
        return replace(frame, conic=frame.conic.with_objective(cost, frame.conic.quadratic))

    def frame(self, origin: Array, unit: float, parts: list[Part] | None = None) -> Frame:
        """The frame around a point. A `unit` of zero is taken from the constraints."""
        origin = np.where(self.conic.lattice > 0, np.round(origin), origin)
        shifted = replace(self._sheared, bound=self.conic.bound - self.conic.matrix @ origin)
        gradient, unknown = self._shear_transposed @ self.conic.gradient(origin), np.zeros(self.size)
        column_scales = self._entries.equilibrated_scales if self._equilibrated else self._entries.column_scales
        if not unit:
            natural = column_scales(unknown, unknown, shifted.bound)
            unit = float((natural * (self._response(1.0) + np.abs(gradient))).max()) or 1.0
        # A variable that hardly changes the loss would take steps far longer than the constraints allow.
        reach = np.maximum(np.abs(ranges := self._entries.ranges(shifted.bound)).max(axis=0), self.conic.lattice)
        longest = np.where(reach > 0, ROOM * reach, np.inf)
        anchors = np.minimum(unit * reciprocal(self._response(unit)), longest)
        # A redundant intercept does not change the loss, so the constraints and the cost size it.
        shortest, anchors[self._redundant] = anchors[self._redundant], 0
        by_cost = unit * reciprocal(np.abs(gradient) * np.count_nonzero(gradient[anchors == 0]))
        scales = column_scales(anchors, by_cost, shifted.bound)
        scales[self._redundant] = np.clip(scales[self._redundant], shortest, REDUNDANT * shortest)
        scales = np.minimum(np.where(scales > 0, scales, 1), longest)
        if self.row_limits is not None:
            scales = self._entries.narrowed(scales, self.row_limits)
        rows = self._entries.row_scales(scales, shifted.bound)

        basis, matrix = self._shear.copy(), shifted.matrix.copy()
        basis.data *= scales[basis.indices]
        matrix.data *= np.repeat(scales, np.diff(matrix.indptr)) / rows[matrix.indices]
        quadratic = None if self.conic.quadratic is None else basis.T @ (self.conic.quadratic / unit) @ basis
        lattice = self.conic.lattice / scales
        conic = Conic(gradient * scales / unit, quadratic, matrix, shifted.bound / rows, shifted.cones, lattice)
        parts, entry = parts or self._parts(origin, basis, unit), np.clip(0, *ranges) / scales
        return Frame(conic, parts, origin, basis, unit, scales, rows, self._sheared, entry)

    def _parts(self, origin: Array, basis: sparse.csr_array, unit: float) -> list[Part]:
        moved, parts = np.any(origin != self.start), []
        for reading, table in zip(self.terms, self._rows, strict=True):
            outer, constant = reading.term.outer.scaled(1 / unit), reading.coefficients(origin).ravel()
            noise = 8 * self._rounding(reading, origin, unit) / unit if moved else 0.0
            part = Part.compact(outer, table, reading.jacobian @ basis, constant, noise)
            linear = isinstance(outer, Max) and len(outer.pieces) == 1
            parts.append(part.merged(np.ones(len(part), dtype=np.intp)) if linear else part)
        return parts
