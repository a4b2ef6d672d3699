"""Put an answer exactly on the constraints and kinks that it lies on to within the solver's accuracy.

An interior-point method stops just short of them. The least step in the frame that meets them all is found from
their residuals in the modeler's units, so that an order of 15.99999999995 becomes 16.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wdro.checks import Array, Rows
from wdro.losses.outer import Max
from wdro.solve.frame import Attempt, Geometry
from wdro.solve.parts import Part, Reading

ACTIVE = 1e-8  # the slack, in the frame, up to which a constraint counts as met with equality
NEAREST, FARTHEST = 1e-9, 1e-6  # the range of the same threshold for a kink, which depends on the row's weight
LONGEST = 1e-5  # a longer step than this does not come from the solver's rounding
MOST_ENTRIES = 100_000  # past this, the factorisation would take a noticeable share of the solve
REGULARISATION = 1e-14  # lets the equations be dependent
CONSISTENT = 1e-13  # the residual, in the frame, that rounding may leave of equations that do not conflict
CANCELLED = 1e-4  # an entry that the step shrinks by more than this factor was only noise


class _Equations(NamedTuple):
    """Triplets of a matrix in the frame's coordinates, and the residuals that a step has to cancel."""

    rows: Rows
    columns: Rows
    entries: Array
    residuals: Array


def polished(geometry: Geometry, best: Attempt) -> Array:
    frame, x = best.frame, best.x
    features = best.answer.features or [part.features(best.answer.x) for part in frame.parts]
    blocks = [_active_constraints(geometry, best)]
    for reading, part, known in zip(geometry.terms, frame.parts, features, strict=True):
        if isinstance(part.outer, Max) and len(part.pieces) > 1 and len(part.columns):
            blocks += _active_kinks(reading, part, best, known)
    starts = np.cumsum([0, *(len(block.residuals) for block in blocks)])
    blocks = [block._replace(rows=block.rows + start) for block, start in zip(blocks, starts, strict=False)]
    rows, columns, entries, residuals = map(np.concatenate, zip(*blocks, strict=True))
    if not residuals.any() or len(entries) > MOST_ENTRIES:
        return x
    continuous = frame.conic.lattice[columns] == 0
    step = _least_step(_Equations(rows[continuous], columns[continuous], entries[continuous], residuals), len(x))
    if step is None:
        return x
    moved = x + frame.basis @ step
    return geometry.on_bounds(frame, np.where(np.abs(moved) <= CANCELLED * np.abs(x), 0.0, moved))


def _active_constraints(geometry: Geometry, best: Attempt) -> _Equations:
    """The equations, the inequalities with no slack, and the cones at their apex."""
    conic, matrix = geometry.conic, best.frame.conic.matrix
    slack = (conic.bound - conic.matrix @ best.x.astype(np.longdouble)).astype(float) / best.frame.row_scales
    active = conic.by_block(np.abs(slack)) <= ACTIVE
    chosen = active[matrix.indices]
    columns = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
    return _Equations(
        (np.cumsum(active) - 1)[matrix.indices[chosen]], columns[chosen], matrix.data[chosen], slack[active]
    )


def _active_kinks(reading: Reading, part: Part, best: Attempt, features: Array) -> list[_Equations]:
    """Ties between two pieces of a row: the closest ones, and no more than the entries that the part reads."""
    margins = part.outer.margin(features)
    near = np.flatnonzero(margins <= FARTHEST)
    thresholds = np.clip(10 * best.answer.gap / np.maximum(part.weights[near], 1e-300), NEAREST, FARTHEST)
    near = near[margins[near] <= thresholds]
    if not len(near := near[np.unique(margins[near], return_index=True)[1][: len(part.columns)]]):
        return []
    few, coefficients = part.take(near), reading.coefficients(best.x).astype(np.longdouble)
    exact = coefficients[:, :-1] @ few.rows.dense().T + coefficients[:, -1:]
    values = (part.pieces @ exact).astype(np.longdouble)
    largest = values.argmax(axis=0)
    piece, row = np.nonzero(values >= values.max(axis=0) - 2 * max(NEAREST, margins[near].max()))
    piece, row = piece[other := piece != largest[row]], row[other]
    designs = {index: _dense(few.design(part.pieces[index])) for index in {*piece, *largest}}
    slopes = np.array([designs[j][i] - designs[largest[i]][i] for j, i in zip(piece, row, strict=True)])
    residuals = np.einsum("km,mk->k", part.pieces[largest[row]] - part.pieces[piece], exact[:, row]).astype(float)
    rows, places = np.nonzero(slopes := slopes.reshape(len(row), len(part.columns)))
    return [_Equations(rows, part.columns[places], slopes[rows, places], residuals)]


def _least_step(equations: _Equations, size: int) -> Array | None:
    """The shortest step that meets the equations, from the augmented system, or None if they conflict."""
    rows, columns, entries, residuals = equations
    every = np.arange(size + len(residuals))
    data = np.concatenate([np.where(every < size, 1, -REGULARISATION), entries, entries])
    places = np.concatenate([every, size + rows, columns]), np.concatenate([every, columns, size + rows])
    system = sparse.csc_array((data, places), shape=(len(every), len(every)))
    try:
        step: Array = splu(system).solve(np.concatenate([np.zeros(size), residuals]))[:size]
    except RuntimeError:  # the equations are dependent, and rounding has swallowed the regularisation
        return None
    left = residuals - np.bincount(rows, entries * step[columns], len(residuals))
    return step if np.abs(left).max() <= CONSISTENT and np.abs(step).max() <= LONGEST else None


def _dense(matrix: Array | sparse.csr_array) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
