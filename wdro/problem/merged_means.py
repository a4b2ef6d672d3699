"""Minimise a program whose constraints or free cost hold means over many rows, as embedded worst cases do.

A variable stands for each mean, and is bounded below by the mean over a few merged rows. That is a relaxation, so its
optimum is the true one once the variable also covers the mean over all the rows. Groups are split until it does.
A subsample and a few Newton steps choose the first groups; a poor guess costs time, never correctness.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import PartialProblem

from wdro.errors import InfeasibleError, SolverError, UnboundedError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate, substituted
from wdro.losses.outer import Max
from wdro.problem.stand_ins import StandIn, by_direction, subsample
from wdro.reformulations.row_means import RowMean, holds_rows, term_mean
from wdro.solve import Solution, Solver, Summary, Trail, minimize
from wdro.solve.backends import DEFAULT

MANY_ROWS = 1000  # below this, several small programs take longer than one on all the rows
STEPS = 10
WIDTHS = range(2, 500)  # at which Newton steps pay: along one axis, groups graded by their margin do as well


class MergingMinimizer:
    """`wdro.solve.minimize`, for a series of programs: each starts from the groups and the solution of the last."""

    def __init__(self, trail: Trail | None = None) -> None:
        self._trail = trail
        self._values: dict[int, Any] = {}
        self._stand_ins: dict[int, StandIn] = {}

    def __call__(
        self,
        loss: Loss,
        constraints: Sequence[cp.Constraint],
        summary: Summary,
        *,
        guide: Loss | None = None,
        solver: Solver = DEFAULT,
        near: Values | None = None,
    ) -> Solution:
        if any(map(holds_rows, [loss.free, *constraints])):
            self._values = {**(near or {}), **self._values}
            relaxation = _Relaxation(loss, constraints, summary, guide or loss, self._values, self._stand_ins)
            try:
                return relaxation.solve(solver)
            except SolverError:
                if solver.expired or not self._stand_ins:  # With none, this was the whole program already.
                    raise
        solution = minimize(loss, constraints, summary, guide=guide, solver=solver, near=near, trail=self._trail)
        self._values |= solution.primal
        return solution


def loosened(constraint: cp.Constraint) -> cp.Constraint:
    """The constraint on a few merged rows. It admits every decision that it did, and some more."""
    coarse, waiting = {}, [constraint]
    while waiting:
        if (mean := RowMean.read(item := waiting.pop())) is None:
            waiting += [part for each in item.args for part in (each if isinstance(each, list) else [each])]
        elif len(mean.rows) >= MANY_ROWS:
            coarse[id(item)] = replace(mean, rows=by_direction(mean.rows)).expression()
    return constraint.tree_copy(coarse) if coarse else constraint


class _Relaxation:
    """One program with a stand-in for each mean. It keeps `values` and `known`, which later programs start from."""

    def __init__(
        self,
        loss: Loss,
        constraints: Sequence[cp.Constraint],
        summary: Summary,
        guide: Loss,
        values: dict[int, Any],
        known: dict[int, StandIn],
    ) -> None:
        self._summary, self._guide, self._values, self._known = summary, guide, values, known
        self._means: list[StandIn] = []
        self._constraints: list[cp.Constraint] = []
        self._copies: dict[int, Any] = {}
        self._twins = [(constraint, self._opened(constraint)) for constraint in constraints]
        self._constraints += [twin for _, twin in self._twins]
        self._limited = list(self._means)  # the others are only in the cost
        linear = [term for term in loss.terms if isinstance(term.outer, Max) and len(term.outer.pieces) == 1]
        free = cp.sum([self._opened(loss.free), *(term_mean(term, summary.samples) for term in linear)])
        self._loss = replace(loss, terms=tuple(term for term in loss.terms if term not in linear), free=free)

    def solve(self, solver: Solver) -> Solution:
        if fresh := [mean for mean in self._means if not mean.is_grouped]:
            with contextlib.suppress(WdroError):  # the merged program will meet the same trouble, and name it
                self._guess(Solver(deadline=solver.deadline))
            for mean in fresh:
                mean.group(self._values)
        solution = self._refined(solver)
        pairs = (pair for a, b in self._twins for pair in zip(a.dual_variables, b.dual_variables, strict=True))
        return replace(solution, duals={a.id: solution.duals[b.id] for a, b in pairs if b.id in solution.duals})

    def _guess(self, solver: Solver) -> None:
        if not all(mean.is_known(self._values) for mean in self._means):
            whole = self._summary
            few = Summary(subsample(whole.samples, whole.samples.dim), whole.reach, whole.labelled)
            self._step([mean.on_subsample() for mean in self._means], few, solver)
        for _ in range(STEPS * (max(mean.width for mean in self._means) in WIDTHS)):
            models = [mean.by_newton(self._values) for mean in self._means]
            self._step(models, self._summary, solver)
            if solver.expired or all(m.is_settled(e, self._values) for m, e in zip(self._means, models, strict=True)):
                break

    def _step(self, models: list[cp.Expression], summary: Summary, solver: Solver) -> None:
        """Solve with some model of each mean. Where they allow no decision, take the one that comes nearest."""
        try:
            self._estimate(self._loss, self._guide, self._bounds(models), summary, solver)
        except (InfeasibleError, SolverError):
            shortfall = Loss((), 1, cp.Variable(nonneg=True))
            self._estimate(shortfall, shortfall, self._bounds([m - shortfall.free for m in models]), summary, solver)

    def _estimate(self, loss: Loss, guide: Loss, bounds: list[cp.Constraint], summary: Summary, solver: Solver) -> None:
        """Solve with any integers relaxed."""
        constraints = self._constraints + bounds
        every = {v.id: v for item in (loss, guide, *constraints) for v in item.variables()}.values()
        whole = [v for v in every if v.attributes["integer"] or v.attributes["boolean"]]
        if twins := {v.id: cp.Variable(v.shape) for v in whole}:
            constraints += [
                limit for v in whole for limit in ([v >= 0, v <= 1] if v.attributes["boolean"] else v.domain)
            ]
            constraints = [substituted(constraint, twins) for constraint in constraints]
            loss, guide = (each.mapped(lambda part: substituted(part, twins)) for each in (loss, guide))
        self._values |= {twin.id: self._values[key] for key, twin in twins.items() if key in self._values}
        found = minimize(loss, constraints, summary, guide=guide, solver=solver, near=self._near(guide)).primal
        self._values |= found | {key: found[twin.id] for key, twin in twins.items()}

    def _near(self, guide: Loss) -> Values | None:
        """Only what the terms read. Other variables may have drifted so far that a start there would lose digits."""
        read = (v.id for term in guide.terms for part in (term.slope, term.offset) for v in part.variables())
        return {key: self._values[key] for key in read if key in self._values} or None

    def _refined(self, solver: Solver) -> Solution:
        """Into the grace after a time limit too, since no decision is known to meet the constraints before the end."""
        while True:
            bounds = self._bounds([mean.on_groups() for mean in self._means])
            every, near = self._constraints + bounds, self._near(self._guide)
            try:
                solution = minimize(self._loss, every, self._summary, guide=self._guide, solver=solver, near=near)
            except UnboundedError:
                if not sum(mean.scatter() for mean in self._means):
                    raise
                continue
            self._values |= solution.primal
            excesses = {mean.level.id: mean.excess(self._values) for mean in self._means}
            rise = self._rise(excesses) if any(excesses.values()) else 0.0
            if not sum(mean.split(self._values) for mean in (self._means if rise > solution.gap else self._limited)):
                prices = (abs(solution.duals[bound.dual_variables[0].id].item()) for bound in bounds)
                hidden = sum(price * excess for price, excess in zip(prices, excesses.values(), strict=True))
                rise = hidden if rise == math.inf else rise
                return replace(solution, objective=solution.objective + rise, gap=solution.gap + max(rise, hidden))

    def _rise(self, excesses: Values) -> float:
        """What the cost gains with the means in place of their stand-ins; infinite if rounding leaves its domain."""
        raised = self._values | {key: self._values[key] + excess for key, excess in excesses.items()}
        with np.errstate(all="ignore"):
            rise = float(evaluate(self._loss.free, raised) - evaluate(self._loss.free, self._values))
        return rise if math.isfinite(rise) else math.inf

    def _bounds(self, models: list[cp.Expression]) -> list[cp.Constraint]:
        return [model <= mean.level for model, mean in zip(models, self._means, strict=True)]

    def _opened(self, item: Any) -> Any:
        """A copy of an expression or a constraint, with a variable for each mean."""
        if id(item) not in self._copies:
            self._copies[id(item)] = self._copy(item) if holds_rows(item) and item.variables() else item
        return self._copies[id(item)]

    def _copy(self, item: Any) -> Any:
        if isinstance(item, PartialProblem):  # its own variables become the program's
            inner = [self._opened(constraint) for constraint in item.args[0].constraints]
            self._constraints += inner
            return self._opened(item.args[0].objective.expr)
        if (mean := RowMean.read(item)) is None:
            return item.copy([self._opened(argument) for argument in item.args])
        if len(mean.rows) < MANY_ROWS:
            return item
        if id(item) not in self._known:
            self._known[id(item)] = StandIn(mean, item)
        self._means.append(self._known[id(item)])
        return self._means[-1].level
