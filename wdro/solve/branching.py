"""Branch and bound over the fast continuous solve, for a few integers beside many rows, cones or smooth terms.

A general solver would carry every row through its tree, and approximate each cone by cuts. Where the integers are
many, or the tree grows large, its presolve and its cuts are worth that.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.errors import InfeasibleError, WdroError
from wdro.losses.joining import piecewise_linear
from wdro.losses.outer import Max
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.conic import Answer, Cone, Conic, Guess
from wdro.solve.parts import Part, Reading
from wdro.solve.route import Route

MANY_INTEGERS = 50
FEW_INTEGERS = 20  # beside cones alone
HEAVY = 2e5  # rows × variables²
NODES = 300  # and, once there is a decision, one more for each row
TOLERANCE = 1e-8
WHOLE = 1e-7  # steps of the lattice


class Abandoned(Exception):
    """The integers are better left to a general solver."""


@dataclass(frozen=True)
class _Node:
    """The program with more rows, and its continuous optimum."""

    conic: Conic
    answer: Answer

    @property
    def value(self) -> float:
        return self.conic.objective(self.answer.x) + self.answer.loss

    @property
    def bound(self) -> float:
        return self.value - self.answer.gap


def suits_branching(conic: Conic, terms: Sequence[Reading], rows: int) -> bool:
    if not 0 < (count := np.count_nonzero(conic.lattice)) <= MANY_INTEGERS:
        return False
    heavy = rows * sum(len(np.unique(reading.jacobian.indices)) ** 2 for reading in terms) > HEAVY
    smooth = not piecewise_linear([reading.term for reading in terms])
    return bool(heavy or smooth or (count <= FEW_INTEGERS and not conic.is_linear))


def branch_and_bound(conic: Conic, parts: Sequence[Part], start: Guess, solver: Solver) -> Answer:
    """Dive to a first decision, and then always take the node with the least bound."""
    relaxed, serial = replace(conic, lattice=0 * conic.lattice), itertools.count()
    try:
        node = _Node(relaxed, Route(relaxed, parts, solver).finish(start))
    except WdroError:
        raise Abandoned from None
    # No general solver does better on smooth rows, or would have the time to.
    patient = solver.deadline < math.inf or not all(isinstance(part.outer, Max) for part in parts)
    budget = math.inf if patient else NODES + sum(map(len, parts))
    best, lowest, waiting = None, math.inf, list[tuple[float, int, _Node]]()
    for count in itertools.count():
        if count > (budget if best else NODES):
            raise Abandoned
        held, children = _expanded(node, conic.lattice, parts, solver)
        if held:
            best, lowest = held if best is None or held.value < best.value else best, min(lowest, node.bound)
        diving = children.pop() if children and best is None else None
        for child in children:
            heapq.heappush(waiting, (child.bound, next(serial), child))
        if not (diving or waiting) or (best and (solver.expired or waiting[0][0] >= best.value - TOLERANCE)):
            break
        node = diving or heapq.heappop(waiting)[2]
    if best is None:
        raise Abandoned  # for a general solver to confirm
    gap = best.value - min(lowest, best.bound, *(bound for bound, _, _ in waiting[:1]))
    return replace(best.answer, duals=best.answer.duals[: len(conic.bound)], gap=gap)


def _expanded(node: _Node, lattice: Array, parts: Sequence[Part], solver: Solver) -> tuple[_Node | None, list[_Node]]:
    """The node with its integers held, if they are whole; or else its children, with the more promising one last."""
    whole = np.flatnonzero(lattice)
    counts = node.answer.x[whole] / lattice[whole]
    distances = np.abs(counts - np.round(counts))
    if distances.max() <= WHOLE:
        held = _child(node, parts, solver, "zero", whole, np.round(counts) * lattice[whole])
        if held is None or held.value > node.value + 10 * TOLERANCE:
            raise Abandoned  # as with a huge big-M
        return held, []
    entry = distances.argmax(axis=0, keepdims=True)
    children = (
        _child(
            node, parts, solver, "nonneg", whole[entry], np.floor(sign * counts[entry]) * lattice[whole[entry]], sign
        )
        for sign in (1, -1)
    )
    return None, sorted(filter(None, children), key=lambda child: -child.value)


def _child(
    node: _Node, parts: Sequence[Part], solver: Solver, kind: str, entries: Rows, limits: Array, sign: int = 1
) -> _Node | None:
    """The node with sign · x[entries] held at or below some limits, or None if it is infeasible."""
    rows = sparse.csr_array(
        (np.full(len(entries), float(sign)), entries, np.arange(len(entries) + 1)), (len(entries), len(node.conic.cost))
    )
    conic, answer = node.conic.extended(node.conic.cost, rows, limits, [Cone(kind, len(limits))]), node.answer
    guess = Guess(answer.x, np.append(answer.duals, 0 * limits), curvature=answer.curvature)
    try:
        return _Node(conic, replace(Route(conic, parts, solver).resume(guess), features=()))
    except WdroError:
        pass
    try:
        solve_conic(conic.with_objective(0 * conic.cost, None))
    except InfeasibleError:
        return None
    raise Abandoned
