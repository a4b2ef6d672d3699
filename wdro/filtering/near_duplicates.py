"""Discount clumps of near-duplicate rows, which would pull a fit through themselves. Each is about one observation."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution.ranks import evenly_spaced
from wdro.filtering.constants import EVIDENCE, LEAST_SHARE, TIGHT

ANCHORS = 150  # Neighbours are counted around this many rows, so that three fall in the smallest clump.
RADII = 0.8 * TIGHT * np.array([1, 2, 4])  # In units of the usual distance between two rows.
MOST_CLUMPED = 0.3  # A table with a larger share in clumps is coarsely rounded at that radius, which is then not used.


def discounts(rows: Array, ordinary: Mask) -> Array:
    """A weight for each row: 1, or less in a clump. Each column is measured by its spread in the `ordinary` rows.

    A clump is a ball that holds twice `LEAST_SHARE` of the rows, and gains under half as many when its radius doubles.
    """
    (count, dim), weights = rows.shape, np.ones(len(rows))
    if dim < 2:
        return weights
    points = np.clip(rows / (rows[ordinary].std(axis=0) + 1e-9), -1e4, 1e4) / np.sqrt(2 * dim)
    anchors = points[evenly_spaced(weights, min(ANCHORS, count))]
    squares = -2 * anchors @ points.T
    squares += np.vecdot(anchors, anchors)[:, None]
    squares += np.vecdot(points, points)
    within = [np.count_nonzero(squares < radius**2, axis=1) for radius in RADII]
    for radius, near, around in zip(RADII, within, within[1:], strict=False):
        is_clump = (near >= max(EVIDENCE, 2 * LEAST_SHARE * count)) & (near < count / 2) & (around < 1.5 * near)
        narrower = weights.copy()
        for anchor in np.flatnonzero(is_clump):
            members = squares[anchor] < (1.5 * radius) ** 2
            weights[members] = np.minimum(weights[members], max(LEAST_SHARE / 2 * count, 1) / near[anchor])
        if np.mean(weights < 1) >= MOST_CLUMPED:
            return narrower
    return weights
