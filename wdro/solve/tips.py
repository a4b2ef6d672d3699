"""The rows near the tip of a Euclidean norm, where no quadratic model holds. They get cones of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from wdro.checks import Array, Mask
from wdro.losses.outer import Euclidean, Max
from wdro.solve.backends import Solver
from wdro.solve.conic import Answer, Cone, Conic, Guess
from wdro.solve.merging import TOLERANCE, solve_merged, working_set_size
from wdro.solve.parts import Part

NEAR = 1e-2


def sorted_by_curvature(parts: Sequence[Part], features: Sequence[Array]) -> tuple[list[Part], list[Array], list[Part]]:
    """The smooth rows, their features, and the rows at a tip."""
    smooth, at, tips = [], [], []
    for part, own in zip(parts, features, strict=True):
        if isinstance(part.outer, Euclidean) and (near := _near_tip(part, own)).any():
            tips.append(part.take(np.flatnonzero(near)))
            part, own = part.take(np.flatnonzero(~near)), own[:, ~near]
        if len(part) and not isinstance(part.outer, Max):
            smooth.append(part)
            at.append(own)
    return smooth, at, tips


def _near_tip(part: Part, features: Array) -> Mask:
    """Few rows are all near. Among many, some come near by chance, and count only if they sway the Hessian."""
    lengths = part.outer.value(features)
    if len(part) <= working_set_size(part):
        return lengths < 1e4
    near = lengths < NEAR
    return near & bool(part.weights[near] @ (1 / (lengths[near] + 1e-100)) * len(part.columns) > 3)


def solve_with_tips(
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
