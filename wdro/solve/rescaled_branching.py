"""Branch and bound in which each node is scaled on its own.

It is slow, and serves where no one frame suits all the decisions: a huge big-M, or a whole step that changes the loss
by many orders of magnitude.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wdro.distribution import Samples
from wdro.errors import InfeasibleError, SolverError
from wdro.solve.backends import Solver, solve_conic
from wdro.solve.conic import Cone, Conic
from wdro.solve.frame import Attempt, Geometry
from wdro.solve.search import ACCEPTED
from wdro.solve.summary import Summary
from wdro.solve.tree_search import NODES, Abandoned, Limit, Node, explore, limit_rows, parted

WHOLE = 1e-3  # steps from a whole number, within which it is worth holding the integers to see what that costs


def branch_with_rescaling(conic: Conic, solve: Callable[[Conic], Attempt], solver: Solver) -> Attempt:
    """`solve` takes the continuous program with further rows."""
    tree = _Tree(conic, solve)
    if (root := tree.solved((), "nonneg")) is None:
        raise InfeasibleError
    best, gap = explore(tree, root, NODES, solver)
    x = np.where(conic.lattice > 0, np.round(best.x), best.x)
    return replace(best, x=x, duals=best.duals[: len(conic.bound)], gap=gap)


class _Tree:
    def __init__(self, conic: Conic, solve: Callable[[Conic], Attempt]) -> None:
        self._relaxed, self._solve = replace(conic, lattice=0 * conic.lattice), solve
        self._lattice, self._whole = conic.lattice, np.flatnonzero(conic.lattice)

    def held(self, node: Node[Attempt]) -> Node[Attempt] | None:
        values = node.found.x[self._whole]
        if np.abs(values - np.round(values)).max() > WHOLE:
            return None
        return self.solved(tuple(zip(self._whole.tolist(), [1] * len(values), map(round, values), strict=True)), "zero")

    def children(self, node: Node[Attempt]) -> list[Node[Attempt]]:
        """A distance counts in whole steps, or in the frame's steps if those are shorter."""
        values, scales = node.found.x[self._whole], node.found.frame.scales[self._whole]
        place = np.argmax(np.abs(values - np.round(values)) / np.minimum(scales, 1))
        limits = parted(node, int(self._whole[place]), values[place])
        return [child for limit in limits if (child := self.solved((*node.limits, limit), "nonneg"))]

    def solved(self, limits: tuple[Limit, ...], kind: str) -> Node[Attempt] | None:
        conic = self._relaxed
        if limits:
            conic = conic.extended(conic.cost, *limit_rows(limits, self._lattice), [Cone(kind, len(limits))])
        try:
            found = self._solve(conic)
        except (InfeasibleError, SolverError) as error:
            if _is_infeasible(conic):
                return None
            raise Abandoned from error
        tolerance = ACCEPTED / 10 * max(abs(found.objective), min(found.margin, found.frame.unit) / 10)
        return Node(found.objective, found.gap, tolerance, found, limits)


def _is_infeasible(conic: Conic) -> bool:
    """A wrong yes could lose the optimum, so this asks the constraints alone, in a scaling of their own."""
    zero = np.zeros(len(conic.cost))
    geometry = Geometry(conic.with_objective(zero, None), [], [], Summary(Samples([0.0]))).with_scaling(True)
    try:
        solve_conic(geometry.frame(zero, 0).conic)
    except SolverError:
        return False
    except InfeasibleError:
        return True
    return False
