"""Worst cases as convex terms, for any cvxpy objective or constraint."""

from __future__ import annotations

import cvxpy as cp
from cvxpy.transforms.partial_optimize import partial_optimize

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss, cvar
from wdro.problem.model import Model
from wdro.reformulations.row_means import expectation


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
    program = model.program()
    problem = cp.Problem(cp.Minimize(expectation(program.loss, model.lifted())), program.constraints)
    decision = {variable.id for variable in loss.variables()} - {helper.id for helper in loss.helpers}
    if not (helpers := [variable for variable in problem.variables() if variable.id not in decision]):
        return problem.objective.expr
    return partial_optimize(problem, opt_vars=helpers, solver=cp.CLARABEL)


def worst_case_cvar(loss: Loss, ball: WassersteinBall, tail: float) -> cp.Expression:
    """The largest CVaR of a piecewise-linear loss over the ball: its mean over the worst `tail` share."""
    return worst_case_expectation(cvar(loss, tail), ball)
