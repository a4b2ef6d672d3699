"""Minimise a scaled program: merged rows for the kinked parts, Newton steps for the smooth ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wdro.checks import Array
from wdro.errors import SolverError
from wdro.losses.outer import Euclidean, Max
from wdro.solve.conic import Answer, Conic
from wdro.solve.merging import TOLERANCE, solve_merged
from wdro.solve.newton import Model
from wdro.solve.parts import Part

STEPS = 100
DAMPING = 1e-11
SHARP = 1e-12  # the width at which a kink counts as not rounded


def descend(conic: Conic, parts: Sequence[Part], x: Array, solver: str | None, breadth: float) -> Answer:
    """Start from a guess x. With smooth parts, the gap is the Newton decrement: an estimate, not a bound."""
    kinked = [part for part in parts if isinstance(part.outer, Max)]
    smooth = [part for part in parts if not isinstance(part.outer, Max)]
    if not smooth:
        return solve_merged(conic, kinked, x, solver, breadth)
    width = 1e-2
    for count in range(STEPS):
        features = [part.features(x) for part in smooth]
        local = Model(smooth, features, [width] * len(smooth), len(x)).program(conic, x, DAMPING)
        answer = solve_merged(local, kinked, x, solver, breadth)
        step, kinks = answer.x - x, [part.features(x) for part in kinked]
        gain = -float(local.gradient(x + step / 2) @ step)
        for part, before in zip(kinked, kinks, strict=True):
            gain += float((part.outer.value(before) - part.outer.value(part.features(answer.x))) @ part.weights)
        if count and gain <= TOLERANCE + answer.gap:
            rounding = sum(_rounding(part, part.features(answer.x), width) for part in smooth)
            if rounding <= 10 * TOLERANCE:
                return Answer(answer.x, answer.duals, answer.gap + abs(gain) + rounding)
            width /= 30
        widths = [width] * len(smooth) + [SHARP] * len(kinked)
        share = Model(smooth + kinked, features + kinks, widths, len(x)).search(conic, x, step)[0] if count else 1.0
        x = x + share * step
    raise SolverError("Newton's method did not converge")


def _rounding(part: Part, features: Array, width: float) -> float:
    """What rounding off the tip of a Euclidean norm adds to the gap."""
    if not isinstance(part.outer, Euclidean):
        return 0.0
    values = np.minimum(part.outer.value(features), width)
    return float((values * (1 - values / width)) @ part.weights)
