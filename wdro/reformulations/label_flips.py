"""Order 1, no support, a label that flips at cost κ:

    sup_Q E_Q ℓ = min { λ r + E_P max(ℓ(x, y), ℓ(x, −y) − λ κ) : λ ≥ Lip(ℓ) }

(Shafieezadeh-Abadeh, Kuhn and Mohajerin Esfahani, 2019). A flip negates the lifted row.
"""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.lipschitz import lipschitz_expression, steepest_move
from wdro.losses import Loss
from wdro.losses.joining import joined, pieces_of, piecewise_linear
from wdro.losses.loss import Term
from wdro.losses.outer import Max, Softplus
from wdro.reformulations.base import AffineInRadius, Minimize, Program, Radius
from wdro.reformulations.plans import Plan


class LabelFlips(AffineInRadius):
    name = "label flips"
    identity = "each row takes its worse label, less the price of a flip; that price covers the Lipschitz constant"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        known = piecewise_linear(loss.terms) or [type(term.outer) for term in loss.terms] == [Softplus]
        return ball.order == 1 and ball.support is None and ball.flip_cost < math.inf and known

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        price = cp.Variable(nonneg=True)
        term, fee = loss.terms[0] if len(loss.terms) == 1 else joined(loss.terms), ball.flip_cost * price
        if isinstance(term.outer, Softplus):  # softplus(−u) = softplus(u) − u
            gain = Term(Max(np.array([[1.0], [0.0]])), -term.outer.weight * term.slope, cp.hstack([-fee]), term.columns)
            terms: tuple[Term, ...] = (term, gain)
        else:
            pieces = pieces_of(term)
            flipped = pieces[pieces.any(axis=1)]  # a constant piece gains nothing from a flip
            slope = cp.vstack([pieces @ term.slope, -flipped @ term.slope])
            offset = cp.hstack([pieces @ term.offset, flipped @ term.offset - fee])
            terms = (Term(Max(np.eye(offset.size)), slope, offset, term.columns),)
        surrogate = replace(loss, terms=terms, free=loss.free + radius * price)
        return Program(surrogate, [lipschitz_expression(loss, ball.metric) <= price], price)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        """Flip the rows that gain most for the cost, while they beat the steepest ray."""
        still = Plan.still(loss.lift(ball.center))
        slope, direction = steepest_move(loss, ball.metric)
        rates = (loss.on_lifted(-still.points) - loss.on_lifted(still.points)) / ball.flip_cost
        ranking, costs = np.argsort(-rates), ball.flip_cost * still.weights
        spent_before = (np.cumsum(costs[ranking]) - costs[ranking])[np.argsort(ranking)]
        shares = np.clip((ball.size - spent_before) / costs, 0, 1) * (rates > slope)
        left = ball.size - costs[rates > slope].sum()
        return still.divided(-still.points, shares).along_ray(loss, direction, slope, left)
