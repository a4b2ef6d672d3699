"""Solve in one frame after another, each centred on the last answer, until the gap is small in the modeler's units."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import Literal

import numpy as np

from wdro.checks import Array, Mask
from wdro.errors import InfeasibleError, SolverError, UnsupportedError, WdroError
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.branching import branch_and_bound
from wdro.solve.conic import ADRIFT, BREACH, Answer, Guess
from wdro.solve.frame import ROOM, Attempt, Frame, Geometry
from wdro.solve.polishing import polished
from wdro.solve.route import Route

AIM = 2e-8  # the relative gap that ends the search
ACCEPTED = 1e-6  # the largest relative gap that is ever returned
FRAMES = 5
FINE = 1e-4  # the share of the first unit that serves as the unit where the rows fit exactly


class WideGapError(SolverError):
    """An answer was found, but not accurately enough. It still shows that the optimum is at most `upper_bound`."""

    upper_bound = math.inf


class Search:
    """The `watched` rows must hold beside their own terms, and not only in the frame."""

    def __init__(self, geometry: Geometry, constant: float, solver: Solver, watched: Mask | None = None) -> None:
        self._geometry, self._watched = geometry.with_scaling(solver.equilibrated), watched
        self._constant, self._solver = constant, solver
        self._first_unit = geometry.first_unit

    def run(self, near: Array | None = None, lead: tuple[Frame, Guess] | None = None) -> Attempt:
        """`near` is the solution of a similar problem, and `lead` a guess in that problem's frame."""
        best = self._polished((lead and self._follow(*lead)) or self._first(near))
        with contextlib.suppress(WdroError):  # The check in the modeler's own terms decides if the answer can stand.
            for _ in range(FRAMES):
                if self._solver.expired or not self._narrow_to_broken_rows(best):
                    break
                best = self._polished(self._attempt(self._geometry.frame(best.x, best.frame.unit), "close"))
        return best

    def _narrow_to_broken_rows(self, best: Attempt) -> bool:
        """Limit the later frames to the size of any watched row that the answer breaks. Say if there was one.

        A variable that hardly changes the loss takes long steps, beside which a constraint on it can vanish.
        """
        if self._watched is None:
            return False
        conic, limits = self._geometry.conic, self._geometry.row_limits
        (excess, terms), constants = conic.breaches(best.x), conic.by_block(np.abs(conic.bound))
        # The breach of any other cone is not measured, so it counts as broken while the frame is too wide to see it.
        measured = conic.kinds("zero", "nonneg", "soc")
        terms = np.where(measured | (constants == 0), terms, np.minimum(terms, ROOM * constants))
        is_hidden = (terms > 0) & (best.frame.row_scales > ROOM**2 * terms)
        broken = self._watched & np.where(measured, excess > BREACH / 10 * terms, is_hidden)
        limits = np.minimum(np.where(broken, ROOM * terms, np.inf), np.inf if limits is None else limits)
        self._geometry = self._geometry.with_scaling(self._solver.equilibrated, limits)
        return bool(broken.any())

    def _polished(self, first: Attempt) -> Attempt:
        best = self._converged(first)
        return replace(best, x=polished(self._geometry, best))

    def _converged(self, best: Attempt) -> Attempt:
        first_unit = self._first_unit = self._first_unit or best.frame.unit
        for _ in range(FRAMES - 1):
            unit = min(best.margin, max(best.frame.unit, abs(best.objective))) or FINE * first_unit
            aim = ACCEPTED / 4 if best.frame.conic.lattice.any() else AIM  # another branch and bound is dear
            aim *= max(min(abs(best.objective), 100 * unit), unit / 10)
            if best.frame.unit < min(unit / ADRIFT, FINE * self._geometry.first_unit or math.inf):
                # The residuals in so narrow a frame do not show how far away the optimum is.
                best = replace(best, gap=math.inf)
            if best.gap <= aim or best.gap <= 100 * self._geometry.rounding(best.x, unit) or self._solver.expired:
                return best
            is_narrowed = self._narrow_to_broken_rows(best)
            if (attempt := self._refined(best, unit)) is None:
                break
            if not is_narrowed:
                best, attempt = _against(best, attempt), _against(attempt, best)
            best, progress = min(best, attempt, key=lambda a: a.gap), attempt.gap < best.gap / 2
            if not progress:
                break
        margin = max(best.margin, first_unit / 1000)
        size = max(min(abs(best.objective), 1e4 * margin), min(margin, first_unit) / 30, first_unit / 1000)
        if not best.gap <= ACCEPTED * size and not self._solver.expired:
            error = WideGapError(
                f"no answer passed the check: the best found has the value {best.objective:.6g}, which may be "
                f"{best.gap:.1e} above the optimum. Look for huge constants in the constraints or the loss"
            )
            error.upper_bound = best.objective + best.gap
            raise error
        return best

    def _refined(self, best: Attempt, unit: float) -> Attempt | None:
        """Solve again around an answer. Where the rows fit exactly, `unit` is rounding error, so try a coarser one."""
        # What the loss does not read may have been left too far from its optimum for a much finer frame to see.
        x = self._geometry.only_what_is_read(best.x) if unit < best.frame.unit / ADRIFT else best.x
        for each in sorted({unit, max(unit, FINE * self._first_unit)}):
            with contextlib.suppress(WdroError):
                return self._attempt(self._geometry.frame(x, each), "close")
        return None

    def _follow(self, frame: Frame, guess: Guess) -> Attempt | None:
        """An audit sees only as far as its frame is wide, so the frame has to suit the new answer too."""
        if frame.unit <= 1e-6 * self._first_unit:
            return None
        with contextlib.suppress(WdroError):
            attempt = self._recorded(frame, Route(frame.conic, frame.parts, self._solver).resume(guess))
            if attempt.answer.gap <= ACCEPTED and 1e-3 < attempt.margin / frame.unit < 1e3:
                return attempt
        return None

    def _first(self, near: Array | None) -> Attempt:
        """Start where the data puts the decision. The constraints may hold it far away, as bounds or a failure show."""
        geometry = self._geometry
        if near is not None and (unit := geometry.margin(near)) > 1e-6 * (self._first_unit or self._margin(near)):
            with contextlib.suppress(WdroError):
                return self._attempt(geometry.frame(near, unit), "warm")
        frame = geometry.frame(geometry.start, self._first_unit)
        if np.abs(frame.entry).max() > ADRIFT:
            x = frame.point(frame.entry)
            frame = geometry.frame(x, max(geometry.margin(x), self._first_unit))
        try:
            return self._attempt(frame, "cold")
        except UnsupportedError:
            raise
        except WdroError as error:
            if self._solver.expired:
                raise
            failure = error
        frame = geometry.frame(geometry.start, 0)
        x = frame.point(solve_conic(replace(frame.conic, cost=0 * frame.conic.cost, quadratic=None), self._solver).x)
        attempts = []
        for unit in (geometry.margin(x), 0):
            with contextlib.suppress(WdroError):
                attempts.append(attempt := self._attempt(geometry.frame(x, unit), "cold"))
                if attempt.gap <= 1e-4 * max(abs(attempt.objective), self._first_unit / 100):
                    return attempt
        if attempts and self._solver.equilibrated:  # This is the last way, so even a rough answer is worth refining.
            return min(attempts, key=lambda attempt: attempt.gap)
        if isinstance(failure, InfeasibleError):
            raise SolverError("the constraints can be met, but only just; loosen them a little")
        raise failure

    def _attempt(self, frame: Frame, start: Literal["cold", "warm", "close"]) -> Attempt:
        guess, route = Guess(np.zeros(len(frame.origin))), Route(frame.conic, frame.parts, self._solver)
        if route.piloted and start != "close":
            guess = route.pilot(guess if start == "warm" else None)
            x = frame.origin + frame.basis @ guess.x
            least = 1 if self._solver.branches else 1e-9  # whole numbers will fit less closely than the pilot
            if not 0.01 < (ratio := self._margin(x) / frame.unit) < 30 and ratio > least:
                frame = self._geometry.frame(x, ratio * frame.unit)
                route = Route(frame.conic, frame.parts, self._solver)
                guess = route.pilot(None) if ratio < 1e-4 else Guess(0 * guess.x, guess.duals)
        if self._solver.branches and frame.conic.lattice.any():
            return self._recorded(frame, branch_and_bound(frame.conic, frame.parts, guess, self._solver))
        return self._recorded(frame, route.finish(guess))

    def _recorded(self, frame: Frame, answer: Answer) -> Attempt:
        x = self._geometry.on_bounds(frame, frame.point(answer.x))
        objective, duals = frame.unit * answer.loss + self._fixed_cost(x), answer.duals * frame.unit / frame.row_scales
        return Attempt(x, duals, objective, answer.gap * frame.unit, self._margin(x), frame, answer)

    def _fixed_cost(self, x: Array) -> float:
        return self._geometry.conic.objective(x) + self._constant

    def _margin(self, x: Array) -> float:
        """Where the rows fit exactly, the rest of the objective sets the scale."""
        rest = 1e-3 * abs(self._fixed_cost(x))
        if rest > self._first_unit > 0:  # A huge constant must not set it, but a decision that is held far away may.
            rest = min(rest, max(self._first_unit, self._geometry.margin(x, nudged=True)))
        return max(self._geometry.margin(x), rest)


def _against(attempt: Attempt, other: Attempt) -> Attempt:
    """A gap from residuals can be too small on a very flat optimum, which a clearly better answer shows."""
    return replace(attempt, gap=max(attempt.gap, attempt.objective - other.objective - other.gap))
