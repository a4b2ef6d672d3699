"""What the solves along a rising radius leave for the next: their frame, their merged rows, and where they head."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wdro.checks import Array
from wdro.losses.outer import Max
from wdro.solve.conic import Conic, Guess
from wdro.solve.frame import Attempt, Frame, Geometry
from wdro.solve.parts import Part, Reading
from wdro.solve.summary import Summary

MEMORY = 5  # solutions; more would magnify their errors more than they would add
LEAP = 3  # the longest step, beside the last one, that is still predicted
SLIGHT = 0.02  # a rise of the optimum, in margins of a typical row, that leaves the last solution a good guess


class Trail:
    """Set `radius` before each solve."""

    def __init__(self) -> None:
        self.radius = 0.0
        self._geometry: Geometry | None = None
        self._marks: list[tuple[float, Attempt]] = []  # the latest first
        self._level = 0.0  # the latest one's Lagrangian

    def geometry(self, conic: Conic, terms: Sequence[Reading], guides: Sequence[Reading], summary: Summary) -> Geometry:
        """The last geometry with this program in it, if it has the same terms and rows; or else a fresh start."""
        if self._geometry is not None and self._geometry.fits(conic, terms, summary):
            self._geometry = self._geometry.with_conic(conic)
        else:
            self._geometry, self._marks = Geometry(conic, terms, guides, summary), []
        return self._geometry

    def add(self, attempt: Attempt) -> None:
        alike = [mark for mark in self._marks if mark[1].frame.parts is attempt.frame.parts and mark[0] < self.radius]
        self._marks = [(self.radius, attempt), *alike[: MEMORY - 1]]
        self._level = self._lagrangian(attempt)

    def next(self) -> tuple[Frame, Guess] | None:
        """The last frame for the new program, and a guess in it."""
        if not self._marks or self._geometry is None or self._geometry.conic.lattice.any():
            return None
        radii, attempts = zip(*self._marks, strict=True)
        frame, last = self._geometry.reframed(attempts[0].frame), attempts[0].answer
        points = np.array([np.append(a.answer.x * a.frame.scales / frame.scales, a.duals) for a in attempts])
        leap = (self.radius - radii[0]) / (radii[0] - radii[1]) if len(radii) > 1 else math.inf
        kinked = any(isinstance(part.outer, Max) for part in frame.parts)
        count = 1 if not 0 < leap <= LEAP else 2 if kinked else len(radii)
        point = _extrapolated(np.array(radii[:count]) - self.radius, points[:count], len(last.x))
        x, duals = point[: len(last.x)], point[len(last.x) :] * frame.row_scales / frame.unit
        if count == 1:
            rise = abs(self._lagrangian(attempts[0]) - self._level) / (attempts[0].margin or frame.unit)
            if not (kinked and last.features and rise < SLIGHT):
                return frame, Guess(x, duals, last.features, curvature=last.curvature)
            doubtful = [_doubtful(part, rise * len(part) + len(part.columns) / 2) for part in frame.parts]
            return frame, Guess(x, duals, last.features, doubtful, predicted=True)
        if not (kinked and last.features and attempts[1].answer.features):
            return frame, Guess(x, duals, curvature=last.curvature, predicted=True)
        before = attempts[1].answer.features
        features = [now + leap * (now - then) for now, then in zip(last.features, before, strict=True)]
        doubtful = list(map(_doubtful, frame.parts, map(_crossing, frame.parts, last.features, features)))
        return frame, Guess(x, duals, features, doubtful, predicted=True)

    def _lagrangian(self, attempt: Attempt) -> float:
        """Of the latest program, without the rows. It changes with the program about as the optimum does."""
        assert self._geometry is not None
        conic = self._geometry.conic
        return conic.objective(attempt.x) + float(attempt.duals @ (conic.matrix @ attempt.x - conic.bound))


def _extrapolated(places: Array, points: Array, size: int) -> Array:
    """Newton's polynomial at zero, for as long as its terms shrink in their first `size` entries."""
    total, factor, last = points[0], 1.0, math.inf
    for order in range(1, len(places)):
        points = (points[:-1] - points[1:]) / (places[:-order] - places[order:])[:, None]
        term = (factor := -factor * places[order - 1]) * points[0]
        if (length := float(term[:size] @ term[:size])) >= last:
            break
        total, last = total + term, length
    return np.asarray(total)


def _crossing(part: Part, before: Array, after: Array) -> float:
    """About how many rows change sides."""
    if not isinstance(part.outer, Max):
        return 0
    stride = 1 + len(part) // 30_000
    sides = [part.outer.active(features[:, ::stride]) for features in (before, after)]
    return stride * int(np.count_nonzero(sides[0] != sides[1])) + 1


def _doubtful(part: Part, crossing: float) -> int:
    """The rows that change sides pull the solution about at random, and the path bends as well."""
    return int(len(part.columns) + 7 * math.sqrt(crossing * len(part.columns)) + 1.5 * crossing)
