"""The outlier-robust ball, for ℓ = max_j a_j · z + b_j (Nietert, Goldfeld and Shafiee, 2023).

With u = (z − origin) / σ, a multiplier Λ ⪰ 0 for E u uᵀ ⪯ I (a multiple of I for E‖u‖² ≤ 1), and λ for the radius,

    sup_Q E_Q ℓ = min  tr Λ + λ rᵖ + α + E_P (w − α)₊ / (1 − ε),     w(Z) = sup_z ℓ(z) − uᵀ Λ u − λ ‖z − Z‖ᵖ.

Each row and piece splits its slope into g, which the moments hold back, and h, which the transport and support do:

    w(Z) ≥ ℓ_j(origin) + h · (Z − origin) + σ² gᵀ Λ⁻¹ g / 4 + sup_z h · (z − Z) − λ ‖z − Z‖ᵖ
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from wdro.ambiguity import OutlierRobustBall, WassersteinBall
from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnsupportedError
from wdro.losses import Loss, linear
from wdro.losses.expressions import evaluate, shaped
from wdro.losses.joining import joined, piecewise_linear
from wdro.losses.loss import Term
from wdro.reformulations.base import Minimize, Program, Reformulation
from wdro.reformulations.pieces import Budget
from wdro.reformulations.plans import Plan

MAX_SLOPES = 2_000_000  # rows × pieces × columns
MAX_MATRIX_WORK = 100_000_000  # rows × pieces × columns⁴, for the covariance form


class OutlierRobust(Reformulation):
    name = "outlier-robust dual"
    identity = "each row and piece splits its slope between the moment bound and the transport; low rows are dropped"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        return isinstance(ball, OutlierRobustBall)

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        assert isinstance(ball, OutlierRobustBall)
        if not piecewise_linear(loss.terms) or ball.flip_cost < math.inf:
            raise UnsupportedError(
                f"{loss} has no exact reformulation on an outlier-robust ball. The nearest that have one: a "
                "piecewise-linear loss with a pinned label; or a WassersteinBall around the rows that w2project keeps"
            )
        pairs = len(ball.center) * _block(loss).offset.size
        power, limit = (1, MAX_SLOPES) if ball.moment == "second" else (4, MAX_MATRIX_WORK)
        if (work := pairs * max(loss.dim, 2 * power) ** power) > limit:
            raise UnsupportedError(
                f"moment={ball.moment!r} on {pairs:,} pairs of a row and a piece, in {loss.dim} columns, takes "
                f"{work / limit:.3g} times the work allowed; a WassersteinBall around the rows that w2project keeps "
                "has no such limit"
            )
        if _spread(loss, ball) > ball.sigma and (least := smallest_sigma(loss, ball)) > ball.sigma:
            step = 10.0 ** (math.floor(math.log10(least)) - 3)
            raise InfeasibleError(
                f"the outlier-robust ball is empty: dropping {100 * ball.contamination:g}% of the rows and moving the "
                f"rest by {ball.size:g} cannot bring their moments within sigma={ball.sigma:g}. The smallest sigma "
                f"that works is {math.ceil(least / step + 0.01) * step:.4g}; or raise the contamination or the radius"
            )

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        return "one conic program, in which rows do not merge"

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        return _dual(loss, ball).program

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        assert isinstance(ball, OutlierRobustBall)
        dual = _dual(loss, ball)
        values, rows = minimize(dual.program).values, ball.center.dense()
        masses, efforts = (evaluate(c.dual_variables[0], values) for c in (dual.cover, dual.split))
        row = np.arange(len(masses)) % len(rows)
        real = masses > 1e-7 * ball.center.probabilities[row]
        points, weights = rows[row[real]], masses[real] / masses[real].sum()
        moving = np.flatnonzero(np.isfinite(ball.metric.prices) & (ball.size > 0))
        points[:, moving] = ball.origin(loss)[moving] + efforts[real][:, moving] / masses[real, None]
        return Plan(loss.lift(ball.center.with_values(points, weights)).values, weights, row[real])


def smallest_sigma(loss: Loss, ball: OutlierRobustBall) -> float:
    """The least σ for which the set has a member. With no loss and tr Λ = 1, the dual's value is 1 − (least / σ)²."""
    scale, nothing = _spread(loss, ball), Loss((), loss.dim, labelled=loss.labelled)
    dual = _dual(nothing, ball.but(sigma=scale))
    problem = cp.Problem(cp.Minimize(dual.program.loss.free), [*dual.program.constraints, dual.trace == 1])
    try:
        return scale * math.sqrt(max(1 - problem.solve(solver=cp.CLARABEL), 0))
    except cp.SolverError:
        raise SolverError(f"no answer on whether the outlier-robust ball is empty; sigma={scale:.4g} works") from None


