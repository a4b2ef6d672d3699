"""Quick robust fits to the trusted rows of a sketch, which say how badly each row's target is predicted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from wdro.checks import Array, Mask
from wdro.filtering.sketch import quantile
from wdro.filtering.views import lengths

RIDGE = 1.0
TRIM = 3.0  # a fit leaves out the rows beyond this many deviations
RESIDUAL = 3.5  # the deviations, and
LOG_ODDS = 2.0  # the log-odds against a label, that make a misfit of 1
RANGE = 0.05  # a column is extrapolated beyond this quantile, on either side
BANDS = 10
SE = 2.0
SUSPECT = 3.0
INFLUENCE = 3.5
CL = 1.0
HALF = 0.5
CI = 6.0
LOCAL = 1


class Misfits(NamedTuple):
    """Above 1, a target is mispredicted: for a row of the core, of a crowd, of a foreign group and of a natural one.

    `plain` takes no account of where the row lies.
    """

    plain: Array
    core: Array
    crowded: Array
    suspect: Array
    excused: Array


class Evidence(NamedTuple):
    """What a pilot is fitted to. `weights` is zero for suspects, and `leverage` is 1 for all but remote rows."""

    features: Array
    weights: Array
    discounts: Array
    leverage: Array
    variances: Array


@dataclass(frozen=True)
class Line:
    """A median regression, with the spread of its residuals along the fitted values."""

    coef: Array
    low: Array
    middle: Array
    high: Array
    uncertainty: Array
    bands: Array
    spreads: Array

    @staticmethod
    def fit(data: Evidence, target: Array, measured: Mask, floor: float) -> Line:
        design, bounded = _design(data.features), data.weights / data.leverage**2
        level = 0.6 + 0.4 * min(0.5, design.shape[1] / np.count_nonzero(data.weights))  # some residuals vanish anyway

        def spread(residual: Array) -> float:
            return max(float(quantile(np.abs(residual), data.weights, level)) / 0.84, floor)

        centre = quantile(target, data.weights, 0.5)
        ridge = np.r_[0, RIDGE * data.variances / (np.average((target - centre) ** 2, weights=data.weights) + 1e-12)]
        residual = np.full(len(target), spread(target - centre))
        coef, residual = _median_fit(design, target, bounded, ridge, residual, 8)
        for weights in (bounded, bounded, bounded, data.discounts / data.leverage, data.discounts / data.leverage):
            near = np.abs(residual) <= TRIM * spread(residual)
            coef, residual = _median_fit(design, target, weights * near, ridge, residual, 2)
        deviation = spread(residual)
        weights = data.weights * (np.abs(residual) <= TRIM * deviation)
        low, middle, high = (quantile(data.features.T, weights, level) for level in (RANGE, 0.5, 1 - RANGE))
        factor = np.linalg.cholesky(_gram(design, weights, ridge * deviation**2))
        uncertainty = linalg.solve_triangular(factor, np.eye(len(coef)), lower=True, check_finite=False).T
        bands, spreads = _local_spreads(target - residual, residual, data.weights, deviation)
        low, high = np.where(measured, low, -np.inf), np.where(measured, high, np.inf)
        return Line(coef, low, middle, high, uncertainty, bands, spreads)

    def misfits(self, features: Array, target: Array, suspects: Mask, leverage: Array) -> Misfits:
        """A suspect may be off by the fit's own standard error, and an excused row by the whole extrapolation."""
        fitted = features @ self.coef[1:] + self.coef[0]
        residual, allowed = target - fitted, RESIDUAL * np.interp(fitted, self.bands, self.spreads)
        plain = np.abs(residual) / allowed
        suspect, excused, far, error = plain.copy(), plain.copy(), features[suspects], residual[suspects]
        standard_error = lengths(_design(far) @ self.uncertainty)
        suspect[suspects] = np.abs(error) / self.spreads.min() / np.hypot(SUSPECT, SE * standard_error)
        edge = np.clip(far, self.low, self.high)
        back = (edge - far + (edge != far) * HALF * (self.middle - edge)) @ self.coef[1:]
        excused[suspects] = np.abs(error - np.clip(error, np.minimum(back, 0), np.maximum(back, 0))) / allowed[suspects]
        crowded = np.abs(residual) / (SUSPECT * self.spreads.min())
        return Misfits(plain, plain * np.minimum(1, leverage / INFLUENCE), crowded, suspect, excused)


