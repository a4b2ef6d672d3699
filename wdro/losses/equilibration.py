"""Scales for the rows and columns of a linear program that do not depend on the modeler's units.

They bring the logarithms of the entries nearest to zero, in least squares (Curtis and Reid, 1972). That leaves one
factor open in each block of connected rows and columns, and the costs settle it: the scaled costs are near one, so the
scaled right-hand sides are in the units of the objective.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from wdro.checks import Array, Rows

# Each weight is so far below the last that it settles only what the last leaves open.
ENTRY_WEIGHT, COST_WEIGHT, FAINT_WEIGHT, RIDGE = 1.0, 1e-4, 1e-8, 1e-12
FAINT = 1e-6  # an entry this far below the largest of its row and of its column may be mere rounding error


def equilibrate(matrix: sparse.csr_array, cost: Array) -> tuple[Array, Array]:
    """The factors for each row and each column. They are powers of two, which change no digit."""
    entries, (height, width) = abs(matrix).tocoo(), matrix.shape
    in_row, in_column = (entries.max(axis=axis).toarray().ravel() for axis in (1, 0))
    faint = entries.data < FAINT * np.minimum(in_row[entries.row], np.maximum(in_column, np.abs(cost))[entries.col])
    unknowns, priced = sparse.eye_array(height + width, format="csr"), np.flatnonzero(cost)
    design = sparse.vstack([unknowns[entries.row] + unknowns[height + entries.col], unknowns[height + priced]])
    weights = np.append(np.where(faint, FAINT_WEIGHT, ENTRY_WEIGHT), np.full(len(priced), COST_WEIGHT))
    logarithms = np.log2(np.append(entries.data, np.abs(cost[priced])))
    normal = design.T @ sparse.diags_array(weights) @ design
    normal += sparse.diags_array(RIDGE * np.maximum(normal.diagonal(), 1))
    exponents = -linalg.spsolve(normal.tocsc(), design.T @ (weights * logarithms))
    return np.exp2(np.round(exponents[:height])), np.exp2(np.round(exponents[height:]))


def blocks(matrix: sparse.csr_array) -> tuple[Rows, Rows]:
    """Number the independent programs that a matrix splits into, and give that of each row and of each column."""
    graph = sparse.block_array([[None, matrix], [matrix.T, None]]) != 0
    labels = csgraph.connected_components(graph, directed=False)[1]
    return labels[: matrix.shape[0]], labels[matrix.shape[0] :]
