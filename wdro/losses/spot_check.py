"""Compare what was read from a modeler's expression with the expression itself, at random rows and decisions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses.expressions import Values, evaluate, node_key, reads

MAGNITUDES = (1e-3, 1.0, 1e3)  # of the rows, and of the decisions: each meets each
ROUNDING = 1e-9  # of the largest number that the expression passes through; a million operations round off less


def require_agreement(
    expression: cp.Expression,
    z: cp.Parameter,
    reading: Callable[[Values, Array], Array],
) -> None:
    """Raise unless `reading` gives the expression's value on each of some rows.

    No variable or parameter has its value changed. A convex cost that is free of z is passed on unread, so a random
    number stands for it: it may be undefined at a random decision, or need a solver.
    """
    rng, nodes = np.random.default_rng(0), list(_nodes(expression, z))
    leaves = [leaf for leaf in expression.variables() + expression.parameters() if leaf is not z]
    unread = [node for node in nodes if not reads(node, z) and not node.is_affine()]
    rows = np.array(MAGNITUDES)[:, None] * rng.normal(size=(len(MAGNITUDES), z.size))
    with np.errstate(all="ignore"):
        for magnitude in MAGNITUDES:
            values = {leaf.id: _draw(leaf, magnitude, rng) for leaf in leaves}
            values |= {node_key(node): magnitude * rng.normal(size=node.shape) for node in unread}
            for row, found in zip(rows, reading(values, rows), strict=True):
                known = values | {z.id: row}
                for node in nodes:
                    known[node_key(node)] = evaluate(node, known)
                largest = max((np.abs(known[node_key(node)]).max(initial=0) for node in nodes), default=0)
                if (error := np.abs(found - evaluate(expression, known)).max()) > ROUNDING * largest:
                    atoms = sorted({type(node).__name__ for node in nodes if node.args and reads(node, z)})
                    raise UnsupportedError(
                        f"{expression} cannot be read: at a random point, what was read differs from it by "
                        f"{error:.3g}. Rewrite it with other atoms than {', '.join(atoms)}"
                    )


def _nodes(expression: cp.Expression, z: cp.Parameter) -> Iterator[cp.Expression]:
    """The subexpressions that read z, and their arguments other than constants, each after its own arguments."""
    if reads(expression, z):
        for argument in expression.args:
            yield from _nodes(argument, z)
    if not isinstance(expression, cp.Constant):
        yield expression


def _draw(leaf: cp.Variable | cp.Parameter, magnitude: float, rng: np.random.Generator) -> Any:
    """A parameter may sit inside any function, so it keeps a value that it has, which is in that function's domain."""
    if isinstance(leaf, cp.Parameter):
        return rng.uniform(1, 2, leaf.shape) if leaf.value is None else leaf.value
    return magnitude * rng.normal(size=leaf.shape)
