"""Solve a piecewise-linear problem exactly on a few merged rows.

Replacing rows by their mean cannot raise a convex loss, so the merged optimum is a lower bound. The full loss at
its solution is an upper bound. They meet when no group straddles a kink, and splitting groups brings that about.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.errors import UnboundedError
from wdro.losses.outer import Max
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.conic import Answer, Conic
from wdro.solve.parts import Part

TOLERANCE = 1e-10


def working_set_size(part: Part) -> int:
    return 2 * len(part.columns) + 20


def group_far_rows(outer: Max, features: Array, kept: int, graded: bool = False) -> Rows:
    """Leave the rows nearest a kink on their own, and group the others by their largest piece.

    `graded` groups also go by distance from the kink, and so stay accurate farther from the point.
    """
    if kept + len(outer.pieces) >= features.shape[1]:
        return np.arange(features.shape[1])
    margins, groups = outer.margin(features), outer.active(features)
    nearest = np.argpartition(margins, kept)
    if graded:
        ratios = np.clip(margins / max(margins[nearest[kept]], 1e-6), 1, 1e6)
        groups = groups + len(outer.pieces) * (3 * np.log2(ratios)).astype(np.intp)
    return _separated(groups, nearest[:kept])


def solve_merged(conic: Conic, parts: Sequence[Part], guess: Array, solver: Solver, breadth: float = 1) -> Answer:
    """Minimise the conic objective plus the parts, which are all piecewise linear."""
    if not parts:
        return solve_conic(conic, solver)
    sizes = [int(min(breadth * working_set_size(part), len(part))) for part in parts]
    graded = bool(conic.lattice.any())  # whole numbers take the solution away from the guess
    groups = [group_far_rows(_outer(p), p.features(guess), size, graded) for p, size in zip(parts, sizes, strict=True)]
    while True:
        merged = [part.merged(group) for part, group in zip(parts, groups, strict=True)]
        try:
            answer = solve_conic(_with_rows(conic, merged, guess), solver)
        except UnboundedError:
            if sum(map(len, merged)) == sum(map(len, parts)):
                raise
            return solve_merged(conic, parts, guess, solver, 8 * breadth)
        x, excess = answer.x[: len(guess)], 0.0
        for index, (part, means) in enumerate(zip(parts, merged, strict=True)):
            if means is not part:
                hidden, groups[index] = _split(part, means, groups[index], guess, x)
                excess += hidden
        stalled = all(group.max() + 1 == len(means) for group, means in zip(groups, merged, strict=True))
        if excess <= TOLERANCE + sum(part.noise for part in parts) or stalled or solver.expired:
            return Answer(x, answer.duals[: len(conic.bound)], answer.gap + excess)


def _outer(part: Part) -> Max:
    assert isinstance(part.outer, Max)
    return part.outer


def _separated(groups: Rows, alone: Rows) -> Rows:
    """Give some rows a group each, and number the groups from zero."""
    groups = groups.copy()
    groups[alone] = groups.max() + 1 + np.arange(len(alone))
    return np.asarray((np.cumsum(np.bincount(groups) > 0) - 1)[groups])


def _split(part: Part, means: Part, groups: Rows, guess: Array, x: Array) -> tuple[float, Rows]:
    """The loss that merging hides at x, and finer groups that hide none."""
    outer, features = _outer(part), part.features(x)
    active, assumed = outer.active(features), outer.active(means.features(x))[groups]
    strays = np.flatnonzero(active != assumed)
    hidden = np.einsum("im,mi->i", outer.pieces[active[strays]] - outer.pieces[assumed[strays]], features[:, strays])
    if len(strays) > 10 * (size := working_set_size(part)) and len(means) < 1.5 * size:
        # So many rows share a kink that a few cannot hold the solution. Many large groups, dealt out in turn, can.
        margins = outer.margin(part.features(guess))
        near = (np.bincount(groups)[groups] > 1) & (margins <= 10 * np.quantile(margins, 0.25))
        groups = _separated(groups * (size + 1) + near * (1 + np.arange(len(part)) % size), strays[:0])
    elif len(strays):
        nearest = np.argsort(hidden)[:size]
        groups = _separated(groups * len(outer.pieces) + active, strays[nearest])
    return float(hidden @ part.weights[strays]), groups


def _with_rows(conic: Conic, parts: Sequence[Part], guess: Array) -> Conic:
    """Write each row's loss as its largest piece at the guess, plus an excess s ≥ 0 that covers the other pieces.

    The piece's constant is left out, so a row that lies far from every kink puts no large number in the program.
    """
    cost, column, row = [conic.cost.copy()], len(guess), 0
    entries, bounds = [], []
    for part in parts:
        pieces, count = _outer(part).pieces, len(part)
        base = _outer(part).active(part.features(guess))
        cost[0][part.columns] += part.pull_back(pieces[base].T)
        cost.append(part.weights)
        designs = [part.design(piece) for piece in pieces]
        slopes = np.vstack(designs) if isinstance(designs[0], np.ndarray) else sparse.vstack(designs, format="csr")
        values = (pieces @ part.features(np.zeros(len(guess)))).ravel()
        own = np.tile(np.arange(count), len(pieces))
        against = base[own] * count + own
        rise, bound = sparse.coo_array(slopes - slopes[against]), values[against] - values
        size = np.maximum(1, np.abs(bound))
        entries.append((rise.data / size[rise.row], row + rise.row, part.columns[rise.col]))
        entries.append((-1 / size, row + np.arange(len(own)), column + own))
        bounds.append(bound / size)
        column, row = column + count, row + len(own)
    data, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    matrix = sparse.csr_array((data, (rows, columns)), shape=(row, column))
    return conic.extended(np.concatenate(cost), matrix, np.concatenate(bounds))
