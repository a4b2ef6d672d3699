"""Nothing can move: sup_Q E_Q ℓ = E_P ℓ."""

from __future__ import annotations

import math

import cvxpy as cp

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.reformulations.base import Minimize, Program, Reformulation, movable
from wdro.reformulations.plans import Plan


class SampleAverage(Reformulation):
    name = "sample average"
    identity = "nothing that the loss reads can move, so the worst case is the mean loss"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        return ball.radius == 0 or not (movable(loss, ball) or (loss.terms and ball.flip_cost < math.inf))

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        return Program(loss, price=None if ball.radius == 0 else cp.Constant(0.0))

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        return Plan.still(loss.lift(ball.center))
