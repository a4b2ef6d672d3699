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

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.losses.loss import Term
from wdro.losses.outer import Outer
from wdro.solve.conic import Conic
from wdro.solve.parts import Part
from wdro.solve.scaling import Entries, reciprocal

GLIMPSE = 512  # rows that suffice for a median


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
        return np.where(self.conic.lattice > 0, np.round(x), x)


class Geometry:
    """How the loss responds to each entry of x, whatever the point.

    `terms` are to be minimised. `guides` are the modeler's own, which a reformulation may have replaced or moved
    into its constraints; they set the origin and the unit.
    """

    def __init__(
        self,
        conic: Conic,
        terms: Sequence[tuple[Term, Any, Array]],
        guides: Sequence[tuple[Term, Any, Array]],
        samples: Samples,
        reach: Array,
        labelled: bool,
    ) -> None:
        self.conic, self.size = conic, len(conic.cost)
        summary = _Summary(samples, reach, labelled)
        rows = samples.with_values(samples.values, samples.probabilities)
        self._terms = [(term, rows.with_values(term.select(rows.values)), j, c) for term, j, c in terms]
        self._guides, self._glimpse, self._reach = guides, summary.glimpse, reach
        every = [*guides, *(item for item in terms if not any(item[0] is guide[0] for guide in guides))]
        self._outers = [term.outer for term, _, _ in every]
        self._shear, self.start = sparse.eye_array(self.size, format="csr"), np.zeros(self.size)
        self._responses = np.zeros((0, self.size))
        if every:
            self._measure(every, len(guides), summary)
        self._sheared = replace(conic, matrix=sparse.csc_array(conic.matrix @ self._shear))
        self._entries = Entries(self._sheared)

    def margin(self, x: Array, nudged: bool = False) -> float:
        """The margin of a typical row at x, perhaps after the adversary's nudge, summed over the guides."""
        rows = self._glimpse + self._reach if nudged else self._glimpse
        return sum(_typical(term.outer, term.select(rows), j @ x + c) for term, j, c in self._guides)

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
        parts = [Part.compact(t.outer.scaled(1 / unit), r, j @ basis, j @ origin + c) for t, r, j, c in self._terms]
        return Frame(conic, parts, origin, basis, unit, rows)

    def _response(self, unit: float) -> Array:
        """The change of the loss per step of each entry of x."""
        return np.asarray(np.array([outer.steepness(unit) for outer in self._outers]) @ self._responses)

    def _measure(self, terms: Sequence[tuple[Term, Any, Array]], guides: int, summary: _Summary) -> None:
        jacobian = sparse.vstack([j for _, j, _ in terms], format="csr")
        to_levels, to_spread, owner = summary.maps([term for term, _, _ in terms])
        levels, varying = to_levels @ jacobian, to_spread @ abs(jacobian)
        guiding = levels[owner < guides]
        intercepts = np.flatnonzero((abs(guiding).sum(axis=0) > 0) & (varying.sum(axis=0) == 0))
        if len(intercepts):
            block = guiding[:, intercepts].toarray()
            lengths = np.abs(block).max(axis=0)
            inverse = np.linalg.pinv(block / lengths) / lengths[:, None]
            constants = to_levels @ np.concatenate([c for _, _, c in terms])
            self.start[intercepts] = -inverse @ constants[owner < guides]
            absorbed = sparse.coo_array(sparse.csr_array(inverse) @ guiding)
            real = ~np.isin(absorbed.col, intercepts) & (self.conic.lattice[intercepts[absorbed.row]] == 0)
            place = (intercepts[absorbed.row[real]], absorbed.col[real])
            self._shear = self._shear - sparse.csr_array((absorbed.data[real], place), shape=self._shear.shape)
        by_term = sparse.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))))
        self._responses = varying + by_term @ abs(levels @ self._shear)


class _Summary:
    """The centre and spread of each column."""

    def __init__(self, samples: Samples, reach: Array, labelled: bool) -> None:
        self.glimpse = samples.values[np.linspace(0, len(samples) - 1, min(GLIMPSE, len(samples))).astype(np.intp)]
        self.labelled = labelled
        if sparse.issparse(samples.values):
            self.centre, spread = np.zeros(samples.dim), samples.probabilities @ abs(samples.values)
        else:
            self.centre = _median(self.glimpse * self.glimpse[:, -1:] if labelled else self.glimpse)
            spread = sum(
                samples.probabilities[rows] @ np.abs(block - (block[:, -1:] if labelled else 1) * self.centre)
                for rows, block in samples.blocks()
            )
        self.spread = spread + reach

    def maps(self, terms: Sequence[Term]) -> tuple[Any, Any, Any]:
        """Matrices that take the terms' stacked coefficients to each feature's levels, and to each term's variation.

        A feature's level is its value at the centre. With a label it has two: one changes sign with the label.
        Also returns the term that owns each level.
        """
        centre = np.concatenate([np.tile(np.append(self.centre[t.columns], 1), t.offset.size) for t in terms])
        spread = np.concatenate([np.tile(np.append(self.spread[t.columns], 0), t.offset.size) for t in terms])
        owner = np.repeat(np.arange(len(terms)), [term.offset.size for term in terms])
        widths = np.array([len(term.columns) + 1 for term in terms])[owner]
        level, entry = np.repeat(np.arange(len(owner)), widths), np.arange(len(centre))
        to_spread = sparse.csr_array((spread, (owner[level], entry)))
        if self.labelled:
            level[np.cumsum(widths) - 1] += len(owner)
            owner = np.tile(owner, 2)
        return sparse.csr_array((centre, (level, entry))), to_spread, owner


def _median(values: Array) -> Array:
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])


def _typical(outer: Outer, rows: Any, coefficients: Array) -> float:
    matrix = coefficients.reshape(-1, rows.shape[1] + 1)
    features = matrix[:, :-1] @ rows.T + matrix[:, -1:]
    margins = outer.margin(np.where(np.abs(features) > 1e-14 * np.abs(matrix[:, :-1]) @ abs(rows).T, features, 0))
    return float(_median(margins)) or (float(_median(margins[margins > 0])) if margins.any() else 0.0)
