"""Many rows in a box, or with many pieces, at any order and norm: let the adversary answer one decision after another.

Each answer is a distribution, whose expected loss less λ times its cost is linear in the decision and in λ. The
largest of these cuts bounds the optimum from below, and each answer bounds it from above. Memory grows only with
the rows themselves, where the dual has a multiplier for each row, piece and column.
"""

from __future__ import annotations

import math
import time
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.ambiguity import Box, WassersteinBall
from wdro.checks import Array, Rows
from wdro.errors import SolverError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate, shaped
from wdro.losses.loss import Term
from wdro.reformulations.base import Minimize, Optimum, Program, Reformulation, rewritten
from wdro.reformulations.box_faces import BoxFaces
from wdro.reformulations.pieces import IF_IDLE, Budget, baseline, blocks, has_pieces, moves_by_column
from wdro.reformulations.responses import Adversary, ByResponses
from wdro.reformulations.row_multipliers import MAX_FORCES, RowMultipliers, forces
from wdro.reformulations.shifted_pieces import ShiftedPieces

MANY_FORCES = 10_000
MANY_PIECES = 8
FEW_DECISIONS = 30  # the number of rounds grows faster than that of the variables
GROUPS = 8  # of rows, each with cuts of its own
TOLERANCE = 3e-8
ROUNDS = 1000
STEP = 0.4


class CuttingPlanes(ByResponses):
    name = "best responses"
    identity = "each row makes its best move within the support, at a price per unit of distance"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        if not (has_pieces(loss, ball) and moves_by_column(loss, ball)):
            return False
        count, decisions = forces(loss, ball), sum(variable.size for variable in loss.variables())
        if isinstance(_dual(loss, ball), RowMultipliers):
            return count > (MANY_FORCES if decisions <= 2 * FEW_DECISIONS else MAX_FORCES)
        pieces = max(block.offset.size for block in blocks(loss, ball))
        return pieces > MANY_PIECES and count > MANY_FORCES and decisions <= FEW_DECISIONS

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        return _dual(loss, ball).build(loss, ball)

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        pieces = sum(block.offset.size for block in blocks(loss, ball))
        first = IF_IDLE * (ball.support is not None)
        return f"{first}cutting planes, from each row's best move on {pieces} linear pieces, until the bounds meet"

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        master, best, upper, lower = _Master(loss, ball), dict[int, Any](), math.inf, -math.inf
        for _ in range(ROUNDS):
            try:
                solved = minimize(master.program())
            except SolverError:
                if not best or time.monotonic() < minimize.deadline:
                    raise
                return Optimum(best, upper, upper - lower, None, exact=False)
            lower, price = solved.objective - solved.gap, master.price(solved.values)
            if upper - lower <= TOLERANCE * max(min(abs(lower), abs(lower - master.base.sum())), master.size):
                return Optimum(best | solved.duals, upper, max(upper - lower, 0.0), price)
            if solved.cut_short and best:
                return Optimum(best | solved.duals, upper, upper - lower, None, exact=False)
            # The master's answers swing widely, so the adversary is asked about a point nearer the best one yet.
            share = STEP if best and not solved.integral else 1.0
            point = {key: share * value + (1 - share) * best.get(key, value) for key, value in solved.primal.items()}
            if (value := master.cut(point)) < upper:
                best, upper = point, value
        raise SolverError(f"the cutting planes left the optimum between {lower:.8g} and {upper:.8g}")


def _dual(loss: Loss, ball: WassersteinBall) -> Reformulation:
    """The one program that the cutting planes stand in for."""
    return next((dual for dual in (ShiftedPieces(), BoxFaces()) if dual.applies(loss, ball)), RowMultipliers())


