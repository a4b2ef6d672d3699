"""τ: how far the ball's center may be from the true distribution, as far as a loss can tell."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.metric import Metric
from wdro.checks import Array
from wdro.filtering.bound import CorruptionBound, corruption_bound, top_variance
from wdro.losses import Loss

MEAN_ERROR = 1.3  # √n E W₁(sample, population) in deviations, on a line: 1.29 for a Gaussian, 1.25 for an exponential


@dataclass(frozen=True, eq=False)
class Error:
    """The parts of τ, in `metric`: the Euclidean form of the ball's metric, with a price for each pinned column."""

    corruption: CorruptionBound
    metric: Metric
    rank: int
    separable: bool
    size: float
    top_variance: float
    total_variance: float

    @staticmethod
    def measure(loss: Loss, ball: WassersteinBall) -> Error:
        data, rank = ball.filtered, loss.rank
        kept, clean = data.distribution.covariance, data.clean_covariance
        if not np.isfinite(kept).all():
            raise ValueError(
                "the rows' variance overflows, so they have no certified radius; filter them with w2project"
            )
        if loss.labelled:  # about the features' mean, (y·x, y) has the second moments of (x, 1)
            kept, clean = _with_unit_label(kept), _with_unit_label(clean)
        metric, whiten = _completed(ball.metric, np.maximum(kept, clean).diagonal(), kept)
        kept, clean = whiten @ kept @ whiten.T, whiten @ clean @ whiten.T
        moved = data.perturbation and data.perturbation * float(
            np.linalg.norm(whiten[:, : loss.dim - loss.labelled], 2)
        )

        def bound(rank: int, shift: float = 0.0) -> CorruptionBound:
            spread = (math.sqrt(top_variance(clean, rank)) + shift) ** 2
            return corruption_bound(data.contamination, data.removed_share, moved, top_variance(kept, rank), spread)

        shift = bound(1).total if loss.labelled and data.stated_covariance is not None else 0.0  # of the clean mean
        if loss.labelled:
            metric = _about(metric, data.distribution.mean)
        read = clean[np.ix_(*[metric.coordinates(_columns(loss))] * 2)]
        separable = loss.is_separable and metric.coupling is None
        size = data.distribution.size
        return Error(bound(rank, shift), metric, rank, separable, size, top_variance(read, rank), float(read.trace()))

    def sampling(self, confidence: float) -> float:
        """Estimate the distance from the clean sample to its population, from the limit law of resampling it.

        Along fixed directions, it has a mean of `MEAN_ERROR` and a deviation of at most one, in units of the
        standard error. A decision that picks its own directions can also follow the error of the mean.
        """
        freedom = max(self.size - 1, 1)
        fixed = (MEAN_ERROR + max(0, special.stdtrit(freedom, confidence))) * math.sqrt(self.top_variance)
        chosen = 0.0 if self.separable else math.sqrt(self.rank * self.total_variance)
        return float((fixed + chosen) / math.sqrt(freedom))

    def tau(self, confidence: float) -> float:
        return self.corruption.total + self.sampling(confidence)


def _columns(loss: Loss) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, dtype=np.intp), *(term.columns for term in loss.terms)]))


def _with_unit_label(covariance: Array) -> Array:
    moments = np.pad(covariance[:-1, :-1], (0, 1))
    moments[-1, -1] = 1
    return moments


def _completed(metric: Metric, variances: Array, covariance: Array) -> tuple[Metric, Array]:
    """Corruption does not respect a pin. Price each pinned column so that it varies as much as the widest direction.

    Returns the Euclidean metric, and the matrix that takes a row to its coordinates.
    """
    movable, whiten = np.ix_(metric.movable, metric.movable), np.zeros_like(covariance)
    whiten[movable] = (
        np.diag(metric.prices[metric.movable]) if metric.coupling is None else np.linalg.inv(metric.coupling[movable])
    )
    pinned, prices = np.flatnonzero(np.isinf(metric.prices) & (variances > 0)), metric.prices.copy()
    if len(pinned):
        prices[pinned] = np.sqrt((top_variance(whiten @ covariance @ whiten.T, 1) or 1.0) / variances[pinned])
        whiten[pinned, pinned] = prices[pinned]
    if metric.coupling is None:
        return Metric(2, prices), whiten
    coupling = metric.coupling.copy()
    coupling[pinned, pinned] = 1 / prices[pinned]
    return Metric(2, prices, coupling), whiten


def _about(metric: Metric, mean: Array) -> Metric:
    """The metric on lifted rows in which a change of label leaves y·(x − mean) as it is."""
    coupling = np.diag(1 / metric.prices) if metric.coupling is None else metric.coupling.copy()
    coupling[:-1, -1] = mean[:-1] * coupling[-1, -1]
    return Metric(2, metric.prices, coupling)
