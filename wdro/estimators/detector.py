"""The filter as an outlier detector."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.estimators.base import FilteringEstimator
from wdro.filtering import Filtered, w2project


class W2Filter(OutlierMixin, FilteringEstimator):  # type: ignore[misc]
    """Detect outliers with `wdro.w2project`, and estimate the mean and covariance without them.

    `predict` flags the rows that the filter removes, not a fixed share. The other rows of the farthest
    `contamination` share are undecided: their `decision_function` is 0. scikit-learn requires a detector to flag
    something, so where the filter removes nothing, `predict` flags the one farthest row; `inlier_mask_` does not.

    Parameters
    ----------
    contamination, perturbation, random_state
        As for `wdro.w2project`.

    Attributes
    ----------
    location_ : array of shape (d,)
    covariance_ : array of shape (d, d)
    inlier_mask_, outlier_scores_
        As for `WassersteinRegressor`.
    error_bound_ : float
        A bound on the distance from `location_` to the mean before corruption; see `wdro.Filtered.error_bound`.
    offset_ : float
        `decision_function` is `score_samples` less this.

    Examples
    --------
    >>> detector = W2Filter(contamination=0.1)
    >>> np.flatnonzero(detector.fit_predict(np.append(np.arange(21.0), 900)[:, None]) < 0), detector.location_.round()
    (array([21]), array([10.]))
    """

    def __init__(self, contamination: float = 0.2, *, perturbation: float = 0.0, random_state: Any = None) -> None:
        self.contamination = contamination
        self.perturbation = perturbation
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Filter the rows. `y` is ignored."""
        table = self._table(self._features(X, reset=True), None, [], sample_weight)
        data = w2project(table, self.contamination, self.perturbation, random_state=self.random_state)
        self.location_, self.covariance_ = data.distribution.mean, data.distribution.covariance
        self.error_bound_ = data.error_bound()
        self._scorer, self._boundary = data.scorer, _boundary(data)
        level = max(0.0, 1 - data.contamination - 2 / table.size)
        scores, weights = (data.scores, table.weights) if table.in_memory else table.law(partial(_scores, data.scorer))
        self.offset_ = -min(float(np.quantile(scores, level, weights=weights, method="inverted_cdf")), self._boundary)
        self._record(data)
        return self

    def score_samples(self, X: Any) -> Any:
        """How ordinary each row is; the lower, the more outlying."""
        check_is_fitted(self)
        assert self._scorer is not None
        scores = self._features(X, reset=False).map_rows(self._scorer)
        return np.maximum(-scores, self.offset_) - np.maximum(scores - self._boundary, 0)

    def decision_function(self, X: Any) -> Any:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """−1 for outliers, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _boundary(data: Filtered) -> float:
    """The score above which a row is flagged."""
    kept = np.where(data.kept & (data.source.weights > 0), data.scores, -1)
    top = float(kept.max())
    if data.contamination and not data.removed_share and top <= 1:
        nearer = float(np.where(kept < top * (1 - 1e-9), kept, -1).max())
        if nearer >= 0:
            return (top + nearer) / 2
    return max(1.0, top * (1 + 1e-12))


def _scores(scorer: Any, rows: Samples) -> Array:
    return rows.map_rows(scorer)
