"""Minimise a scaled program: merged rows for the kinked parts, Newton steps for the smooth ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wdro.checks import Array
from wdro.errors import SolverError, WdroError
from wdro.losses.outer import Max
from wdro.solve.active import exactly
from wdro.solve.backends import Solver
from wdro.solve.conic import Answer, Conic, Curvature, Guess
from wdro.solve.merging import TOLERANCE, solve_merged
from wdro.solve.newton import Model
from wdro.solve.parts import Part, is_dense, total_loss
from wdro.solve.tips import solve_with_tips, sorted_by_curvature

STEPS = 60
DAMPING = 1e-10
SHARP = 1e-12  # the width at which a kink counts as not rounded
DEAR = 1e6  # rows × variables² from which a Hessian is kept, for as long as it predicts the steps
NEAR = 2e-3  # and the point stays this near, in the Hessian's own squared norm
SLIGHT = 2e-9  # a last step, along which the quadratic model gives the loss without a pass over the rows
ROWS_PER_COLUMN = 1000  # for a Hessian, until one from so few has predicted a step badly


def descend(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver, breadth: float) -> Answer:
    """With smooth parts, the gap is the Newton decrement: an estimate, not a bound. At a time limit it is infinite."""
    kinked = [part for part in parts if isinstance(part.outer, Max)]
    if len(kinked) == len(parts):
        return solve_merged(conic, parts, start, solver, breadth)
    x, duals, known, damping, feasible, thin = start.x, start.duals, start.curvature, 1e-6, False, True
    features, own = [part.features(x) for part in parts], not kinked and is_dense(conic, parts)
    dear = sum(len(part) * len(part.columns) ** 2 for part in parts) > DEAR
    for _ in range(STEPS):
        if solver.expired and (feasible or conic.admits(x)):
            return Answer(x, 0 * conic.bound if duals is None else duals, math.inf, total_loss(parts, features))
        smooth, at, tips = sorted_by_curvature(parts, features)
        model, sharp = Model(smooth, at, [SHARP] * len(smooth), len(x)), [*kinked, *tips]
        if known is None or sharp or _squared(known, x - known.x) > NEAR:
            known = Curvature(model.hessian(damping, ROWS_PER_COLUMN if thin and not sharp else None), x)
        gradient, guess = model.gradient(), Guess(x, duals)
        local = conic.plus(gradient, known.hessian, x) if smooth else conic
        try:
            answer = exactly(local, guess) if own and not tips else None
            answer = answer or solve_with_tips(local, kinked, tips, guess, solver, breadth)
        except WdroError as error:
            if not smooth:
                raise
            if (damping := 1e3 * damping) > 1e3:
                solver.require_time()
                raise SolverError("Newton's method found no step") from error
            known, thin = None, False
            continue
        step, duals = answer.x[: len(x)] - x, answer.duals[: len(conic.bound)]
        if not smooth:
            return Answer(x + step, duals, answer.gap, sum(part.value(x + step) for part in parts))
        expected, length = _squared(known, step), max(np.abs(step[part.columns]).max(initial=0) for part in parts)
        if (dear or tips) and expected <= SLIGHT and length <= 1e-3 and damping <= 1e-6:
            loss = total_loss(smooth, at) + float(gradient @ step) + expected / 2
            loss += sum(part.value(x + step) for part in sharp)
            return Answer(x + step, duals, answer.gap + expected, loss, curvature=None if sharp else known)
        gain = sum(part.value(x) - part.value(x + step) for part in sharp) - float(local.gradient(x + step / 2) @ step)
        line = (Model(parts, features, [SHARP] * len(parts), len(x)) if sharp else model).line(step)
        share = line.search(conic, x) if feasible else 1.0
        x = x + share * step
        features = line.features(share) if length < 1 else [part.features(x) for part in parts]
        if feasible and abs(gain) <= TOLERANCE + min(answer.gap, 1e-7) and damping <= 1e-6:
            return Answer(x, duals, answer.gap + abs(gain), total_loss(parts, features))
        feasible, damping = True, min(10 * damping, 1.0) if 0 < share < 0.1 else max(damping / 30, DAMPING)
        misfit = abs(line.bend - expected)
        thin = thin and misfit <= 0.3 * expected
        if sharp or not dear or damping > 1e-6 or misfit > 0.15 * expected:
            known = None
    raise SolverError("Newton's method did not converge")


def _squared(curvature: Curvature, step: Array) -> float:
    return float(step @ (curvature.hessian @ step))
