"""Fit one linear predictor to filtered rows, as a `Problem`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.utils import check_random_state

from wdro import checks
from wdro.ambiguity import WassersteinBall, mahalanobis
from wdro.certificates import Certificate, Counted, observations, summed
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.passes import threads_for_table
from wdro.filtering import Filtered
from wdro.losses import Loss
from wdro.problem import Problem, Result
from wdro.problem.default_metric import prediction_metric
from wdro.problem.ridge import variances

CONFIDENCE = 0.95
SMALL = 50_000  # cells; a table up to this size is put in a canonical order
FOLDS = 5
MULTIPLES = (0.1, 0.3, 1.0, 3.0, 10.0)  # of the default radius, for cross-validation
RIDGE, LABEL_RIDGE = 0.3, 0.5  # room added along each feature, as a share of its variance; see `Task._deviations`


@dataclass(frozen=True)
class Fit:
    coef: Array
    intercept: float
    result: Result


@dataclass(frozen=True)
class Task:
    """A loss, as a function of the coefficients and the intercept, on rows whose last column is the target."""

    loss: Callable[[Any, Any], Loss]
    data: Filtered
    order: int = 1
    labelled: bool = False

    def fit(self, radius: float | str, random_state: Any = None) -> Fit:
        if not isinstance(radius, str):
            radius = checks.number(radius, "radius")
        elif radius not in ("auto", "certified", "cv"):
            raise ValueError(f"radius must be 'auto', 'certified', 'cv' or a number, not {radius!r}")
        with threads_for_table(len(self.data.source), self.data.source.dim):
            problem, read = self._problem(None if radius in ("auto", "cv") else radius)
            if radius == "cv":
                return read(*problem.path([self._cross_validated(problem.ball.size, random_state)]))
            return read(problem.solve())

    def _problem(self, radius: float | str | None) -> tuple[Problem, Callable[[Result], Fit]]:
        """The problem, and what reads a fit from one of its results."""
        rows, coef, intercept = self.data.distribution, cp.Variable(self.data.source.dim - 1), cp.Variable()
        metric = prediction_metric(rows, labelled=self.labelled) if radius is None else self._deviations()
        ball = WassersteinBall(self.data, radius, order=self.order, metric=metric)
        varying = variances(rows)[:-1] > 0  # a constant column gives its part to the intercept

        def read(result: Result) -> Fit:
            slopes = result[coef]
            offset = float(result[intercept] + (slopes * rows.mean[:-1])[~varying].sum())
            return Fit(slopes * varying, offset, result)

        return Problem(self.loss(coef, intercept), ball), read

    def _deviations(self) -> Array:
        """The metric of a stated radius: it whitens the rows, with a little more room along each feature."""
        rows = self.data.distribution
        spread = variances(rows)
        noise = min(0.5, math.sqrt(max(1, int(np.count_nonzero(spread[:-1]))) / rows.size))
        ridge = spread * (LABEL_RIDGE if self.labelled else RIDGE * noise * self._unexplained(spread))
        ridge[-1] = 0
        pinned = [*np.flatnonzero(spread == 0), *[rows.dim - 1] * self.labelled]
        return mahalanobis(rows.covariance + np.diag(ridge), pinned)

    def _unexplained(self, spread: Array) -> float:
        """The share of the target's variance that least squares leaves, or 1 if there are too few rows to tell."""
        rows, varying = self.data.distribution, spread > 0
        if not varying[-1] or rows.size < 2 * varying.sum():
            return 1.0
        deviations = np.sqrt(spread[varying])
        correlation = rows.covariance[varying][:, varying] / deviations / deviations[:, None]
        return float(1 / np.linalg.inv(correlation + 1e-8 * np.eye(len(deviations)))[-1, -1])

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
            problem, read = replace(self, data=Filtered(rows, ~held_out, outlyingness))._problem(None)
            fits, unseen = map(read, problem.path(multiple * default for multiple in MULTIPLES)), rows.take(held_out)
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
    """One fit for each target or class, and a certificate for the sum of their losses when it is asked for.

    Each result holds a copy of the rows, so only the last is kept, and the certificate solves the others again.
    The rows of a Dask collection may be gone by then, with their cluster, so those fits are certified at once.
    """

    def __init__(self, tasks: Sequence[Callable[[], Task]], radius: float | str, random_state: Any) -> None:
        self._tasks, self._setting, self._certificates = tasks, radius, dict[int, Certificate]()
        self._seed = random_state if isinstance(random_state, Integral | None) else _drawn(random_state)
        found = []
        for index, make in enumerate(tasks):
            fit = (task := make()).fit(radius, self._seed)
            found.append([*fit.coef, fit.intercept, fit.result.radius])
            if not task.data.source.in_memory:
                self._certify(index, fit.result)
        table, self._last = np.array(found), fit.result
        self.coef, self.intercept, self.radius = table[:, :-2], table[:, -2], table[:, -1]

    def certificate(self) -> Certificate:
        for index, make in enumerate(self._tasks):
            if index not in self._certificates:
                is_last = index == len(self._tasks) - 1
                self._certify(index, self._last if is_last else make().fit(self._setting, self._seed).result)
        return summed(list(self._certificates.values()), CONFIDENCE)

    def _certify(self, index: int, result: Result) -> None:
        self._certificates[index] = result.certificate(confidence=1 - (1 - CONFIDENCE) / len(self._tasks))


def _drawn(random_state: Any) -> int:
    """A seed from a generator, so that the folds can be dealt again."""
    return int(check_random_state(random_state).randint(2**31))
