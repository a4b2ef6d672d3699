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

CANCELLATION = 1e-9  # the accuracy of an interior-point solve, beside the terms of the loss


def checked_optimum(
    model: Model, constraints: Sequence[cp.Constraint], solver: Solver, first: Minimize | None = None
) -> Optimum:
    """The first optimum that passes, or else the first error. A path gives its own warm start as the `first` way.

    The second way watches the modeler's constraints, and the third also scales the program differently. That one
    alone is asked to confirm a verdict of infeasible or unbounded.
    """
    watching = replace(solver, watched=frozenset(constraint.id for constraint in constraints))
    failures: list[WdroError] = []
    for way in (solver, watching, replace(watching, equilibrated=True)):
        if failures and solver.expired:
            break
        if way is watching and not (constraints and isinstance(failures[0], SolverError)):
            continue
        try:
            minimize = first if first and not failures else model.minimizer(constraints, way)
            optimum = model.optimize_by(minimize, constraints, way)
            _check(optimum, model, constraints)
        except (SolverError, InfeasibleError, UnboundedError) as error:
            failures.append(error)
        else:
            return optimum
    raise failures[0]


def _check(optimum: Optimum, model: Model, constraints: Sequence[cp.Constraint]) -> None:
    if fault := _fault(optimum, model, constraints):
        raise SolverError(f"no answer passed the check: the best found {fault}. Look for constants that differ widely")


def _fault(optimum: Optimum, model: Model, constraints: Sequence[cp.Constraint]) -> str | None:
    """What is wrong with an answer, in words, if anything is."""
    verifier = Verifier(optimum.values, partial(term_value, values=optimum.values))
    variables = {v.id: v for item in (model.loss, *constraints) for v in item.variables()}
    for variable in variables.values():
        if variable.id in optimum.values and not verifier.allows(variable):
            return f"gives {variable.name()} a value that its attributes forbid"
    for place, constraint in enumerate(constraints):
        if not verifier.holds(constraint):
            return f"breaks constraints[{place}], {brief(constraint)}"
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
    return f"is said to cost {optimum.value:.8g}, but its loss on the rows gives {value:.8g}"


def _rounding(frozen: Loss, model: Model) -> float:
    """Where the rows fit exactly, the loss is a difference of much larger numbers, and is known only beside them."""
    summary, total = model.summary(), 0.0
    sizes = np.abs(summary.centre) + summary.spread
    for term in frozen.terms:
        features = np.abs(evaluate(term.slope, {})) @ sizes[term.columns] + np.abs(evaluate(term.offset, {}))
        total += term.outer.steepness(features.max()) * features.max()
    return CANCELLATION * total
