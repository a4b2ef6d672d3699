"""Ways to measure how far out a standardised row is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution.ranks import quantile

CONCENTRATION_STEPS = 4


@dataclass(frozen=True)
class View:
    """The distance ‖(row − centre) @ axes‖."""

    centre: Array
    axes: Array

    def coordinates(self, rows: Array) -> Array:
        along = rows @ self.axes
        along -= self.centre @ self.axes
        return np.asarray(along)

    def distances(self, rows: Array) -> Array:
        return lengths(self.coordinates(rows))

    def blur(self, grain: Array) -> float:
        """The distance that comes from moving each column by its grain."""
        return float(np.linalg.norm(grain[:, None] * self.axes))

    def over(self, radius: float) -> View:
        """The same view, with this distance as its unit."""
        return View(self.centre, self.axes / radius)

    def within(self, columns: Mask) -> View:
        """The same view, for wider rows of which it sees only these columns."""
        centre, axes = np.zeros(len(columns)), np.zeros((len(columns), self.axes.shape[1]))
        centre[columns], axes[columns] = self.centre, self.axes
        return View(centre, axes)


def lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


def moments(rows: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ rows / weights.sum()
    centred = rows - mean
    centred *= np.sqrt(weights / weights.sum())[:, None]
    return mean, centred.T @ centred


def whitening(rows: Array, weights: Array, grain: Array) -> View:
    """The Mahalanobis distance of these rows, shrunk towards the columns' own where rows are few."""
    mean, covariance = moments(rows, weights)
    shrinkage = min(1.0, len(mean) / np.count_nonzero(weights)) ** 2
    covariance += np.diag(grain**2 + shrinkage + 1e-10 * covariance.diagonal())
    return View(mean, inverse_root(covariance))


def inverse_root(matrix: Array) -> Array:
    """Axes A with A Aᵀ equal to the inverse of a positive definite matrix."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrix)).T)  # scipy's threads would contend with numpy's


def core_view(rows: Array, weights: Array, grain: Array, share: float) -> View:
    """The Mahalanobis distance of the rows that remain when the farthest `share` is left out."""

    def of_nearest(distances: Array) -> View:
        core = distances <= quantile(distances, weights, 1 - share) * (1 + 1e-9)
        return whitening(rows[core], weights[core], grain)

    view = of_nearest(lengths(rows))
    for _ in range(CONCENTRATION_STEPS - 1):
        view = of_nearest(view.distances(rows))
    return view
