"""Solve a model by one method after another, until the answer passes a check in the modeler's own terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from wdro.ambiguity import OutlierRobustBall
from wdro.certificates.risk import lipschitz_constant
from wdro.errors import InfeasibleError, SolverError, UnboundedError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import brief, evaluate
from wdro.problem.model import Model
from wdro.problem.terms import term_value
from wdro.reformulations.base import EXACT, Minimize, Optimum
from wdro.reformulations.lipschitz_penalty import LipschitzPenalty
from wdro.solve import Solver
from wdro.solve.verify import Verifier

TRIES = 5  # two scalings, and a few rounds in which more constraints are watched
CANCELLATION = 1e-9  # the accuracy of an interior-point solve, beside the terms of the loss


def checked_optimum(
    model: Model, constraints: Sequence[cp.Constraint], solver: Solver, first: Minimize | None = None
) -> Optimum:
    """The first optimum that passes, or else the first error. A path gives its own warm start as the `first` way.

    An answer that breaks some constraints is followed by a solve that watches those. After any other failure the
    program is scaled in another way, which also confirms a verdict of infeasible or unbounded.
    """
    failure: WdroError | None = None
    minimize = first
    for _ in range(TRIES):
        broken: list[cp.Constraint] = []
        try:
            optimum = model.optimize_by(minimize or model.minimizer(constraints, solver), constraints, solver)
        except (SolverError, InfeasibleError, UnboundedError) as error:
            failure = failure or error
        else:
            verifier = Verifier(optimum.values, partial(term_value, values=optimum.values))
            broken = [constraint for constraint in constraints if not verifier.holds(constraint)]
            if (fault := _fault(optimum, model, constraints, broken, verifier)) is None:
                return optimum
            failure = failure or SolverError(
                f"no answer passed the check: {fault}. Look for constants that differ widely"
            )
        watched = solver.watched | {constraint.id for constraint in broken}
        if solver.expired or (solver.equilibrated and watched == solver.watched):
            break
        solver = replace(solver, watched=watched, equilibrated=solver.equilibrated or watched == solver.watched)
        minimize = None
    assert failure is not None
    raise failure


def _fault(
    optimum: Optimum,
    model: Model,
    constraints: Sequence[cp.Constraint],
    broken: list[cp.Constraint],
    verifier: Verifier,
) -> str | None:
    """What is wrong with an answer, in words, if anything is."""
    variables = {v.id: v for item in (model.loss, *constraints) for v in item.variables()}
    for variable in variables.values():
        if variable.id in optimum.values and not verifier.allows(variable):
            return f"the best found gives {variable.name()} a value that its attributes forbid"
    if broken:
        place = [constraint.id for constraint in constraints].index(broken[0].id)
        return f"the best found breaks constraints[{place}], {brief(broken[0])}"
    return _fault_of_value(optimum, model, verifier)


def _fault_of_value(optimum: Optimum, model: Model, verifier: Verifier) -> str | None:
    """The worst case is at least the mean loss on the rows, and for the Lipschitz penalty it has a closed form.

    Rows on Dask were summed in just this way by the solve. An outlier-robust ball need not hold its own center.
    """
    ball, rows = model.ball, model.lifted()
    if not rows.in_memory or isinstance(ball, OutlierRobustBall):
        return None
    free = verifier.sized(model.loss.free)
    frozen = replace(model.loss, free=cp.Constant(0.0)).at(optimum.values)
    losses = frozen.on_lifted(rows.values)
    penalised = ball.size > 0 and isinstance(model.reformulation, LipschitzPenalty)
    penalty = ball.size * lipschitz_constant(frozen, ball.metric) if penalised else 0.0
    value = float(free.value + rows.probabilities @ losses + penalty)
    size = float(free.size + rows.probabilities @ abs(losses) + penalty)
    allowed = optimum.gap + EXACT * size + _rounding(frozen, model)
    if value - optimum.value <= allowed and (optimum.value - value <= allowed or (ball.size and not penalised)):
        return None
    return f"the best found is said to cost {optimum.value:.8g}, but its loss on the rows gives {value:.8g}"


def _rounding(frozen: Loss, model: Model) -> float:
    """Where the rows fit exactly, the loss is a difference of much larger numbers, and is known only beside them."""
    summary, total = model.summary(), 0.0
    sizes = np.abs(summary.centre) + summary.spread
    for term in frozen.terms:
        features = np.abs(evaluate(term.slope, {})) @ sizes[term.columns] + np.abs(evaluate(term.offset, {}))
        total += term.outer.steepness(features.max()) * features.max()
    return CANCELLATION * total
