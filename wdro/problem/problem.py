"""The decision problem."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import cvxpy as cp

from wdro import checks
from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.losses.later_variables import require_within_stages
from wdro.losses.leaves import check_leaves, reserve_ids
from wdro.problem.chance import ChanceConstraint
from wdro.problem.checking import checked_optimum
from wdro.problem.column_order import require_one_order
from wdro.problem.guarantee import Setting
from wdro.problem.model import Model, flattened
from wdro.problem.path import along
from wdro.problem.result import Result
from wdro.problem.terms import with_terms_opened
from wdro.reformulations.base import Optimum
from wdro.solve import Solver


class Problem:
    """Choose the decision whose worst expected loss over a ball is least.

    Parameters
    ----------
    loss : Loss
    ball : WassersteinBall
    constraints : list of cvxpy constraints

    Raises
    ------
    UnsupportedError
        If this loss on this ball has no exact reformulation. The message names the nearest that have one.

    Examples
    --------
    >>> from wdro import losses
    >>> order = cp.Variable()
    >>> ball = WassersteinBall([10, 20, 30], radius=1)
    >>> result = Problem(losses.newsvendor(order, holding=1, backorder=4), ball, [order <= 25]).solve()
    >>> round(float(result[order]), 6), round(result.value, 4)
    (25.0, 17.3333)
    """

    def __init__(self, loss: Loss, ball: WassersteinBall, constraints: Any = ()) -> None:
        self.constraints = flattened(constraints)
        self.chance_constraints = _chance_constraints(constraints)
        parts = [*(loss.expressions() if isinstance(loss, Loss) else ()), *self.constraints]
        check_leaves(parts)
        reserve_ids(parts)
        self._model = Model(loss, ball)
        require_within_stages(loss.expressions(), self.constraints)
        self.loss, self.ball = self._model.loss, self._model.ball
        require_one_order(self._variables(), self.loss.first_columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        reserve_ids([*self.loss.expressions(), *self.constraints])

    def __repr__(self) -> str:
        return f"Problem({self.loss}, {self.ball}, {len(self.constraints)} constraints)"

    def solve(self, solver: str | None = None, *, time_limit: float | None = None) -> Result:
        """Return a checked optimum, and set the values of the variables and the duals of the constraints.

        Parameters
        ----------
        solver : str, optional
            Any solver that cvxpy has. By default Clarabel, or with integer decisions HiGHS, or SCIP for cones.
        time_limit : float, optional
            Seconds after which to return the best decision so far, with its gap and with `exact` set to False.

        Raises
        ------
        WdroError
            If the problem is infeasible or unbounded, or no answer passes the check.
        """
        finish = self._finisher(chosen := Solver.read(solver, time_limit))
        return finish(self._model, checked_optimum(self._model, self.constraints, chosen))

    def path(self, radii: Iterable[float], solver: str | None = None) -> list[Result]:
        """Solve at several radii, in far less time than apart: each solution is predicted from those below it.

        The results come in the order of `radii`, and the variables are left at the solution for the largest.

        Examples
        --------
        >>> from wdro import losses
        >>> problem = Problem(losses.newsvendor(cp.Variable(), 1, 4), WassersteinBall([10, 20, 30], radius=0))
        >>> [round(result.value, 6) for result in problem.path([0, 1, 2])]
        [10.0, 14.0, 18.0]
        """
        radii = [checks.number(radius, "each radius") for radius in radii]
        finish = self._finisher(chosen := Solver.read(solver))
        first = self._model if self.ball.stated is None else Model(self.loss, self.ball.stated.but(radius=0.0))
        solved = along(first, sorted(set(radii)), self.constraints, chosen)
        results = {model.ball.size: finish(model, optimum) for model, optimum in solved}
        return [results[radius] for radius in radii]

    def _variables(self) -> list[cp.Variable]:
        return [*self.loss.variables(), *(variable for each in self.constraints for variable in each.variables())]

    def _finisher(self, solver: Solver) -> Callable[[Model, Optimum], Result]:
        """Check the parameters, and return what stores an optimum in the variables and in a result."""
        leaves, parameters = [*self.loss.expressions(), *self.constraints], {}
        for parameter in (parameter for leaf in leaves for parameter in leaf.parameters()):
            if parameter.value is None:
                raise ValueError(f"the parameter {parameter.name()} has no value")
            parameters[parameter.id] = parameter.value.copy() if parameter.ndim else parameter.value
        variables = {variable.id: variable for leaf in leaves for variable in leaf.variables()}
        variables |= {dual.id: dual for constraint in self.constraints for dual in constraint.dual_variables}
        setting = Setting(self.constraints, solver)

        def finish(model: Model, optimum: Optimum) -> Result:
            values = {key: optimum.values[key] for key in variables if key in optimum.values}
            for key, value in values.items():
                variables[key].save_value(value.copy())
            for variable in self._variables():
                variable.solved_for = self.loss.first_columns
            return Result.of(model, setting, optimum, parameters | values)

        return finish

    def to_cvxpy(self) -> cp.Problem:
        """The same problem as a plain cvxpy program over all the rows, on the modeler's own variables."""
        program = self._model.program()
        # cvxpy cannot compile an embedded term that stands beside a quadratic cost.
        objective, inner = with_terms_opened(program.loss.expectation(self._model.lifted()))
        return cp.Problem(cp.Minimize(objective), [*self.constraints, *program.constraints, *inner])

    def explain(self) -> str:
        """Say in a few lines what will be solved, and how."""
        data, reformulation = self.ball.filtered, self._model.reformulation
        filtered = f"{int(data.kept.sum()):,} of {len(data.kept):,} kept, at a contamination of {data.contamination:g}"
        status = "exact" if reformulation.is_exact(self.loss, self.ball) else "may give only bounds"
        lines = {
            "Loss": f"{self.loss}, of rank {self.loss.rank}",
            "Rows": filtered if data.contamination else f"{len(self.ball.center):,}, unfiltered",
            "Ball": repr(self.ball),
            "Constraints": str(len(self.constraints)),
            "Dual": f"{reformulation.name} ({status}): {reformulation.identity}",
            "Method": reformulation.method(self.loss, self.ball),
        }
        return "\n".join(f"{name + ':':<13}{text}" for name, text in lines.items())


def _chance_constraints(constraints: Any) -> list[ChanceConstraint]:
    if isinstance(constraints, ChanceConstraint):
        return [constraints]
    nested = constraints if isinstance(constraints, list | tuple) else ()
    return [chance for entry in nested for chance in _chance_constraints(entry)]
