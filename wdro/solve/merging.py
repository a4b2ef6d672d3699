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
from wdro.solve.conic import Answer, Conic, Guess
from wdro.solve.groups import group_far_rows
from wdro.solve.interior import solve_interior
from wdro.solve.parts import Part, is_dense, total_loss
from wdro.solve.pilot import pilot

TOLERANCE = 1e-10
UNPILOTED = 400  # rows from which the dense method wins even from afar, if no cone needs a pilot's multipliers
PILOTED = 3e6  # the work of a step on the doubtful rows, from which a pilot should first thin them


def working_set_size(part: Part) -> int:
    return 2 * len(part.columns) + 20


def solve_merged(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver, breadth: float = 1) -> Answer:
    """Minimise the conic objective plus the parts, which are all piecewise linear."""
    if not parts:
        return solve_conic(conic, solver)
    guessed = start.features or [part.features(start.x) for part in parts]
    sizes = [
        max(working_set_size(p), count) for p, count in zip(parts, start.doubtful or [0] * len(parts), strict=True)
    ]
    graded = bool(conic.lattice.any())  # whole numbers take the solution away from the guess
    groups = [
        group_far_rows(_outer(part), features, int(min(breadth * size, len(part))), part.leverage, graded)
        for part, features, size in zip(parts, guessed, sizes, strict=True)
    ]
    while True:
        merged = [part.merged(group) for part, group in zip(parts, groups, strict=True)]
        try:
            answer = _solve_rows(conic, merged, start, solver)
        except UnboundedError:
            if sum(map(len, merged)) == sum(map(len, parts)):
                raise
            return solve_merged(conic, parts, start, solver, 8 * breadth)
        x, excess, stalled = answer.x[: len(start.x)], 0.0, True
        found = [part.features(x) for part in parts]
        for index, (part, means) in enumerate(zip(parts, merged, strict=True)):
            strays, hidden = _strays(part, found[index], groups[index], means.features(x))
            if len(strays):
                excess, stalled = excess + float(hidden @ part.weights[strays]), False
                crowded = len(strays) > 10 * sizes[index] and len(means) < 1.5 * sizes[index]
                groups[index] = (
                    _dealt(part, guessed[index], groups[index])
                    if crowded
                    else _split(part, found[index], groups[index], strays[np.argsort(hidden)], sizes[index])
                )
        if excess <= TOLERANCE + sum(part.noise for part in parts) or stalled or solver.expired:
            return Answer(x, answer.duals[: len(conic.bound)], answer.gap + excess, total_loss(parts, found), found)


def _solve_rows(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver) -> Answer:
    if start.predicted and is_dense(conic, parts) and sum(len(part) * part.work for part in parts) > PILOTED:
        nearer = Guess(start.x, start.duals, [part.features(start.x) for part in parts], start.doubtful)
        return solve_merged(conic, parts, pilot(conic, parts, nearer, narrow=True), solver)
    if start.duals is None and conic.is_linear and sum(map(len, parts)) > UNPILOTED:
        start = Guess(start.x, 0 * conic.bound)
    own = solver.name is None and start.duals is not None and not conic.lattice.any() and is_dense(conic, parts)
    answer = solve_interior(conic, parts, start) if own else None
    return answer or solve_conic(_with_rows(conic, parts, start.x), solver)


def _outer(part: Part) -> Max:
    assert isinstance(part.outer, Max)
    return part.outer


def _strays(part: Part, features: Array, groups: Rows, merged: Array) -> tuple[Rows, Array]:
    """The rows that are on another piece than their group's mean, and the loss that this hides for each."""
    outer, sizes = _outer(part), np.bincount(groups)
    assumed = np.zeros(len(sizes), dtype=np.intp)
    assumed[1:][sizes[1:] > 0] = outer.active(merged)[sizes[0] :]
    active = outer.active(features)
    strays = np.flatnonzero(active != assumed[groups])
    strays = strays[sizes[groups[strays]] * groups[strays] > groups[strays]]
    return strays, np.einsum(
        "im,mi->i", outer.pieces[active[strays]] - outer.pieces[assumed[groups[strays]]], features[:, strays]
    )


def _split(part: Part, features: Array, groups: Rows, strays: Rows, alone: int) -> Rows:
    """Leave the first few strays on their own, and group the others anew by their piece."""
    keys = groups[strays] * len(part.pieces) + _outer(part).active(features[:, strays])
    finer = groups.copy()
    finer[strays] = groups.max() + 1 + np.unique(keys, return_inverse=True)[1]
    finer[strays[:alone]] = 0
    return finer


def _dealt(part: Part, features: Array, groups: Rows) -> Rows:
    """So many rows share a kink that a few cannot hold the solution. Many large groups, dealt out in turn, can."""
    margins, size = _outer(part).margin(features), working_set_size(part)
    near = (groups > 0) & (margins <= 10 * np.quantile(margins, 0.25))
    return np.asarray(groups * (size + 1) + near * (1 + np.arange(len(part)) % size))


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
