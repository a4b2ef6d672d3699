"""The ridge regression that the second moments of some rows support. It stands in for a decision not yet made."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.checks import Array
from wdro.distribution import Samples

SIGNAL_TO_NOISE = np.logspace(-3, 12, 121)  # The ratios that are weighed; second moments resolve no larger one.
# The share of the variance that is signal has a Beta(1, ¼) prior. A uniform one shrinks spectra too much, and a flatter
# one fits noise where there are more columns than rows.
PRIOR = SIGNAL_TO_NOISE / (1 + SIGNAL_TO_NOISE) ** 1.25
LEAST_NOISE = 1e-10  # The share of its variance that an exact fit is taken to leave, as in `mahalanobis`.
UNSEEN_ERRORS = 3  # The rule of three: where none of n labels is wrong, up to 3 in n new ones may be.
ROUNDING = 1e-14  # A deviation this small, relative to the mean, is the rounding error of a constant.


@dataclass(frozen=True)
class Ridge:
    """A regression on standardised features, under the penalty that the marginal likelihood favours (MacKay, 1992).

    Attributes
    ----------
    coef : array
        In the features' own units.
    noise : float
        The deviation of the residuals on new rows.
    freedom : float
        The effective number of coefficients, with one for an intercept.
    pull : array
        The penalty's gradient in the coefficients, times W, when the loss is the deviation of the residuals.
    whiten : array
        W, such that W Wᵀ is the inverse of the features' moments with the penalty added.
    """

    coef: Array
    noise: float
    freedom: float
    pull: Array
    whiten: Array

    @staticmethod
    def fit(moments: Array, size: float, labelled: bool) -> Ridge:
        """Regress the last column, which may be a label ±1, on the others, from `size` rows. No column may be zero."""
        spread = np.sqrt(moments.diagonal())
        if labelled:
            spread[-1] = math.sqrt(moments[-1, -1] + 4 * UNSEEN_ERRORS / size)
        correlation = moments / spread / spread[:, None]
        spectrum, axes = np.linalg.eigh(correlation[:-1, :-1])
        spectrum, shared = np.maximum(spectrum, 0), axes.T @ correlation[:-1, -1]

        def unexplained(penalty: Array) -> Array:
            return np.asarray(np.maximum(1 - (shared**2 / (spectrum + penalty)).sum(axis=-1), LEAST_NOISE))

        penalties = max(len(spectrum), 1) / size / SIGNAL_TO_NOISE[:, None]
        deviance = (size - 1) * np.log(unexplained(penalties)) + np.log1p(spectrum / penalties).sum(axis=1)
        posterior = special.softmax(np.log(PRIOR) - deviance / 2)
        penalty = np.exp(posterior @ np.log(penalties))

        curvature, noise = spectrum + penalty, math.sqrt(unexplained(penalty).item())
        coef = shared / curvature
        return Ridge(
            coef=axes @ coef * spread[-1] / spread[:-1],
            noise=noise * spread[-1],
            freedom=1 + float((spectrum / curvature).sum()),
            pull=penalty * coef / np.sqrt(curvature) / noise,
            whiten=axes / np.sqrt(curvature) / spread[:-1, None],
        )

    def weight_for(self, gradient: Array) -> float:
        """The weight at which another penalty, with this gradient in the coefficients, displaces them as far.

        It is halved, by degrees, as the two pull in unrelated directions: that displacement gains less.
        """
        other = gradient @ self.whiten
        if not (length := float(np.linalg.norm(other))):
            return math.inf
        return (float(np.linalg.norm(self.pull)) + max(0.0, float(self.pull @ other)) / length) / 2 / length


def variances(rows: Samples) -> Array:
    """Each column's variance, with the rounding error of a constant column set to zero."""
    return np.where(rows.covariance.diagonal() > (ROUNDING * rows.mean) ** 2, rows.covariance.diagonal(), 0)
