"""Solve in one frame after another, each centred on the last answer, until the gap is small in the modeler's units."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnsupportedError, WdroError
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.descent import descend
from wdro.solve.frame import Frame, Geometry
from wdro.solve.merging import working_set_size
from wdro.solve.pilot import pilot

AIM = 2e-8  # the relative gap that ends the search
ACCEPTED = 1e-6  # the largest relative gap that is ever returned
FRAMES = 5
FEW_ROWS = 400  # merging pays once it can spare this many rows, over all terms
MANY_COLUMNS = 2000  # past this, a dense Hessian costs more than it saves


@dataclass(frozen=True)
class Attempt:
    """A point and its multipliers, in the modeler's units, with the frame in which they were found."""

    x: Array
    duals: Array
    objective: float
    gap: float
    frame: Frame


class Search:
    def __init__(self, geometry: Geometry, constant: float, solver: Solver) -> None:
        self._geometry, self._constant, self._solver = geometry, constant, solver
        start = geometry.start
        self._first_unit = geometry.margin(start) or geometry.margin(start, nudged=True) or geometry.margin(0 * start)

    def run(self, near: Array | None = None) -> Attempt:
        """`near` is the solution of a similar problem, if one is known."""
        best = self._first(near)
        first_unit = self._first_unit = self._first_unit or best.frame.unit
        for _ in range(FRAMES - 1):
            unit = min(self._margin(best.x), max(best.frame.unit, abs(best.objective))) or 1e-4 * first_unit
            aim = ACCEPTED / 4 if best.frame.conic.lattice.any() else AIM  # another branch and bound is dear
            aim *= max(min(abs(best.objective), 100 * unit), unit / 10)
            if best.gap <= aim or best.gap <= 100 * self._geometry.rounding(best.x, unit) or self._solver.expired:
                return best
            try:
                attempt = self._attempt(self._geometry.frame(best.x, unit), "close")
            except WdroError:
                break
            best, progress = min(best, attempt, key=lambda a: a.gap), attempt.gap < best.gap / 2
            if not progress:
                break
        margin = max(self._margin(best.x), first_unit / 1000)
        size = max(min(abs(best.objective), 1e4 * margin), min(margin, first_unit) / 30, first_unit / 1000)
        if not best.gap <= ACCEPTED * size and not self._solver.expired:
            raise SolverError(
                f"no answer passed the check: the best found has the value {best.objective:.6g}, which may be "
                f"{best.gap:.1e} above the optimum. Look for huge constants in the constraints or the loss"
            )
        return best

    def _first(self, near: Array | None) -> Attempt:
        """Start where the data puts the decision. If that fails, the constraints may hold it somewhere far away."""
        geometry = self._geometry
        if near is not None and (unit := geometry.margin(near)) > 1e-6 * self._first_unit:
            with contextlib.suppress(WdroError):
                return self._attempt(geometry.frame(near, unit), "warm")
        try:
            return self._attempt(geometry.frame(geometry.start, self._first_unit), "cold")
        except UnsupportedError:
            raise
        except WdroError as error:
            if self._solver.expired:
                raise
            failure = error
        frame = geometry.frame(geometry.start, 0)
        x = frame.point(solve_conic(replace(frame.conic, cost=0 * frame.conic.cost, quadratic=None), self._solver).x)
        for unit in (geometry.margin(x), 0):
            with contextlib.suppress(WdroError):
                attempt = self._attempt(geometry.frame(x, unit), "cold")
                if attempt.gap <= 1e-4 * max(abs(attempt.objective), self._first_unit / 100):
                    return attempt
        if isinstance(failure, InfeasibleError):
            raise SolverError("the constraints can be met, but only just; loosen them a little")
        raise failure

    def _attempt(self, frame: Frame, start: Literal["cold", "warm", "close"]) -> Attempt:
        parts, guess = frame.parts, np.zeros(len(frame.origin))
        spare = sum(max(0, len(part) - 2 * working_set_size(part)) for part in parts)
        large = spare > FEW_ROWS and all(len(part.columns) <= MANY_COLUMNS for part in parts)
        stiff = any(0 < part.outer.bend < 0.3 for part in parts)  # Newton steps from afar would see no curvature
        if (large or stiff) and start != "close" and any(len(part.columns) for part in parts):
            guess = pilot(frame.conic, parts, warm=start == "warm")
            x = frame.origin + frame.basis @ guess
            if not 0.01 < (ratio := self._margin(x) / frame.unit) < 30 and ratio > 1e-9:
                frame = self._geometry.frame(x, ratio * frame.unit)
                guess = pilot(frame.conic, frame.parts, warm=False) if ratio < 1e-4 else np.zeros(len(guess))
        answer = descend(frame.conic, frame.parts, guess, self._solver, 1 if large else math.inf)
        x = self._geometry.on_bounds(frame, answer.x)
        objective = frame.unit * sum(part.value(answer.x) for part in frame.parts) + self._fixed_cost(x)
        return Attempt(x, answer.duals * frame.unit / frame.row_scales, objective, answer.gap * frame.unit, frame)

    def _fixed_cost(self, x: Array) -> float:
        return self._geometry.conic.objective(x) + self._constant

    def _margin(self, x: Array) -> float:
        """Where the rows fit exactly, the rest of the objective sets the scale."""
        return max(self._geometry.margin(x), min(1e-3 * abs(self._fixed_cost(x)), self._first_unit or math.inf))
