"""Robust linear regression."""

from __future__ import annotations

from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from wdro import checks, losses
from wdro.checks import Array
from wdro.distribution import Samples, is_dask
from wdro.estimators.base import LinearPredictor, ScoredInMemory, check_fit, linear_scores
from wdro.estimators.linear import Predictors, Task, with_target
from wdro.filtering import Filtered, w2project

LOSSES = ("absolute", "quantile", "huber", "squared")


class WassersteinRegressor(ScoredInMemory, MultiOutputMixin, RegressorMixin, LinearPredictor):  # type: ignore[misc]
    """Linear regression that removes the outliers, and hedges against what may be wrong with the other rows.

    Parameters
    ----------
    contamination : float in [0, 0.5)
        An upper bound on the share of bad rows. Fewer are removed if fewer look bad.
    perturbation : float
        The mean distance that the other rows were moved, in the data's units.
    loss : "absolute", "quantile", "huber" or "squared"
        With several targets, it is summed over them.
    quantile : float in (0, 1)
        The level of the quantile loss.
    threshold : float
        Where the Huber loss turns linear, in robust deviations of the residuals.
    radius : "auto", "certified", "cv" or float
        A number is in deviations of the kept rows, and so is "certified", the certificate's τ. "auto" is the default
        radius of a `WassersteinBall`, in a metric that leaves more room along the features that matter less. "cv" is
        the multiple of it that robust cross-validation prefers. The certificate holds for each.
    random_state : int, optional
        Seeds the folds of "cv". Nothing else is random.

    Attributes
    ----------
    coef_ : array of shape (d,), or (k, d) for k targets
    intercept_, radius_ : float, or array of shape (k,)
    inlier_mask_ : boolean array of shape (n,)
        The training rows that were kept; `explain` says why another was not.
    outlier_scores_ : array of shape (n,)
        Above 1 for outliers.
    removal_ : Removal or None
        What was removed, as a share of the rows and of each target's total; None if nothing was.
    certificate_ : Certificate
        It is computed when it is first read, or when the estimator is pickled. On Dask, `fit` computes it.

    Examples
    --------
    >>> X = np.arange(20.0)[:, None]
    >>> y = 2 * X[:, 0] + 1
    >>> y[7] = 1e9
    >>> model = WassersteinRegressor().fit(X, y)
    >>> model.coef_.round(4), np.flatnonzero(~model.inlier_mask_)
    (array([2.]), array([7]))
    """

    def __init__(
        self,
        contamination: float = 0.2,
        *,
        perturbation: float = 0.0,
        loss: str = "absolute",
        quantile: float = 0.5,
        threshold: float = 1.35,
        radius: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.perturbation = perturbation
        self.loss = loss
        self.quantile = quantile
        self.threshold = threshold
        self.radius = radius
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, keep: Any = None) -> Self:
        """Filter the rows and fit.

        A `sample_weight` of 3 counts as three equal rows. The rows that are True in `keep` are never removed.
        """
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(map(repr, LOSSES))}, not {self.loss!r}")
        features, targets = self._features(X, reset=True, copy=True), _targets(y)
        check_fit(features, y, self.radius)
        check_consistent_length(features.weights, targets.weights)
        names = list(targets.columns if targets.columns is not None else [f"y{j}" for j in range(targets.dim)])
        table = self._table(features, targets, ["y"] if names == ["y0"] else names, sample_weight)
        data = w2project(table, self.contamination, self.perturbation, targets=targets.dim, keep=keep)
        columns = [None] if targets.dim == 1 else [targets.map_rows(itemgetter((..., j))) for j in range(targets.dim)]
        task = partial(_task, self.loss, self.quantile, checks.number(self.threshold, "threshold"), data, features)
        fits = Predictors([partial(task, each) for each in columns], self.radius, self.random_state)
        shown = 0 if (y if is_dask(y) else np.asarray(y)).ndim == 1 else slice(None)
        self.coef_, self.intercept_, self.radius_ = fits.coef[shown], fits.intercept[shown], fits.radius[shown]
        self._certify_later(fits)
        self._record(data)
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return linear_scores(self._features(X, reset=False), self.coef_, self.intercept_)


def _task(
    kind: str, quantile: float, threshold: float, data: Filtered, features: Samples, target: Array | None
) -> Task:
    data = with_target(data, features, target)
    threshold *= _deviation(data) if kind == "huber" else 1
    loss = partial(losses.regression, kind=kind, quantile=quantile, threshold=threshold)
    return Task(loss, data, order=2 if kind == "squared" else 1)


def _targets(y: Any) -> Samples:
    if y is None:
        raise ValueError("WassersteinRegressor requires y to be passed, but the target y is None")
    try:
        return Samples(y.to_frame("y" if y.name is None else y.name) if hasattr(y, "to_frame") else y)
    except ValueError as error:
        raise ValueError(f"in y, {error}") from None


def _deviation(data: Filtered) -> float:
    """The robust deviation of the residuals from a median regression."""
    fit, rows = Task(losses.regression, data).fit("auto"), data.distribution
    errors, chances = rows.law(losses.regression(fit.coef, fit.intercept).on_samples)
    median = float(np.quantile(errors, 0.5, weights=rows.weights if rows.in_memory else chances, method="inverted_cdf"))
    spread = float(np.sqrt(rows.covariance[-1, -1]))
    return max(1.4826 * median, 1e-3 * spread) if spread > 1e-14 * abs(rows.mean[-1]) else 1.0
