"""The pilot fit for a numeric target: a robust linear regression, and the residuals by which it judges rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.checks import Array
from wdro.filtering.constants import DEVIATIONS, EVIDENCE, TREND
from wdro.filtering.cuts import lengths
from wdro.filtering.projection_pursuit import inverse_root
from wdro.filtering.scales import MAD, Scales, order_statistic

MEDIAN_STEPS, TRIMMED_STEPS = 5, 3  # Steps of reweighted least squares. Twice as many change no score of the census.
RIDGE = 0.3  # The prior on each slope, in rows. It settles collinear columns, and leaves a rare basis function free.
UPPER_QUARTILE = float(special.ndtri(0.875))  # That of a Gaussian's absolute deviation, in standard deviations.


@dataclass(frozen=True)
class Regression:
    """A fit of column `target` of standardised rows to their first columns, with the intercept first in `coef`.

    `uncertainty` is a root of the coefficients' covariance, in units of `deviation`, the residuals' robust standard
    deviation. `median` is that of the target.
    """

    target: int
    coef: Array
    uncertainty: Array
    deviation: float
    median: float

    @staticmethod
    def fit(rows: Array, discounts: Array, leverage: Array, scales: Scales, features: int, target: int) -> Regression:
        """A median regression with Mallows's weights against leverage, trimmed, and then reweighted for efficiency."""
        design, values, step = with_intercept(rows[:, :features]), rows[:, target], scales.step[target]
        single = discounts == 1 if np.mean(discounts == 1) > 0.5 else discounts > 0  # Scales leave the clumps out.
        median = float(np.median(values[single]))
        errors = np.abs(values - median)
        variance = np.mean(np.minimum(errors[single], 10 * order_statistic(errors[single], 0.75) + step) ** 2) + 1e-9
        prior = RIDGE * design[single].var(axis=0) * np.append(0, scales.measured[:features]) / variance + 1e-6

        def solve(weights: Array, deviation: float) -> tuple[Array, Array, Array]:
            scaled = design * np.sqrt(weights)[:, None]
            gram = scaled.T @ scaled
            gram += np.diag(prior * deviation**2 + 1e-10 * gram.diagonal() + 1e-12)
            coef: Array = np.linalg.solve(gram, (weights * values) @ design).astype(float)
            return coef, gram, np.abs(values - design @ coef)

        def deviation_of(errors: Array) -> float:
            """By the upper quartile, which suits skewed errors, unless the median shows that outliers have taken it."""
            middle, upper = (float(order_statistic(errors[single], level)) for level in (0.5, 0.75))
            return max(min(upper / UPPER_QUARTILE, 2 * middle / MAD), step / 2)

        errors = np.maximum(errors, np.median(errors) + 1e-9)
        reach = DEVIATIONS / MAD * (1 + 2 * design.shape[1] / len(design))  # Fitting shrinks a short table's errors.
        for is_trimmed in [False] * MEDIAN_STEPS + [True] * TRIMMED_STEPS:
            usual = float(order_statistic(errors[single], 0.5)) + 1e-6
            ratios = errors / usual
            weights = (ratios < reach) / np.maximum(ratios, 1) if is_trimmed else 1 / np.maximum(ratios, 0.3)
            _, gram, errors = solve(weights * discounts / leverage, usual)
        deviation = deviation_of(errors)
        ratios = errors / deviation / np.hypot(1, lengths(design @ inverse_root(gram))) / DEVIATIONS
        coef, gram, errors = solve(discounts * (ratios < 1) / np.maximum(1, 2 * ratios), deviation)
        return Regression(target, coef, inverse_root(gram), deviation_of(errors), median)

    def fitted(self, rows: Array) -> Array:
        return np.asarray(rows[:, : len(self.coef) - 1] @ self.coef[1:] + self.coef[0])

    def residuals(self, rows: Array) -> Array:
        """In deviations."""
        return np.asarray((rows[:, self.target] - self.fitted(rows)) / self.deviation)

    def studentised(self, rows: Array) -> Array:
        """The residual over its standard error, which includes that of the fit itself.

        It is small for a row that has a parameter of its own, such as a rare code, and that harms no other row.
        """
        errors = lengths(rows[:, : len(self.coef) - 1] @ self.uncertainty[1:] + self.uncertainty[0])
        return np.asarray(self.residuals(rows) / np.hypot(1, errors))

    def misfit(self, rows: Array) -> Array:
        return np.abs(self.studentised(rows))

    def contradiction(self, rows: Array) -> Array:
        """How far the target and its prediction both lie from the median, on opposite sides, in deviations.

        A heavy tail, a growing spread and a trend that levels off all leave it small.
        """
        fitted, observed = self.fitted(rows) - self.median, rows[:, self.target] - self.median
        opposite = np.sign(fitted) != np.sign(observed)
        return np.asarray(np.minimum(np.abs(fitted), np.abs(observed)) * opposite / self.deviation)

    def follows_trend(self, group: Array, others: Array) -> bool:
        """Whether the group's targets rank high where its predictions do, and low where they rank low."""
        observed = _signed_ranks(group[:, self.target], others[:, self.target])
        agreement = float(np.mean(observed * _signed_ranks(self.fitted(group), self.fitted(others))))
        # A random rank has the variance 1/3, so the evidence is 3/2 of the count times the square. This is one test.
        return agreement > TREND and 1.5 * len(group) * agreement**2 > EVIDENCE / 2


def with_intercept(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])


def _signed_ranks(values: Array, among: Array) -> Array:
    """Mid-ranks from −1 to 1."""
    ordered = np.sort(among)
    return np.asarray((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / len(among) - 1)
