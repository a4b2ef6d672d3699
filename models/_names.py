"""Decisions that are indexed by names, as in "the order of each item"."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

import wdro
from wdro import checks
from wdro.checks import Array
from wdro.distribution.labels import are_names, arranged, labels_of


def columns(data: Any) -> list[Hashable]:
    """The names of the data's columns, or else their numbers."""
    rows = wdro.WassersteinBall(data).filtered.source
    return list(range(rows.dim) if rows.columns is None else rows.columns)


def indexed(name: str, *axes: Sequence[Hashable], **attributes: Any) -> cp.Variable:
    """A cvxpy variable with one entry for each name on its axes. The attributes are those of `cvxpy.Variable`.

    Examples
    --------
    >>> indexed("order", ["fish", "lamb"], nonneg=True).shape
    (2,)
    """
    variable = cp.Variable(tuple(map(len, axes)), name=name, **attributes)
    variable.axes = axes
    return variable


def one_each(values: Any, names: Sequence[Hashable], what: str) -> Array:
    """A non-negative number for each name, from one number, a list of them, or a series or a dict by name.

    Examples
    --------
    >>> one_each(2, ["fish", "lamb"], "price")
    array([2., 2.])
    >>> one_each({"lamb": 5, "fish": 3}, ["fish", "lamb"], "price")
    array([3., 5.])
    """
    values = arranged(values, names, what, strict=are_names(names))
    return checks.per_column(checks.numbers(values, what, nonnegative=True), len(names), what)


def names_of(values: Any) -> list[Hashable]:
    """The names of a series' or a dict's entries, or of a frame's rows. An array has none."""
    return list(labels) if are_names(labels := labels_of(values, 0)) else []


def one_row_each(values: Any, names: Sequence[Hashable], what: str) -> tuple[list[Hashable], Array]:
    """The names of a table's rows, if it has any, and in each row a non-negative number for each of `names`."""
    table = arranged(values, names, what, strict=are_names(names))
    rows = np.atleast_2d(checks.numbers(table, what, nonnegative=True))
    own = names_of(table) if np.ndim(table) == 2 else []
    return own, np.array([one_each(row, names, f"a row of {what}") for row in rows])


def decisions(problem: wdro.Problem, result: wdro.Result) -> dict[str, Any]:
    """The value of each variable of the loss, and of any `indexed` one, as a number, a series or a data frame."""
    constrained = (v for constraint in problem.constraints for v in constraint.variables() if hasattr(v, "axes"))
    variables = {variable.id: variable for variable in (*problem.loss.variables(), *constrained)}
    for helper in problem.loss.helpers:
        variables.pop(helper.id, None)
    named: dict[str, Any] = {}
    for number, (key, variable) in enumerate(sorted(variables.items()), 1):
        name = "decision" if variable.name() == f"var{key}" else variable.name()
        named[f"{name} {number}" if name in named else name] = _labelled(
            result[variable], getattr(variable, "axes", ())
        )
    return named


def _labelled(value: Any, axes: Sequence[Any]) -> Any:
    if np.ndim(value) == 0:
        return float(value)
    return pd.Series(value, *axes) if value.ndim == 1 else pd.DataFrame(value.reshape(len(value), -1), *axes)
