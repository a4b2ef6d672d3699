"""The pilot for a class: a trimmed logistic regression of each class against the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.checks import Array, Rows
from wdro.filtering.pilot import Misfits, Witnesses, design, gram

LOG_ODDS = 2.0  # log-odds of this size against a label are a misfit of 1
REMOTE = 4.0  # past this leverage, a row of a foreign group agrees with the fit only by chance
TOLERANCE = 3.0  # the misfit that a central row may have; leverage lowers it


@dataclass(frozen=True)
class Odds:
    """The coefficients for each class, and its log-odds before the features are seen."""

    classes: Array
    coef: Array
    prior: Array

    @staticmethod
    def fit(data: Witnesses, labels: Array) -> Odds:
        classes, matrix, weights = np.unique(labels), design(data.features), data.bounded(suspects=0)
        members, ridge = labels == classes[:, None], np.maximum(data.prior, 0.1)
        fitted = members[:1] if len(classes) == 2 else members
        coef = [_logistic_fit(matrix, 2.0 * own - 1, weights, data.leverage, ridge) for own in fitted]
        coef += [-coef[0]] * (len(classes) == 2)
        counts = members @ weights + 0.5
        return Odds(classes, np.transpose(coef), np.log(counts / (counts.sum() - counts + 0.5)))

    def misfits(self, features: Array, labels: Array, suspects: Rows, leverage: Array) -> Misfits:
        """By the log-odds of the likeliest other class. A label is not held against a row for being rare."""
        scores, own = self.coef[1:].T @ features.T + self.coef[0, :, None], labels == self.classes[:, None]
        fair = scores - self.prior[:, None]
        leads = [np.where(own, -np.inf, each).max(axis=0) - (each * own).sum(axis=0) for each in (scores, fair)]
        against = np.where(own.any(axis=0), np.minimum(*leads) / 2 / LOG_ODDS, 0)
        plain = np.maximum(against, 0)
        core = plain * leverage / TOLERANCE
        suspect = np.maximum(1 + against, leverage / REMOTE)
        return Misfits(plain, core, 2 * plain, suspect, np.maximum(plain, core))


def _logistic_fit(matrix: Array, signs: Array, weights: Array, leverage: Array, ridge: Array) -> Array:
    """Newton's method. The last steps leave out the rows that would be removed from the core."""
    coef = np.zeros(matrix.shape[1])
    for step in range(9):
        margin = signs * (matrix @ coef)
        used, wrong = weights * ((step < 5) | (margin * leverage > -TOLERANCE * LOG_ODDS)), special.expit(-margin)
        curvature = gram(matrix, used * np.maximum(wrong * (1 - wrong), 0.01), ridge)
        coef += np.linalg.solve(curvature, (used * wrong * signs) @ matrix - ridge * coef)
    return coef
