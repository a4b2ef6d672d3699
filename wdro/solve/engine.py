"""From a reformulated problem to a checked solution."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.errors import SolverError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values
from wdro.losses.joining import piecewise_linear
from wdro.solve.backends import DEFAULT, Solver
from wdro.solve.compiling import Compiled
from wdro.solve.frame import Geometry
from wdro.solve.minor_terms import settle_minor_terms
from wdro.solve.parts import Reading
from wdro.solve.search import MANY_COLUMNS, Attempt, Search
from wdro.solve.summary import Summary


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
) -> Solution:
    """Minimise the mean of a loss over some rows, without touching the variables' values.

    `guide` is the loss that the program was derived from, which tells the natural size of the decision. `near`
    holds the solution of a similar problem.
    """
    guide = guide or loss
    if not piecewise_linear(loss.terms):
        if solver.name is None and not has_integers(loss, constraints) and loss.dim <= MANY_COLUMNS:
            with contextlib.suppress(SolverError):  # Newton's method can stall where the conic form does not
                return _minimize(loss, guide, constraints, summary, solver, near)
        kinked = tuple(term for term in loss.terms if piecewise_linear([term]))
        smooth = replace(loss, terms=tuple(term for term in loss.terms if term not in kinked))
        loss = replace(loss, terms=kinked, free=smooth.expectation(summary.samples))
    return _minimize(loss, guide, constraints, summary, solver, near)


def has_integers(loss: Loss, constraints: Sequence[cp.Constraint]) -> bool:
    variables = [*loss.variables(), *(v for constraint in constraints for v in constraint.variables())]
    return any(v.attributes["integer"] or v.attributes["boolean"] for v in variables)


def _minimize(
    loss: Loss,
    guide: Loss,
    constraints: Sequence[cp.Constraint],
    summary: Summary,
    solver: Solver,
    near: Values | None,
) -> Solution:
    every = list(dict.fromkeys([*loss.terms, *guide.terms]))
    compiled = Compiled(loss.free, constraints, [part for term in every for part in (term.slope, term.offset)])
    read = {term: Reading(term, *compiled.read(term.slope, term.offset)) for term in every}
    terms, guides = ([read[term] for term in part.terms] for part in (loss, guide))

    def search(summary: Summary) -> Attempt:
        geometry = Geometry(compiled.conic, terms, guides, summary)
        best = Search(geometry, compiled.constant, solver).run(compiled.pack(near) if near else None)
        gap = best.gap + geometry.rounding(best.x, best.frame.unit)
        return replace(best, x=settle_minor_terms(geometry, best), gap=gap)

    best = _with_far_rows_drawn_in(search, terms, summary) or search(summary)
    integral = bool(compiled.conic.lattice.any())
    return Solution(*compiled.unpack(best.x, best.duals), best.objective, best.gap, integral, solver.expired)


def _with_far_rows_drawn_in(
    search: Callable[[Summary], Attempt], terms: Sequence[Reading], summary: Summary
) -> Attempt | None:
    """A row far out on a flat piece, such as a point well classified, would set the scale and yet count for nothing.

    A nearer stand-in gives the same optimum if it ends up with the same loss.
    """
    if not terms:
        return None
    rows, nearer = summary.far_rows(np.unique(np.concatenate([term.varying_columns() for term in terms])))
    while len(rows):
        values = summary.samples.values.copy()
        values[rows] = nearer
        try:
            best = search(Summary(summary.samples.with_values(values), summary.reach, summary.labelled))
        except WdroError:
            break
        far, near = (
            sum(reading.term.outer.value(reading.features(table, best.x)) for reading in terms)
            for table in (summary.samples.dense(rows), nearer)
        )
        if (same := np.abs(far - near) <= 1e-10 * best.frame.unit).all():
            return best
        rows, nearer = rows[same], nearer[same]
    return None
