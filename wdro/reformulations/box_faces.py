"""Order 1, norm 1, a box: a cell either stays or goes all the way to a face, whichever the row.

    sup { a · δ − λ ‖δ‖₁ : l ≤ z + δ ≤ u } = (a − λ)₊ · (u − z) + (−a − λ)₊ · (z − l)

The multipliers of the faces are shared by all the rows, so the result is piecewise linear in z again.
"""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp
import numpy as np

from wdro.ambiguity import Box, WassersteinBall
from wdro.checks import Array
from wdro.losses import Loss
from wdro.reformulations.base import Minimize, Program, rewritten
from wdro.reformulations.pieces import IF_IDLE, Budget, blocks, has_pieces
from wdro.reformulations.plans import Plan
from wdro.reformulations.responses import ByResponses
from wdro.reformulations.row_multipliers import RowMultipliers


class BoxFaces(ByResponses):
    name = "box faces"
    identity = "each cell stays or moves to a face of the box, at multipliers that all the rows share"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        if not isinstance(ball.support, Box) or ball.metric.coupling is not None:
            return False
        lower, upper = ball.support.bounds(np.arange(loss.dim - 1))
        symmetric = not loss.labelled or np.array_equal(np.isinf(lower), np.isinf(upper))
        return ball.order == ball.metric.norm == 1 and symmetric and has_pieces(loss, ball)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        return RowMultipliers().worst_case(loss, ball, minimize)

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        return f"{IF_IDLE}the " * ball.center.in_memory + super().method(loss, ball)

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        assert isinstance(ball.support, Box)
        budget, terms = Budget(ball), []
        for block in blocks(loss, ball):
            faces, limits = (
                _labelled_faces(ball.support, loss.dim) if loss.labelled else ball.support.faces(block.columns)
            )
            slope, offset = block.slope, block.offset
            if len(faces):
                pressure = cp.Variable((offset.size, len(faces)), nonneg=True)
                slope, offset = slope - pressure @ faces, offset + pressure @ limits
            budget.gain(ball.metric.rates(slope, block.columns))
            terms.append(replace(block, slope=slope, offset=offset))
        return Program(rewritten(loss, ball, terms, budget.cost), budget.constraints, budget.price)


def _labelled_faces(box: Box, dim: int) -> tuple[Array, Array]:
    """On lifted rows (y·x, y), a column with two bounds obeys |y·x − y·middle| ≤ half its range, for either label."""
    lower, upper = box.bounds(np.arange(dim - 1))
    bounded = np.flatnonzero(np.isfinite(lower))
    faces = np.eye(dim)[bounded]
    faces[:, -1] = -(lower[bounded] + upper[bounded]) / 2
    return np.vstack([faces, -faces]), np.tile(upper[bounded] - lower[bounded], 2) / 2
