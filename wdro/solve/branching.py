"""Branch and bound over the fast continuous solve, for a few integers beside many rows, cones or smooth terms.

A general solver would carry every row through its tree, and approximate each cone by cuts. Where the integers are
many, or the tree grows large, its presolve and its cuts are worth that.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wdro.checks import Array
from wdro.errors import InfeasibleError, WdroError
from wdro.losses.joining import piecewise_linear
from wdro.losses.outer import Max
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.conic import ADRIFT, Answer, Cone, Conic, Guess
from wdro.solve.parts import Part, Reading
from wdro.solve.route import Route
from wdro.solve.scaling import with_rows_rescaled
from wdro.solve.tree_search import NODES, Abandoned, Limit, Node, explore, limit_rows, parted

MANY_INTEGERS = 50
FEW_INTEGERS = 20  # beside cones alone
HEAVY = 2e5  # rows × variables²
TOLERANCE = 1e-8
WHOLE = 1e-6  # steps of the lattice, or of the frame


def suits_branching(conic: Conic, terms: Sequence[Reading], rows: int) -> bool:
    if not 0 < (count := np.count_nonzero(conic.lattice)) <= MANY_INTEGERS:
        return False
    heavy = rows * sum(len(np.unique(reading.jacobian.indices)) ** 2 for reading in terms) > HEAVY
    smooth = not piecewise_linear([reading.term for reading in terms])
    return bool(heavy or smooth or (count <= FEW_INTEGERS and not conic.is_linear))


def branch_and_bound(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver) -> Answer:
    """All the nodes share one frame."""
    if any(conic.lattice[part.columns].max(initial=0) > ADRIFT for part in parts):
        raise Abandoned  # a node would lie too far out in this frame to be solved reliably
    # No general solver does better on smooth rows, or would have the time to.
    patient = solver.deadline < math.inf or not all(isinstance(part.outer, Max) for part in parts)
    tree, budget = _Tree(conic, parts, solver), math.inf if patient else NODES + sum(map(len, parts))
    best, gap = explore(tree, tree.root(start), budget, solver)
    return replace(best, duals=best.duals[: len(conic.bound)], gap=gap)


class _Tree:
    def __init__(self, conic: Conic, parts: Sequence[Part], solver: Solver) -> None:
        self._relaxed, self._parts, self._solver = replace(conic, lattice=0 * conic.lattice), parts, solver
        self._lattice, self._whole = conic.lattice, np.flatnonzero(conic.lattice)
        self._read = np.concatenate([self._whole[:0], *(part.columns for part in parts)])

    def root(self, start: Guess) -> Node[Answer]:
        return self._node(Route(self._relaxed, self._parts, self._solver).finish(start), ())

    def held(self, node: Node[Answer]) -> Node[Answer] | None:
        counts, distances = self._counts(node)
        if distances.max() > WHOLE:
            return None
        limits = tuple((int(entry), 1, round(count)) for entry, count in zip(self._whole, counts, strict=True))
        duals = np.append(node.found.duals[: len(self._relaxed.bound)], np.zeros(len(limits)))
        return self._solved(limits, "zero", node.found.x, duals)

    def children(self, node: Node[Answer]) -> list[Node[Answer]]:
        counts, distances = self._counts(node)
        place = np.argmax(np.abs(counts - np.round(counts)) * (distances >= distances.max() / 100))
        limits, start = (
            parted(node, int(self._whole[place]), counts[place]),
            (node.found.x, np.append(node.found.duals, 0)),
        )
        return [child for limit in limits if (child := self._solved((*node.limits, limit), "nonneg", *start))]

    def _counts(self, node: Node[Answer]) -> tuple[Array, Array]:
        """The steps that each integer has taken, and how far it is from whole."""
        counts = node.found.x[self._whole] / self._lattice[self._whole]
        return counts, np.abs(counts - np.round(counts)) * np.minimum(self._lattice[self._whole], 1)

    def _solved(self, limits: tuple[Limit, ...], kind: str, x: Array, duals: Array) -> Node[Answer] | None:
        """None if the limits cannot be met. The origin moves to the limits, which a big-M puts very far away."""
        (entries, signs, _), relaxed, origin = np.array(limits).T, self._relaxed, np.zeros(len(self._lattice))
        rows, levels = limit_rows(limits, self._lattice)
        origin[entries] = signs * levels
        origin[self._read] = 0
        conic = relaxed.extended(relaxed.gradient(origin), rows, levels, [Cone(kind, len(limits))])
        conic, sizes = _moved(conic, origin)
        with contextlib.suppress(WdroError):
            answer = Route(conic, self._parts, self._solver).resume(Guess(x * (origin == 0), duals * sizes))
            return self._node(replace(answer, x=origin + answer.x, duals=answer.duals / sizes), limits)
        with contextlib.suppress(WdroError):
            try:
                solve_conic(conic.with_objective(0 * origin, None), self._solver)
            except InfeasibleError:
                return None
        raise Abandoned

    def _node(self, answer: Answer, limits: tuple[Limit, ...]) -> Node[Answer]:
        small = replace(answer, features=(), curvature=None)
        return Node(self._relaxed.objective(answer.x) + answer.loss, answer.gap, TOLERANCE, small, limits)


def _moved(conic: Conic, origin: Array) -> tuple[Conic, Array]:
    """The constraints around another origin, and what each was divided by: a far bound may have become a near one."""
    if not origin.any():
        return conic, np.ones(len(conic.bound))
    return with_rows_rescaled(replace(conic, bound=conic.bound - conic.matrix @ origin))
