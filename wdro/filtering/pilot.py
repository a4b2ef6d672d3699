"""What the pilots share. A pilot is a quick robust fit to a sketch, which says how badly a target is predicted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wdro.checks import Array, Mask
from wdro.filtering.views import moments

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

    def bounded(self, suspects: float) -> Array:
        """Weights under which no remote row has much pull, with this factor on those of the suspects."""
        weights = self.weights * np.where(self.core, 1, suspects) / self.leverage**2
        return np.asarray(weights * self.trusted.sum() / weights.sum())

    @property
    def prior(self) -> Array:
        """A ridge worth one row, for the intercept and each feature. Codes get none, so that a rare one is learnt."""
        overall, in_core = (moments(self.features, weights)[1].diagonal() for weights in (self.weights, self.trusted))
        most = np.maximum(in_core, 1) * max(1.0, self.core.sum() / 10)  # suspects must not drown out the core
        return np.append(0, np.minimum(overall, most) * self.measured)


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
