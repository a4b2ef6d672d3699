"""The outlier-robust ball, for ℓ = max_j a_j · z + b_j (Nietert, Goldfeld and Shafiee, 2023).

With u = (z − origin) / σ, a multiplier Λ ⪰ 0 for E u uᵀ ⪯ I (a multiple of I for E‖u‖² ≤ 1), and λ for the radius,

    sup_Q E_Q ℓ = min  tr Λ + λ rᵖ + α + E_P (w − α)₊ / (1 − ε),     w(Z) = sup_z ℓ(z) − uᵀ Λ u − λ ‖z − Z‖ᵖ.

Each row and piece splits its slope into g, which the moments hold back, and h, which the transport and support do:

    w(Z) ≥ ℓ_j(origin) + h · (Z − origin) + σ² gᵀ Λ⁻¹ g / 4 + sup_z h · (z − Z) − λ ‖z − Z‖ᵖ
"""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from wdro.ambiguity import OutlierRobustBall, WassersteinBall
from wdro.checks import Array, Mask, Rows
from wdro.errors import InfeasibleError, SolverError, UnboundedError, UnsupportedError
from wdro.losses import Loss, linear
from wdro.losses.expressions import evaluate, shaped
from wdro.losses.joining import joined, piecewise_linear
from wdro.losses.loss import Term
from wdro.reformulations.base import EXACT, Minimize, Optimum, Program, Reformulation, Solved
from wdro.reformulations.pieces import Budget
from wdro.reformulations.plans import Plan

HORIZON = 1e8  # in σ. A row so far out keeps a mass of 1 / HORIZON² at most, and farther out is the same to the solver
MAX_SLOPES = 2_000_000  # rows × pieces × columns
MAX_MATRIX_WORK = 20_000_000  # rows × pieces × columns⁴, for the covariance form
FAR = (1e5, 1e3, 20, 4)  # in σ
BALANCES = (0.5, 1.0, 0.0, 0.25)  # the power of a row's remoteness that its cone is balanced by

_Pull = tuple[cp.Expression, cp.Expression, list[cp.Constraint]]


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

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        assert isinstance(ball, OutlierRobustBall)
        dual, solved, left_out = _solve(loss, ball, minimize)
        price = None if dual.program.price is None else float(evaluate(dual.program.price, solved.values))
        if not left_out.any():
            return Optimum(solved.values, solved.objective, solved.gap, price)
        level = float(solved.values[dual.level.id])
        extra = _most_added(loss.at(solved.values), ball, left_out, level, price or 0.0)
        exact = extra <= EXACT * abs(solved.objective)
        return Optimum(solved.values, solved.objective + extra, solved.gap + extra, price, exact)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        assert isinstance(ball, OutlierRobustBall)
        dual, solved, left_out = _solve(loss, ball, minimize)
        values, remoteness, exact = solved.values, _remoteness(loss, ball), not left_out.any()
        masses, efforts = (evaluate(c.dual_variables[0], values) for c in (dual.cover, dual.split))
        real = masses > 1e-7 * (ball.center.probabilities / remoteness)[dual.row]
        points, weights = ball.center.dense(dual.row[real]), masses[real] / masses[real].sum()
        moving = np.flatnonzero(np.isfinite(ball.metric.prices) & (ball.size > 0))
        points[:, moving] = ball.origin(loss)[moving] + efforts[real][:, moving] / masses[real, None]
        return Plan(loss.lift(ball.center.with_values(points, weights)).values, weights, dual.row[real], exact=exact)


def _solve(loss: Loss, ball: OutlierRobustBall, minimize: Minimize) -> tuple[_Dual, Solved, Mask]:
    """Far rows can shrink Λ to the solver's accuracy, and how their cones are balanced then decides whether it gets
    there. If it never does, the farthest rows are left out, which gives a lower bound."""
    remoteness, failure = _remoteness(loss, ball), None
    limits = {math.inf, *(remoteness[remoteness > far].min(initial=math.inf) for far in FAR)}
    for limit, balance in itertools.product(sorted(limits, reverse=True), BALANCES):
        dual = _dual(loss, ball, remoteness < limit, balance)
        try:
            return dual, minimize(dual.program), remoteness >= limit
        except (SolverError, UnboundedError) as error:  # the latter also if the set needs the rows left out
            failure = failure or error
        if time.monotonic() >= minimize.deadline:
            break
    assert failure is not None
    raise failure


