"""Convex piecewise-linear functions of one number, and the terms of a loss that are such a function of a score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro.checks import Array, Rows
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Max

PARALLEL = 1e-12  # Two slopes that agree to this relative error are multiples of each other.


@dataclass(frozen=True, eq=False)
class Piecewise:
    """constant + slope · v + Σ jumps · (v − kinks)₊, with positive jumps."""

    constant: float
    slope: float
    kinks: Array
    jumps: Array

    def __add__(self, other: Piecewise) -> Piecewise:
        kinks, jumps = np.append(self.kinks, other.kinks), np.append(self.jumps, other.jumps)
        return Piecewise(self.constant + other.constant, self.slope + other.slope, kinks, jumps)

    def __call__(self, v: Array) -> Array:
        return np.asarray(self.constant + self.slope * v + np.maximum(v[..., None] - self.kinks, 0) @ self.jumps)

    @property
    def last_slope(self) -> float:
        return self.slope + float(self.jumps.sum())

    def mirrored(self) -> Piecewise:
        """The same function of −v."""
        return Piecewise(self.constant - float(self.jumps @ self.kinks), -self.last_slope, -self.kinks, self.jumps)

    def rescaled(self, centre: float, unit: float) -> Piecewise:
        """The same function of (v − centre) / unit."""
        constant = self.constant + self.slope * centre
        return Piecewise(constant, self.slope * unit, (self.kinks - centre) / unit, self.jumps * unit)


@dataclass(frozen=True, eq=False)
class ScoreTerm:
    """A term that is a piecewise-linear function of the score `direction` · z[`columns`].

    `pieces` are the rows of its outer function that are the largest somewhere, and `slopes` are theirs in the score.
    """

    columns: Rows
    direction: Array
    function: Piecewise
    pieces: Array
    slopes: Array

    @staticmethod
    def read(frozen: Term) -> ScoreTerm | None:
        if not isinstance(frozen.outer, Max):
            return None
        pieces = frozen.outer.pieces
        gradients, intercepts = pieces @ evaluate(frozen.slope, {}), pieces @ evaluate(frozen.offset, {})
        steepest = gradients[np.abs(gradients).sum(axis=1).argmax()]
        first = int((steepest != 0).argmax())
        direction, slopes = steepest / (steepest[first] or 1.0), gradients[:, first]
        if not np.allclose(np.outer(slopes, direction), gradients, rtol=PARALLEL, atol=0):
            return None
        top = _upper_envelope(slopes, intercepts)
        jumps, read = np.diff(slopes[top]), direction != 0
        function = Piecewise(intercepts[top[0]], slopes[top[0]], -np.diff(intercepts[top]) / jumps, jumps)
        return ScoreTerm(frozen.columns[read], direction[read], function, pieces[top], slopes[top])

    @property
    def score(self) -> tuple[bytes, bytes]:
        """Terms that read the same score have the same value of this."""
        return self.columns.tobytes(), self.direction.tobytes()

    def response(self, jacobian: Any) -> tuple[Array, Array] | None:
        """Vectors t and e such that a step δ makes the term function(v + t · δ) + e · δ, if there are any.

        `jacobian` is that of the term's slope and offset in the decision, as in `Alternatives`.
        """
        width = jacobian.shape[0] // self.pieces.shape[1]
        moves = self.pieces @ jacobian.toarray()[width - 1 :: width]
        shift = (moves[-1] - moves[0]) / ((self.slopes[-1] - self.slopes[0]) or 1.0)
        level = moves[0] - self.slopes[0] * shift
        error = np.abs(np.outer(self.slopes, shift) + level - moves)
        return (shift, level) if (error <= PARALLEL * np.abs(moves).max(axis=0, initial=0)).all() else None


def _upper_envelope(slopes: Array, intercepts: Array) -> list[int]:
    """The lines that are the highest somewhere, from left to right."""

    def crossing(left: int, right: int) -> float:
        return float((intercepts[left] - intercepts[right]) / (slopes[right] - slopes[left]))

    top: list[int] = []
    for line in np.lexsort((-intercepts, slopes)).tolist():
        if top and slopes[line] == slopes[top[-1]]:
            continue
        while len(top) > 1 and crossing(top[-2], line) <= crossing(top[-2], top[-1]):
            top.pop()
        top.append(line)
    return top
