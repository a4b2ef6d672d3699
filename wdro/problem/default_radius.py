"""The radius that is best for new rows, in closed form from the rows' second moments.

A radius r adds about r ‖a‖_* to a score a · z + b. Each score gets a pilot slope, from a ridge regression with γ
effective coefficients and residuals of deviation σ. The radius is the largest that meets two limits for every score:

- It adds no more than the optimism of the fit (Akaike): r ‖a‖_* ≤ σ γ / n.
- It pulls the slope no harder than the ridge penalty that the rows support. Where the features explain nothing, this
  is the √(d / n) of the profile function of Blanchet, Kang and Murthy (2019); the more they explain, the less it is.

docs/radius.md gives the reasons and the measurements.
"""

from __future__ import annotations

import math

import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.problem.ridge import variances
from wdro.problem.scores import Score, scores, two_decisions


def default_radius(loss: Loss, ball: WassersteinBall) -> float:
    """The radius for the least expected loss on new rows, before it is capped at τ."""
    return sampling_radius(loss, ball) + perturbation_radius(loss, ball)


def sampling_radius(loss: Loss, ball: WassersteinBall) -> float:
    """The part that guards against sampling error. It is zero if no score both varies and moves."""
    balance = _balance(loss, ball) if ball.order == 1 and not loss.has_constant_slopes else 1.0
    smooth = any(term.outer.bend > 0 for term in loss.terms)
    radius = min((_limit(score, balance, smooth) for score in scores(loss, ball)), default=math.inf)
    return radius if radius < math.inf else 0.0


def perturbation_radius(loss: Loss, ball: WassersteinBall) -> float:
    """The cost in the ball's metric of the stated perturbation, shared among the columns as their spread is."""
    if not ball.filtered.perturbation:
        return 0.0
    reach, read = ball.metric.reach, np.zeros(loss.dim, bool)
    for term in loss.terms:
        read[term.columns] = reach[term.columns] > 0
    if not read.any():
        return 0.0
    spread = variances(ball.center)[read]
    return ball.filtered.perturbation * math.sqrt(
        np.average(reach[read] ** -2.0, weights=spread if spread.any() else None)
    )


def _limit(score: Score, balance: float, smooth: bool) -> float:
    """The largest radius that meets both limits for one score."""
    if (pilot := score.pilot) is None:
        return math.inf
    ball, fit, move = score.ball, pilot.fit, score.steepest_move(pilot.slope)
    optimism, rise = fit.freedom / ball.center.size, move @ pilot.slope
    by_optimism = optimism * fit.noise / rise if rise > 0 else math.inf
    by_ridge = balance * fit.weight_for(-move @ pilot.directions)
    # A logistic loss's slope is the residual of a label 0 or 1, and a hinge's deviates about twice as much.
    steepness = fit.noise / (2 if smooth else 1) if score.labelled else 1.0
    # Flipping a share of the labels shrinks a fit by twice that share.
    return float(min(steepness * min(by_optimism, by_ridge), optimism * ball.flip_cost / 2))


def _balance(loss: Loss, ball: WassersteinBall) -> float:
    """The deviation of the loss's slope at the optimum, over its largest size, which a ball of order 1 prices.

    A loss that rises at the rates u and v on the two sides of its best intercept or threshold has the slope u on a
    share v / (u + v) of the rows. That gives √(u v) / max(u, v): a third for the 0.9 quantile, and 0.23 for a 5% CVaR.
    """
    first, second = two_decisions(loss)
    in_slopes = {variable.id for term in loss.terms for variable in term.slope.variables()}
    in_offsets = {variable.id for term in loss.terms for variable in term.offset.variables()}
    second = {**first, **{key: second[key] for key in in_offsets - in_slopes or in_slopes}}
    trend = float(evaluate(loss.free, second) - evaluate(loss.free, first)) if loss.free.is_affine() else 0.0
    up, down = trend, -trend
    for term in loss.terms:
        if (gradients := term.outer.asymptotes) is None:
            return 1.0
        slope, offset = (evaluate(part, second) - evaluate(part, first) for part in (term.slope, term.offset))
        rates = gradients @ (slope @ ball.center.mean[term.columns] + offset)
        up, down = up + rates.max(), down - rates.min()
    return math.sqrt(min(up, down) / max(up, down)) if min(up, down) > 0 else 1.0
