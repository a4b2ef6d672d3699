"""How much may be removed, and what is said when that is not enough."""

from __future__ import annotations

import math
import warnings

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.distribution.ranks import quantile

MOST = 1.5  # times the contamination: real tables have a few outliers of their own
CLASS_FLOOR = 0.1  # the share of a class that is kept in any case


class ContaminationWarning(UserWarning):
    """More rows look like outliers than the stated contamination allows."""


def allowance(contamination: float, samples: Samples, multiple: float = MOST) -> float:
    """The weight that may be removed. It covers one row, and never over half, so that ε + δ < 1."""
    share = min(multiple * contamination + 1 / samples.size, 0.5) if contamination else 0.0
    return share * samples.total


def affordable(removed: Mask, scores: Array, weights: Array, budget: float) -> Mask:
    """Cut a removal down to its farthest rows that the budget covers. Equal rows go or stay together."""
    if weights @ removed <= budget and budget > 0:
        return removed
    rows = np.flatnonzero(removed)
    rows = rows[np.argsort(-scores[rows])]
    over = rows[np.cumsum(weights[rows]) >= budget * (1 + 1e-9)]
    return removed & (scores > scores[over[0]] * (1 + 1e-9)) if len(over) else removed


def class_survivors(scores: Array, weights: Array, labels: Array) -> Mask:
    """The least outlying rows of each class, so that no class is removed altogether."""
    survivors = np.zeros(len(scores), bool)
    for label in np.unique(labels[(scores > 1) & (weights > 0)]):
        own = labels == label
        survivors |= own & (scores <= quantile(scores[own], weights[own], CLASS_FLOOR))
    return survivors


def warn_if_exceeded(share: float, contamination: float, size: float) -> None:
    """Warn if this share of outliers is more than chance and a table's own few can add to the contamination."""
    if contamination and share > 1.15 * contamination + 2 * math.sqrt(contamination * (1 - contamination) / size):
        enough = min(0.49, math.ceil(105 * share) / 100)
        warnings.warn(
            f"{share:.0%} of the rows look like errors, more than contamination={contamination:g} allows: they lie far "
            "from the others, and nothing else in them explains it. If they are real, vouch for them with keep; if "
            f"they are errors, use contamination={enough:g}.",
            ContaminationWarning,
            stacklevel=6,
        )
