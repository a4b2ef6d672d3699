"""A support that stops few moves, or none: solve without it, and then show that it would have changed nothing.

Leaving the support out can only raise the worst case. If the adversary has room for its best moves against every
decision near the one found, the two worst cases agree around it, and by convexity it is optimal for both.

    order 1   the rows strictly on each steepest piece have room, between them, to spend the radius along its slope
    order 2   each row has room for a move of r ‖a‖_* / price along the slope a of each of its largest pieces
    order ∞   the same, for a move of r

Above order 1, the rows that lack the room get multipliers of their own, and the others still merge. With integer
decisions, agreement around a point shows nothing.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.lipschitz import ascent
from wdro.checks import Array, Mask
from wdro.errors import SolverError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate, generic_values
from wdro.reformulations.base import Minimize, Optimum, Program, Reformulation, rewritten
from wdro.reformulations.box_faces import BoxFaces, has_known_slopes
from wdro.reformulations.cutting_planes import CuttingPlanes
from wdro.reformulations.lipschitz_penalty import LipschitzPenalty
from wdro.reformulations.pieces import Budget, blocks, clearance, glimpse, is_roomy
from wdro.reformulations.row_means import term_mean
from wdro.reformulations.row_multipliers import MAX_FORCES, RowMultipliers, forces, multipliers
from wdro.reformulations.shifted_pieces import ShiftedPieces, shifted

SPARE = 1.01  # the room that is asked for, over the room that is needed
AMPLE = 1.08  # the same, in choosing rows for a solve whose answer will differ
ROUNDS = 4


def without_idle_support(dual: Reformulation, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum | None:
    """The optimum that `dual` would find for continuous decisions, or None where there is no shorter way to it."""
    if ball.support is None or not isinstance(dual, BoxFaces | CuttingPlanes | RowMultipliers):
        return None
    if not ball.center.in_memory or (
        isinstance(dual, BoxFaces) and (has_known_slopes(loss) or not is_roomy(loss, ball))
    ):
        return None
    try:
        if ball.order > 1:
            return _by_rounds(dual, loss, ball, minimize)
        optimum = LipschitzPenalty().optimize(loss, ball.but(support=None), minimize)
        return optimum if _Moves(loss, ball, optimum).can_spend_radius() else None
    except SolverError:
        return None


def _by_rounds(dual: Reformulation, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum | None:
    if isinstance(dual, CuttingPlanes) and dual.applies(loss, ball.but(support=None)):
        return None  # it would take as long without the support
    programs = _Programs(loss, ball)
    optimum, pieces = programs.without_support(minimize), np.array([block.offset.size for block in programs.blocks])
    held, pairs = np.zeros((len(pieces), len(ball.center)), dtype=bool), len(ball.center) * pieces.sum()
    if isinstance(dual, CuttingPlanes):  # the pairs of a row and a piece whose multipliers cost less than `dual`
        affordable = max(300, pairs / 1000)
    else:
        affordable = pairs * min(1 / 3, MAX_FORCES / forces(loss, ball))
    for count in range(ROUNDS + 1):
        if not (moves := _Moves(loss, ball, optimum)).are_known():
            break
        if not (moves.cramped(SPARE) & ~held).any():
            return optimum
        held |= moves.cramped(AMPLE + count / 4)
        if count == ROUNDS or pieces @ held.sum(axis=1) > affordable:
            break
        optimum = programs.holding(held, minimize)
    return None


class _Programs:
    """Above order 1. They share their helper variables, so that each can start from the solution of the last."""

    def __init__(self, loss: Loss, ball: WassersteinBall) -> None:
        self._loss, self._ball, self._budget, self.blocks = loss, ball, Budget(ball), blocks(loss, ball)
        self._shifted = [shifted(block, ball, self._budget) for block in self.blocks]

    def without_support(self, minimize: Minimize) -> Optimum:
        loss, free, budget = self._loss, self._ball.but(support=None), self._budget
        if CuttingPlanes().applies(loss, free):
            return CuttingPlanes().optimize(loss, free, minimize)
        if len(blocks(loss, free)) > len(self.blocks):  # only the support joins them
            return ShiftedPieces().optimize(loss, free, minimize)
        program = Program(rewritten(loss, free, self._shifted, budget.cost), budget.constraints, budget.price)
        return program.optimum(minimize(program))

    def holding(self, held: Mask, minimize: Minimize) -> Optimum:
        """In each block, row multipliers for the rows that the support holds back, and shifted pieces for the rest."""
        loss, ball, budget = self._loss, self._ball, copy.copy(self._budget)
        budget.constraints, means, shares = list(budget.constraints), [budget.cost], ball.center.probabilities
        lifted = loss.lift(ball.center)
        for block, term, near in zip(self.blocks, self._shifted, held, strict=True):
            if near.any():
                rows = multipliers(block, loss, ball, budget, ball.center.take(near))
                means.append(shares[near].sum() * rows.mean)
                budget.constraints.append(rows.cover)
            if not near.all():
                means.append(shares[~near].sum() * term_mean(term, lifted.take(~near)))
        program = Program(rewritten(loss, ball, extra=cp.sum(means)), budget.constraints, budget.price)
        return program.optimum(minimize(program))


class _Moves:
    """The adversary's best moves, if there were no support, against the decisions around an optimum."""

    def __init__(self, loss: Loss, ball: WassersteinBall, optimum: Optimum) -> None:
        self._loss, self._ball, self._optimum = loss, ball, optimum
        self._rows, parts = loss.lift(ball.center), blocks(loss, ball)
        self._blocks = Loss(tuple(parts), loss.dim).at(optimum.values).terms
        self._slopes = [ball.metric.rates(evaluate(block.slope, {}), block.columns) for block in self._blocks]
        self._lengths = [np.linalg.norm(slopes, ball.metric.dual, axis=1) for slopes in self._slopes]
        self._steepest = max(lengths.max() for lengths in self._lengths)
        margin = sum(np.ptp(block.features(glimpse(self._rows)), axis=0).mean() for block in self._blocks)
        # Pieces within `_tie` of each other may be in either order at the exact optimum, and slopes off by `_doubt`.
        self._tie = 1e-6 * (margin + ball.size * self._steepest) + 1e3 * optimum.gap
        self._doubt = 1e-3 * self._steepest + 10 * self._tie / ball.size
        elsewhere = generic_values(part.slope for part in parts)
        self._varying = [
            ball.metric.rates(evaluate(part.slope, elsewhere), part.columns) != slopes
            for part, slopes in zip(parts, self._slopes, strict=True)
        ]

    def can_spend_radius(self) -> bool:
        """At order 1."""
        steep = [lengths >= self._steepest - self._doubt for lengths in self._lengths]
        spent = [np.where(each, 0.0, np.inf) for each in steep]
        for place, rows in self._rows.blocks():
            for index, block in enumerate(self._blocks):
                leading = _leading(block.features(rows), self._tie)
                alone = leading & (leading.sum(axis=0) == 1) & (spent[index] <= SPARE * self._ball.size)[:, None]
                for piece, chosen, room in self._rooms(index, rows, alone):
                    spent[index][piece] += self._rows.probabilities[place][chosen] @ room
            if all((each > SPARE * self._ball.size).all() for each in spent):
                return True
        return False

    def are_known(self) -> bool:
        """At order 2, a price near zero says little of how far the rows go."""
        return self._ball.order == math.inf or self._least_price() > self._doubt

    def cramped(self, factor: float) -> Mask:
        """Above order 1, the rows that lack room, in each block, for `factor` times their moves."""
        radius, found = self._ball.size, np.zeros((len(self._blocks), len(self._rows)), dtype=bool)
        band = self._tie + (factor - SPARE) * radius * self._steepest
        for index, (block, lengths) in enumerate(zip(self._blocks, self._lengths, strict=True)):
            gains, needed = radius * lengths, np.full(len(lengths), factor * radius)
            if self._ball.order == 2:
                gains = gains * lengths / (2 * self._price())
                needed *= (lengths + self._doubt * self._varying[index].any(axis=1)) / self._least_price()
            for place, rows in self._rows.blocks():
                leading = _leading(block.features(rows) + gains[:, None], band + 0.01 * gains.max())
                for piece, chosen, room in self._rooms(index, rows, leading):
                    found[index, place][chosen] |= room < needed[piece]
        return found

    def _price(self) -> float:
        return max(self._optimum.price or 0.0, 0.0)

    def _least_price(self) -> float:
        return self._price() - 10 * math.sqrt(self._optimum.gap * self._price() / self._ball.size)

    def _rooms(self, index: int, rows: Array, taking: Mask) -> Iterator[tuple[int, Mask, Array]]:
        """For each piece of a block, the rows that take it, and how far each can move up its slope."""
        block = self._blocks[index]
        for piece in np.flatnonzero(taking.any(axis=1)).tolist():
            doubt = self._doubt * self._varying[index][piece]
            way, sway = _ways_up(self._slopes[index][piece], doubt, self._ball.metric.norm)
            chosen = block.select(rows)[taking[piece]]
            yield piece, taking[piece], clearance(self._loss, self._ball, chosen, block.columns, way, sway)


def _leading(values: Array, band: float) -> Mask:
    return np.asarray(values >= values.max(axis=0) - band)


def _ways_up(slope: Array, doubt: Array, norm: float) -> tuple[Array, Array]:
    """Every slope within `doubt` of this one has a steepest move `way` + `sway` · v, for some ‖v‖ ≤ 1."""
    size, way = np.abs(slope), ascent(slope, norm)
    if not doubt.any():
        return way, doubt
    if norm == math.inf:
        return way * (size >= doubt), (size < doubt).astype(float)
    if norm == 1:
        rivals = size + doubt >= (size - doubt).max()
        return (way, 0 * way) if rivals.sum() == 1 and size.max() > doubt.max() else (0 * way, 1.0 * rivals)
    live, length = size + doubt > 0, np.linalg.norm(slope)
    return (way, live * 2 * doubt.max() / length) if length > 2 * doubt.max() else (0 * way, live.astype(float))
