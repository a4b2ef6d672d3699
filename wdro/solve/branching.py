"""Branch and bound over the fast continuous solve, for a few integers beside many rows, cones or smooth terms.

A general solver would carry every row through its tree, and approximate each cone by cuts. Where the integers are
many, or the tree grows large, its presolve and its cuts are worth that.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import InfeasibleError, WdroError
from wdro.losses.joining import piecewise_linear
from wdro.losses.outer import Max
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.conic import ADRIFT, Answer, Cone, Conic, Guess
from wdro.solve.parts import Part, Reading
from wdro.solve.route import Route
from wdro.solve.scaling import with_rows_rescaled

MANY_INTEGERS = 50
FEW_INTEGERS = 20  # beside cones alone
HEAVY = 2e5  # rows × variables²
NODES = 300  # and, once there is a decision, one more for each row
TOLERANCE = 1e-8
WHOLE = 1e-6  # steps of the lattice, or of the frame

Limit = tuple[int, int, int]  # (entry, sign, count), for sign · x[entry] ≤ count steps


class Abandoned(Exception):
    """The integers are better left to a general solver."""


def suits_branching(conic: Conic, terms: Sequence[Reading], rows: int) -> bool:
    if not 0 < (count := np.count_nonzero(conic.lattice)) <= MANY_INTEGERS:
        return False
    heavy = rows * sum(len(np.unique(reading.jacobian.indices)) ** 2 for reading in terms) > HEAVY
    smooth = not piecewise_linear([reading.term for reading in terms])
    return bool(heavy or smooth or (count <= FEW_INTEGERS and not conic.is_linear))


def branch_and_bound(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver) -> Answer:
    """Dive to a first decision, and then always take the node with the least bound."""
    if any(conic.lattice[part.columns].max(initial=0) > ADRIFT for part in parts):
        raise Abandoned  # a node would lie too far out in this frame to be solved reliably
    # No general solver does better on smooth rows, or would have the time to.
    patient = solver.deadline < math.inf or not all(isinstance(part.outer, Max) for part in parts)
    tree, budget = _Tree(conic, parts, solver), math.inf if patient else NODES + sum(map(len, parts))
    node, best, lowest, waiting = tree.root(start), None, math.inf, list[_Node]()
    for count in itertools.count():
        if count > (budget if best else NODES):
            raise Abandoned
        try:
            if held := tree.held(node):
                best = held if best is None or held.value < best.value else best
            if held and held.value <= node.value + TOLERANCE:
                lowest, children = min(lowest, node.bound), []
            else:
                children = sorted(tree.children(node))
        except Abandoned:
            if not (best and solver.expired):
                raise
            waiting.append(node)  # The time ran out in the middle of it, so its bound still counts.
            break
        diving = children.pop(0) if children and best is None else None
        for child in children:
            heapq.heappush(waiting, child)
        if not (diving or waiting) or (best and (solver.expired or waiting[0].value >= best.value - TOLERANCE)):
            break
        node = diving or heapq.heappop(waiting)
    if best is None:
        raise InfeasibleError
    gap = best.value - min(lowest, *(node.bound for node in (best, *waiting)))
    return replace(best.answer, duals=best.answer.duals[: len(conic.bound)], gap=gap)


@dataclass(frozen=True, order=True)
class _Node:
    """The continuous optimum within some limits."""

    value: float
    answer: Answer = field(compare=False)
    limits: tuple[Limit, ...] = field(compare=False)

    @property
    def bound(self) -> float:
        return self.value - self.answer.gap


class _Tree:
    def __init__(self, conic: Conic, parts: Sequence[Part], solver: Solver) -> None:
        self._relaxed, self._parts, self._solver = replace(conic, lattice=0 * conic.lattice), parts, solver
        self._lattice, self._whole = conic.lattice, np.flatnonzero(conic.lattice)
        self._read = np.concatenate([self._whole[:0], *(part.columns for part in parts)])

    def root(self, start: Guess) -> _Node:
        return self._node(Route(self._relaxed, self._parts, self._solver).finish(start), ())

    def held(self, node: _Node) -> _Node | None:
        """The node with its integers held, if they are about whole."""
        counts, distances = self._counts(node)
        if distances.max() > WHOLE:
            return None
        limits = tuple((int(entry), 1, round(count)) for entry, count in zip(self._whole, counts, strict=True))
        duals = np.append(node.answer.duals[: len(self._relaxed.bound)], np.zeros(len(limits)))
        return self._solved(limits, "zero", node.answer.x, duals)

    def children(self, node: _Node) -> list[_Node]:
        counts, distances = self._counts(node)
        place = np.argmax(np.abs(counts - np.round(counts)) * (distances >= distances.max() / 100))
        entry, count = int(self._whole[place]), math.floor(counts[place])
        limits, start = [(entry, 1, count), (entry, -1, -count - 1)], (node.answer.x, np.append(node.answer.duals, 0))
        if set(limits) & set(node.limits):
            raise Abandoned  # the node breaks a limit within its solver's accuracy, as with a huge big-M
        return [child for limit in limits if (child := self._solved((*node.limits, limit), "nonneg", *start))]

    def _counts(self, node: _Node) -> tuple[Array, Array]:
        """The steps that each integer has taken, and how far it is from whole."""
        counts = node.answer.x[self._whole] / self._lattice[self._whole]
        return counts, np.abs(counts - np.round(counts)) * np.minimum(self._lattice[self._whole], 1)

    def _solved(self, limits: tuple[Limit, ...], kind: str, x: Array, duals: Array) -> _Node | None:
        """None if the limits cannot be met. The origin moves to the limits, which a big-M puts very far away."""
        (entries, signs, counts), relaxed, origin = np.array(limits).T, self._relaxed, np.zeros(len(self._lattice))
        rows = sparse.csr_array((1.0 * signs, entries, np.arange(len(limits) + 1)), (len(limits), len(origin)))
        levels = counts * self._lattice[entries]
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

    def _node(self, answer: Answer, limits: tuple[Limit, ...]) -> _Node:
        small = replace(answer, features=(), curvature=None)
        return _Node(self._relaxed.objective(answer.x) + answer.loss, small, limits)


def _moved(conic: Conic, origin: Array) -> tuple[Conic, Array]:
    """The constraints around another origin, and what each was divided by: a far bound may have become a near one."""
    if not origin.any():
        return conic, np.ones(len(conic.bound))
    return with_rows_rescaled(replace(conic, bound=conic.bound - conic.matrix @ origin))
