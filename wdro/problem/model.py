"""A loss on a ball whose radius is settled, tied to its reformulation and to the solver."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp

from wdro.ambiguity import WassersteinBall
from wdro.certificates import Error
from wdro.distribution import Samples
from wdro.distribution.passes import threads_for_table
from wdro.errors import InfeasibleError, SolverError, UnboundedError
from wdro.losses import Loss
from wdro.losses.expressions import Values, brief
from wdro.losses.later_variables import require_within_stages
from wdro.problem.default_radius import default_radius
from wdro.problem.merged_means import MergingMinimizer
from wdro.reformulations import Program, choose
from wdro.reformulations.base import Minimize, Optimum
from wdro.reformulations.idle_support import without_idle_support
from wdro.solve import Solution, Solver, Summary, Trail, has_integers, minimize_in_passes
from wdro.solve.backends import DEFAULT

CONFIDENCE = 0.95  # of the certified radius


class Model:
    def __init__(
        self, loss: Loss, ball: WassersteinBall, default: Callable[[Loss, WassersteinBall], float] = default_radius
    ) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must come from wdro.losses or Loss.from_function, not be a {type(loss).__name__}")
        if not isinstance(ball, WassersteinBall):
            raise TypeError(f"ball must be a WassersteinBall, not a {type(ball).__name__}; wrap the rows in one")
        loss = loss.for_columns(ball.center.columns)
        require_within_stages(loss.expressions())
        self.loss, self.ball = loss, ball.for_loss(loss)
        if not self.ball.is_settled:
            self.ball = self.ball.but(radius=self._settled_radius(default))
        self.reformulation = choose(loss, self.ball)

    def _settled_radius(self, default: Callable[[Loss, WassersteinBall], float]) -> float:
        tau = self.error.tau(CONFIDENCE)
        if self.ball.radius is None:
            return min(default(self.loss, self.ball), tau)
        if tau == float("inf"):
            raise ValueError("too few rows were kept to certify any radius; give one, or leave it out")
        return tau

    @cached_property
    def error(self) -> Error:
        return Error.measure(self.loss, self.ball)

    @cached_property
    def _summary(self) -> Summary:
        rows = self.ball.typical_rows(self.loss)
        return Summary(self._lifted if rows is self.ball.center else self.loss.lift(rows), labelled=self.loss.labelled)

    @cached_property
    def _lifted(self) -> Samples:
        return self.loss.lift(self.ball.center)

    def lifted(self) -> Samples:
        return self._lifted

    def summary(self) -> Summary:
        return self._summary.reaching(self.ball.size * self.ball.metric.reach)

    def at_radius(self, radius: float) -> Model:
        """The same model on a larger or smaller ball, which shares what has been learnt of the rows."""
        summary, other = self._summary, copy.copy(self)
        other.ball, other._summary = self.ball.but(radius=radius), summary
        if not (radius and self.ball.size):  # only a radius of zero changes which dual applies
            other.reformulation = choose(self.loss, other.ball)
        return other

    def program(self) -> Program:
        return self.reformulation.build(self.loss, self.ball)

    def minimizer(
        self,
        constraints: Sequence[cp.Constraint] = (),
        solver: Solver = DEFAULT,
        near: Values | None = None,
        trail: Trail | None = None,
    ) -> Minimize:
        summary = self.summary()
        engine = MergingMinimizer(trail) if summary.source.in_memory else minimize_in_passes

        def solve(program: Program) -> Solution:
            every = [*(() if program.frozen else constraints), *program.constraints]
            return engine(program.loss, every, summary, guide=program.frozen or self.loss, solver=solver, near=near)

        return Minimize(solve, deadline=solver.deadline)

    def optimize(
        self, constraints: Sequence[cp.Constraint] = (), solver: Solver = DEFAULT, near: Values | None = None
    ) -> Optimum:
        return self.optimize_by(self.minimizer(constraints, solver, near), constraints, solver)

    def optimize_by(self, minimize: Minimize, constraints: Sequence[cp.Constraint], solver: Solver) -> Optimum:
        task = self.loss, self.ball, minimize
        try:
            shortcut = self.ball.support is not None and not has_integers(self.loss, constraints)
            with threads_for_table(len(self.ball.center), self.ball.center.dim):
                found = without_idle_support(self.reformulation, *task) if shortcut else None
                return found or self.reformulation.optimize(*task)
        except InfeasibleError as error:
            cause = "the problem is infeasible"
            with contextlib.suppress(SolverError):  # as when the time runs out
                cause = str(error) or self._conflict(constraints, solver)
            raise InfeasibleError(cause) from None
        except UnboundedError as error:
            names = ", ".join(variable.name() for variable in self.loss.variables())
            cause = f"the problem is unbounded: the worst-case loss falls without limit; constrain {names}"
            raise UnboundedError(str(error) or cause) from None

    def _conflict(self, constraints: Sequence[cp.Constraint], solver: Solver) -> str:
        """Name a set of constraints that conflict, none of which can be spared."""

        no_rows, minimize = Summary(Samples([0.0])), MergingMinimizer()

        def feasible(numbers: Iterable[int]) -> bool:
            try:
                minimize(Loss((), 1), [constraints[i] for i in numbers], no_rows, solver=solver)
            except InfeasibleError:
                return False
            return True

        suspects, needed = list(range(len(constraints))), list[int]()
        if feasible(suspects):
            return "the problem is infeasible: no decision that meets the constraints has a finite worst case"
        while len(needed) < 8 and feasible(needed):
            low, high = 0, len(suspects)  # find the shortest run of suspects that completes a conflict
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if feasible(needed + suspects[:middle]) else (low, middle)
            needed, suspects = [suspects[low], *needed], suspects[:low]
        listed = "; ".join(f"constraints[{i}], {brief(constraints[i])}" for i in needed)
        rest = " and others" * feasible(needed)
        return f"the problem is infeasible: within its variables' own bounds, no decision meets {listed}{rest}"


def flattened(constraints: Any) -> list[cp.Constraint]:
    """Accept a constraint, or nested lists of them, and check that each is convex."""
    if isinstance(constraints, Iterable) and not isinstance(constraints, str | cp.Expression):
        return [constraint for entry in constraints for constraint in flattened(entry)]
    if not isinstance(constraints, cp.Constraint):
        raise TypeError(f"constraints must be cvxpy constraints, not {constraints!r}")
    if not constraints.is_dcp():
        raise ValueError(f"the constraint {brief(constraints)} is not convex by cvxpy's DCP rules")
    return [constraints]
