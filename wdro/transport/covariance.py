"""How far a sample is, in W₂, from the distributions whose covariance is bounded."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro import checks
from wdro.transport.distance import checked_sample


@dataclass(frozen=True)
class CovarianceDistance:
    """The distance `value` in data units, between the trace-norm bounds `lower` and `upper`."""

    value: float
    lower: float
    upper: float


def distance_to_bounded_covariance(samples: Any, scale: float = 1.0) -> CovarianceDistance:
    """Compute W₂ from a sample to the nearest distribution with covariance at most σ²I.

    Lemma 7 of Nietert, Goldfeld and Shafiee (2024) puts its square between ½ tr(Σ − 2σ²I)₊ and tr(Σ − σ²I)₊.
    The square is exactly Σ (√λ − σ)₊² over the eigenvalues λ of Σ: shrinking each eigendirection to the deviation σ
    costs that much, and by Minkowski's inequality no coupling moves less along any of them.

    Parameters
    ----------
    samples : array, data frame or Samples of shape (n, d)
    scale : float
        The bound σ on the standard deviation in every direction.

    Examples
    --------
    >>> distance_to_bounded_covariance([-2, -2, 2, 2], scale=1).value
    1.0
    """
    sample, scale = checked_sample(samples, "samples"), checks.number(scale, "scale")
    offsets = sample.dense() - sample.dense()[np.argmax(sample.weights)]
    centred = (offsets - sample.probabilities @ offsets) * np.sqrt(sample.probabilities)[:, None]
    deviations = np.linalg.svd(centred, compute_uv=False)  # unlike Σ, these keep small spreads beside a huge one

    def trace_root(bound: float) -> float:
        return math.hypot(*np.sqrt(np.maximum(deviations - bound, 0)) * np.sqrt(deviations + bound))

    value = math.hypot(*np.maximum(deviations - scale, 0))
    return CovarianceDistance(value, trace_root(math.sqrt(2) * scale) / math.sqrt(2), trace_root(scale))
