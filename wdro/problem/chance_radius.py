"""The default radius of a chance constraint: the least at which it should hold on new rows, with high confidence.

At radius zero, a decision lets some k of the n rows fail, and is fitted to p more. Its true probability of failure is
then about Beta(k + p, n + 1 − k − p) (Campi and Garatti, 2011). If the upper quantile of that is e^t times the stated
risk, a margin of t deviations of the condition takes it back, under an exponential tail. The radius buys that margin.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from wdro.ambiguity import WassersteinBall
from wdro.checks import Array
from wdro.losses import Loss
from wdro.losses.expressions import evaluate, generic_values
from wdro.problem.default_radius import perturbation_radius, sampling_radius
from wdro.problem.scores import Score, scores

CONFIDENCE = 0.95
BEYOND_CVAR = 0.5  # The part of a tail that lies beyond its own mean, if it is flat. It is less if the tail falls off.


def chance_radius(conditions: Loss, ball: WassersteinBall, risk: float, exact: bool) -> float:
    """The radius, before it is capped at τ, for the conditions that no feature of a loss's one term is positive."""
    size, every = ball.center.size, list(scores(conditions, ball))
    fitted = _independent_directions(every)  # A CVaR averages many rows, and follows each about half as closely.
    failing = risk * size + fitted if exact else BEYOND_CVAR * risk * size + (1 + fitted) / 2
    likely = special.betaincinv(failing, size + 1 - failing, CONFIDENCE) if failing < size else 1.0
    margin = max(0.0, math.log(likely / risk))
    weight = risk ** (1 / ball.order)  # A ball need only move the rows that are nearest to failure.
    if exact and ball.order == 1:  # The exact form moves only the part of the tail that lies within the margin.
        margin += math.expm1(-margin)
    freedom = max(size - 1, 1)
    widest = max(map(_spread, every, _full_slopes(conditions))) * math.sqrt(size / special.chdtri(freedom, CONFIDENCE))
    return float(weight * (margin * widest + sampling_radius(conditions, ball)) + perturbation_radius(conditions, ball))


def _independent_directions(every: list[Score]) -> float:
    """How many uncorrelated numbers the decision fits: the participation ratio of their correlation matrix."""
    columns, rows = every[0].columns, every[0].ball.center
    free = np.any([score.free for score in every], axis=0)
    directions = np.vstack([np.eye(len(columns))[free], *(score.fixed for score in every if not score.free.any())])
    covariance = directions @ rows.covariance[np.ix_(columns, columns)] @ directions.T
    if not (varying := covariance.diagonal() > 0).any():
        return 1.0
    spread = np.sqrt(covariance.diagonal()[varying])
    return float(len(spread) ** 2 / np.square(covariance[np.ix_(varying, varying)] / spread / spread[:, None]).sum())


def _full_slopes(conditions: Loss) -> Array:
    """Each slope with every variable at one or at zero, whichever makes the entry larger."""
    slope = conditions.terms[0].slope
    values = generic_values([slope])
    none, full = (
        evaluate(slope, {**values, **{each.id: np.full(each.shape, level) for each in slope.variables()}})
        for level in (0.0, 1.0)
    )
    return np.where(np.abs(full) > np.abs(none), full, none)


def _spread(score: Score, full: Array) -> float:
    """The deviation of a score at a typical decision, per unit by which a move of cost one can raise it."""
    if (pilot := score.pilot) is None:
        return 0.0
    if score.fixed.any():
        slope, deviation, share = pilot.slope, pilot.fit.noise, 1.0
    else:  # The decision takes some of each column. A limit that is a number says how much can fit.
        rows, limit = score.ball.center, abs(score.offset or math.inf)
        mean, covariance = rows.mean[score.columns], rows.covariance[np.ix_(score.columns, score.columns)]
        slope = full / np.maximum(1, np.abs(full) * (np.abs(mean) + np.sqrt(covariance.diagonal())) / limit)
        share = 1 / max(1, min(abs(slope @ mean) / limit, np.count_nonzero(slope)))
        variance = share**2 * slope @ covariance @ slope + share * (1 - share) * slope**2 @ covariance.diagonal()
        deviation = math.sqrt(max(variance, 0))
    rise = score.steepest_move(slope) @ slope * share ** (1 / score.ball.metric.dual)
    return float(deviation / rise) if rise > 0 else 0.0
