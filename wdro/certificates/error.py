"""τ: how far the ball's center may be from the true distribution, as far as a loss can tell."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.metric import Metric
from wdro.certificates.moments import Moments
from wdro.certificates.observations import kept_observations
from wdro.certificates.tails import Tails, tail_mean
from wdro.certificates.terms import Spread, error_terms, hidden_part
from wdro.checks import Array, Rows
from wdro.filtering import Filtered
from wdro.filtering.bounds import top_variance
from wdro.losses import Loss


@dataclass(frozen=True, eq=False)
class Error:
    """For every decision, the mean loss on the kept rows is within τ times its Lipschitz constant of the true one.

    Both are measured in `metric`: the Euclidean form of the ball's metric, with a price for each pinned column.
    """

    data: Filtered
    moments: Moments
    metric: Metric
    rank: int
    labelled: bool
    separable: bool
    _whiten: Array  # takes a row to the metric's coordinates: a matrix, or the diagonal of one
    _read: Rows  # the coordinates that the loss reads

    @staticmethod
    def measure(loss: Loss, ball: WassersteinBall) -> Error:
        data = ball.filtered
        moments = Moments.of(data, loss)
        variances = np.maximum(moments.kept.diagonal(), data.clean_covariance.diagonal())
        variances = np.maximum(variances, data.perturbation**2)
        if loss.labelled:
            variances[-1] = 1
        metric = _priced(ball.metric, moments.kept, variances)
        whiten = _whitening(metric)
        if loss.labelled:
            metric = _about(metric, data.distribution.mean)
        separable = loss.is_separable and metric.coupling is None
        return Error(data, moments, metric, loss.rank, loss.labelled, separable, whiten, metric.coordinates(read(loss)))

    @property
    def size(self) -> float:
        """The number of observations that the kept rows are worth."""
        return kept_observations(self.moments.observations, self.data)

    def tau(self, confidence: float) -> float:
        """τ as in a certificate of this confidence."""
        return sum(self.terms(half_failing(confidence)).values())

    def steps(self, spread: Spread, confidence: float, tails: Tails | None = None) -> dict[str, float]:
        """The four terms for a function with this spread."""
        return error_terms(self.data, self.size, spread, confidence, tails)

    def terms(self, confidence: float, tails: Tails | None = None) -> dict[str, float]:
        if tails is None:
            return self.steps(self._spread, confidence)
        widest = self.moments.clean(lambda covariance: top_variance(self._seen(covariance), 1))
        directions = self._spread.clean**2 / widest if widest else 1
        terms = error_terms(self.data, self.size, self._spread, confidence, tails, directions)
        if 0 < (share := hidden_part(self.data)) < 1:  # the kept rows' own tails need no statement: they can be seen
            far = tail_mean(*self.lengths(), share)
            seen = share / (1 - share) * math.hypot(self._spread.kept, far)
            terms["hidden_outliers"] = min(terms["hidden_outliers"], seen)
        return terms

    def lengths(self) -> tuple[Array, Array]:
        """The law of a kept row's length in the metric: of z − mean, or with a label, of y·(x − mean, 1)."""
        mean, labelled, whiten, columns = self.data.distribution.mean, self.labelled, self._whiten, self._read

        def length(block: Array) -> Array:
            centred = block - mean
            if labelled:
                centred[:, -1] = 1
            return np.asarray(np.linalg.norm(_through(whiten, centred)[:, columns], axis=1))

        return self.data.distribution.law(lambda rows: rows.map_rows(length))

    def centred(self, slope: Array, offset: Array, columns: Rows) -> tuple[Array, Array, Rows]:
        """The same features as a slope, an offset and columns of the rows as `Moments` takes them."""
        mean = self.data.distribution.mean
        if not self.labelled:
            return slope, offset + slope @ mean[columns], columns
        whole = np.zeros((*slope.shape[:-1], len(mean)))
        whole[..., columns] = slope
        whole[..., -1] += whole[..., :-1] @ mean[:-1]
        return whole, offset, np.arange(len(mean))

    @cached_property
    def _spread(self) -> Spread:
        kept = top_variance(self._seen(self.moments.kept), self.rank)
        clean = self.moments.clean(lambda covariance: top_variance(self._seen(covariance), self.rank))
        total = 0.0 if self.separable else self.moments.clean(lambda covariance: self._seen(covariance).trace())
        moved = self.data.perturbation and self.data.perturbation * self._stretch()
        total = math.sqrt(max(total, 0))
        return Spread(math.sqrt(kept), math.sqrt(clean), moved, math.sqrt(self.rank) * total, total)

    def _seen(self, covariance: Array) -> Array:
        return _whitened(self._whiten, covariance)[np.ix_(self._read, self._read)]

    def _stretch(self) -> float:
        """The most that a move of length one in the data's units costs. A label does not move."""
        features = len(self._whiten) - self.labelled
        if self._whiten.ndim == 1:
            return float(self._whiten[self._read[self._read < features]].max(initial=0))
        return float(np.linalg.norm(self._whiten[self._read, :features], 2)) if len(self._read) else 0.0


def half_failing(confidence: float) -> float:
    """A certificate gives half of its chance of failing to τ, and half to the sharp bounds."""
    return (1 + confidence) / 2


def read(loss: Loss) -> Rows:
    """The columns that a loss reads."""
    return np.unique(np.concatenate([np.zeros(0, dtype=np.intp), *(term.columns for term in loss.terms)]))


def _priced(metric: Metric, covariance: Array, variances: Array) -> Metric:
    """Corruption does not respect a pin. Price each pinned column so that it varies as much as the widest direction."""
    pinned, prices = np.flatnonzero(np.isinf(metric.prices) & (variances > 0)), metric.prices.copy()
    coupling = None if metric.coupling is None else metric.coupling.copy()
    if len(pinned):
        widest = top_variance(_whitened(_whitening(metric), covariance), 1) or 1.0
        prices[pinned] = np.sqrt(widest / variances[pinned])
    if coupling is not None:
        coupling[pinned, pinned] = 1 / prices[pinned]
    return Metric(2, prices, coupling)


def _about(metric: Metric, mean: Array) -> Metric:
    """The metric on lifted rows in which a change of label leaves y·(x − mean) as it is."""
    coupling = np.diag(1 / metric.prices) if metric.coupling is None else metric.coupling.copy()
    coupling[:-1, -1] = mean[:-1] * coupling[-1, -1]
    return Metric(2, metric.prices, coupling)


def _whitening(metric: Metric) -> Array:
    if metric.coupling is None:
        return np.where(np.isinf(metric.prices), 0.0, metric.prices)
    movable, whiten = np.ix_(metric.movable, metric.movable), np.zeros_like(metric.coupling)
    whiten[movable] = np.linalg.inv(metric.coupling[movable])
    return whiten


def _through(whiten: Array, rows: Array) -> Array:
    return rows * whiten if whiten.ndim == 1 else rows @ whiten.T


def _whitened(whiten: Array, covariance: Array) -> Array:
    return _through(whiten, _through(whiten, covariance).T)
