"""Mehrotra's interior-point method for piecewise-linear rows that are dense, started from the pilot's answer.

Each row's own variables are eliminated in closed form, so a step costs one Gram matrix and a system the size of the
decision. A general solver factors the same system sparsely, and starts from afar.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from wdro.checks import Array
from wdro.solve.active import EXACT, audit_tangent
from wdro.solve.backends import DEFAULT, Solver
from wdro.solve.conic import ADRIFT, BREACH, Answer, Conic, Guess, bordered
from wdro.solve.parts import Part
from wdro.solve.summary import median

STEPS = 50
MOST_CELLS = 2**25
ENOUGH = 1e-9  # the gap that is accepted once rounding stops the progress


def solve_interior(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver = DEFAULT) -> Answer | None:
    """An audited minimiser of the conic objective plus the parts, or None if the steps fail to find one."""
    if sum(map(len, parts)) * max(len(part.pieces) for part in parts) * len(start.x) > MOST_CELLS:
        return None
    best = None
    with contextlib.suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
        point = _Point(conic, _Rows(parts, start.x), start)
        for _ in range(STEPS):
            if point.complementarity <= ENOUGH:
                answer = point.audited()
                if answer is not None and (best is None or answer.gap < best.gap):
                    best = answer
                if (best is not None and best.gap <= 10 * EXACT) or point.complementarity <= EXACT / 100:
                    break
            solver.require_time()
            point.advance()
            if point.complementarity > ADRIFT**2:  # as when the program is infeasible or unbounded
                break
    return best


class _Rows:
    """The rows of all the parts. Each piece's slope is taken less the first one's, whose weighted sum is `gradient`."""

    def __init__(self, parts: Sequence[Part], x: Array) -> None:
        count = max(2, *(len(part.pieces) for part in parts))
        self.weights, self.gradient = np.concatenate([part.weights for part in parts]), np.zeros(len(x))
        self._slopes, values = np.zeros((count - 1, len(self.weights), len(x))), np.empty((count, len(self.weights)))
        end, self.margins = 0, np.empty(len(self.weights))
        for part in parts:
            rows, pieces = slice(end, end := end + len(part)), part.pieces[np.arange(count) % len(part.pieces)]
            features = part.features(x)
            values[:, rows], self.margins[rows] = pieces @ features, part.outer.margin(features)
            self.gradient[part.columns] += part.pull_back(pieces[0][:, None])
            for slopes, piece in zip(self._slopes, pieces[1:], strict=True):
                design = part.design(piece - pieces[0])
                slopes[rows, part.columns] = design if isinstance(design, np.ndarray) else design.toarray()
        self.shortfalls, self._flat = values.max(axis=0) - values, self._slopes.reshape(-1, len(x))

    def changes(self, step: Array) -> Array:
        changes = np.zeros(self.shortfalls.shape)
        np.dot(self._flat, step, out=changes[1:].ravel())
        return changes

    def pull_back(self, shares: Array) -> Array:
        return np.asarray(shares[1:].ravel() @ self._flat)

    def scatter(self, weights: Array) -> Array:
        """The weighted scatter of each row's slopes about their own mean, by Welford's update, summed over the rows."""
        total, mean, scatter = weights[0], None, 0
        for slopes, weight in zip(self._slopes, weights[1:], strict=True):
            apart, share = slopes if mean is None else slopes - mean, weight / (total + weight)
            root = apart * np.sqrt(share * total)[:, None]
            scatter += root.T @ root
            if len(weights) > 2:
                total, mean = total + weight, slopes - (1 - share)[:, None] * apart
        return np.asarray(scatter)


class _Point:
    """`_pairs` holds slacks over their duals: of the boundary's inequalities, and then of each piece of each row.

    A piece's slack is its shortfall from the row's bound on its loss, and its dual is its share of the row's weight.
    """

    def __init__(self, conic: Conic, rows: _Rows, start: Guess) -> None:
        assert conic.boundary is not None
        assert start.duals is not None
        self._conic, self._boundary, self._rows = conic, conic.boundary, rows
        self._x = self._start = start.x
        self._tangent, multipliers = conic.boundary.at(start.x), conic.boundary.multipliers(start.duals)
        first, margins = conic.boundary.equations, rows.margins * rows.weights
        self._free, self._count = multipliers[:first], len(multipliers) - first
        level = max(median(margins), 1e-3 * rows.weights.min())
        lead = multipliers[first:] + self._tangent.values[first:]
        larger = np.abs(lead) / 2 + np.sqrt(lead**2 / 4 + level)
        slack = np.append(np.where(lead > 0, level / larger, larger), rows.shortfalls + 1.5 * level / rows.weights)
        self._pairs = np.array([slack, level / slack])
        self._settle()

    def audited(self) -> Answer | None:
        breach, gap = audit_tangent(self._conic, self._gradient, self._x, self._tangent, self._multipliers)
        shortfalls = self._rows.shortfalls - self._rows.changes(self._x - self._start)  # the slacks may have drifted
        gap += float(np.vdot(shortfalls - shortfalls.min(axis=0), self._by_piece(self._pairs[1])))
        if not (breach <= BREACH / 100 and gap <= ENOUGH and np.abs(self._x).max() < ADRIFT):
            return None
        return Answer(self._x, self._boundary.duals(self._tangent, self._multipliers), gap)

    def advance(self) -> None:
        """Aim at the optimum, to see how far the level can fall, and then step toward that level."""
        pairs, system = self._pairs, self._system()
        _, aim = system(-pairs[1])
        reach = -1 / (aim / pairs).min(axis=1, keepdims=True, initial=-1)
        ahead = pairs + reach * aim
        reached = ahead[0] @ ahead[1] / self.complementarity
        level = reached**3 * self.complementarity / pairs.shape[1]
        bend = min(1, 3 * reach.min()) * aim[0] * aim[1]  # of an aim that is blocked at once, it would throw the step
        step, change = system((level - bend) / pairs[0] - pairs[1])
        caution = 1 - min(max(reached, 1e-4), 0.02)
        share = -caution / (change / pairs).min(initial=-caution)
        self._x, self._free = self._x + share * step[: len(self._x)], self._free + share * step[len(self._x) :]
        self._pairs, self._tangent = pairs + share * change, self._boundary.at(self._x)
        self._settle()

    def _settle(self) -> None:
        slack, dual = self._pairs
        shares = self._by_piece(dual)
        shares *= self._rows.weights / np.add.reduce(shares)
        self._multipliers = np.concatenate([self._free, dual[: self._count]])
        self._gradient = self._conic.gradient(self._x) + self._rows.gradient + self._rows.pull_back(shares)
        self.complementarity = float(slack @ dual)

    def _system(self) -> Callable[[Array], tuple[Array, Array]]:
        """Newton's equations, as a function of the change of the duals that would go with unchanged slacks."""
        rows, count, first, (values, gradients, *_) = self._rows, self._count, len(self._free), self._tangent
        stiffness, limits = self._pairs[1] / self._pairs[0], gradients[first:]
        own, by_piece, excess = stiffness[:count], self._by_piece(stiffness), values[first:] + self._pairs[0, :count]
        total = np.add.reduce(by_piece)
        hessian = rows.scatter(by_piece) + (limits.T * own) @ limits + self._tangent.curvature(self._multipliers)
        factored = bordered(
            hessian if self._conic.quadratic is None else hessian + self._conic.quadratic, gradients[:first]
        )
        pull = self._gradient + self._multipliers @ gradients + (own * excess) @ limits

        def solve(wanted: Array) -> tuple[Array, Array]:
            shares = self._by_piece(wanted)
            rise = np.add.reduce(shares) / total
            force = pull + wanted[:count] @ limits + rows.pull_back(shares - by_piece * rise)
            step = factored(-np.concatenate([force, values[:first]]))
            moves, change = rows.changes(step[: len(force)]), np.empty(self._pairs.shape)
            change[0, :count] = -excess - limits @ step[: len(force)]
            change[0, count:] = (rise + np.add.reduce(by_piece * moves) / total - moves).ravel()
            change[1] = wanted - stiffness * change[0]
            return step, change

        return solve

    def _by_piece(self, entries: Array) -> Array:
        return entries[self._count :].reshape(self._rows.shortfalls.shape)
