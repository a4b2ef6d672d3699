"""The change of variables under which a solver's absolute tolerances mean something.

A frame is centred on a point, and measures the objective in `unit`, the margin of a typical row there. One step
along any axis changes the loss by about one unit. Intercepts absorb the offsets of the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.losses.loss import Term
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
        samples = summary.samples
        self._rows = [samples.with_values(r.term.select(samples.values), samples.probabilities) for r in terms]
        self._shear, self.start = sparse.eye_array(self.size, format="csr"), np.zeros(self.size)
        self._responses = np.zeros((0, self.size))
        if self._every:
            self._measure()
        self._sheared = replace(conic, matrix=sparse.csc_array(conic.matrix @ self._shear))
        self._entries = Entries(self._sheared)

    def margin(self, x: Array, nudged: bool = False) -> float:
        """The margin of a typical row at x, perhaps after the adversary's nudge, summed over the guides."""
        return sum(self.term_margin(guide, x, nudged) for guide in self._guides)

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
        gradient, unknown = self._shear.T @ self.conic.gradient(origin), np.zeros(self.size)
        if not unit:
            natural = self._entries.column_scales(unknown, unknown, shifted.bound)
            unit = float((natural * (self._response(1.0) + np.abs(gradient))).max()) or 1.0
        anchors = unit * reciprocal(self._response(unit))
        by_cost = unit * reciprocal(np.abs(gradient) * np.count_nonzero(gradient[anchors == 0]))
        scales = self._entries.column_scales(anchors, by_cost, shifted.bound)
        scales[scales == 0] = 1
        rows = self._entries.row_scales(scales, shifted.bound)

        basis, matrix = sparse.csr_array(self._shear * scales), shifted.matrix.copy()
        matrix.data *= np.repeat(scales, np.diff(matrix.indptr)) / rows[matrix.indices]
        quadratic = None if self.conic.quadratic is None else basis.T @ (self.conic.quadratic / unit) @ basis
        lattice = self.conic.lattice / scales
        conic = Conic(gradient * scales / unit, quadratic, matrix, shifted.bound / rows, shifted.cones, lattice)
        parts = [
            Part.compact(r.term.outer.scaled(1 / unit), table, r.jacobian @ basis, r.coefficients(origin).ravel())
            for r, table in zip(self.terms, self._rows, strict=True)
        ]
        return Frame(conic, parts, origin, basis, unit, rows)

    def _response(self, unit: float) -> Array:
        """The change of the loss per step of each entry of x."""
        return np.asarray(np.array([r.term.outer.steepness(unit) for r in self._every]) @ self._responses)

    def _measure(self) -> None:
        jacobian, guides = sparse.vstack([r.jacobian for r in self._every], format="csr"), len(self._guides)
        to_levels, to_spread, owner = _maps([r.term for r in self._every], self.summary)
        levels, varying = to_levels @ jacobian, to_spread @ abs(jacobian)
        guiding = levels[owner < guides]
        intercepts = np.flatnonzero((abs(guiding).sum(axis=0) > 0) & (varying.sum(axis=0) == 0))
        if len(intercepts):
            block = guiding[:, intercepts].toarray()
            lengths = np.abs(block).max(axis=0)
            inverse = np.linalg.pinv(block / lengths) / lengths[:, None]
            constants = to_levels @ np.concatenate([r.constant for r in self._every])
            self.start[intercepts] = -inverse @ constants[owner < guides]
            absorbed = sparse.coo_array(sparse.csr_array(inverse) @ guiding)
            real = ~np.isin(absorbed.col, intercepts) & (self.conic.lattice[intercepts[absorbed.row]] == 0)
            place = (intercepts[absorbed.row[real]], absorbed.col[real])
            self._shear = self._shear - sparse.csr_array((absorbed.data[real], place), shape=self._shear.shape)
        by_term = sparse.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))))
        self._responses = varying + by_term @ abs(levels @ self._shear)


def _maps(terms: Sequence[Term], summary: Summary) -> tuple[Any, Any, Rows]:
    """Matrices that take the terms' stacked coefficients to each feature's levels, and to each term's variation.

    A feature's level is its value at the centre. With a label it has two: one changes sign with the label.
    Also returns the term that owns each level.
    """
    centre, spread = (
        np.concatenate([np.tile(np.append(by_column[t.columns], last), t.offset.size) for t in terms])
        for by_column, last in ((summary.centre, 1), (summary.spread + summary.reach, 0))
    )
    owner = np.repeat(np.arange(len(terms)), [term.offset.size for term in terms])
    widths = np.array([len(term.columns) + 1 for term in terms])[owner]
    level, entry = np.repeat(np.arange(len(owner)), widths), np.arange(len(centre))
    to_spread = sparse.csr_array((spread, (owner[level], entry)))
    if summary.labelled:
        level[np.cumsum(widths) - 1] += len(owner)
        owner = np.tile(owner, 2)
    return sparse.csr_array((centre, (level, entry))), to_spread, owner
