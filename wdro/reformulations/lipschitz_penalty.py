"""Order 1, no support, a convex Lipschitz loss: sup_Q E_Q ℓ = E_P ℓ + r Lip(ℓ).

The adversary moves mass along the steepest ray of the loss. A box that leaves that ray open changes nothing.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wdro.ambiguity import Box, WassersteinBall
from wdro.ambiguity.lipschitz import check_size, lipschitz_expression, steepest_move
from wdro.losses import Loss
from wdro.reformulations.base import AffineInRadius, Minimize, Program, Radius
from wdro.reformulations.plans import Plan


class LipschitzPenalty(AffineInRadius):
    name = "Lipschitz penalty"
    identity = "the worst case is the mean loss plus the radius times the loss's Lipschitz constant"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        plain = ball.order == 1 and ball.flip_cost == math.inf and loss.is_lipschitz
        return plain and (ball.support is None or _leaves_ray_open(loss, ball))

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        check_size(loss, ball.metric)

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        constant = lipschitz_expression(loss, ball.metric)
        return Program(replace(loss, free=loss.free + radius * constant) if ball.size else loss, price=constant)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        slope, direction = steepest_move(loss, ball.metric)
        return Plan.still(loss.lift(ball.center)).along_ray(loss, direction, slope, ball.size)


def _leaves_ray_open(loss: Loss, ball: WassersteinBall) -> bool:
    if not isinstance(ball.support, Box) or loss.labelled or not loss.has_constant_slopes:
        return False
    if any(term.slope.parameters() for term in loss.terms):  # A new value could turn the ray toward a face.
        return False
    direction = steepest_move(loss, ball.metric)[1]
    room = ball.support.room(np.zeros(loss.dim), np.arange(loss.dim), direction)
    return bool(np.isinf(room[direction != 0]).all())
