"""Distances and directions in which a group of rows may stand apart although no single column shows it."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array
from wdro.distribution.ranks import evenly_spaced
from wdro.filtering.cuts import Distance, lengths
from wdro.filtering.scales import order_statistic

STEPS = 4  # Concentration and pursuit both settle within a few steps.
CENTRAL = 0.75  # The share of the rows that the robust distance rests on, as is usual for the MCD estimator.
SEEDS = 24  # Searches start from this many evenly spaced rows, so that one falls in any group of 4% of the rows.
FLOOR = 0.01  # No direction is given less variance than this, so that collinear columns do not magnify rounding.


def mahalanobis(rows: Array, step: Array) -> Distance:
    """The rows' own Mahalanobis distance, shrunk towards the Euclidean one where there are few rows per column."""
    mean = rows.mean(axis=0)
    centred = rows - mean
    covariance = centred.T @ centred / len(rows)
    shrinkage = min(1.0, rows.shape[1] / len(rows)) ** 2
    return Distance(mean, inverse_root(covariance + np.diag(FLOOR + step**2 / 12 + shrinkage)))


def robust_mahalanobis(rows: Array, step: Array) -> tuple[Distance, Array]:
    """The Mahalanobis distance of the central rows, by the concentration steps of the MCD estimator, and each row's.

    A central row's own distance is taken as if it had been left out, by the Sherman-Morrison formula. In a wide table
    the central rows would otherwise look nearer than all the others, with a false gap between them.
    """
    distances = lengths(rows)
    for _ in range(STEPS):
        central = distances <= order_statistic(distances, CENTRAL) * (1 + 1e-9)
        distance, count = mahalanobis(rows[central], step), np.count_nonzero(central)
        distances = distance(rows)
        distances[central] /= np.sqrt(np.maximum(1 - (1 + distances[central] ** 2) / count, 1 / count**2))
    return distance, distances


def inverse_root(matrix: Array) -> Array:
    """Axes A with A Aᵀ equal to the inverse of a matrix that is positive definite up to rounding."""
    steadied = matrix + np.diag(1e-10 * matrix.diagonal())
    return np.asarray(np.linalg.inv(np.linalg.cholesky(steadied)).T)  # scipy's threads would contend with numpy's.


def directions(rows: Array, step: Array) -> Array:
    """Unit vectors that start at single rows, and turn again and again towards the mean of the rows far along them.

    In whitened coordinates, a group's mean is Fisher's discriminant direction between it and the other rows.
    """
    whitening = mahalanobis(rows, step)
    white = whitening.coordinates(rows)
    order = np.argsort(-lengths(white))
    found = white[np.append(order[:STEPS], order[evenly_spaced(np.ones(len(rows)), SEEDS)])]
    for _ in range(STEPS + 1):
        along = found @ white.T
        along /= np.sqrt(np.mean(along**2, axis=1))[:, None] + 1e-100
        found = np.clip(along - 1, 0, 0.5) @ white
    axes = found @ whitening.axes.T
    sizes = lengths(axes)
    return np.asarray(axes[sizes > 0] / sizes[sizes > 0, None])
