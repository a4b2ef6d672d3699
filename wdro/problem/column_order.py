"""Keep the balls that share a decision from disagreeing on the order of their columns."""

from __future__ import annotations

from collections.abc import Iterable

import cvxpy as cp

from wdro.distribution.labels import Labels, listing, positions


def require_one_order(variables: Iterable[cp.Variable], columns: Labels | None) -> None:
    """Refuse a variable whose entries would stand for one column here, and for another in an embedded worst case."""
    for variable in variables:
        if positions(other := getattr(variable, "embedded_for", None), columns, "", strict=False) is not None:
            raise ValueError(
                f"{variable.name()} is in a worst case or a chance constraint on the columns {listing(other)}, but "
                f"this ball has them in the order {listing(columns)}; select them in one order for both balls"
            )


def record_order(variables: list[cp.Variable], columns: Labels | None) -> None:
    """Note that some variables are in a worst case or a chance constraint on these columns."""
    require_one_order(variables, columns)
    for variable in variables if columns is not None else ():
        variable.embedded_for = columns
