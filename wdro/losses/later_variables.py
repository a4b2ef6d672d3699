"""Second-stage variables have a value for each row, so outside their stage they stand for nothing."""

from __future__ import annotations

from collections.abc import Sequence

import cvxpy as cp

from wdro.errors import UnsupportedError
from wdro.losses.expressions import brief


class LaterVariables(cp.Constant):  # type: ignore[misc]
    """A zero in the free part of a loss. It takes a stage's variables along into sums and embedded worst cases."""

    def __init__(self, listed: Sequence[cp.Variable]) -> None:
        super().__init__(0.0)
        self.listed = tuple(listed)


def later_ids(items: Sequence[cp.Expression | cp.Constraint]) -> set[int]:
    marks = (constant for item in items for constant in item.constants() if isinstance(constant, LaterVariables))
    return {variable.id for mark in marks for variable in mark.listed}


def require_within_stages(loss: Sequence[cp.Expression], constraints: Sequence[cp.Constraint] = ()) -> None:
    """Refuse a second-stage variable in a constraint, or in the expressions of a loss."""
    if not (later := later_ids(items := [*loss, *constraints])):
        return
    for item in items:
        for variable in item.variables():
            if variable.id in later:
                place = f"the constraint {brief(item)}" if isinstance(item, cp.Constraint) else "the rest of the loss"
                raise UnsupportedError(
                    f"{variable.name()} is a second-stage variable, with a value for each row, so it cannot be in "
                    f"{place}. Move that into the cost or the constraints of losses.recourse"
                )
