"""From a reformulated problem to a checked solution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.distribution.passes import borrowed_threads
from wdro.errors import SolverError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values
from wdro.losses.joining import piecewise_linear
from wdro.solve.backends import DEFAULT, Solver
from wdro.solve.branching import MANY_INTEGERS, Abandoned, suits_branching
from wdro.solve.compiling import Compiled, Span
from wdro.solve.conic import Conic
from wdro.solve.frame import Attempt
from wdro.solve.minor_terms import settle_minor_terms
from wdro.solve.parts import Reading
from wdro.solve.route import MANY_COLUMNS
from wdro.solve.search import AIM, Search
from wdro.solve.summary import Summary
from wdro.solve.trail import Trail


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
        own = solver.name is None and suits_branching(self._compiled.conic, self._terms, len(summary.samples))
        self._solver = replace(solver, branches=own)
        self._has_branched, self._has_tried_general_solver = own, False
        self._failure = SolverError("branch and bound found no decision")

    def solve(self, near: Values | None, trail: Trail) -> Solution:
        conic, constant = self._compiled.at(trail.radius)
        if solution := self._still_optimal(conic, constant):
            return solution
        try:
            with borrowed_threads((len(self._summary.samples) + len(conic.cost)) * len(conic.cost) ** 2):
                best = self._solve(conic, constant, near, trail)
        except (SolverError, Abandoned) as error:
            self._solver.require_time()
            self._failure = self._failure if isinstance(error, Abandoned) else error
            if not self._change_method():
                raise self._failure from None
            return self.solve(near, trail)
        primal, duals = self._compiled.unpack(best.x, best.duals)
        solution = Solution(primal, duals, best.objective, best.gap, bool(conic.lattice.any()), self._solver.expired)
        self._last = conic, constant, best, solution
        return solution

    def _change_method(self) -> bool:
        """After a failure, turn to the next method that has not been tried. Say if there was one."""
        if self._by_newton or (self._solver.branches and not self._has_tried_general_solver):
            self._compile(by_newton=False)  # Newton's method can stall where the conic form does not
            self._solver = replace(self._solver, branches=False)
            return True
        if self._has_branched or self._solver.name is not None or not self._compiled.conic.lattice.any():
            return False
        self._solver = replace(self._solver, branches=True)  # It holds integers exactly, whatever the big-M.
        self._has_branched = self._has_tried_general_solver = True
        return True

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

    def _solve(self, conic: Conic, constant: float, near: Values | None, trail: Trail) -> Attempt:
        compiled = self._compiled
        watched = compiled.rows_of(self._solver.watched) if self._solver.watched else None

        def search(summary: Summary) -> Attempt:
            geometry = trail.geometry(conic, self._terms, self._guides, summary)
            best = Search(geometry, constant, self._solver, watched).run(
                compiled.pack(near) if near else None, trail.next()
            )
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
