"""The pilot for a numeric target: a trimmed median regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution.ranks import quantile
from wdro.filtering.pilot import CORE_MARGIN, Misfits, Witnesses, design, gram
from wdro.filtering.views import inverse_root, lengths

DEVIATIONS = 3.0  # a residual of this size is a misfit of 1
TOLERANCE = 4.0  # the misfit that a central row of a large core may have; leverage lowers it, down to 1
EDGE = 0.05  # beyond this quantile of a column, on either side, the fit is an extrapolation
RETREAT = 0.55  # an excused row may behave as if it lay this far back from the edge towards the median
EXCUSABLE = 12.0  # the leverage past which a row has too much pull to be excused
BANDS = 10


@dataclass(frozen=True)
class Line:
    """A fit, its standard errors, the columns' ranges, and the residuals' spread in bands of the fitted value."""

    coef: Array
    uncertainty: Array
    ranges: Array
    bands: Array
    spreads: Array
    tolerance: float

    @staticmethod
    def fit(data: Witnesses, target: Array, floor: float) -> Line:
        matrix, trusted = design(data.features), data.trusted
        bounded = data.bounded(suspects=0.01)  # enough to settle what the core leaves open, such as a rare code
        rows_per_column = np.count_nonzero(trusted) / matrix.shape[1]

        def spread(residual: Array) -> float:
            level = 0.6 + 0.4 / max(2, rows_per_column)  # a median regression passes through a row per column
            first = quantile(np.abs(residual), trusted, level) / 0.84
            near = np.abs(residual) <= DEVIATIONS * first
            return max(float(quantile(np.abs(residual), trusted * near, level)) / 0.84, floor)

        residual = target - quantile(target, trusted, 0.5)
        variance = np.average(np.minimum(residual**2, 100), weights=trusted) + 1e-12
        ridge, residual = data.prior / variance, np.maximum(np.abs(residual), np.sqrt(variance))
        coef, residual = _median_fit(matrix, target, bounded, ridge, residual, 8)
        for weights in [bounded] * 6 + [data.weights / data.leverage] * 2:  # suspects that fit join in the end
            near = np.abs(residual) <= DEVIATIONS * spread(residual)
            coef, residual = _median_fit(matrix, target, weights * near, ridge, residual, 2)
        deviation = spread(residual)
        near = np.abs(residual) <= DEVIATIONS * deviation
        ranges = quantile(data.features.T, trusted * near, [EDGE, 0.5, 1 - EDGE]).T
        ranges[0, ~data.measured], ranges[2, ~data.measured] = -np.inf, np.inf
        uncertainty = inverse_root(gram(matrix, np.maximum(trusted, bounded) * near, ridge * deviation**2))
        tolerance = float(np.clip(rows_per_column / 5, 1, TOLERANCE))
        return Line(coef, uncertainty, ranges, *_spreads(target - residual, residual, trusted, deviation), tolerance)

    def misfits(self, features: Array, target: Array, suspects: Rows, leverage: Array) -> Misfits:
        """A suspect may be off by the fit's own standard error, and an excused row by all of the extrapolation."""
        fitted = features @ self.coef[1:] + self.coef[0]
        residual, allowed = target - fitted, DEVIATIONS * np.interp(fitted, self.bands, self.spreads)
        plain, strict = np.abs(residual) / allowed, np.abs(residual) / (DEVIATIONS * self.spreads.min())
        suspect, excused, far, error = strict.copy(), plain.copy(), features[suspects], residual[suspects]
        suspect[suspects] /= np.hypot(1, 2 / DEVIATIONS * lengths(design(far) @ self.uncertainty))
        low, middle, high = self.ranges
        edge = np.clip(far, low, high)
        back = (edge - far + (edge != far) * RETREAT * (middle - edge)) @ self.coef[1:]
        excused[suspects] = np.abs(error - np.clip(error, np.minimum(back, 0), np.maximum(back, 0))) / allowed[suspects]
        excused = np.where(leverage > EXCUSABLE, np.maximum(excused, suspect), excused)
        return Misfits(plain, plain * np.minimum(1, leverage / self.tolerance) / CORE_MARGIN, strict, suspect, excused)


def _median_fit(
    matrix: Array, target: Array, weights: Array, ridge: Array, residual: Array, steps: int
) -> tuple[Array, Array]:
    """Take steps of reweighted least squares from some residuals; return the coefficients and the new residuals."""
    for _ in range(steps):
        usual = quantile(np.abs(residual), weights, 0.5) + 1e-9
        pull = weights * usual / np.maximum(np.abs(residual), 0.2 * usual)
        coef: Array = np.linalg.solve(gram(matrix, pull, ridge * usual**2), (pull * target) @ matrix).astype(float)
        residual = target - matrix @ coef
    return coef, residual


def _spreads(fitted: Array, residual: Array, weights: Array, deviation: float) -> tuple[Array, Array]:
    """Let errors grow with the prediction. Only outward ones count: a bad feature leaves its target near the mean."""
    count = min(BANDS, int(np.count_nonzero(weights)) // 20)
    if count < 3 or np.ptp(fitted[weights > 0]) < 1e-3 * deviation:
        return np.zeros(1), np.array([deviation])
    edges = quantile(fitted, weights, np.arange(1, count) / count) + 1e-6 * deviation
    which, bands, spreads = np.searchsorted(edges, fitted), [], []
    for band in np.unique(which[weights > 0]):
        rows = which == band
        outward = residual[rows] * np.sign(band - (count - 1) / 2)
        bands.append(quantile(fitted[rows], weights[rows], 0.5))
        spreads.append(max(deviation, float(quantile(outward, weights[rows], 0.7))))
    return np.array(bands), np.array(spreads)
