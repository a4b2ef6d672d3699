"""An upper bound on a second stage: let its decisions follow an affine rule around each row,

    y = y_i + Y_i v + w_i u      for a move v of length at most u.

Each constraint is then affine in (v, u), and holds all over the support if its dual does. So is the cost.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro.ambiguity import WassersteinBall
from wdro.errors import InfeasibleError, SolverError
from wdro.losses import Loss
from wdro.losses.deadline import has_passed
from wdro.losses.expressions import shaped
from wdro.losses.two_stage import stage_of
from wdro.reformulations.base import Minimize, Optimum, Program
from wdro.reformulations.pieces import Budget

MAX_ENTRIES = 40_000  # rows × constraints × columns


def best_rule(loss: Loss, ball: WassersteinBall, known: Optimum, minimize: Minimize) -> Optimum:
    """Lower a known bound by the best rule for its decision or, if there is no bound at all, for any decision."""
    stage = stage_of(loss.terms[0])
    if not ball.size or len(ball.center) * (len(stage.words) + len(stage.cost)) * loss.dim > MAX_ENTRIES:
        return known
    frozen = loss.at(known.values)
    with suppress(InfeasibleError, SolverError):
        return replace(
            known, value=min(known.value, minimize(replace(_program(frozen, ball), frozen=frozen)).objective)
        )
    if known.value == math.inf and not has_passed(minimize.deadline):
        with suppress(InfeasibleError, SolverError):
            solved = minimize(_program(loss, ball))
            return replace(known, values=solved.values, value=solved.objective)
    return known


def _program(loss: Loss, ball: WassersteinBall) -> Program:
    (term,), rows, everything = loss.terms, ball.center.dense(), np.arange(loss.dim)
    stage, moves = stage_of(term), ball.metric.moves(everything)
    # Every constraint as mix @ f − matrix @ y ≤ 0, and last, the cost.
    own = sparse.eye_array(len(stage.words), format="csr")
    signs = sparse.eye_array(len(stage.cost), format="csr")[stage.signed]
    mix = sparse.vstack([own, -own[stage.equal], sparse.csr_array((signs.shape[0] + 1, own.shape[1]))])
    matrix = sparse.vstack([stage.matrix, -stage.matrix[stage.equal], signs, -stage.cost[None]])
    row, line = np.divmod(np.arange(len(rows) * mix.shape[0]), mix.shape[0])
    spread, is_cost = sparse.kron(sparse.eye_array(len(rows)), matrix, format="csr"), line == line.max()
    fixed, linear, growing = (cp.Variable((spread.shape[1], *shape)) for shape in ((), (moves.shape[1],), ()))

    force, resisted = (0, 0) if ball.support is None else ball.support.resistance(rows[row], everything)
    level = shaped((mix @ term.feature_expression(rows)).T, len(row)) - spread @ fixed + resisted
    slope = ((mix @ term.slope @ np.eye(loss.dim)[term.columns])[line] - force) @ moves - spread @ linear
    growth = cp.norm(slope, ball.metric.dual, axis=1) - spread @ growing  # per unit of u
    budget, rate = Budget(ball), cp.Variable(len(rows), nonneg=True)
    constraints = [growth[is_cost] <= rate]
    if ball.order == math.inf:
        constraints.append(level[~is_cost] + ball.size * cp.pos(growth[~is_cost]) <= 0)
    else:
        constraints += [level[~is_cost] <= 0, growth[~is_cost] <= 0]
    mean = ball.center.probabilities @ (level[is_cost] + budget.gain(shaped(rate, len(rows), 1)))
    return Program(Loss((), loss.dim, loss.free + budget.cost + mean), constraints + budget.constraints)
