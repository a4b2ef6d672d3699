"""Order 1, norm 1, a box: a cell either stays or goes all the way to a face, whichever the row.

    sup { a · δ − λ ‖δ‖₁ : l ≤ z + δ ≤ u } = (a − λ)₊ · (u − z) + (−a − λ)₊ · (z − l)

The multipliers of the faces are shared by all the rows, so the result is piecewise linear in z again.
"""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp

from wdro.ambiguity import Box, WassersteinBall
from wdro.losses import Loss
from wdro.reformulations.base import Program, rewritten
from wdro.reformulations.pieces import Budget, blocks, has_pieces, moves_by_column
from wdro.reformulations.responses import ByResponses


class BoxFaces(ByResponses):
    name = "box faces"
    identity = "each cell stays or moves to a face of the box, at multipliers that all the rows share"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        boxed = isinstance(ball.support, Box) and moves_by_column(loss, ball)
        return ball.order == ball.metric.norm == 1 and boxed and has_pieces(loss, ball)

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        assert isinstance(ball.support, Box)
        budget, terms = Budget(ball), []
        for block in blocks(loss, ball):
            faces, limits = ball.support.faces(block.columns)
            slope, offset = block.slope, block.offset
            if len(faces):
                pressure = cp.Variable((offset.size, len(faces)), nonneg=True)
                slope, offset = slope - pressure @ faces, offset + pressure @ limits
            budget.gain(slope @ ball.metric.moves(block.columns))
            terms.append(replace(block, slope=slope, offset=offset))
        return Program(rewritten(loss, ball, terms, budget.cost), budget.constraints, budget.price)