@dataclass(frozen=True)
class _Dual:
    """Entry j n + i of each constraint belongs to piece j and row i."""

    program: Program
    trace: cp.Expression
    cover: cp.Constraint  # its multipliers are the masses that take each piece
    split: cp.Constraint  # its multipliers are those masses times their points, from the origin


def _dual(loss: Loss, ball: WassersteinBall) -> _Dual:
    assert isinstance(ball, OutlierRobustBall)
    block, origin, rows = _block(loss), ball.origin(loss), ball.center.dense()
    piece, row = np.divmod(np.arange(block.offset.size * len(rows)), len(rows))
    held, slope = np.arange(len(origin)), block.slope[piece]
    if loss.labelled:
        slope = cp.multiply(rows[row, -1:], slope)
    central = slope @ np.append(origin, [1.0] * loss.labelled) + block.offset[piece]
    # Both parts of the slope are measured in units of the loss. A far row's h is tiny, so it has its own scale.
    offsets = rows[row][:, held] - origin
    reach = np.maximum(np.abs(offsets).max(axis=1, keepdims=True), ball.sigma)
    moved, pulled = cp.multiply(cp.Variable(offsets.shape), 1 / reach), cp.Variable(offsets.shape)
    split = slope[:, : len(held)] == moved + pulled / ball.sigma
    trace, pull, constraints = (_second_moment if ball.moment == "second" else _covariance)(pulled)
    worst, cost, price = central + cp.sum(cp.multiply(moved, offsets), axis=1) + pull, trace, None
    if ball.size and len(ball.metric.movable):
        budget = Budget(ball)
        force, resisted = (0, 0) if ball.support is None else ball.support.resistance(rows[row], held)
        worst += resisted + budget.gain((moved - force) @ ball.metric.moves(held))
        cost, price, constraints = cost + budget.cost, budget.price, constraints + budget.constraints
    level, excess = cp.Variable(), cp.Variable(len(rows), nonneg=True)
    cover = worst <= level + excess[row]
    cost += level + ball.center.probabilities @ excess / (1 - ball.contamination)
    return _Dual(
        Program(Loss((), loss.dim, loss.free + cost), [cover, split, *constraints], price), trace, cover, split
    )


def _second_moment(pulled: cp.Expression) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """The price of the bound, each pair's sup_u g · u − Λ ‖u‖², and the cones that tie them."""
    multiplier, pull = cp.Variable(), cp.Variable(pulled.shape[0])
    sides = cp.hstack([pulled, shaped(pull - multiplier, pull.size, 1)])
    return multiplier, pull, [cp.SOC(pull + multiplier, sides, axis=1)]


def _covariance(pulled: cp.Expression) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """As `_second_moment`, with the Schur complement of [[Λ, g / 2], [gᵀ / 2, pull]] ⪰ 0."""
    count, size = pulled.shape
    multiplier, pull = cp.Variable((size, size), symmetric=True), cp.Variable(count)
    entries = cp.hstack([shaped(multiplier, size * size), shaped(pulled, pulled.size) / 2, pull])
    places = np.empty((count, size + 1, size + 1), dtype=np.intp)
    places[:, :size, :size] = np.arange(size * size).reshape(size, size)
    places[:, size, :size] = places[:, :size, size] = size * size + np.arange(pulled.size).reshape(count, size)
    places[:, size, size] = size * size + pulled.size + np.arange(count)
    return cp.trace(multiplier), pull, [cp.PSD(shaped(entries[places.ravel()], *places.shape))]


def _block(loss: Loss) -> Term:
    return joined(loss.terms or linear(np.zeros(loss.dim)).terms, np.arange(loss.dim))


def _spread(loss: Loss, ball: OutlierRobustBall) -> float:
    """A σ that surely works: that of the rows nearest the origin, unmoved."""
    origin = ball.origin(loss)
    offsets: Array = ball.center.dense()[:, : len(origin)] - origin
    ranking = np.argsort(np.hypot.reduce(offsets, axis=1, initial=0))
    weights = np.diff(
        np.minimum(np.cumsum(ball.center.probabilities[ranking]) / (1 - ball.contamination), 1), prepend=0
    )
    weighted = offsets[ranking] * np.sqrt(np.where(weights > 1e-12, weights, 0))[:, None]
    return float(np.linalg.norm(weighted, "fro" if ball.moment == "second" else 2))
