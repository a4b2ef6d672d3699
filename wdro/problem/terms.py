"""Worst cases as convex terms, for any cvxpy objective or constraint."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
from cvxpy.transforms.partial_optimize import PartialProblem, partial_optimize

from wdro.ambiguity import WassersteinBall
from wdro.distribution import Samples
from wdro.errors import InfeasibleError
from wdro.losses import Loss, cvar
from wdro.losses.expressions import Values, evaluate, substituted
from wdro.problem.column_order import record_order
from wdro.problem.merged_means import MergingMinimizer
from wdro.problem.model import Model
from wdro.reformulations.row_means import expectation
from wdro.solve import Summary


def worst_case_expectation(loss: Loss, ball: WassersteinBall) -> cp.Expression:
    """The largest expected loss over the ball, as a convex expression in the decision.

    Examples
    --------
    >>> from wdro import losses
    >>> x = cp.Variable()
    >>> shortage = worst_case_expectation(losses.newsvendor(x, 0, 1), WassersteinBall([10, 20], radius=1))
    >>> round(float(cp.Problem(cp.Minimize(x), [shortage <= 2]).solve(solver="CLARABEL")), 5)
    18.0
    """
    model = Model(loss, ball)
    record_order(loss.variables(), model.loss.first_columns)
    program = model.program()
    problem = cp.Problem(cp.Minimize(expectation(program.loss, model.lifted())), program.constraints)
    decision = {variable.id for variable in loss.variables()} - {helper.id for helper in loss.helpers}
    if not (helpers := [variable for variable in problem.variables() if variable.id not in decision]):
        return problem.objective.expr
    return partial_optimize(problem, opt_vars=helpers, solver=cp.CLARABEL)


def worst_case_cvar(loss: Loss, ball: WassersteinBall, tail: float) -> cp.Expression:
    """The largest CVaR of a piecewise-linear loss over the ball: its mean over the worst `tail` share."""
    return worst_case_expectation(cvar(loss, tail), ball)


def term_value(term: PartialProblem, values: Values) -> float:
    """The value of an embedded term at a decision. Where its constraint was slack, a solve has left only a bound."""
    inner = term.args[0]
    held = {leaf.id: evaluate(leaf, values) for leaf in (*term.dont_opt_vars, *term.parameters())}
    sign = 1 if isinstance(inner.objective, cp.Minimize) else -1
    cost, *constraints = (substituted(item, held) for item in (sign * inner.objective.expr, *inner.constraints))
    try:
        return sign * MergingMinimizer()(Loss((), 1, cost), constraints, Summary(Samples([0.0]))).objective
    except InfeasibleError:
        return sign * math.inf


def with_terms_solved(expression: cp.Expression, values: Values) -> cp.Expression:
    """The expression with each embedded term replaced by its value at a decision."""
    solved = {id(term): cp.Constant(term_value(term, values)) for term in _terms_in(expression)}
    return expression.tree_copy(solved) if solved else expression


def with_terms_opened(expression: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """A cost with the objectives of its embedded terms in their places, and the constraints of those terms."""
    inner = {id(term): term.args[0] for term in _terms_in(expression)}
    objectives = {key: problem.objective.expr for key, problem in inner.items()}
    constraints = [constraint for problem in inner.values() for constraint in problem.constraints]
    return expression.tree_copy(objectives) if inner else expression, constraints


def _terms_in(expression: Any) -> list[PartialProblem]:
    if isinstance(expression, PartialProblem):
        return [expression]
    return [term for argument in expression.args for term in _terms_in(argument)]
