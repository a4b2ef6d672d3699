"""One model at a rising radius. Each solve starts from where the ones before it were heading."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import cvxpy as cp

from wdro.errors import WdroError
from wdro.losses.expressions import Values
from wdro.problem.model import Model
from wdro.reformulations.base import Optimum
from wdro.reformulations.row_means import holds_rows
from wdro.solve import Minimizer, Solver, Trail


def along(
    model: Model, radii: Iterable[float], constraints: Sequence[cp.Constraint], solver: Solver
) -> Iterator[tuple[Model, Optimum]]:
    """The model and its optimum at each of some radii, which rise."""
    trail, near, priced = Trail(), None, None
    for radius in radii:
        trail.radius, optimum = radius, None
        model = model.at_radius(radius, same_dual=priced is not None)
        if priced := priced or _compiled_once(model, constraints, solver, trail):
            with contextlib.suppress(WdroError):  # the usual solve will name the cause
                optimum = priced(radius, near)
        optimum = optimum or model.optimize(constraints, solver, near, trail)
        near = optimum.values
        yield model, optimum


def _compiled_once(
    model: Model, constraints: Sequence[cp.Constraint], solver: Solver, trail: Trail
) -> Callable[[float, Values | None], Optimum] | None:
    """A solve for this radius and the larger ones, if they differ only in the objective."""
    if not model.ball.size or not model.ball.center.in_memory or any(map(holds_rows, [model.loss.free, *constraints])):
        return None
    if (found := model.reformulation.priced(model.loss, model.ball)) is None:
        return None
    program, price = found
    minimizer = Minimizer(
        program.loss, [*constraints, *program.constraints], model.summary(), model.loss, solver, price
    )
    return lambda radius, near: program.optimum(minimizer.solve(near, trail, radius - model.ball.size))
