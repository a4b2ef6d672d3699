"""The order in which a branch and bound takes its nodes, whatever solves them."""

from __future__ import annotations

import heapq
import itertools
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import InfeasibleError
from wdro.solve.backends import Solver

NODES = 300  # that may be taken before there is a decision

Found = TypeVar("Found")
Limit = tuple[int, int, int]  # (entry, sign, count), for sign · x[entry] ≤ count steps


class Abandoned(Exception):
    """The nodes cannot be solved reliably in this way."""


class TooManyNodes(Abandoned):
    """The integers are better left to a general solver."""


@dataclass(frozen=True, order=True)
class Node(Generic[Found]):
    """The continuous optimum within some limits. Values within `tolerance` of this one count as equal to it."""

    value: float
    gap: float
    tolerance: float
    found: Found = field(compare=False)
    limits: tuple[Limit, ...] = field(compare=False)


class Tree(Protocol[Found]):
    def held(self, node: Node[Found]) -> Node[Found] | None:
        """The node with its integers held, if they are about whole."""

    def children(self, node: Node[Found]) -> list[Node[Found]]:
        """The feasible ones of the two nodes that part this one's decisions."""


def explore(tree: Tree[Found], node: Node[Found], budget: float, solver: Solver) -> tuple[Found, float]:
    """Dive to a first decision, and then always take the node with the least bound. Return the best, and its gap."""
    best, closed, waiting = None, list[Node[Found]](), list[Node[Found]]()
    for count in itertools.count():
        if count > (budget if best else NODES):
            raise TooManyNodes
        try:
            if held := tree.held(node):
                best = held if best is None or held.value < best.value else best
            is_closed = held and held.value <= node.value + node.tolerance
            children = [] if is_closed else sorted(tree.children(node))
        except Abandoned:
            if not (best and solver.expired):
                raise
            is_closed, children = True, []  # The time ran out in the middle of it, and its bound still counts.
        closed = [min([node, *closed], key=_bound)] if is_closed else closed
        diving = children.pop(0) if children and best is None else None
        for child in children:
            heapq.heappush(waiting, child)
        if not (diving or waiting) or (best and (solver.expired or waiting[0].value >= best.value - best.tolerance)):
            break
        node = diving or heapq.heappop(waiting)
    if best is None:
        raise InfeasibleError
    return best.found, best.value - min(map(_bound, (best, *closed, *waiting)))


def parted(node: Node[Found], entry: int, steps: float) -> list[Limit]:
    """The two limits that leave out a number of steps that is not whole."""
    limits = [(entry, 1, count := int(np.floor(steps))), (entry, -1, -count - 1)]
    if set(limits) & set(node.limits):
        raise Abandoned  # the node breaks a limit within its solver's accuracy, as with a huge big-M
    return limits


def limit_rows(limits: tuple[Limit, ...], lattice: Array) -> tuple[sparse.csr_array, Array]:
    """The matrix and the bounds of some limits."""
    entries, signs, counts = np.array(limits).T
    rows = sparse.csr_array((1.0 * signs, entries, np.arange(len(limits) + 1)), (len(limits), len(lattice)))
    return rows, counts * lattice[entries]


def _bound(node: Node[Found]) -> float:
    return node.value - node.gap
