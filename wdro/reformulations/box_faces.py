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
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.reformulations.base import AffineInRadius, Minimize, Program, Radius, rewritten
from wdro.reformulations.pieces import IF_IDLE, Budget, blocks, has_pieces
from wdro.reformulations.plans import Plan
from wdro.reformulations.responses import ByResponses
from wdro.reformulations.row_multipliers import RowMultipliers


class BoxFaces(ByResponses, AffineInRadius):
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
        return f"{IF_IDLE}the " * (ball.center.in_memory and not has_known_slopes(loss)) + super().method(loss, ball)

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        assert isinstance(ball.support, Box)
        budget, terms = Budget(ball, radius), []
        if has_known_slopes(loss):
            terms = _with_shared_pressures(blocks(loss, ball), ball.support, ball.metric.prices, budget)
            return Program(rewritten(loss, ball, terms, budget.cost), budget.constraints, budget.price)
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


def has_known_slopes(loss: Loss) -> bool:
    """Whether it is known beforehand which face each slope presses on. The dual is then as quick as that of no box."""
    return loss.has_constant_slopes and not loss.labelled and not any(t.slope.parameters() for t in loss.terms)


def _with_shared_pressures(parts: list[Term], box: Box, prices: Array, budget: Budget) -> list[Term]:
    """One multiplier serves every piece that has the same slope in the same column."""
    tables = [evaluate(part.slope, {}) for part in parts]
    places = np.concatenate([np.tile(part.columns, part.offset.size) for part in parts])
    pairs, which = np.unique([places, np.concatenate(tables, axis=None)], axis=1, return_inverse=True)
    columns, slopes = pairs[0].astype(np.intp), pairs[1]
    limits, rates = np.where(slopes > 0, *box.bounds(columns)[::-1]), np.abs(slopes) / prices[columns]
    stopped = np.isfinite(limits) & (rates > 0)
    budget.constraints.append(rates[~stopped].max(initial=0) <= budget.price)
    if not stopped.any():
        return parts
    pressure, terms, end = cp.Variable(stopped.sum(), nonneg=True), [], 0
    budget.constraints.append(rates[stopped] - pressure / prices[columns[stopped]] <= budget.price)
    signs, limits, entries = np.sign(slopes) * stopped, np.where(stopped, limits, 0), (np.cumsum(stopped) - 1) * stopped
    for part, table in zip(parts, tables, strict=True):
        own = which.ravel()[end : (end := end + table.size)].reshape(table.shape)
        relief = cp.multiply(signs[own], pressure[entries[own]])
        offset = part.offset + cp.sum(cp.multiply(limits[own], relief), axis=1)
        terms.append(replace(part, slope=table - relief, offset=offset))
    return terms


def _labelled_faces(box: Box, dim: int) -> tuple[Array, Array]:
    """On lifted rows (y·x, y), a column with two bounds obeys |y·x − y·middle| ≤ half its range, for either label."""
    lower, upper = box.bounds(np.arange(dim - 1))
    bounded = np.flatnonzero(np.isfinite(lower))
    faces = np.eye(dim)[bounded]
    faces[:, -1] = -(lower[bounded] + upper[bounded]) / 2
    return np.vstack([faces, -faces]), np.tile(upper[bounded] - lower[bounded], 2) / 2
