"""What the three estimators share: reading the input, and reporting what was removed."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.filtering import Filtered


class FilteringEstimator(BaseEstimator):  # type: ignore[misc]
    def explain(self, row: int) -> Any:
        """Say why the training row at this position was removed; see `wdro.Filtered.explain`."""
        check_is_fitted(self)
        return self._reasons(row)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, reset: bool) -> Samples:
        """Check the features by scikit-learn's rules, but let `Samples` name the place of a bad cell."""
        if hasattr(X, "iloc") and any(kind.kind not in "biuf" for kind in np.ravel(X.dtypes)):
            Samples(X)
        values = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        return Samples(X if hasattr(X, "iloc") else values, copy=False)

    def _table(self, features: Samples, targets: Array, names: list[Any], sample_weight: Any) -> Samples:
        """Join features, targets and weights, under the columns' names."""
        weights = np.full(len(features), sample_weight) if np.isscalar(sample_weight) else sample_weight
        table = features.with_values(joined(features.values, targets) if names else features.values)
        table.weights = Samples(np.zeros(len(table)), None if weights is None else np.asarray(weights)).weights
        table.columns = [*getattr(self, "feature_names_in_", range(features.dim)), *names]
        return table

    def _record(self, data: Filtered) -> None:
        self.inlier_mask_, self.outlier_scores_, self._reasons = data.kept, data.scores, data.reasons


def joined(features: Any, targets: Array) -> Any:
    if sparse.issparse(features):
        return sparse.hstack([features, sparse.csr_array(targets)], format="csr")
    table = np.empty((len(features), features.shape[1] + targets.shape[1]))
    return np.concatenate([features, targets], axis=1, out=table)
