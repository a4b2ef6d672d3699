"""One model at a rising radius. Each solve starts from where the ones before it were heading."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import cvxpy as cp

from wdro.ambiguity import WassersteinBall
from wdro.errors import WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values
from wdro.problem.checking import checked_optimum
from wdro.problem.model import Model
from wdro.reformulations.base import AffineInRadius, Optimum, Reformulation
from wdro.reformulations.row_means import holds_rows
from wdro.solve import Minimizer, Solver, Span, Trail

Solve = Callable[[float, Values | None], Optimum]


def along(
    model: Model, radii: Sequence[float], constraints: Sequence[cp.Constraint], solver: Solver
) -> Iterator[tuple[Model, Optimum]]:
    """The model and its optimum at each of some radii, which rise."""
    trail, near, solves = Trail(), None, dict[type, Solve]()
    plain = model.ball.center.in_memory and not any(map(holds_rows, [model.loss.free, *constraints]))

    def reuse(dual: Reformulation, loss: Loss, ball: WassersteinBall) -> Optimum | None:
        if not (plain and ball.size and isinstance(dual, AffineInRadius) and loss is model.loss):
            return None
        with contextlib.suppress(WdroError):  # the usual solve will name the cause
            if type(dual) not in solves:
                solves[type(dual)] = _compiled_once(model, dual, ball, radii[-1], constraints, solver)
            return solves[type(dual)](ball.size, near)
        return None

    for radius in radii:
        model, trail.radius = model.at_radius(radius), radius
        minimize = replace(model.minimizer(constraints, solver, near, trail), reuse=reuse)
        optimum = checked_optimum(model, constraints, solver, minimize)
        near = optimum.values
        yield model, optimum


def _compiled_once(
    model: Model,
    dual: AffineInRadius,
    ball: WassersteinBall,
    largest: float,
    constraints: Sequence[cp.Constraint],
    solver: Solver,
) -> Solve:
    """A solve for any radius from the ball's to the largest."""
    radius, trail = cp.Parameter(nonneg=True, value=ball.size), Trail()
    program = dual.with_radius(model.loss, ball, radius)
    every, span = [*constraints, *program.constraints], Span(radius, ball.size, max(largest, 2 * ball.size))
    minimizer = Minimizer(program.loss, every, model.summary(), model.loss, solver, span)

    def solve(size: float, near: Values | None) -> Optimum:
        trail.radius = size
        solution = minimizer.solve(near, trail)
        return program.optimum(solution, {radius.id: size})

    return solve
