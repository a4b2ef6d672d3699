"""What the rows say of the true probability that a chance constraint fails."""

from __future__ import annotations

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from wdro.certificates import observations
from wdro.certificates.band import Band, ranks_for
from wdro.certificates.failures import Failures
from wdro.certificates.observations import Draw
from wdro.certificates.sharp import fitted_numbers
from wdro.certificates.terms import missing_share
from wdro.filtering import Filtered
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term

NEGLECTED = 1e-4  # The chance that `necessary` shuts out a decision that truly meets the constraint.
MOST_ROWS = 100_000


def failures(part: Term, failing: float, data: Filtered) -> Failures:
    """The clean sample's failures, if the share `failing` of the kept rows fails, and all the rows that they lack."""
    source, size = data.source, observations(data.source)
    share = min(1.0, failing * (1 - data.removed_share) + missing_share(data))
    is_threshold = part.offset.size == 1 and not part.slope.variables()
    return Failures(share, size, fitted_numbers(part), is_threshold, is_counted=size == source.total)


def necessary(parts: Sequence[Term], risk: float, data: Filtered) -> list[cp.Constraint]:
    """Linear constraints that a decision meets if it truly fails with a probability of at most `risk`.

    A condition on a fixed score must hold at the least that the score's (1 − risk)-quantile can be. Other conditions
    give none.
    """
    fixed = [part for part in parts if not part.slope.variables() and not part.slope.parameters()]
    if data.perturbation or not fixed:
        return []
    draw = Draw.of(data.source, observations(data.source), MOST_ROWS)
    bad = draw.share(data.contamination)
    ranks = ranks_for(draw.size, bad, NEGLECTED / sum(part.offset.size for part in fixed))
    constraints = []
    for part in fixed:
        scores = evaluate(part.slope, {}) @ part.select(draw.rows).T
        least = np.array([Band.of(score, ranks, bad).quantile(1 - risk)[0] for score in scores])
        if len(known := np.flatnonzero(np.isfinite(least))):
            constraints.append(part.offset[known] + least[known] <= 0)
    return constraints
