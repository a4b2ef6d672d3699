"""From a reformulated problem to a checked solution."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import InfeasibleError, SolverError, UnsupportedError, WdroError
from wdro.losses import Loss
from wdro.losses.expressions import shaped
from wdro.losses.outer import Max
from wdro.solve.backends import solve_conic
from wdro.solve.compiling import Compiled
from wdro.solve.descent import descend
from wdro.solve.frame import Frame, Geometry
from wdro.solve.merging import working_set_size
from wdro.solve.pilot import pilot

AIM = 2e-8  # the relative gap that ends the search
ACCEPTED = 1e-6  # the largest relative gap that is ever returned
FRAMES = 5
FEW_ROWS = 400  # up to this many rows, over all terms, one solve on them all is fastest
MANY_COLUMNS = 2000  # past this, a dense Hessian costs more than it saves


@dataclass(frozen=True)
class Solution:
    """The values of variables and dual variables by id, and the objective with its distance from the optimum."""

    primal: dict[int, Array]
    duals: dict[int, Array]
    objective: float
    gap: float
    integral: bool  # whether some variables are integers

    @property
    def values(self) -> dict[int, Array]:
        return self.primal | self.duals


def minimize(
    loss: Loss,
    constraints: Sequence[cp.Constraint],
    samples: Samples,
    *,
    guide: Loss | None = None,
    reach: Array | None = None,
    solver: str | None = None,
) -> Solution:
    """Minimise the mean of a loss over lifted samples, without touching the variables' values.

    Parameters
    ----------
    guide : Loss, optional
        The loss that the program was derived from, which tells the natural size of the decision.
    reach : array of shape (d,), optional
        How far the adversary can move each column.
    """
    guide, reach = guide or loss, np.zeros(loss.dim) if reach is None else reach
    if not all(isinstance(term.outer, Max) for term in loss.terms):
        variables = [*loss.variables(), *(v for constraint in constraints for v in constraint.variables())]
        whole = any(v.attributes["integer"] or v.attributes["boolean"] for v in variables)
        if solver is None and not whole and loss.dim <= MANY_COLUMNS:
            try:
                return _Search(loss, guide, constraints, samples, reach, solver).run()
            except SolverError:
                pass  # Newton's method stalls on degenerate rows, which the conic form takes in its stride
        kinked = tuple(term for term in loss.terms if isinstance(term.outer, Max))
        smooth = replace(loss, terms=tuple(term for term in loss.terms if term not in kinked))
        loss = replace(loss, terms=kinked, free=smooth.expectation(samples))
    return _Search(loss, guide, constraints, samples, reach, solver).run()


@dataclass(frozen=True)
class _Attempt:
    x: Array
    duals: Array
    objective: float
    gap: float


class _Search:
    """Solve in frames, each centred on the last answer, until the gap is small in the modeler's units."""

    def __init__(
        self,
        loss: Loss,
        guide: Loss,
        constraints: Sequence[cp.Constraint],
        samples: Samples,
        reach: Array,
        solver: str | None,
    ) -> None:
        terms = list(dict.fromkeys([*loss.terms, *guide.terms]))
        coefficients = [cp.hstack([term.slope, shaped(term.offset, term.offset.size, 1)]) for term in terms]
        self.compiled, self.solver = Compiled(loss.free, constraints, coefficients), solver
        read = {term: (term, *reading) for term, reading in zip(terms, self.compiled.readings, strict=True)}
        own, guides = [read[term] for term in loss.terms], [read[term] for term in guide.terms]
        self.geometry = Geometry(self.compiled.conic, own, guides, samples, reach, loss.labelled)

    def run(self) -> Solution:
        best, frame = self._first()
        first_unit = frame.unit
        for _ in range(FRAMES - 1):
            unit = min(self._margin(best.x), max(frame.unit, abs(best.objective)))
            if best.gap <= AIM * max(min(abs(best.objective), 100 * unit), unit / 10):
                break
            try:
                attempt, frame = self._attempt(self.geometry.frame(best.x, unit or 1e-6 * frame.unit), cold=False)
            except WdroError:
                break
            best, progress = min(best, attempt, key=lambda a: a.gap), attempt.gap < best.gap / 2
            if not progress:
                break
        size = max(abs(best.objective), np.clip(self._margin(best.x), first_unit / 1000, first_unit))
        if not best.gap <= ACCEPTED * size:
            raise SolverError(
                f"no answer passed the check: the best found has the value {best.objective:.6g}, which may be "
                f"{best.gap:.1e} above the optimum. Look for huge constants in the constraints or the loss"
            )
        return Solution(*self.compiled.unpack(best.x, best.duals), best.objective, best.gap, frame.conic.lattice.any())

    def _first(self) -> tuple[_Attempt, Frame]:
        """Start where the data puts the decision. If that fails, the constraints may hold it somewhere far away."""
        geometry, start = self.geometry, self.geometry.start
        try:
            unit = geometry.margin(start) or geometry.margin(start, nudged=True) or geometry.margin(0 * start)
            return self._attempt(geometry.frame(start, unit), cold=True)
        except WdroError as error:
            failure = error
        if isinstance(failure, UnsupportedError):
            raise failure
        frame = geometry.frame(start, 0)
        x = frame.point(solve_conic(replace(frame.conic, cost=0 * frame.conic.cost, quadratic=None), self.solver).x)
        for unit in (self._margin(x), 0):
            with contextlib.suppress(WdroError):
                attempt, frame = self._attempt(geometry.frame(x, unit), cold=True)
                if attempt.gap <= 1e-4 * abs(attempt.objective):
                    return attempt, frame
        if isinstance(failure, InfeasibleError):
            raise SolverError("the constraints can be met, but only just; loosen them a little")
        raise failure

    def _attempt(self, frame: Frame, cold: bool) -> tuple[_Attempt, Frame]:
        parts, guess = frame.parts, np.zeros(len(frame.origin))
        spare = sum(max(0, len(part) - 2 * working_set_size(part)) for part in parts)
        large = spare > FEW_ROWS and all(len(part.columns) <= MANY_COLUMNS for part in parts)
        if large and cold and any(len(part.columns) for part in parts):
            guess = pilot(frame.conic, parts)
            x = frame.origin + frame.basis @ guess
            if not 0.03 < (margin := self._margin(x)) / frame.unit < 30 and margin > 1e-9 * frame.unit:
                frame, guess = self.geometry.frame(x, margin), np.zeros(len(guess))
        answer = descend(frame.conic, frame.parts, guess, self.solver, 1 if large else math.inf)
        x = frame.point(answer.x)
        rows = sum(part.value(answer.x) for part in frame.parts)
        objective = frame.unit * rows + self._fixed_cost(x)
        return _Attempt(x, answer.duals * frame.unit / frame.row_scales, objective, answer.gap * frame.unit), frame

    def _fixed_cost(self, x: Array) -> float:
        return self.compiled.conic.objective(x) + self.compiled.constant

    def _margin(self, x: Array) -> float:
        return float(max(self.geometry.margin(x), 1e-3 * abs(self._fixed_cost(x))))
