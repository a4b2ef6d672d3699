"""Solve a quadratic program from the answer to a like one: hold the constraints that bound there, and correct the list.

It usually takes one linear solve, where an interior-point method takes ten.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from wdro.checks import Array, Mask
from wdro.solve.boundary import Tangent
from wdro.solve.conic import BREACH, Answer, Conic, Guess, audit, bordered

STEPS = 8
EXACT = 1e-12  # the relative gap of an exact answer


def roughly(program: Conic, start: Guess) -> Guess | None:
    """A minimiser that breaks only curved constraints, and those by little beside the step."""
    assert program.boundary is not None
    for x, tangent, multipliers, held in _steps(program, start):
        step, broken = x - start.x, np.maximum(tangent.values, 0)
        if broken[~held].max(initial=0) <= 1e-9 and multipliers @ broken <= step @ program.quadratic @ step / 4 + EXACT:
            return Guess(x, program.boundary.duals(tangent, multipliers))
    return None


def exactly(program: Conic, start: Guess) -> Answer | None:
    """An audited minimiser."""
    assert program.boundary is not None
    for x, tangent, multipliers, _ in _steps(program, start):
        breach, gap = audit_tangent(program, program.gradient(x), x, tangent, multipliers)
        if breach <= BREACH / 1000 and gap <= EXACT * (1 + np.abs(x).max()):
            return Answer(x, program.boundary.duals(tangent, multipliers), gap)
    return None


def audit_tangent(
    program: Conic, gradient: Array, x: Array, tangent: Tangent, multipliers: Array
) -> tuple[float, float]:
    assert program.boundary is not None
    slack = np.maximum(-tangent.values, 0)
    slack[: program.boundary.equations] = 0
    return audit(tangent.gradients, tangent.gradients @ x - tangent.values, gradient, x, slack, multipliers)


def _steps(program: Conic, start: Guess) -> Iterator[tuple[Array, Tangent, Array, Mask]]:
    """Yield the points at which no inequality has a negative multiplier, with the constraints that were held."""
    boundary, x = program.boundary, start.x
    assert boundary is not None
    if start.duals is None:
        return
    tangent, multipliers = boundary.at(x), boundary.multipliers(start.duals)
    affordable = 2.2 * np.count_nonzero(program.quadratic.diagonal()) + 60  # or else a sparse solver is quicker
    for _ in range(STEPS):
        held = (multipliers > 1e-5 * multipliers.max(initial=0)) | (tangent.values > 1e-12)
        held[: boundary.equations] = True
        if len(x) + held.sum() > affordable:
            return
        solve = bordered(program.quadratic + tangent.curvature(multipliers), tangent.gradients[held])
        change = solve(-np.concatenate([program.gradient(x), tangent.values[held]]))
        if not np.abs(change).max() < 1e6:
            return
        x, multipliers = x + change[: len(x)], np.zeros(len(held))
        tangent, multipliers[held] = boundary.at(x), change[len(x) :]
        if multipliers[boundary.equations :].min(initial=0) >= 0:
            yield x, tangent, multipliers, held
