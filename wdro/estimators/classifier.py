"""Robust linear classification."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, check_is_fitted, column_or_1d

from wdro import checks, losses
from wdro.checks import Array
from wdro.distribution import Samples, is_dask
from wdro.estimators.base import LinearPredictor, ScoredInMemory, check_fit, linear_scores
from wdro.estimators.linear import Predictors, Task, with_target
from wdro.filtering import w2project

LOSSES = {"logistic": losses.logistic, "hinge": losses.hinge}
FLAT_FROM = {"logistic": 0.5, "hinge": 1.0}  # no whitened feature lowers the loss faster than this


class WassersteinClassifier(ScoredInMemory, ClassifierMixin, LinearPredictor):  # type: ignore[misc]
    """A linear classifier that removes the outliers, and hedges against what may be wrong with the other rows.

    With more than two classes, each is fitted against the rest, and the certificate covers the sum of their losses.

    Parameters
    ----------
    contamination : float in [0, 0.5)
        An upper bound on the share of bad rows, which may all be in one class.
    loss : "logistic" or "hinge"
    perturbation, radius, random_state
        As for `WassersteinRegressor`.

    Attributes
    ----------
    classes_ : array of shape (k,)
    coef_ : array of shape (k, d), or (1, d) for two classes
    intercept_, radius_ : array of shape (k,), or (1,) for two classes
    inlier_mask_, outlier_scores_, certificate_
        As for `WassersteinRegressor`.

    Examples
    --------
    >>> X = np.append(np.arange(40.0), 9999)[:, None]
    >>> model = WassersteinClassifier().fit(X, ["low"] * 20 + ["high"] * 20 + ["low"])
    >>> model.predict([[5], [35]]).tolist(), np.flatnonzero(~model.inlier_mask_)
    (['low', 'high'], array([40]))
    """

    def __init__(
        self,
        contamination: float = 0.2,
        *,
        perturbation: float = 0.0,
        loss: str = "logistic",
        radius: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.perturbation = perturbation
        self.loss = loss
        self.radius = radius
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, keep: Any = None) -> Self:
        """Filter the rows and fit.

        A `sample_weight` of 3 counts as three equal rows. The rows that are True in `keep` are never removed.
        """
        if self.loss not in tuple(LOSSES):
            raise ValueError(f"loss must be 'logistic' or 'hinge', not {self.loss!r}")
        features = self._features(X, reset=True, copy=True)
        check_fit(features, y, self.radius)
        classes, codes = _encoded_in_blocks(y) if is_dask(y) else _encoded(y)
        check_consistent_length(features.weights, codes)
        name = "y" if hasattr(y, "chunks") else getattr(y, "name", None) or "y"  # a Dask array's name is a hash
        table = self._table(features, Samples(codes), [name], sample_weight)
        present = np.flatnonzero(table.gather(partial(_class_weights, len(classes))))
        if len(present) < 2:
            raise ValueError(f"y must hold at least two classes, but it has only one class, {classes[present[0]]}")
        data = w2project(table, self.contamination, self.perturbation, labels=True, keep=keep)
        if data.removal is not None:
            shares = dict(zip(classes[present].tolist(), data.removal.classes.values(), strict=True))
            data = replace(data, removal=replace(data.removal, classes=shares))

        loss = LOSSES[self.loss]

        def task(code: int) -> Task:
            return Task(loss, with_target(data, features, np.where(codes == code, 1.0, -1.0)), labelled=True)

        positives = present[1:] if len(present) == 2 else present
        fits = Predictors([partial(task, code) for code in positives], self.radius, self.random_state)
        if fits.radius.max() >= FLAT_FROM[self.loss]:
            message = f"at a radius of {fits.radius.max():.3g}, the best classifier is a constant"
            advice = "check the perturbation" if self.radius in ("auto", "cv") else "radius='auto' is certified too"
            warnings.warn(f"{message}; {advice}", stacklevel=2)
        self.classes_, self.coef_, self.intercept_ = classes[present], fits.coef, fits.intercept
        self.radius_ = fits.radius
        self._certify_later(fits)
        self._record(data)
        return self

    def decision_function(self, X: Any) -> Any:
        """A score for each class; with two classes, one score, which is positive for the second."""
        check_is_fitted(self)
        scores = linear_scores(self._features(X, reset=False), self.coef_, self.intercept_)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return codes.map_blocks(self.classes_.take, meta=self.classes_[:0]) if is_dask(codes) else self.classes_[codes]

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, for the logistic loss."""
        scores = self.decision_function(X)
        scores = scores[:, None] * np.array([-1, 1]) if scores.ndim == 1 else scores
        return scores.map_blocks(_chances, dtype=float) if is_dask(scores) else _chances(scores)


def _chances(scores: Array) -> Array:
    return np.asarray(special.softmax(special.log_expit(scores), axis=1))


def _class_weights(count: int, rows: Samples) -> Array:
    codes = rows.map_rows(lambda block: block[:, -1])
    return np.bincount(codes.astype(np.intp), rows.weights, count).astype(float)


def _encoded_in_blocks(y: Any) -> tuple[Any, Any]:
    """Only each block's distinct labels reach the driver."""
    from wdro.distribution.lazy_arrays import as_array

    labels = as_array(y)
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must be one column of labels, not of shape {labels.shape}")
    labels = labels[:, 0] if labels.ndim == 2 else labels
    classes = np.unique(labels.map_blocks(lambda block: _encoded(block)[0], meta=labels).compute())
    return classes, labels.map_blocks(classes.searchsorted, dtype=np.intp)


def _encoded(y: Any) -> tuple[Any, Any]:
    import pandas as pd

    labels = column_or_1d(checks.unmasked(y), warn=True)
    for row in np.flatnonzero(pd.isna(labels))[:1]:
        raise ValueError(f"y must have a class in every row, but row {row} is NaN or missing")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes
