"""How far the kept rows can be from the clean sample, whichever rows were kept."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.checks import Array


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
    contamination: float, removed: float, perturbation: float, kept_variance: float, clean_variance: float
) -> CorruptionBound:
    """Bound the distance by passing through the rows that are both kept and uncorrupted.

    Deleting a share a of a distribution moves the mean of g by at most √(a/(1−a)) sd(g), and a 1-Lipschitz g
    of k linear features has at most the variance that `top_variance` gives.
    """
    common = 1 - contamination - removed
    if common <= 0:
        return CorruptionBound(math.inf, math.inf, math.inf)
    return CorruptionBound(
        math.sqrt(contamination * kept_variance / common),
        math.sqrt((contamination + removed) * clean_variance / common),
        perturbation / common,
    )


def top_variance(covariance: Array, rank: int) -> float:
    """Sum the `rank` largest eigenvalues."""
    return max(0.0, float(np.linalg.eigvalsh(covariance)[::-1][:rank].sum()))


def tail_allowance(contamination: float) -> float:
    """The factor by which a Gaussian's variance exceeds that left when this share of its tails is overwritten."""
    if contamination == 0:
        return 1.0
    return float((1 - contamination) / special.chdtr(3, special.chdtri(1, contamination)))
