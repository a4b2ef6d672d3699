"""What the pilots share. A pilot is a quick robust fit to a sketch, which says how badly a target is predicted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wdro.checks import Array, Mask

CORE_MARGIN = 1.15  # no row of the core, unless it is in a crowd, is removed for a plain misfit below this


class Witnesses(NamedTuple):
    """The rows that a pilot is fitted to. Crowds are discounted in `weights`, and gross rows have none."""

    features: Array
    weights: Array
    core: Mask
    leverage: Array
    measured: Mask

    @property
    def trusted(self) -> Array:
        return np.asarray(self.weights * self.core)

    @property
    def bounded(self) -> Array:
        """Weights under which no remote row has much pull. Suspects only settle what the core leaves open."""
        weights = self.weights * np.where(self.core, 1, 0.01) / self.leverage**2
        return np.asarray(weights * self.trusted.sum() / weights.sum())

    @property
    def prior(self) -> Array:
        """A ridge worth one row, for the intercept and each feature. Codes get none, so that a rare one is learnt."""
        mean = np.average(self.features, 0, self.weights)
        return np.append(0, np.average((self.features - mean) ** 2, 0, self.weights) * self.measured)


class Misfits(NamedTuple):
    """How badly each target is predicted, by the standard for each kind of row; above 1, that is too badly."""

    plain: Array  # wherever the row lies
    core: Array
    crowded: Array
    suspect: Array  # in a foreign group
    excused: Array  # in a natural one


def design(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])


def gram(matrix: Array, weights: Array, ridge: Array) -> Array:
    scaled = matrix * np.sqrt(weights)[:, None]
    product = scaled.T @ scaled
    return np.asarray(product + np.diag(ridge + 1e-10 * product.diagonal() + 1e-12))
