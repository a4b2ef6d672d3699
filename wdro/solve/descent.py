"""Minimise a scaled program: merged rows for the kinked parts, Newton steps for the smooth ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import SolverError, WdroError
from wdro.losses.outer import Euclidean, Max
from wdro.solve.backends import Solver
from wdro.solve.conic import Answer, Cone, Conic
from wdro.solve.merging import TOLERANCE, solve_merged, working_set_size
from wdro.solve.newton import Model
from wdro.solve.parts import Part

STEPS = 60
DAMPING = 1e-10
SHARP = 1e-12  # the width at which a kink counts as not rounded


def descend(conic: Conic, parts: Sequence[Part], x: Array, solver: Solver, breadth: float) -> Answer:
    """Start from a guess x. With smooth parts, the gap is the Newton decrement: an estimate, not a bound."""
    kinked = [part for part in parts if isinstance(part.outer, Max)]
    damping, feasible = 1e-6, False
    for _ in range(STEPS):
        smooth, tips = _sorted_by_curvature([part for part in parts if not isinstance(part.outer, Max)], x)
        features = [part.features(x) for part in smooth]
        local = Model(smooth, features, [SHARP] * len(smooth), len(x)).program(conic, x, damping) if smooth else conic
        try:
            answer = _solve_with_tips(local, kinked, tips, x, solver, breadth)
        except WdroError as error:
            if not smooth:
                raise
            if (damping := 1e3 * damping) > 1e3:
                raise SolverError("Newton's method found no step") from error
            continue
        step, duals = answer.x[: len(x)] - x, answer.duals[: len(conic.bound)]
        if not smooth:
            return Answer(x + step, duals, answer.gap)
        sharp = [*kinked, *tips]
        gain = sum(part.value(x) - part.value(x + step) for part in sharp) - float(local.gradient(x + step / 2) @ step)
        features += [part.features(x) for part in sharp]
        whole = Model([*smooth, *sharp], features, [SHARP] * len(features), len(x))
        share = whole.search(conic, x, step)[0] if feasible else 1.0
        x = x + share * step
        if feasible and abs(gain) <= TOLERANCE + min(answer.gap, 1e-7) and damping <= 1e-6:
            return Answer(x, duals, answer.gap + abs(gain))
        feasible, damping = True, min(10 * damping, 1.0) if 0 < share < 0.1 else max(damping / 30, DAMPING)
    raise SolverError("Newton's method did not converge")


def _solve_with_tips(
    conic: Conic, kinked: Sequence[Part], tips: Sequence[Part], x: Array, solver: Solver, breadth: float
) -> Answer:
    """Rows that all fit exactly are all at the tip. They merge like rows on one piece, and split as they part."""
    groups = [np.arange(len(part)) % working_set_size(part) for part in tips]
    while True:
        merged = [part.merged(group) for part, group in zip(tips, groups, strict=True)]
        exact = _with_cones(conic, merged)
        answer = solve_merged(exact, kinked, np.pad(x, (0, len(exact.cost) - len(x))), solver, breadth)
        hidden = sum(part.value(answer.x) - means.value(answer.x) for part, means in zip(tips, merged, strict=True))
        if hidden <= TOLERANCE + sum(part.noise for part in tips) or solver.expired:
            return replace(answer, gap=answer.gap + max(hidden, 0))
        for index, (part, means) in enumerate(zip(tips, merged, strict=True)):
            apart = part.features(answer.x) - means.features(answer.x)[:, groups[index]]
            side = apart[np.abs(apart).sum(axis=1).argmax()] > 0
            groups[index] = np.unique(2 * groups[index] + side, return_inverse=True)[1]
        if sum(group.max() + 1 for group in groups) == sum(map(len, merged)):
            return replace(answer, gap=answer.gap + hidden)


def _sorted_by_curvature(parts: Sequence[Part], x: Array) -> tuple[list[Part], list[Part]]:
    """Set apart the rows near the tip of a Euclidean norm, where no quadratic model holds. Few rows are all near."""
    smooth, tips = [], []
    for part in parts:
        near = np.zeros(len(part), dtype=bool)
        if isinstance(part.outer, Euclidean):
            near = part.outer.value(part.features(x)) < (1e4 if len(part) <= working_set_size(part) else 1e-2)
        smooth += [part.take(np.flatnonzero(~near)) if near.any() else part] * int(not near.all())
        tips += [part.take(np.flatnonzero(near))] if near.any() else []
    return smooth, tips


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