class _Master:
    """The cuts so far, for each block of the loss and each group of rows."""

    def __init__(self, loss: Loss, ball: WassersteinBall) -> None:
        self._loss, self._ball, self._blocks = loss, ball, blocks(loss, ball)
        self._rows = loss.lift(ball.center).dense()
        self._groups = np.arange(len(self._rows)) * GROUPS // len(self._rows)
        self._budget, self._level = Budget(ball), cp.Variable((len(self._blocks), GROUPS))
        shares = ball.center.probabilities
        self.base = np.array(
            [np.bincount(self._groups, shares * baseline(b, self._rows), GROUPS) for b in self._blocks]
        )
        self._cuts: list[list[Array]] = [[] for _ in self._blocks]
        self._last_price, self._marginal, self.size = 0.0, 0.0, 0.0
        for index, block in enumerate(self._blocks):
            for piece in range(block.offset.size):
                self._add(index, self._rows, np.full(len(self._rows), piece), np.zeros(len(self._rows)))
            if ball.order == 1:  # λ has to cover the slope along every direction that the box leaves open
                up, down = (np.isinf(self._room(block, sign)) * 1.0 for sign in (1, -1))
                slope = ball.metric.rates(block.slope, block.columns)
                self._budget.gain(cp.maximum(slope @ np.diag(up), -slope @ np.diag(down), 0))

    def program(self) -> Program:
        constraints = list(self._budget.constraints)
        for index, (block, cuts) in enumerate(zip(self._blocks, self._cuts, strict=True)):
            table = block.coefficients()
            terms = cp.hstack([shaped(table, table.size), -self._budget.cost])
            constraints.append(
                np.vstack(cuts) @ terms <= (self._level + self.base)[index][np.tile(np.arange(GROUPS), len(cuts))]
            )
        return Program(
            rewritten(self._loss, self._ball, extra=cp.sum(self._level + self.base) + self._budget.cost), constraints
        )

    def price(self, values: dict[int, Any]) -> float:
        return self._marginal if self._ball.order == math.inf else float(evaluate(self._budget.price, values))

    def cut(self, values: dict[int, Any]) -> float:
        """Add the answer to a decision, and bound its worst case. Raises λ in `values` where it must."""
        ball, frozen = self._ball, self._loss.at(values)
        adversary, budget, price = Adversary(blocks(frozen, ball), self._rows, ball), ball.size**ball.order, 0.0
        if ball.order < math.inf:
            lowest = self._last_price / 4 or adversary.steepest * ball.size / budget / ball.order
            slope = adversary.open_ray()[0] * (1 + 1e-10) if ball.order == 1 else 0.0
            price = self._last_price = max(float(evaluate(self._budget.cost, values)) / budget, lowest, slope, 1e-300)
            values[self._budget.cost.id] = np.array(price * budget)
        response = adversary.respond(price)
        for index, (pieces, costs) in enumerate(zip(response.pieces, response.costs, strict=True)):
            self._add(index, response.points, pieces, costs / budget if price else costs)
        if not price:
            wider = Adversary(blocks(frozen, ball), self._rows, ball.but(radius=ball.size * (1 + 1e-6))).respond(0)
            self._marginal = (wider.gain - response.gain) / (1e-6 * ball.size)
        self.size = response.gain + (price and price * (budget - response.cost))
        return float(ball.center.probabilities @ frozen.on_lifted(self._rows)) + self.size

    def _add(self, index: int, points: Array, pieces: Rows, costs: Array) -> None:
        block, share = self._blocks[index], self._ball.center.probabilities
        cells, count = self._groups * block.offset.size + pieces, GROUPS * block.offset.size
        moments = [np.bincount(cells, share * column, count) for column in (*block.select(points).T, 1.0)]
        spent = np.bincount(self._groups, share * costs, GROUPS)
        self._cuts[index].append(np.column_stack([np.column_stack(moments).reshape(GROUPS, -1), spent]))

    def _room(self, block: Term, sign: int) -> Array:
        assert isinstance(self._ball.support, Box)
        columns = self._ball.metric.coordinates(block.columns)
        return self._ball.support.room(np.zeros(len(columns)), columns, np.full(len(columns), sign))
