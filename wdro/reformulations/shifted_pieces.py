"""Order 2 or ∞, no support: moving a row raises each piece by the same amount, whichever the row.

sup_δ a · δ − λ ‖δ‖² = ‖a‖_*² / 4λ        sup { a · δ : ‖δ‖ ≤ r } = r ‖a‖_*
"""

from __future__ import annotations

from dataclasses import replace

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.losses.loss import Term
from wdro.reformulations.base import AffineInRadius, Program, Radius, rewritten
from wdro.reformulations.pieces import Budget, blocks, has_pieces
from wdro.reformulations.responses import ByResponses


class ShiftedPieces(ByResponses, AffineInRadius):
    name = "shifted pieces"
    identity = "each linear piece of the loss rises by what the best move along its slope would gain"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        return ball.order > 1 and ball.support is None and has_pieces(loss, ball)

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        budget = Budget(ball, radius)
        terms = [shifted(block, ball, budget) for block in blocks(loss, ball)]
        return Program(rewritten(loss, ball, terms, budget.cost), budget.constraints, budget.price)


def shifted(block: Term, ball: WassersteinBall, budget: Budget) -> Term:
    return replace(block, offset=block.offset + budget.gain(ball.metric.rates(block.slope, block.columns)))
