"""What the three estimators share: reading the input, and reporting what was removed."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from wdro import checks
from wdro.certificates import Certificate
from wdro.checks import Array
from wdro.distribution import Samples, is_dask
from wdro.estimators.linear import Predictors
from wdro.filtering import Filtered


class FilteringEstimator(BaseEstimator):  # type: ignore[misc]
    def explain(self, row: int) -> Any:
        """Say why the training row at this position was removed; see `wdro.Filtered.explain`."""
        check_is_fitted(self)
        return self._reasons(row)

    def __getstate__(self) -> dict[str, Any]:
        """What is known of each row of a Dask collection lives on its cluster, and is not stored."""
        state = dict(super().__getstate__())
        if is_dask(state.get("inlier_mask_")):
            del state["inlier_mask_"], state["outlier_scores_"], state["_reasons"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator that version 0.1.0 fitted has no summary of what it removed."""
        super().__setstate__({"removal_": None, **state} if "n_features_in_" in state else state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, reset: bool, copy: bool = False) -> Samples:
        """Check the features by scikit-learn's rules, but let `Samples` name the place of a bad cell."""
        if is_dask(X):
            return self._partitioned(X, reset)
        X = checks.unmasked(X)
        if hasattr(X, "iloc") and any(kind.kind not in "biuf" for kind in np.ravel(X.dtypes)):
            Samples(X)
        values = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        return Samples(X if hasattr(X, "iloc") else values, copy=copy)

    def _partitioned(self, X: Any, reset: bool) -> Samples:
        """scikit-learn would load a Dask collection, so it sees only the columns."""
        import pandas as pd

        if X.ndim != 2:
            raise ValueError(f"X must have two dimensions, not {X.ndim}; for a single feature, pass X[:, None]")
        features = Samples(X)
        header = pd.DataFrame(columns=list(features.columns or range(features.dim)))
        validate_data(self, header, reset=reset, skip_check_array=True)
        return features

    def _table(self, features: Samples, targets: Samples | None, names: list[Any], sample_weight: Any) -> Samples:
        """Join features, targets and weights, under the columns' names."""
        weights = features.weights
        if sample_weight is not None:
            as_given = is_dask(sample_weight) or hasattr(sample_weight, "iloc")
            given = sample_weight if as_given else np.asarray(checks.unmasked(sample_weight))
            weights = features.checked_weights(given if given.ndim else weights * given)
        table = (features if targets is None else features.joined(targets)).reweighted(weights)
        table.columns = [*getattr(self, "feature_names_in_", range(features.dim)), *names]
        table.index, table.dates = features.index, features.dates
        return table

    def _record(self, data: Filtered) -> None:
        self.inlier_mask_, self.outlier_scores_, self._reasons = data.kept, data.scores, data.reasons
        self.removal_ = data.removal


class LinearPredictor(FilteringEstimator):
    """A fit holds a copy of the rows until its certificate is read. A stored one holds only the certificate."""

    @cached_property
    def certificate_(self) -> Certificate:
        check_is_fitted(self)
        certificate = self._predictors.certificate()
        del self._predictors
        return certificate

    def __getstate__(self) -> dict[str, Any]:
        certified = {"certificate_": self.certificate_} if "_predictors" in vars(self) else {}
        return super().__getstate__() | certified

    def _certify_later(self, predictors: Predictors) -> None:
        self._predictors = predictors
        self.__dict__.pop("certificate_", None)


class ScoredInMemory:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """scikit-learn's score, which takes every prediction to one machine and so no Dask collection."""
        if is_dask(X) or is_dask(y):
            raise TypeError("score would load a Dask collection; call .compute() on it, or compare predict(X) with y")
        return float(super().score(X, y, sample_weight=sample_weight))  # type: ignore[misc]


def check_fit(features: Samples, y: Any, radius: float | str) -> None:
    """Refuse what would bring the rows of a Dask collection to one machine."""
    if features.in_memory and is_dask(y):
        raise TypeError("y is a Dask collection but X is not; make X one too, or call y.compute()")
    if not features.in_memory and isinstance(radius, str) and radius == "cv":
        raise ValueError("radius='cv' needs every row on one machine; for a Dask collection, use 'auto' or a number")


def linear_scores(features: Samples, coef: Array, intercept: Array) -> Any:
    if features.in_memory:
        return np.asarray(features.values @ coef.T + intercept)
    return features.map_rows(lambda block: block @ coef.T + intercept)
