"""The outlier-robust Wasserstein ball of Nietert, Goldfeld and Shafiee (2023)."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from wdro import checks
from wdro.ambiguity.ball import WassersteinBall
from wdro.ambiguity.supports import Support
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.labels import arranged, as_pandas
from wdro.losses import Loss


class OutlierRobustBall(WassersteinBall):
    """Every distribution with bounded moments that is near the rows once a share of them is dropped.

    The adversary drops up to `contamination` of the mass, scales the rest back to one, and moves it within
    `radius`. Far rows are of no use to it, because the result must have its second moments bounded by `sigma`.

    Parameters
    ----------
    center : array, data frame or Samples
        All the rows, bad ones included.
    radius : float
    contamination : float
        ε: a row's probability can grow by a factor of 1 / (1 − ε) at most.
    sigma : float
        The bound on the moments about `origin`, in data units, over every column but a label.
    origin : array, optional
        A rough centre of the clean rows, with an entry for every column but a label. By default, each column's median.
    moment : "second" or "covariance"
        E‖Z − origin‖² ≤ sigma², or E (Z − origin)(Z − origin)ᵀ ⪯ sigma² I.
    order, norm, metric, support
        As for `WassersteinBall`. Labels cannot flip.

    Examples
    --------
    >>> OutlierRobustBall([[1.0], [3.0], [900.0]], radius=0.1, contamination=0.4, sigma=2)
    OutlierRobustBall(3 rows, radius=0.1, order=1, norm=2, contamination=0.4, sigma=2, moment='second')
    """

    def __init__(
        self,
        center: Any,
        radius: float,
        contamination: float,
        sigma: float,
        *,
        origin: Any = None,
        moment: str = "second",
        order: float | str = 1,
        norm: float | str = 2,
        metric: Any = None,
        support: Support | None = None,
    ) -> None:
        super().__init__(
            center, checks.number(radius, "radius"), order=order, norm=norm, metric=metric, support=support
        )
        self.contamination = checks.number(contamination, "contamination", below=1)
        self.sigma = checks.number(sigma, "sigma")
        if not self.sigma:
            raise ValueError("sigma must be positive, not 0")
        if moment not in ("second", "covariance"):
            raise ValueError(f"moment must be 'second' or 'covariance', not {moment!r}")
        self.moment = moment
        self._origin = copy.copy(as_pandas(origin))  # Its names wait for the loss to say whether there is a label.
        if origin is not None:
            checks.numbers(self._origin, "origin")

    def __repr__(self) -> str:
        own = f"contamination={self.contamination:g}, sigma={self.sigma:.6g}, moment={self.moment!r}"
        return f"{super().__repr__()[:-1]}, {own})"

    def origin(self, loss: Loss) -> Array:
        """The point that the moments are taken about: an entry for each column but the loss's label."""
        size = loss.dim - loss.labelled
        if self._origin is not None:
            columns = self.center.columns
            origin = arranged(self._origin, None if columns is None else columns[:size], "origin")
            return checks.per_column(checks.numbers(origin, "origin"), size, "origin")
        rows, weights = self.center.dense()[:, :size], self.center.weights
        return np.asarray(np.quantile(rows, 0.5, axis=0, weights=weights, method="inverted_cdf"))

    def typical_rows(self, loss: Loss) -> Samples:
        """The dual holds the rows itself, so these only set the scale, which neither far rows nor an exact fit may."""
        rows = self.drawn_in(loss, 3.0).values
        blur = np.clip(self.size * self.metric.reach, self.sigma / 100, self.sigma)
        blur[loss.dim - loss.labelled :] = 0
        return self.center.with_values(rows + blur * np.random.default_rng(0).uniform(-1, 1, rows.shape))

    def drawn_in(self, loss: Loss, limit: float) -> Samples:
        """The rows, with any that lie over `limit` times σ from the origin brought in to that distance."""
        rows, origin = self.center.dense().copy(), self.origin(loss)
        offsets = rows[:, : len(origin)] - origin
        far = (excess := np.abs(offsets).max(axis=1) / (limit * self.sigma)) > 1
        rows[far, : len(origin)] = origin + offsets[far] / excess[far, None]
        return self.center.with_values(rows)

    def obstacle(self, loss: Loss) -> str:
        return (
            "An outlier-robust ball has no certificate: its decision is fitted to all the rows, bad ones included, so "
            "their mean loss bounds nothing. Its value bounds the true risk if the true distribution lies in the "
            "ball, which the data cannot confirm. A WassersteinBall around the rows that w2project keeps has one."
        )
