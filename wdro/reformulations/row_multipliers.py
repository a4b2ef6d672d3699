"""Any order, norm and support: each row and piece has a force f with which the support resists its move.

    sup_{z ∈ S} a · (z − Z) − λ ‖z − Z‖ᵖ = min_f  sup_{z ∈ S} f · (z − Z) + sup_δ (a − f) · δ − λ ‖δ‖ᵖ

The forces differ from row to row, so merging rows is not exact here.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.lipschitz import steepest_move
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate, shaped
from wdro.losses.loss import Term
from wdro.reformulations.base import Minimize, Program, rewritten
from wdro.reformulations.pieces import (
    IF_IDLE,
    Budget,
    baseline,
    blocks,
    clearance,
    has_pieces,
    is_roomy,
    moves_by_column,
)
from wdro.reformulations.plans import Plan
from wdro.reformulations.responses import ByResponses

MAX_FORCES = 2_000_000  # rows × pieces × columns


class RowMultipliers(ByResponses):
    name = "row multipliers"
    identity = "each row and each linear piece has its own multipliers for the support"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        return ball.support is not None and has_pieces(loss, ball)

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        """A roomy support may need few multipliers or none, which only a solve can tell."""
        if forces(loss, ball) > MAX_FORCES and not is_roomy(loss, ball):
            _check_size(loss, ball)

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        return f"{IF_IDLE}one conic program, in which the rows that it stops do not merge"

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        return _build(loss, ball)[0]

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        if moves_by_column(loss, ball):
            return super().worst_case(loss, ball, minimize)
        assert ball.support is not None
        free = super().worst_case(loss, ball.but(support=None), minimize)
        points = loss.lift(ball.center.with_values(free.points, free.weights)).values
        if not ball.support.breach(points[:, : loss.dim - loss.labelled]):
            return free
        still = Plan.still(loss.lift(ball.center))
        if ball.size * steepest_move(loss, ball.metric)[0] <= 1e-8 * still.weights @ np.abs(
            loss.on_lifted(still.points)
        ):
            return still  # the slopes are rounding errors, and so would be the moves read from the multipliers
        if ball.order == 1 and (plan := _along_steepest_ray(loss, ball, still)):
            return plan
        program, (rows,) = _build(loss, ball, traced=True)
        values = minimize(program).values
        masses, efforts = (evaluate(c.dual_variables[0], values) for c in (rows.cover, *rows.balance))
        return _recover(loss, ball, masses.reshape(-1, len(ball.center)), efforts)


def _along_steepest_ray(loss: Loss, ball: WassersteinBall, still: Plan) -> Plan | None:
    """At order 1, the rows that gain at the steepest rate spend the radius in proportion to their room, if they can."""
    (slope, direction), columns = steepest_move(loss, ball.metric), np.arange(loss.dim)
    way = np.linalg.lstsq(ball.metric.rates(np.eye(loss.dim), columns), direction, rcond=0)[0]
    room = np.minimum(clearance(loss, ball, still.points, columns, way, 0 * way), ball.size / still.weights.min())
    gains = loss.on_lifted(still.points + np.outer(room, direction)) - loss.on_lifted(still.points)
    room *= gains >= (1 - 1e-9) * slope * room
    total = still.weights @ room
    return still.moved(np.outer(room * ball.size / total, direction)) if total > ball.size else None


def forces(loss: Loss, ball: WassersteinBall) -> int:
    return len(ball.center) * sum(block.slope.size for block in blocks(loss, ball))


@dataclass(frozen=True)
class _Rows:
    """One block's share of the program. Entry j n + i of each constraint belongs to piece j and row i."""

    mean: cp.Expression
    cover: cp.Constraint  # its multipliers are the masses that take each piece
    balance: list[cp.Constraint]  # if it is `traced`, one whose multipliers are those masses times their moves


def _build(loss: Loss, ball: WassersteinBall, traced: bool = False) -> tuple[Program, list[_Rows]]:
    _check_size(loss, ball)
    budget = Budget(ball)
    parts = [multipliers(block, loss, ball, budget, ball.center, traced) for block in blocks(loss, ball)]
    constraints = [constraint for part in parts for constraint in (part.cover, *part.balance)] + budget.constraints
    total = budget.cost + cp.sum([part.mean for part in parts])
    return Program(rewritten(loss, ball, extra=total), constraints, budget.price), parts


def _check_size(loss: Loss, ball: WassersteinBall) -> None:
    if (count := forces(loss, ball)) > MAX_FORCES:
        raise UnsupportedError(
            f"this support needs a multiplier for each row, piece and column: {count:,}, over the limit of "
            f"{MAX_FORCES:,}. A Box with a diagonal metric has no such limit"
        )


def multipliers(
    block: Term, loss: Loss, ball: WassersteinBall, budget: Budget, center: Samples, traced: bool = False
) -> _Rows:
    """For the ball's center, or for some of its rows."""
    assert ball.support is not None
    rows, pieces = center.dense(), block.offset.size
    piece, row = np.divmod(np.arange(pieces * len(rows)), len(rows))
    held = block.columns[block.columns < loss.dim - loss.labelled]
    force, resisted = ball.support.resistance(rows[row], held)
    slope = block.slope[piece]
    if loss.labelled:
        slope, force = cp.multiply(rows[row, -1:], slope), force @ np.eye(len(held), loss.dim)
    unresisted = ball.metric.rates(slope - force, block.columns)
    net, worst = cp.Variable(unresisted.shape) if traced else unresisted, cp.Variable(len(rows))
    lifted = loss.lift(center).dense()
    unmoved, base = shaped(block.feature_expression(lifted), len(row)), baseline(block, lifted)
    cover = unmoved - base[row] + resisted + budget.gain(net) <= worst[row]
    return _Rows(center.probabilities @ (worst + base), cover, [unresisted == net] if traced else [])


def _recover(loss: Loss, ball: WassersteinBall, masses: Array, efforts: Array) -> Plan:
    rows, share, norm = ball.center.dense(), ball.center.probabilities, ball.metric.norm
    v = np.zeros((*masses.shape, loss.dim))
    v[..., ball.metric.coordinates(np.arange(loss.dim))] = efforts.reshape(*masses.shape, -1)
    real = masses > 1e-6 * share
    origins = np.nonzero(real)[1]
    weights = masses[real] * (share / (masses * real).sum(axis=0))[origins]
    moves = v[real] / (masses + 1e-8 * share)[real][:, None]  # a little short, so that the solver's noise stays inside
    lengths = np.linalg.norm(moves, norm, axis=1, keepdims=True)
    distance = lengths if ball.order == math.inf else (weights @ lengths**ball.order) ** (1 / ball.order)
    points = rows[origins] + ball.metric.displacement(moves / np.maximum(1, distance / ball.size))
    plan = Plan(loss.lift(ball.center.with_values(points, weights)).values, weights, origins)
    # Effort without mass is a vanishing mass that goes ever farther along an open direction of the support.
    idle = np.linalg.norm(v, norm, axis=2) * ~real
    if ball.order > 1 or (left := min(idle.sum(), ball.size - distance.item())) <= 1e-7 * ball.size:
        return plan
    piece, row = np.unravel_index(idle.argmax(), idle.shape)
    direction = ball.metric.displacement(v[piece, row] / idle[piece, row]) * (rows[row, -1] if loss.labelled else 1)
    return plan.with_sliver(np.argmax(weights * (origins == row)), left * direction)
