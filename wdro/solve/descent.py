"""Minimise a scaled program: merged rows for the kinked parts, Newton steps for the smooth ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import SolverError, WdroError
from wdro.losses.outer import Euclidean, Max
from wdro.solve.active import exactly
from wdro.solve.backends import Solver
from wdro.solve.conic import Answer, Cone, Conic, Curvature, Guess
from wdro.solve.merging import TOLERANCE, solve_merged, working_set_size
from wdro.solve.newton import Model
from wdro.solve.parts import Part, is_dense

STEPS = 60
DAMPING = 1e-10
DEAR = 1e6  # rows × variables² from which a Hessian is kept while it still predicts the steps
NEAR = 2e-3  # and while the point stays this near, in the Hessian's own squared norm
SHARP = 1e-12  # the width at which a kink counts as not rounded


def descend(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver, breadth: float) -> Answer:
    """With smooth parts, the gap is the Newton decrement: an estimate, not a bound."""
    kinked = [part for part in parts if isinstance(part.outer, Max)]
    if len(kinked) == len(parts):
        return solve_merged(conic, parts, start, solver, breadth)
    x, duals, known, damping, feasible = start.x, start.duals, start.curvature, 1e-6, False
    features, own = [part.features(x) for part in parts], not kinked and is_dense(conic, parts)
    dear = sum(len(part) * len(part.columns) ** 2 for part in parts) > DEAR
    for _ in range(STEPS):
        smooth, at, tips = _sorted_by_curvature(parts, features)
        model, sharp = Model(smooth, at, [SHARP] * len(smooth), len(x)), [*kinked, *tips]
        if known is None or sharp or (x - known.x) @ (known.hessian @ (x - known.x)) > NEAR:
            known = Curvature(model.hessian(damping), x)
        local, guess = conic.plus(model.gradient(), known.hessian, x) if smooth else conic, Guess(x, duals)
        try:
            answer = exactly(local, guess) if own and not tips else None
            answer = answer or _solve_with_tips(local, kinked, tips, guess, solver, breadth)
        except WdroError as error:
            if not smooth:
                raise
            if (damping := 1e3 * damping) > 1e3:
                raise SolverError("Newton's method found no step") from error
            known = None
            continue
        step, duals = answer.x[: len(x)] - x, answer.duals[: len(conic.bound)]
        if not smooth:
            return Answer(x + step, duals, answer.gap)
        line = (Model(parts, features, [SHARP] * len(parts), len(x)) if sharp else model).line(step)
        expected = float(step @ (known.hessian @ step))
        if feasible:
            gain = sum(part.value(x) - part.value(x + step) for part in sharp) - float(
                local.gradient(x + step / 2) @ step
            )
        else:  # the objective at x means nothing, but a step along which the slope hardly turns is as good a sign
            gain = max(expected, line.bend) if not sharp and line.bend > expected / 2 else math.inf
        share = line.search(conic, x) if feasible else 1.0
        x = x + share * step
        features = line.features(share) if np.abs(step).max() < 1 else [part.features(x) for part in parts]
        if abs(gain) <= TOLERANCE + min(answer.gap, 1e-7) and damping <= 1e-6:
            return Answer(x, duals, answer.gap + abs(gain), features, known if dear and not sharp else None)
        feasible, damping = True, min(10 * damping, 1.0) if 0 < share < 0.1 else max(damping / 30, DAMPING)
        if sharp or not dear or damping > 1e-6 or abs(line.bend - expected) > 0.1 * expected:
            known = None
    raise SolverError("Newton's method did not converge")


def _solve_with_tips(
    conic: Conic, kinked: Sequence[Part], tips: Sequence[Part], start: Guess, solver: Solver, breadth: float
) -> Answer:
    """Rows that all fit exactly are all at the tip. They merge like rows on one piece, and split as they part."""
    groups = [np.arange(len(part)) % working_set_size(part) for part in tips]
    while True:
        merged = [part.merged(1 + group) for part, group in zip(tips, groups, strict=True)]
        exact = _with_cones(conic, merged)
        guess = Guess(np.pad(start.x, (0, len(exact.cost) - len(start.x)))) if tips else start
        answer = solve_merged(exact, kinked, guess, solver, breadth)
        hidden = sum(part.value(answer.x) - means.value(answer.x) for part, means in zip(tips, merged, strict=True))
        if hidden <= TOLERANCE + sum(part.noise for part in tips) or solver.expired:
            return replace(answer, gap=answer.gap + max(hidden, 0))
        for index, (part, means) in enumerate(zip(tips, merged, strict=True)):
            apart = part.features(answer.x) - means.features(answer.x)[:, groups[index]]
            side = apart[np.abs(apart).sum(axis=1).argmax()] > 0
            groups[index] = np.unique(2 * groups[index] + side, return_inverse=True)[1]
        if sum(group.max() + 1 for group in groups) == sum(map(len, merged)):
            return replace(answer, gap=answer.gap + hidden)


def _sorted_by_curvature(
    parts: Sequence[Part], features: Sequence[Array]
) -> tuple[list[Part], list[Array], list[Part]]:
    """The smooth rows with their features, and the rows near the tip of a Euclidean norm, where no quadratic model
    holds. Few rows are all near."""
    smooth, at, tips = [], [], []
    for part, own in zip(parts, features, strict=True):
        if isinstance(part.outer, Euclidean):
            near = part.outer.value(own) < (1e4 if len(part) <= working_set_size(part) else 1e-2)
            if near.any():
                tips.append(part.take(np.flatnonzero(near)))
                part, own = part.take(np.flatnonzero(~near)), own[:, ~near]
        if len(part) and not isinstance(part.outer, Max):
            smooth.append(part)
            at.append(own)
    return smooth, at, tips


def _with_cones(conic: Conic, parts: Sequence[Part]) -> Conic:
    """Give each row of some Euclidean parts a variable that bounds its loss."""
    for part in parts:
        size, count, weight = len(conic.cost), len(part), part.outer.steepness(1.0)
        values = weight * part.features(np.zeros(size))
        spread = sparse.eye_array(size + count, format="csr")
        slopes = [sparse.csr_array(part.design(weight * unit)) @ spread[part.columns] for unit in np.eye(len(values))]
        by_row = np.arange((len(values) + 1) * count).reshape(-1, count).T.ravel()
        matrix, bound = -sparse.vstack([spread[size:], *slopes], format="csr"), np.append(np.zeros(count), values)
        cones = [Cone("soc", len(values) + 1)] * count
        conic = conic.extended(np.append(conic.cost, part.weights), matrix[by_row], bound[by_row], cones)
    return conic
