"""Parts of a loss that have an entry for each of some named columns, and wait for a table to give them their order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.atom import Atom

from wdro.distribution.labels import Labels, are_names, labels_of, listing, positions


@dataclass(frozen=True)
class Axis:
    """One axis of the argument `what`, whose entries belong to the columns in a `span` of the row."""

    what: str
    names: Labels
    number: int
    span: tuple[int, int]
    strict: bool


class ByName(Wrap):  # type: ignore[misc]
    """An expression with names on one axis. It has the value of that expression until `ordering` replaces it."""

    def __init__(self, expression: cp.Expression, axis: Axis) -> None:
        self.named = axis
        super().__init__(expression)

    def get_data(self) -> list[Axis]:
        return [self.named]


def named(
    expression: cp.Expression, given: Any, what: str, *, axis: int = 0, start: int = 0, size: int | None = None
) -> cp.Expression:
    """Mark an expression with the names on one axis of the argument that it was read from, if that has any.

    The names of an `indexed` variable need not be those of the columns, and count only if they are. A vector that
    does not have the `size` that it needs is refused once the columns are known, so that the error can name one.
    """
    is_variable = isinstance(given, cp.Variable)
    names: Any = (*getattr(given, "axes", ()), None, None)[axis] if is_variable else labels_of(given, axis)
    if not are_names(names) or len(names) != expression.shape[axis]:
        return expression
    if size not in (None, len(names)):
        expression = cp.Constant(np.zeros(size))
    span = start, start + expression.shape[axis]
    return ByName(expression, Axis(what, tuple(names), axis, span, strict=not is_variable))


def ordering(expressions: Iterable[cp.Expression], columns: Labels | None) -> Callable[[Any], Any]:
    """What puts the named parts of some expressions in the order of a table's columns.

    If the table has no names, its columns are taken to be in the order of a decision's, or else of the first part's.
    """
    parts = (part for expression in expressions for part in _named_parts(expression))
    firsts = dict[tuple[int, int], Labels]()
    for part in () if are_names(columns) else sorted(parts, key=lambda part: part.is_constant()):
        firsts.setdefault(part.named.span, part.named.names)

    def in_order(expression: cp.Expression, axis: Axis) -> cp.Expression:
        own = None if columns is None else columns[slice(*axis.span)]
        order = positions(axis.names, own, axis.what, strict=axis.strict)
        if len(axis.names) != (size := expression.shape[axis.number]):
            raise ValueError(f"{axis.what} must have {size} entries, but it has those for {listing(axis.names)}")
        if order is None and firsts and tuple(own or ()) != axis.names:
            order = positions(axis.names, firsts[axis.span], axis.what, strict=False)
        return expression if order is None else expression[:, order] if axis.number else expression[order]

    return _replacing(in_order)


def shifting(by: int) -> Callable[[Any], Any]:
    """What makes the named parts of an expression belong to columns further along the row."""
    return _replacing(
        lambda expression, axis: ByName(expression, replace(axis, span=(axis.span[0] + by, axis.span[1] + by)))
    )


def _replacing(change: Callable[[cp.Expression, Axis], cp.Expression]) -> Callable[[Any], Any]:
    """What replaces each named part of an expression. A part that several expressions share stays shared."""
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if isinstance(node, Atom) and id(node) not in done:
            arguments = list(map(visit, node.args))
            if isinstance(node, ByName):
                done[id(node)] = change(arguments[0], node.named)
            else:
                is_same = all(new is old for new, old in zip(arguments, node.args, strict=True))
                done[id(node)] = node if is_same else node.copy(arguments)
        return done.get(id(node), node)

    return visit


def _named_parts(node: Any) -> Iterator[ByName]:
    if isinstance(node, ByName):
        yield node
    for argument in node.args if isinstance(node, Atom) else ():
        yield from _named_parts(argument)
