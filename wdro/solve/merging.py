"""Solve a piecewise-linear problem exactly on a few merged rows.

Replacing rows by their mean cannot raise a convex loss, so the merged optimum is a lower bound. The full loss at
its solution is an upper bound. They meet when no group straddles a kink, and splitting groups brings that about.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.errors import SolverError, UnboundedError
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
    graded = bool(conic.lattice.any())  # whole numbers take the solution away from the guess
    groupings = [
        _Grouping(part, features, int(min(breadth * max(working_set_size(part), doubtful), len(part))), graded)
        for part, features, doubtful in zip(parts, guessed, start.doubtful or [0] * len(parts), strict=True)
    ]
    best: Answer | None = None
    while True:
        merged = [grouping.merged() for grouping in groupings]
        try:
            answer = _solve_rows(conic, merged, start, solver)
        except UnboundedError:
            if sum(map(len, merged)) == sum(map(len, parts)):
                raise
            return solve_merged(conic, parts, start, solver, 8 * breadth)
        except SolverError:
            if best is None or not solver.expired:
                raise
            return best
        x = answer.x[: len(start.x)]
        found = [part.features(x) for part in parts]
        hidden = sum(g.split(own, few.features(x)) for g, own, few in zip(groupings, found, merged, strict=True))
        best = Answer(x, answer.duals[: len(conic.bound)], answer.gap + hidden, total_loss(parts, found), found)
        if not hidden > TOLERANCE + sum(part.noise for part in parts) or solver.expired:
            return best


def _solve_rows(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver) -> Answer:
    if start.predicted and is_dense(conic, parts) and sum(len(part) * part.work for part in parts) > PILOTED:
        nearer = Guess(start.x, start.duals, [part.features(start.x) for part in parts], start.doubtful)
        return solve_merged(conic, parts, pilot(conic, parts, nearer, narrow=True, solver=solver), solver)
    if start.duals is None and conic.is_linear and sum(map(len, parts)) > UNPILOTED:
        start = Guess(start.x, 0 * conic.bound)
    own = solver.name is None and start.duals is not None and not conic.lattice.any() and is_dense(conic, parts)
    answer = solve_interior(conic, parts, start, solver) if own else None
    return answer or solve_conic(_with_rows(conic, parts, start.x), solver)


def _outer(part: Part) -> Max:
    assert isinstance(part.outer, Max)
    return part.outer


class _Grouping:
    """One part's groups, which only ever split. At first, `size` rows are on their own."""

    def __init__(self, part: Part, guessed: Array, size: int, graded: bool) -> None:
        self._part, self._outer, self._guessed, self._size = part, _outer(part), guessed, size
        self._groups, self._fresh = group_far_rows(self._outer, guessed, size, part.leverage, graded), True

    def merged(self) -> Part:
        return self._part.merged(self._groups)

    def split(self, features: Array, merged: Array) -> float:
        """Part the rows from any group whose mean is on another piece, and return the loss that they hid."""
        groups, outer, counts = self._groups, self._outer, np.bincount(self._groups)
        assumed = np.zeros(len(counts), dtype=np.intp)
        assumed[1:][counts[1:] > 0] = outer.active(merged)[counts[0] :]
        active = outer.active(features)
        strays = np.flatnonzero((active != assumed[groups]) & (groups > 0))
        if not len(strays := strays[counts[groups[strays]] > 1]):
            return 0.0
        rises = outer.pieces[active[strays]] - outer.pieces[assumed[groups[strays]]]
        hidden = np.einsum("im,mi->i", rises, features[:, strays])
        if self._fresh and len(strays) > 10 * self._size:
            self._groups = self._dealt()
        else:
            keys, self._groups = groups[strays] * len(outer.pieces) + active[strays], groups.copy()
            self._groups[strays] = len(counts) + np.unique(keys, return_inverse=True)[1]
            self._groups[strays[np.argsort(hidden)[: self._size]]] = 0
        self._fresh = False
        return float(hidden @ self._part.weights[strays])

    def _dealt(self) -> Rows:
        """So many rows share a kink that a few cannot hold the solution. Many large groups, dealt out in turn, can."""
        margins, size = self._outer.margin(self._guessed), working_set_size(self._part)
        near = (self._groups > 0) & (margins <= 10 * np.quantile(margins, 0.25))
        return np.asarray(self._groups * (size + 1) + near * (1 + np.arange(len(margins)) % size))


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
