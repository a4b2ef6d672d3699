"""Fit one linear predictor to filtered rows, as a `Problem`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.utils import check_random_state

from wdro import checks
from wdro.ambiguity import WassersteinBall, mahalanobis
from wdro.certificates import Counted, observations, summed
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.passes import threads_for_table
from wdro.filtering import Filtered
from wdro.losses import Loss
from wdro.problem import Problem, Result

CONFIDENCE = 0.95
SMALL = 50_000  # cells; a table up to this size is put in a canonical order
FOLDS = 5
MULTIPLES = (0.1, 0.3, 1.0, 3.0, 10.0)  # of the default radius, for cross-validation
RIDGE, LABEL_RIDGE = 0.3, 0.5  # room added along each feature, as a share of its variance; see `Task._metric`
LABEL_RADIUS = 0.15  # the default radius for classes, in units of √(d/n) times the deviation of a 0/1 label


@dataclass(frozen=True)
class Fit:
    coef: Array
    intercept: float
    result: Result


@dataclass(frozen=True)
class Task:
    """A loss, as a function of the coefficients and the intercept, on rows whose last column is the target.

    `noise_ratio` is the deviation of the loss's slope at the optimum over its largest size, which a radius prices.
    """

    loss: Callable[[Any, Any], Loss]
    data: Filtered
    order: int = 1
    labelled: bool = False
    noise_ratio: float = 1.0

    def fit(self, radius: float | None) -> Fit:
        problem, read = self._problem(radius)
        return read(problem.solve())

    def path(self, radii: Sequence[float]) -> list[Fit]:
        problem, read = self._problem(radii[0])
        return list(map(read, problem.path(radii)))

    def radius(self, setting: float | str, random_state: Any) -> float | None:
        if not isinstance(setting, str):
            return checks.number(setting, "radius")
        if setting not in ("auto", "certified", "cv"):
            raise ValueError(f"radius must be 'auto', 'certified', 'cv' or a number, not {setting!r}")
        if setting == "certified":
            return None
        label_deviation = math.sqrt(self._variances()[-1]) / 2
        default = self.noise_ratio * self._noise() * (LABEL_RADIUS * label_deviation if self.labelled else 1)
        return default if setting == "auto" else self._cross_validated(default, random_state)

    def _problem(self, radius: float | None) -> tuple[Problem, Callable[[Result], Fit]]:
        """The problem, and what reads a fit from one of its results."""
        coef, intercept = cp.Variable(self.data.source.dim - 1), cp.Variable()
        ball = WassersteinBall(self.data, radius, order=self.order, metric=self._metric())
        varying = self._variances()[:-1] > 0  # a constant column gives its part to the intercept

        def read(result: Result) -> Fit:
            slopes = result[coef]
            offset = float(result[intercept] + (slopes * self.data.distribution.mean[:-1])[~varying].sum())
            return Fit(slopes * varying, offset, result)

        return Problem(self.loss(coef, intercept), ball), read

    def _variances(self) -> Array:
        """The kept rows' variances, with the rounding error of a constant column set to zero."""
        rows = self.data.distribution
        return np.where(rows.covariance.diagonal() > (1e-14 * rows.mean) ** 2, rows.covariance.diagonal(), 0)

    def _noise(self) -> float:
        """√(d/n), the size of the error in the mean of whitened rows; it is capped where that says nothing."""
        return min(0.5, math.sqrt(max(1, int(np.count_nonzero(self._variances()[:-1]))) / self.data.distribution.size))

    def _unexplained(self) -> float:
        """The share of the target's variance that least squares leaves, or 1 if there are too few rows to tell."""
        rows, varying = self.data.distribution, self._variances() > 0
        if not varying[-1] or rows.size < 2 * varying.sum():
            return 1.0
        deviations = np.sqrt(self._variances()[varying])
        correlation = rows.covariance[varying][:, varying] / deviations / deviations[:, None]
        return float(1 / np.linalg.inv(correlation + 1e-8 * np.eye(len(deviations)))[-1, -1])

    def _metric(self) -> Array:
        """Whiten the rows, so that a radius has no units. More room along each feature is a ridge against noise."""
        variances = self._variances()
        ridge = variances * (LABEL_RIDGE if self.labelled else RIDGE * self._noise() * self._unexplained())
        ridge[-1] = 0
        pinned = [*np.flatnonzero(variances == 0), *[len(variances) - 1] * self.labelled]
        return mahalanobis(self.data.distribution.covariance + np.diag(ridge), pinned)

    def _cross_validated(self, default: float, random_state: Any) -> float:
        """Score on kept rows alone, with the largest losses capped, since some outliers may have been kept."""
        rows = self.data.distribution
        strata = rows.map_rows(lambda block: block[:, -1]) * self.labelled
        if np.unique(strata, return_counts=True)[1].min() < FOLDS:
            return default
        outlyingness = self.data.scores[self.data.kept & (self.data.source.weights > 0)]
        shuffled = np.argsort(outlyingness)[check_random_state(random_state or 0).permutation(len(rows))]
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        losses = np.zeros((len(MULTIPLES), len(rows)))
        for fold in range(FOLDS):
            held_out = np.zeros(len(rows), bool)
            held_out[dealt[fold::FOLDS]] = True
            task = replace(self, data=Filtered(rows, ~held_out, outlyingness))
            fits, unseen = task.path([multiple * default for multiple in MULTIPLES]), rows.take(held_out)
            losses[:, held_out] = [self.loss(fit.coef, fit.intercept).value(unseen) for fit in fits]
        cap = np.quantile(losses, 1 - self.data.contamination / 20)
        return default * MULTIPLES[int(np.argmin(np.minimum(losses, cap) @ rows.probabilities))]


def with_target(data: Filtered, features: Samples, target: Any) -> Filtered:
    """The same verdicts on the features and one target; None stands for the table's only one."""
    source = data.source
    if target is not None:
        source = features.joined(Samples(target, copy=False)).reweighted(source.weights)
    if not source.in_memory or len(source) * source.dim > SMALL:
        return data if target is None else replace(data, source=source)
    # Merged and sorted, the rows reach the solver in the same form whether they were repeated, weighted or shuffled.
    rows, first, which = np.unique(source.dense(), axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(which, source.weights) * source.size / source.weights.sum()
    kind = Counted if observations(source) == source.total else Samples
    return replace(data, source=kind(rows, weights), kept=data.kept[first], scores=data.scores[first])


class Predictors:
    """One fit for each target or class, with a certificate for the sum of their losses."""

    def __init__(self, tasks: Sequence[Callable[[], Task]], radius: float | str, random_state: Any) -> None:
        fits, certificates = [], []
        for task in (make() for make in tasks):
            with threads_for_table(len(task.data.source), task.data.source.dim):
                fit = task.fit(task.radius(radius, random_state))
                certificates.append(fit.result.certificate(confidence=1 - (1 - CONFIDENCE) / len(tasks)))
            fits.append(np.append(fit.coef, fit.intercept))
        self.coef, self.intercept = np.array(fits)[:, :-1], np.array(fits)[:, -1]
        self.radius = np.array([each.radius for each in certificates])
        self.certificate = summed(certificates, CONFIDENCE)
