"""The four ways in which a mean over the kept rows can differ from the true mean."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scipy import special

from wdro.certificates.tails import Tails
from wdro.filtering import Filtered
from wdro.filtering.bounds import corruption_bound

MEAN_ERROR = 1.3  # √n E W₁(sample, population) in deviations, on a line: 1.29 for a Gaussian, 1.25 for an exponential
KURTOSIS = 9.0  # an exponential's: it sets the standard error of an estimated deviation


@dataclass(frozen=True)
class Spread:
    """How much a convex function of a row can vary."""

    kept: float  # its deviation on the kept rows
    clean: float  # and on the clean data
    moved: float  # the mean change that the perturbation makes to it
    chosen: float  # √n times the sampling error that a decision can follow by choosing its directions
    total: float  # its deviation summed over all those directions, which bounds √n times the deviation of that error


def error_terms(
    data: Filtered, size: float, spread: Spread, confidence: float, tails: Tails | None = None, directions: float = 1.0
) -> dict[str, float]:
    """Bound each step from the kept rows, worth `size` observations, to the population, in `spread`'s units."""
    bound = corruption_bound(data.hidden_share, data.removed_share, spread.moved, spread.kept**2, spread.clean**2)
    terms, lost = dict(vars(bound)), data.hidden_share + data.removed_share
    if lost >= 1:
        return terms | {"sampling": math.inf}
    if tails and lost:
        lighter = lost / (1 - lost) * tails.reach(lost, directions) * spread.clean
        terms["lost_rows"] = min(bound.lost_rows, lighter)
    return terms | {"sampling": _sampling_error(data, size, spread, confidence) / (1 - lost)}


def _sampling_error(data: Filtered, size: float, spread: Spread, confidence: float) -> float:
    """Estimate how far a clean sample's mean can be from its population's, by the limit law of resampling it.

    Along fixed directions, the distance has a mean of `MEAN_ERROR` standard errors and a deviation of at most one.
    Along chosen ones, the Efron–Stein inequality bounds its deviation only by that of all the directions together.
    """
    fixed = MEAN_ERROR * spread.clean + _quantile(size, confidence) * max(spread.clean, spread.total)
    if data.stated_covariance is None:
        fixed *= deviation_allowance(size, confidence)
    understated = spread.kept / spread.clean if spread.kept > spread.clean > 0 else 1.0  # by a stated scale
    return understated * (fixed + spread.chosen) / math.sqrt(max(size - 1, 1))


def deviation_allowance(size: float, confidence: float, kurtosis: float = KURTOSIS) -> float:
    """An upper confidence limit on a deviation, over its estimate: a small sample tends to miss the tail."""
    return 1 + _quantile(size, confidence) * math.sqrt((kurtosis - 1) / (4 * max(size - 1, 1)))


def _quantile(size: float, confidence: float) -> float:
    return max(0.0, float(special.stdtrit(max(size - 1, 1), confidence)))


def missing_share(data: Filtered) -> float:
    """The largest share of the clean sample that the kept rows can lack.

    With an estimated scale, this takes the removed rows for errors, as the scale itself does.
    """
    if data.stated_covariance is None:
        return max(data.contamination, data.removed_share)
    return data.hidden_share + data.removed_share


def hidden_part(data: Filtered) -> float:
    """The largest share of the kept rows that can be bad."""
    return data.hidden_share / (1 - data.removed_share)
