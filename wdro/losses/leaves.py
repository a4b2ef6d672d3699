"""Checks on the variables of a model, and on the ids by which cvxpy tells them apart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import cvxpy as cp
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from wdro.errors import UnsupportedError


def reserve_ids(items: Iterable[Any]) -> None:
    """Keep cvxpy from giving out the ids in some expressions or constraints again. Each process counts from one."""
    used = max((getattr(node, "id", 0) for node in _nodes(items)), default=0)
    ID_COUNTER.count = max(ID_COUNTER.count, used + 1)


def check_leaves(items: Iterable[Any]) -> None:
    """Refuse complex numbers, and two variables or parameters that cvxpy would take for one."""
    seen: dict[int, Any] = {}
    for leaf in (node for node in _nodes(items) if isinstance(node, cp.Variable | cp.Parameter)):
        if leaf.is_complex():
            raise UnsupportedError(f"{leaf.name()} is complex; write it as two real variables")
        if seen.setdefault(leaf.id, leaf) is not leaf:
            raise ValueError(
                f"{seen[leaf.id].name()} and {leaf.name()} are different objects with one cvxpy id, as happens when "
                "one comes from a pickle; pickle all the parts of a model together, and load them before making others"
            )


def _nodes(items: Iterable[Any]) -> Iterator[Any]:
    waiting, seen = list(items), set()
    while waiting:
        if isinstance(node := waiting.pop(), list):  # the constraints of an embedded worst case
            waiting += node
        elif id(node) not in seen:
            seen.add(id(node))
            waiting += [*node.args, *(node.dual_variables if isinstance(node, cp.Constraint) else ())]
            yield node
