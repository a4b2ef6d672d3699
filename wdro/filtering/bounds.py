"""How far the kept rows can be from the clean sample, whichever rows were kept. See docs/mathematics.md."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from wdro.checks import Array

if TYPE_CHECKING:
    from wdro.filtering.result import Filtered

FAR = 1e100  # in stated deviations; the square of this is still a float


@dataclass(frozen=True)
class CorruptionBound:
    """The three terms of the bound on W_{1,k}(kept rows, clean sample)."""

    hidden_outliers: float
    lost_rows: float
    perturbation: float

    @property
    def total(self) -> float:
        return self.hidden_outliers + self.lost_rows + self.perturbation


def corruption_bound(
    hidden: float, removed: float, perturbation: float, kept_variance: float, clean_variance: float
) -> CorruptionBound:
    """Bound the distance by passing through the rows that are both kept and good.

    Of all the rows, the share `removed` is gone and at most the share `hidden` is bad but kept. Deleting a share
    a of a distribution moves the mean of g by at most √(a/(1−a)) sd(g), and a 1-Lipschitz g of k linear features
    has at most the variance that `top_variance` gives.
    """
    common = 1 - hidden - removed
    if common <= 0:
        return CorruptionBound(math.inf, math.inf, math.inf)
    return CorruptionBound(
        math.sqrt(hidden * kept_variance / common),
        math.sqrt((hidden + removed) * clean_variance / common),
        perturbation / common,
    )


def top_variance(covariance: Array, rank: int) -> float:
    """Sum the `rank` largest eigenvalues."""
    top = covariance.diagonal() if rank >= len(covariance) else np.linalg.eigvalsh(covariance)[-rank:]
    return max(0.0, float(top.sum()))


def tail_allowance(contamination: float) -> float:
    """The factor by which a Gaussian's variance exceeds that left when its mean overwrites this share of its tails."""
    if contamination == 0:
        return 1.0
    return float(1 / special.chdtr(3, special.chdtri(1, contamination)))


def mean_error(data: Filtered, hidden: float) -> float:
    """Bound the distance from the kept rows' mean to the clean sample's, in deviations of the stated scale."""
    whiten, moved = _stated_units(data)
    kept = top_variance(whiten @ data.distribution.covariance @ whiten.T, 1)
    return corruption_bound(hidden, data.removed_share, moved, kept, 1.0).total


def foreign_share(data: Filtered) -> float:
    """The share of all the rows that were removed and lie too far out to be good, if the stated scale holds."""
    if data.stated_covariance is None or not data.removed_share:
        return 0.0
    (whiten, moved), doubt = _stated_units(data), mean_error(data, data.contamination)
    limit, mean = FAR * np.sqrt(data.stated_covariance.diagonal()), data.distribution.mean
    removed = data.source.take(~data.kept)

    def white(block: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.clip(block - mean, -limit, limit) @ whiten.T)

    def surplus(distance: Callable[[Array], Array], variance: float) -> float:
        distances, chances = removed.law(lambda rows: rows.map_rows(distance))
        return _surplus(distances * (1 - removed.resolution) - doubt, chances * data.removed_share, variance, moved)

    heading = removed.average(lambda block: _shortened(white(block)))
    heading /= np.linalg.norm(heading) or 1.0
    overall = surplus(lambda block: np.linalg.norm(white(block), axis=1), len(whiten))
    return max(overall, surplus(lambda block: np.abs(white(block) @ heading), 1))


def _shortened(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1))


def _surplus(distances: Array, weights: Array, variance: float, moved: float) -> float:
    """The most by which the weight beyond some distance t exceeds what good rows can have there.

    Good rows of weight g beyond t satisfy g t ≤ √(g · variance) + moved.
    """
    order = np.argsort(-distances)[: np.count_nonzero(distances > 0)]
    far = distances[order]
    good = ((math.sqrt(variance) + np.sqrt(variance + 4 * far * moved)) / (2 * far)) ** 2
    return float((np.cumsum(weights[order]) - good).max(initial=0))


def _stated_units(data: Filtered) -> tuple[Array, float]:
    """The matrix that makes the stated covariance the identity, and the most that it makes of ρ."""
    assert data.stated_covariance is not None
    deviations = np.sqrt(data.stated_covariance.diagonal())
    whiten = np.linalg.inv(np.linalg.cholesky(data.stated_covariance / deviations / deviations[:, None])) / deviations
    return whiten, data.perturbation and data.perturbation * float(np.linalg.norm(whiten, 2))
