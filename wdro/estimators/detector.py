"""The filter as an outlier detector."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from wdro.distribution.grid import row_hashes
from wdro.estimators.base import FilteringEstimator
from wdro.filtering import Filtered, w2project


class W2Filter(OutlierMixin, FilteringEstimator):  # type: ignore[misc]
    """Detect outliers with `wdro.w2project`, and estimate the mean and covariance without them.

    `predict` flags the rows that the filter removes, not a fixed share, and no row that it keeps.

    Parameters
    ----------
    contamination, perturbation, random_state
        As for `wdro.w2project`.

    Attributes
    ----------
    location_ : array of shape (d,)
    covariance_ : array of shape (d, d)
    inlier_mask_, outlier_scores_, removal_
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, keep: Any = None) -> Self:
        """Filter the rows. `y` is ignored, and the rows that are True in `keep` are never removed or flagged."""
        table = self._table(self._features(X, reset=True), None, [], sample_weight)
        data = w2project(table, self.contamination, self.perturbation, random_state=self.random_state, keep=keep)
        self.location_, self.covariance_ = data.distribution.mean, data.distribution.covariance
        self.error_bound_ = data.error_bound()
        self._scorer, self.offset_ = data.scorer, -_boundary(data)
        self._vouched = _vouched_outliers(data)
        self._record(data)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1.0 stored the boundary beside an offset that was not its negative."""
        if "_boundary" in state:
            state["offset_"], state["_vouched"] = -state.pop("_boundary"), []
        super().__setstate__(state)

    def score_samples(self, X: Any) -> Any:
        """How ordinary each row is; the lower, the more outlying."""
        check_is_fitted(self)
        assert self._scorer is not None
        rows, vouched = self._features(X, reset=False), self._vouched
        scores = -self._scorer.on_samples(rows)
        if not len(vouched):
            return scores
        is_vouched = rows.map_rows(lambda block: np.isin(row_hashes(block), vouched).astype(float))
        return np.where(is_vouched, np.maximum(scores, self.offset_), scores)

    def decision_function(self, X: Any) -> Any:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """−1 for outliers, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _boundary(data: Filtered) -> float:
    """The score above which a row is flagged: 1, or more where the contamination did not cover every outlier."""
    doubted = data.kept if data.vouched is None else data.kept & ~data.vouched
    return max(1.0, float((data.scores * doubted).max()) * (1 + 1e-12))


def _vouched_outliers(data: Filtered) -> Any:
    """Hashes of the vouched rows that would be flagged otherwise. The rows themselves are not stored."""
    if data.vouched is None or not (rows := data.vouched & (data.scores > 1 - 1e-12)).any():
        return []
    outliers = data.source.reweighted(1 + 0 * data.source.weights).take(rows)
    return outliers.gather(lambda part: part.map_rows(row_hashes), np.union1d)
