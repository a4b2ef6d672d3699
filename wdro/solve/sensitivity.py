"""How much the loss changes with each entry of the conic program's vector x."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from wdro.checks import Array, Rows
from wdro.solve.parts import Reading
from wdro.solve.summary import Summary

DEPENDENT = 1e-13  # a pivot that is only rounding error, among columns whose largest entry is at most 1


class Sensitivity:
    """Splits each feature into its level, the value at the centre of the data, and its variation about that.

    An entry that changes only levels is an intercept. With x = `shear` @ v, the intercepts absorb the levels that the
    other entries of v would bring, and at `start` they cancel the constant ones. The first `guides` terms decide both.
    The `redundant` entries are intercepts that others absorb in turn. Their response is the one that they had before.
    """

    def __init__(self, terms: Sequence[Reading], guides: int, summary: Summary, lattice: Array) -> None:
        self._terms, size = terms, len(lattice)
        self.shear, self.start = sparse.eye_array(size, format="csr"), np.zeros(size)
        self._read, self._responses = np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        self.redundant = np.zeros(0, dtype=np.intp)
        if not terms:
            return
        self._read = np.unique(np.concatenate([reading.jacobian.indices for reading in terms]))
        by_term, varying = zip(*(_levels(reading, self._read, summary) for reading in terms), strict=True)
        levels, starts = np.vstack(by_term), np.cumsum([0, *map(len, by_term)])
        self._absorb(levels, starts[guides], ~np.any(varying, axis=0), lattice, summary.labelled)
        self._responses = np.array(varying) + np.add.reduceat(np.abs(levels[:, :-1]), starts[:-1])

    def response(self, unit: float) -> Array:
        """The change of the loss per step of each entry of v, where rows have this margin."""
        response = np.zeros(len(self.start))
        response[self._read] = np.array([r.term.outer.steepness(unit) for r in self._terms]) @ self._responses
        return response

    def _absorb(self, levels: Array, guiding: int, steady: Any, lattice: Array, labelled: bool) -> None:
        """Set `shear` and `start`, and take out of `levels` what the intercepts absorb."""
        moves, read = levels[:guiding, :-1].any(axis=0), self._read
        if not len(candidates := np.flatnonzero(moves & steady)):
            return
        intercepts = self._independent(levels[:guiding], candidates, lattice, labelled)
        self.redundant = read[np.setdiff1d(candidates, intercepts)]
        others = np.setdiff1d(np.flatnonzero(moves), intercepts)
        lengths = np.abs(levels[:guiding, intercepts]).max(axis=0)
        fit = _least_squares(levels[:guiding, intercepts] / lengths, levels[:guiding, [*others, -1]]) / lengths[:, None]
        self.start[read[intercepts]] = -fit[:, -1]
        absorbed = fit[:, :-1] * (lattice[read[intercepts], None] == 0)
        if absorbed.any():
            rows, columns = np.nonzero(absorbed)
            entries = (absorbed[rows, columns], (read[intercepts[rows]], read[others[columns]]))
            self.shear = self.shear - sparse.csr_array(entries, shape=self.shear.shape)
            levels[:, others] -= levels[:, intercepts] @ absorbed * ~steady[others]

    def _independent(self, levels: Array, candidates: Rows, lattice: Array, labelled: bool) -> Rows:
        """As many of the candidate intercepts as are linearly independent, by a pivoted QR factorisation.

        The slope of a constant column is a candidate too. It is passed over where possible, and so is an integer.
        """
        matrix = levels[:, candidates]
        if np.count_nonzero(matrix, axis=1).max() == 1:
            return candidates
        second_choice = lattice > 0
        for reading in self._terms:
            width = len(reading.term.columns) + 1
            in_slope = np.arange(reading.jacobian.shape[0]) % width < width - 1 - labelled
            second_choice[reading.jacobian[in_slope].indices] = True
        weights = np.where(second_choice[self._read[candidates]], 1e-3, 1.0)
        triangle, order = linalg.qr(matrix / np.abs(matrix).max(axis=0) * weights, mode="r", pivoting=True)
        return np.sort(candidates[order[: np.count_nonzero(np.abs(triangle.diagonal()) > DEPENDENT)]])


def _levels(reading: Reading, read: Rows, summary: Summary) -> tuple[Array, Array]:
    """A term's levels, as rows of coefficients on x[read] and a constant; and how much x[read] scales its variation.

    With a label, each feature has two levels: one changes sign with the label, and one does not.
    """
    term, jacobian, features = reading.term, reading.jacobian, reading.term.offset.size
    every, width = np.arange(jacobian.shape[0]), len(read) + 1
    entry = np.concatenate([np.repeat(every, np.diff(jacobian.indptr)), every])
    column = np.concatenate([np.searchsorted(read, jacobian.indices), np.full(len(every), len(read))])
    values = np.concatenate([jacobian.data, reading.constant])
    feature, cell = np.divmod(entry, len(term.columns) + 1)
    level = feature + features * summary.labelled * (cell == len(term.columns))
    centre = np.append(summary.centre[term.columns], 1)
    spread = np.append((summary.spread + summary.reach)[term.columns], 0)
    levels = np.bincount(level * width + column, centre[cell] * values, (1 + summary.labelled) * features * width)
    varying = np.bincount(column, spread[cell] * np.abs(values), width)
    return levels.reshape(-1, width).astype(float), varying[:-1].astype(float)


def _least_squares(matrix: Array, targets: Array) -> Array:
    if np.count_nonzero(matrix, axis=1).max() == 1:  # one intercept a feature, as for each of many items
        return np.asarray(sparse.csr_array(matrix.T / (matrix**2).sum(axis=0)[:, None]) @ targets)
    return np.asarray(np.linalg.pinv(matrix) @ targets)
