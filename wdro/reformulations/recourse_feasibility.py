"""Incomplete recourse. By Farkas' lemma, the second stage has a solution at features f if and only if

    r · f ≤ 0   for every ray r of its dual.

The worst case is finite only if that holds wherever the ball can send a row, which constrains the first stage.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.checks import Array
from wdro.errors import InfeasibleError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate, generic_values
from wdro.losses.loss import Term
from wdro.losses.two_stage import stage_of
from wdro.reformulations.base import Minimize, Program
from wdro.reformulations.pieces import glimpse

SHORTFALL = 1e-6  # the share of its terms by which a constraint must fail to be blamed
ADVICE = "Add a slack variable with a penalty to the second stage, or narrow the ball's support"


def induced(
    term: Term, ball: WassersteinBall, rays: Array, shortfall: cp.Expression | None = None
) -> list[cp.Constraint]:
    """The constraints on the first stage that some rays imply, each eased by its `shortfall`."""
    if not len(rays):
        return []
    slope, offset = rays @ term.slope, rays @ term.offset - (0 if shortfall is None else shortfall)
    reads = _reads_row(term, rays)
    constraints = [offset[~reads] <= 0] if not reads.all() else []
    if not reads.any():
        return constraints
    rows, everything = ball.center.dense(), np.arange(ball.center.dim)
    limited = ball.order == math.inf or not ball.size
    if not limited:  # a small enough mass goes anywhere, so rows differ only in their pinned columns
        rows = rows[np.unique(rows * np.isinf(ball.metric.prices), axis=0, return_index=True)[1]]
    ray, row = np.repeat(np.flatnonzero(reads), len(rows)), np.tile(np.arange(len(rows)), reads.sum())
    slope = (slope @ np.eye(len(everything))[term.columns])[ray]
    worst = cp.sum(cp.multiply(slope, rows[row]), axis=1) + offset[ray]
    if not ball.size or not len(ball.metric.movable):
        return [*constraints, worst <= 0]
    force, resisted = (0, 0) if ball.support is None else ball.support.resistance(rows[row], everything)
    unresisted = ball.metric.rates(slope - force, everything)
    if limited:
        return [*constraints, worst + resisted + ball.size * cp.norm(unresisted, ball.metric.dual, axis=1) <= 0]
    return [*constraints, worst + resisted <= 0, unresisted == 0]


def require_recourse(frozen: Loss, ball: WassersteinBall, rays: Array, minimize: Minimize) -> None:
    """Raise unless a decision that is already made leaves the second stage a solution all over the ball."""
    if fault := _fault(frozen, ball, rays, minimize):
        raise InfeasibleError(f"the worst case of this decision is infinite: {fault}. {ADVICE}")


@contextmanager
def naming_shortfalls(loss: Loss, ball: WassersteinBall, rays: Array, minimize: Minimize) -> Iterator[None]:
    """If a program is infeasible through the second stage's fault, say which of its constraints fail."""
    try:
        yield
    except InfeasibleError:
        minimize(Program(Loss((), loss.dim, cp.Variable(nonneg=True))))  # the modeler's own constraints come first
        if fault := _fault(loss, ball, rays, minimize):
            raise InfeasibleError(f"the recourse is incomplete: whatever is decided first, {fault}. {ADVICE}") from None
        raise


def _fault(loss: Loss, ball: WassersteinBall, rays: Array, minimize: Minimize) -> str | None:
    (term,) = loss.terms
    if not len(rays):
        return None
    share = cp.Variable(len(rays), nonneg=True)
    units = _sizes(term, ball, rays, {variable.id: np.zeros(variable.shape) for variable in loss.variables()})
    eased = induced(term, ball, rays, cp.multiply(units, share))
    try:
        values = minimize(Program(Loss((), loss.dim, cp.sum(share)), eased)).values
    except InfeasibleError:
        failing = rays[_reads_row(term, rays)]
        return f"the ball reaches rows so far out that no second-stage decision meets {_named(term, failing)}"
    values = {variable.id: np.zeros(variable.shape) for variable in loss.variables()} | values
    if not (short := units * values[share.id] > SHORTFALL * _sizes(term, ball, rays, values)).any():
        return None
    return f"for some row in the ball no second-stage decision meets {_named(term, rays[short])}"


def _sizes(term: Term, ball: WassersteinBall, rays: Array, values: Values) -> Array:
    """The size of the terms of each ray's constraint, at a decision."""
    slope, rows = evaluate(term.slope, values), term.select(glimpse(ball.center))
    features = slope @ rows.T + evaluate(term.offset, values)[:, None]
    return np.asarray(np.abs(rays) @ stage_of(term).sizes(features, np.abs(slope) @ np.abs(rows).T).mean(axis=1))


def _reads_row(term: Term, rays: Array) -> np.ndarray:
    slope = evaluate(term.slope, generic_values([term.slope]))
    return np.asarray((np.abs(rays @ slope) > 1e-10 * (np.abs(rays) @ np.abs(slope))).any(axis=1))


def _named(term: Term, rays: Array) -> str:
    words = stage_of(term).words
    return " together with ".join(dict.fromkeys(words[k] for k in np.flatnonzero((np.abs(rays) > 1e-9).any(axis=0))))