def _most_added(frozen: Loss, ball: OutlierRobustBall, left_out: Mask, level: float, price: float) -> float:
    """Bound what rows left out add to the worst case: the cost of raising Λ and λ until w ≤ α for each of them.

    At a distance t from the origin, the loss exceeds α by at most c + L t. Up to some `turn`, the transport from
    such a row must cost that much, and beyond it the moments must.
    """
    block, origin, rows = _block(frozen), ball.origin(frozen), ball.center.dense(left_out)
    centres = rows.copy()
    centres[:, : len(origin)] = origin
    above = max(float(block.features(frozen.lift(ball.center.with_values(centres)).values).max()) - level, 0)
    steepest = np.linalg.norm(evaluate(block.slope, {})[:, : len(origin)], axis=1).max()
    distance, metric = np.hypot.reduce(rows - centres, axis=1, initial=0).min(), ball.metric
    stretch = metric.reach.max() if metric.coupling is None else np.linalg.norm(metric.coupling, 2)
    reach = ball.size * stretch * (math.sqrt(len(origin)) if metric.norm == math.inf else 1)  # of a move of one radius
    turn, transport = np.array([max(distance - reach, 1e-9 * distance)]), np.zeros(1)
    if reach and ball.order < math.inf:
        turn = distance * np.geomspace(1e-6, 0.99, 200)
        needed = (above + steepest * turn) * (reach / (distance - turn)) ** ball.order
        transport = np.maximum(needed - price * ball.size / ball.order, 0)
    moments = (above + steepest * turn) * (ball.sigma / turn) ** 2 * (1 if ball.moment == "second" else len(origin))
    return float((moments + transport).min()) if reach < distance or ball.order < math.inf else math.inf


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
    """Each entry of the constraints belongs to one piece and to the row in `row`."""

    program: Program
    row: Rows
    level: cp.Variable  # α
    trace: cp.Expression
    cover: cp.Constraint  # its multipliers are the masses that take each piece
    split: cp.Constraint  # its multipliers are those masses times their points, from the origin


def _dual(loss: Loss, ball: WassersteinBall, counted: Mask | None = None, balance: float = BALANCES[0]) -> _Dual:
    assert isinstance(ball, OutlierRobustBall)
    block, origin, rows = _block(loss), ball.origin(loss), ball.drawn_in(loss, HORIZON).dense()
    piece, row = np.divmod(np.arange(block.offset.size * len(rows)), len(rows))
    if counted is not None:
        piece, row = piece[counted[row]], row[counted[row]]
    held, slope = np.arange(len(origin)), block.slope[piece]
    central = (block.slope @ np.append(origin, [1.0] * loss.labelled))[piece]
    if loss.labelled:
        slope, central = cp.multiply(rows[row, -1:], slope), cp.multiply(rows[row, -1], central)
    central += block.offset[piece]
    offsets = rows[row][:, held] - origin
    moved, pulled = cp.Variable(offsets.shape), cp.Variable(offsets.shape)  # h, and σ g
    split = slope[:, : len(held)] == moved + pulled / ball.sigma
    form = _second_moment if ball.moment == "second" else _covariance
    trace, pull, constraints = form(pulled, _remoteness(loss, ball)[row] ** balance)
    worst, cost, price = central + cp.sum(cp.multiply(moved, offsets), axis=1) + pull, trace, None
    if ball.size and len(ball.metric.movable):
        budget = Budget(ball)
        force, resisted = (0, 0) if ball.support is None else ball.support.resistance(rows[row], held)
        worst += resisted + budget.gain(ball.metric.rates(moved - force, held))
        cost, price, constraints = cost + budget.cost, budget.price, constraints + budget.constraints
    level, excess, ceiling = cp.Variable(), cp.Variable(len(rows), nonneg=True), cp.Variable(len(rows))
    cover = worst <= ceiling[row]  # `ceiling` keeps a far row's large numbers from setting the others' scale
    constraints += [cover, split, ceiling <= level + excess]
    cost += level + ball.center.probabilities @ excess / (1 - ball.contamination)
    return _Dual(Program(Loss((), loss.dim, loss.free + cost), constraints, price), row, level, trace, cover, split)


def _remoteness(loss: Loss, ball: OutlierRobustBall) -> Array:
    """How many times σ each row lies out, and at least one. A row's pull, and 1 / Λ, can be that large."""
    origin = ball.origin(loss)
    return np.asarray(
        np.clip(np.abs(ball.center.dense()[:, : len(origin)] - origin).max(axis=1) / ball.sigma, 1, HORIZON)
    )


def _second_moment(pulled: cp.Expression, remoteness: Array) -> _Pull:
    """The price of the bound, each pair's sup_u g · u − Λ ‖u‖², and the cones that tie them."""
    multiplier, pull = cp.Variable(), cp.Variable(len(remoteness))
    grown = remoteness * multiplier  # with the pull shrunk as much, a far row's cone stays balanced
    sides = cp.hstack([pulled, shaped(pull - grown, pull.size, 1)])
    return multiplier, cp.multiply(remoteness, pull), [cp.SOC(pull + grown, sides, axis=1)]


def _covariance(pulled: cp.Expression, remoteness: Array) -> _Pull:
    """As `_second_moment`, with the Schur complement of [[Λ, g / 2], [gᵀ / 2, pull]] ⪰ 0."""
    count, size = pulled.shape
    multiplier, pull = cp.Variable((size, size), symmetric=True), cp.Variable(count)
    matrices = [
        cp.bmat([[remoteness[k] * multiplier, pulled[k : k + 1].T / 2], [pulled[k : k + 1] / 2, shaped(pull[k], 1, 1)]])
        for k in range(count)
    ]
    return cp.trace(multiplier), cp.multiply(remoteness, pull), [matrix >> 0 for matrix in matrices]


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