@dataclass(frozen=True)
class Odds:
    """A logistic regression of each class against the rest."""

    classes: Array
    coef: Array
    prior: Array

    @staticmethod
    def fit(data: Evidence, labels: Array) -> Odds:
        design, bounded = _design(data.features), data.weights / data.leverage**2
        classes, ridge = np.unique(labels), np.r_[1e-3, RIDGE * data.variances]
        coef = np.zeros((len(classes), design.shape[1]))
        for j, label in enumerate(classes):
            signs = np.where(labels == label, 1.0, -1.0)
            coef[j] = (
                -coef[0] if j and len(classes) == 2 else _logistic_fit(design, signs, bounded, data.leverage, ridge)
            )
        counts = bounded @ (labels[:, None] == classes) + 0.5
        return Odds(classes, coef.T, np.log(counts / (counts.sum() - counts + 0.5)))

    def misfits(self, features: Array, labels: Array, suspects: Mask, leverage: Array) -> Misfits:
        """The log-odds of the likeliest other class. A label is not held against a row for being rare."""
        scores, own = features @ self.coef[1:] + self.coef[0], labels[:, None] == self.classes
        against = np.minimum(
            *(
                np.where(own, -np.inf, each).max(axis=1) - (each * own).sum(axis=1)
                for each in (scores, scores - self.prior)
            )
        )
        plain = np.where(own.any(axis=1), against / 2 / LOG_ODDS, 0)
        suspect, plain = np.maximum(1 + plain, 0), np.maximum(plain, 0)
        core = plain * LOG_ODDS * leverage / CI
        return Misfits(plain, core, plain * LOG_ODDS / CL, suspect, np.maximum(plain, core))


def _design(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])


def _gram(design: Array, weights: Array, ridge: Array) -> Array:
    scaled = design * np.sqrt(weights)[:, None]
    gram = scaled.T @ scaled
    return np.asarray(gram + np.diag(ridge + 1e-10 * gram.diagonal() + 1e-10))


def _median_fit(
    design: Array, target: Array, weights: Array, ridge: Array, residual: Array, steps: int
) -> tuple[Array, Array]:
    """Take steps of reweighted least squares from some residuals; return the coefficients and the new residuals."""
    weights = weights * np.count_nonzero(weights) / weights.sum()
    for _ in range(steps):
        usual = np.median(np.abs(residual[weights > 0])) + 1e-9
        pull = weights / np.maximum(np.abs(residual), 0.2 * usual)
        coef = np.linalg.solve(_gram(design, pull, ridge * usual), (pull * target) @ design)
        residual = target - design @ coef
    return coef, residual


def _local_spreads(fitted: Array, residual: Array, weights: Array, deviation: float) -> tuple[Array, Array]:
    """Errors that grow with the prediction are natural. Errors that lead back to the mean are the mark of a bad cell."""
    count = min(BANDS, np.count_nonzero(weights) // 20)
    if count < 3 or not LOCAL or np.ptp(fitted[weights > 0]) < 1e-3 * deviation:
        return np.zeros(1), np.array([deviation])
    order = np.argsort(fitted)
    order = order[weights[order] > 0]
    share = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    bands, spreads = [], []
    for band in np.unique(which := (share * count + 1e-7).astype(int)):
        rows = order[which == band]
        outward = residual[rows] * (1 if 2 * band >= count else -1)
        bands.append(quantile(fitted[rows], weights[rows], 0.5))
        spreads.append(max(deviation, float(quantile(outward, weights[rows], 0.7)) / 0.75))
    return np.array(bands), np.array(spreads)


def _logistic_fit(design: Array, signs: Array, weights: Array, leverage: Array, ridge: Array) -> Array:
    """Newton's method; the last steps leave out the rows that are both remote and badly mispredicted."""
    coef, weights = np.zeros(design.shape[1]), weights * np.count_nonzero(weights) / weights.sum()
    for step in range(9):
        margin = signs * (design @ coef)
        used, wrong = weights * ((margin * leverage > -3 * LOG_ODDS) | (step < 5)), special.expit(-margin)
        curvature = _gram(design, used * np.maximum(wrong * (1 - wrong), 0.01), ridge)
        coef += np.linalg.solve(curvature, (used * wrong * signs) @ design - ridge * coef)
    return coef
