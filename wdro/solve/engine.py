"""From a reformulated problem to a checked solution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.passes import borrowed_threads
from wdro.errors import SolverError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values
from wdro.losses.joining import piecewise_linear
from wdro.solve.backends import DEFAULT, Solver
from wdro.solve.branching import MANY_INTEGERS, suits_branching
from wdro.solve.compiling import Compiled, Span
from wdro.solve.conic import Conic
from wdro.solve.frame import Attempt
from wdro.solve.leverage import has_hidden_leverage
from wdro.solve.minor_terms import settle_minor_terms
from wdro.solve.parts import Reading
from wdro.solve.rescaled_branching import branch_with_rescaling
from wdro.solve.route import MANY_COLUMNS
from wdro.solve.search import AIM, Search, WideGapError
from wdro.solve.summary import Summary
from wdro.solve.trail import Trail
from wdro.solve.tree_search import Abandoned, TooManyNodes
from wdro.solve.verify import Verifier

SECOND_OPINION_CELLS = 50_000  # the largest table whose whole conic program is solved in about a second


class Method(NamedTuple):
    by_newton: bool  # whether smooth terms take Newton steps, which can stall where their conic form does not
    integers: Literal["general solver", "branching", "rescaled branching"] = "general solver"


@dataclass(frozen=True)
class Solution:
    """The values of variables and dual variables by id, and the objective with its distance from the optimum."""

    primal: dict[int, Array]
    duals: dict[int, Array]
    objective: float
    gap: float
    integral: bool  # whether some variables are integers
    cut_short: bool = False  # whether the time limit has passed

    @property
    def values(self) -> dict[int, Array]:
        return self.primal | self.duals


def minimize(
    loss: Loss,
    constraints: Sequence[cp.Constraint],
    summary: Summary,
    *,
    guide: Loss | None = None,
    solver: Solver = DEFAULT,
    near: Values | None = None,
    trail: Trail | None = None,
) -> Solution:
    """Minimise the mean of a loss over some rows, without touching the variables' values.

    `guide` is the loss that the program was derived from, which tells the natural size of the decision. `near`
    holds the solution of a similar problem, and `trail` those at smaller radii.
    """
    return Minimizer(loss, constraints, summary, guide or loss, solver).solve(near, trail or Trail())


def has_integers(loss: Loss, constraints: Sequence[cp.Constraint]) -> bool:
    return bool(_integers(loss, constraints))


def _integers(loss: Loss, constraints: Sequence[cp.Constraint]) -> int:
    variables = {v.id: v for v in (*loss.variables(), *(v for each in constraints for v in each.variables()))}
    choices = sum(each.size * each.vec.size for each in constraints if isinstance(each, cp.FiniteSet))
    return choices + sum(v.size for v in variables.values() if v.attributes["integer"] or v.attributes["boolean"])


class Minimizer:
    """A program compiled once, and solved with the parameter of `span` at the trail's radius."""

    def __init__(
        self,
        loss: Loss,
        constraints: Sequence[cp.Constraint],
        summary: Summary,
        guide: Loss,
        solver: Solver,
        span: Span | None = None,
    ) -> None:
        self._loss, self._constraints, self._summary = loss, constraints, summary
        self._guide, self._solver, self._span = guide, solver, span
        self._last: tuple[Conic, float, Attempt, Solution] | None = None
        smooth = not piecewise_linear(loss.terms) and solver.name is None and loss.dim <= MANY_COLUMNS
        self._compile(by_newton=smooth and _integers(loss, constraints) <= MANY_INTEGERS)
        self._methods = self._methods_in_order()

    def _methods_in_order(self) -> list[Method]:
        """The ways to solve this program. Each is tried if the one before it fails."""
        conic, forms = self._compiled.conic, [True, False] if self._by_newton else [False]
        if self._solver.name is not None or not conic.lattice.any():
            return list(map(Method, forms))
        rescaled = [Method(form, "rescaled branching") for form in forms]
        if suits_branching(conic, self._terms, len(self._summary.samples)):
            return [Method(self._by_newton, "branching"), *rescaled, Method(False)]
        return [Method(False), *(rescaled if np.count_nonzero(conic.lattice) <= MANY_INTEGERS else ())]

    def solve(self, near: Values | None, trail: Trail) -> Solution:
        """A method that has failed is not tried again at the later radii of a path."""
        failure, methods = None, self._methods
        while methods:
            method, *methods = self._methods = methods
            if method.by_newton != self._by_newton:
                self._compile(method.by_newton)
            try:
                return self._solution(method, near, trail)
            except TooManyNodes:
                methods = [each for each in methods if each.integers == "general solver"]
            except (Abandoned, SolverError) as error:
                failure = error if isinstance(error, SolverError) else failure
            self._solver.require_time()
        raise failure or SolverError("branch and bound found no decision")

    def _solution(self, method: Method, near: Values | None, trail: Trail) -> Solution:
        conic, constant = self._compiled.at(trail.radius)
        if solution := self._still_optimal(conic, constant):
            return solution
        with borrowed_threads((len(self._summary.samples) + len(conic.cost)) * len(conic.cost) ** 2):
            if method.integers == "rescaled branching":
                best = branch_with_rescaling(
                    conic, lambda node: self._solve(node, constant, None, Trail()), self._solver
                )
            else:
                best = self._solve(conic, constant, near, trail, branches=method.integers == "branching")
        primal, duals = self._compiled.unpack(best.x, best.duals)
        solution = Solution(primal, duals, best.objective, best.gap, bool(conic.lattice.any()), self._solver.expired)
        if has_hidden_leverage(best, self._guides) and not (solution.integral or solution.cut_short):
            solution = self._second_opinion(solution, trail.radius)
        self._last = conic, constant, best, solution
        return solution

    def _second_opinion(self, first: Solution, radius: float) -> Solution:
        """Solve the whole conic program in a scaling of its own, and keep a clearly better answer."""
        loss, constraints, rows = self._loss, self._constraints, self._summary.samples
        if not self._summary.source.in_memory or len(rows) * rows.dim > SECOND_OPINION_CELLS:
            return first
        if self._span:
            self._span.parameter.value = radius
        solver = replace(self._solver, equilibrated=True, watched=frozenset(each.id for each in constraints))
        lowest = first.objective - first.gap - AIM * abs(first.objective)
        try:
            second = minimize(Loss((), 1, loss.expectation(rows)), constraints, Summary(Samples([0.0])), solver=solver)
        except WdroError as error:
            if isinstance(error, WideGapError) and error.upper_bound < lowest:
                raise  # The first answer is not the optimum, and this one is too rough to return.
            return first
        value = float(rows.probabilities @ loss.at(second.primal).on_lifted(rows.values))
        if not value < lowest:
            return first
        if not all(map(Verifier(second.primal, lambda _: math.inf).holds, constraints)):
            return first
        return replace(second, objective=value, gap=second.gap + abs(value - second.objective))

    def _still_optimal(self, conic: Conic, constant: float) -> Solution | None:
        """The last solution, if the cost has risen by a constant, or at that point not at all.

        The second rests on a larger ball's optimum being no less than a smaller one's.
        """
        if self._last is None or conic.matrix is not self._last[0].matrix:
            return None
        before, level, best, solution = self._last
        rise = float((conic.cost - before.cost) @ best.x) + (constant - level)
        doubt = 0.0 if conic.cost is before.cost else abs(rise)
        if doubt > AIM / 10 * min(abs(best.objective), best.frame.unit):
            return None
        return replace(solution, objective=best.objective + rise, gap=best.gap + doubt)

    def _compile(self, by_newton: bool) -> None:
        loss, guide, self._by_newton = self._loss, self._guide, by_newton
        if not by_newton and not piecewise_linear(loss.terms):
            kinked = tuple(term for term in loss.terms if piecewise_linear([term]))
            smooth = replace(loss, terms=tuple(term for term in loss.terms if term not in kinked))
            loss = replace(loss, terms=kinked, free=smooth.expectation(self._summary.samples))
        every = list(dict.fromkeys([*loss.terms, *guide.terms]))
        affine = [part for term in every for part in (term.slope, term.offset)]
        self._compiled = compiled = Compiled(loss.free, self._constraints, affine, self._span)
        read = {term: Reading(term, *compiled.read(term.slope, term.offset)) for term in every}
        self._terms, self._guides = ([read[term] for term in part.terms] for part in (loss, guide))
        columns = [np.zeros(0, dtype=np.intp), *(term.varying_columns() for term in self._terms)]
        self._far = self._summary.far_rows(np.unique(np.concatenate(columns)))

    def _solve(
        self, conic: Conic, constant: float, near: Values | None, trail: Trail, branches: bool = False
    ) -> Attempt:
        compiled, solver, watched = self._compiled, replace(self._solver, branches=branches), None
        if solver.watched:
            watched = np.pad(compiled.rows_of(solver.watched), (0, len(conic.bound) - len(compiled.conic.bound)))
        start = compiled.pack(near) if near else None

        def search(summary: Summary) -> Attempt:
            geometry = trail.geometry(conic, self._terms, self._guides, summary)
            best = Search(geometry, constant, solver, watched).run(start, trail.next())
            trail.add(best)
            gap = best.gap + geometry.rounding(best.x, best.frame.unit)
            return replace(best, x=settle_minor_terms(geometry, best, self._solver), gap=gap)

        return self._with_far_rows_drawn_in(search) or search(self._summary)

    def _with_far_rows_drawn_in(self, search: Callable[[Summary], Attempt]) -> Attempt | None:
        """A row far out on a flat piece, such as a point well classified, would set the scale and count for nothing.

        A nearer stand-in gives the same optimum if it ends up with the same loss.
        """
        (rows, nearer), summary = self._far, self._summary
        while len(rows):
            values = summary.samples.values.copy()
            values[rows] = nearer
            try:
                best = search(Summary(summary.samples.with_values(values), summary.reach, summary.labelled))
            except WdroError:
                break
            far, near = (
                sum(reading.term.outer.value(reading.features(table, best.x)) for reading in self._terms)
                for table in (summary.samples.dense(rows), nearer)
            )
            if (same := np.abs(far - near) <= 1e-10 * best.frame.unit).all():
                return best
            rows, nearer = rows[same], nearer[same]
        return None
