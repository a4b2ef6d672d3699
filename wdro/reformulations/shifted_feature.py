"""Order ∞, no support, one smooth term of one feature u = a · z + b: every row's feature shifts by r ‖a‖_*.

The logistic loss rises with u, so it takes u + r ‖a‖_*. Huber and squared losses are even, and take |u| + r ‖a‖_*.
"""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.losses.outer import Huber, Softplus
from wdro.reformulations.base import AffineInRadius, Minimize, Program, Radius, movable, rewritten
from wdro.reformulations.least_squares import uphill
from wdro.reformulations.pieces import Budget
from wdro.reformulations.plans import Plan


class ShiftedFeature(AffineInRadius):
    name = "shifted feature"
    identity = "every row's residual or margin worsens by the radius times the dual norm of the slope"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        smooth = [isinstance(term.outer, Huber | Softplus) for term in movable(loss, ball)] == [True]
        return ball.order == ball.flip_cost == math.inf and ball.support is None and smooth

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        (term,), budget = movable(loss, ball), Budget(ball, radius)
        shift = budget.gain(ball.metric.rates(term.slope, term.columns))
        if isinstance(term.outer, Softplus):
            shifted = rewritten(loss, ball, [replace(term, offset=term.offset + shift)])
            return Program(shifted, budget.constraints, budget.price)
        worst = cp.Variable((1, len(ball.center)))
        cover = cp.abs(term.feature_expression(ball.center.values)) + shift[0] <= worst
        mean = ball.center.probabilities @ term.outer.conic(worst)
        return Program(rewritten(loss, ball, extra=mean), [cover, *budget.constraints], budget.price)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        (term,), still = movable(loss, ball), Plan.still(loss.lift(ball.center))
        rising = isinstance(term.outer, Softplus) | (term.features(still.points)[0] >= 0)
        return still.moved(ball.size * np.outer(np.where(rising, 1, -1), uphill(term, ball)))
