"""Losses with a second stage: read one from cvxpy constraints, and fold other terms into it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses.biaffine import Features, obstacle
from wdro.losses.conditions import Conditions
from wdro.losses.expressions import evaluate, generic_values, shaped, substituted
from wdro.losses.joining import stacked_slopes
from wdro.losses.loss import Loss, Term
from wdro.losses.outer import Max, Outer
from wdro.losses.second_stage import SecondStage
from wdro.losses.spot_check import require_agreement


def recourse(variables: Any, cost: Any, constraints: Callable[[cp.Expression], Any], dim: int) -> Loss:
    """The least cost of a linear program that is solved once the row z is known.

    Parameters
    ----------
    variables : cvxpy variable, or a list of them
        The wait-and-see decisions. They are continuous, and keep their own bounds. Every other variable is
        decided first, and may be integer.
    cost : cvxpy expression
        Linear in `variables`, with numbers as coefficients. It may add a convex cost of the first stage.
    constraints : function
        Maps a row z, of length `dim`, to linear constraints. z may multiply first-stage variables only.
    dim : int

    Returns
    -------
    Loss
        Its `value` is infinite on a row for which the second stage has no solution.

    Examples
    --------
    >>> stock, rush = cp.Variable(value=10.0), cp.Variable(nonneg=True)
    >>> recourse(rush, 2 * stock + 5 * rush, lambda z: stock + rush >= z, dim=1).value([[8], [13]])
    array([20., 35.])
    """
    later = _Later(variables)
    read = Conditions.read(constraints, dim, equations=True).joined(later.bounds())
    coefficients, rest = later.split(read.expression, "the constraints")
    if not isinstance(cost, cp.Expression) or cost.size != 1:
        raise ValueError(f"cost must be one scalar cvxpy expression, not {cost!r}")
    prices, free = later.split(shaped(cost, 1), "the cost")
    sizes = np.abs(coefficients).max(axis=1)
    sizes[sizes == 0] = 1
    matrix = sparse.csr_array(-coefficients / sizes[:, None])
    stage = SecondStage(prices[0], matrix, read.equal, later.signed, read.equal, read.words)
    term = Features(cp.multiply(1 / sizes, rest), read.z).checked_term(stage)
    stage = replace(stage, uncertain=np.asarray(evaluate(term.slope, generic_values([term.slope])).any(axis=1)))
    stage.solve(np.zeros((len(sizes), 1)))  # refuses a cost that falls without limit
    loss: Loss = Loss((replace(term, outer=stage),), dim, name="two-stage") + free
    return loss


def has_second_stage(loss: Loss) -> bool:
    return any(isinstance(term.outer, SecondStage) for term in loss.terms)


def stage_of(term: Term) -> SecondStage:
    assert isinstance(term.outer, SecondStage)
    return term.outer


def as_one_stage(loss: Loss) -> Loss:
    """Write a sum of second stages and piecewise-linear terms as one linear program."""
    if len(loss.terms) == 1:
        return loss
    stage = _side_by_side(tuple(term.outer for term in loss.terms))
    terms = [
        replace(t, slope=t.outer.pieces @ t.slope, offset=t.outer.pieces @ t.offset) if isinstance(t.outer, Max) else t
        for t in loss.terms
    ]
    slope, columns = stacked_slopes(terms)
    return replace(loss, terms=(Term(stage, slope, cp.hstack([term.offset for term in terms]), columns),))


def tail_of(loss: Loss, at_risk: cp.Variable, tail: float) -> Loss:
    """t + (loss − t)₊ / tail, as a second stage with one more variable, u ≥ max(0, cost · y − t)."""
    (term,) = as_one_stage(loss).terms
    stage, unit = stage_of(term), stage_of(term).price_unit
    wider = SecondStage(
        np.append(0 * stage.cost, unit / tail),
        sparse.block_array([[stage.matrix, None], [-stage.cost[None] / unit, np.ones((1, 1))]], format="csr"),
        np.append(stage.equal, False),
        np.append(stage.signed, True),
        np.append(stage.uncertain, False),
        (*stage.words, "the CVaR's threshold"),
    )
    slope, offset = cp.vstack([term.slope, np.zeros(len(term.columns))]), cp.hstack([term.offset, -at_risk / unit])
    return replace(loss, terms=(Term(wider, slope, offset, term.columns),), free=loss.free + at_risk)


@lru_cache(maxsize=8)  # the result holds its list of vertices, which is costly to make again
def _side_by_side(outers: tuple[Outer, ...]) -> SecondStage:
    stages = list(map(_as_stage, outers))
    cost, equal, signed, uncertain = (
        np.concatenate([getattr(stage, name) for stage in stages]) for name in ("cost", "equal", "signed", "uncertain")
    )
    matrix = sparse.block_diag([stage.matrix for stage in stages], format="csr")
    return SecondStage(cost, matrix, equal, signed, uncertain, tuple(w for stage in stages for w in stage.words))


def _as_stage(outer: Outer) -> SecondStage:
    if isinstance(outer, SecondStage):
        return outer
    if not isinstance(outer, Max):
        raise UnsupportedError(f"only piecewise-linear terms can be added to a second stage, and one is {outer.name}")
    every = np.ones(len(outer.pieces), dtype=bool)
    matrix = sparse.csr_array(np.ones((len(every), 1)))
    return SecondStage(np.ones(1), matrix, ~every, np.zeros(1, dtype=bool), every, ("a linear piece",) * len(every))


class _Later:
    """The wait-and-see variables, flattened into one vector y."""

    def __init__(self, variables: Any) -> None:
        listed: Sequence[Any] = variables if isinstance(variables, list | tuple) else [variables]
        if not listed or not all(isinstance(variable, cp.Variable) for variable in listed):
            raise TypeError(f"variables must be one cvxpy variable or a list of them, not {variables!r}")
        self._variables = list({variable.id: variable for variable in listed}.values())
        for variable in self._variables:
            kinds = {name for name, value in variable.attributes.items() if value is not None and value is not False}
            for kind in kinds - {"nonneg", "nonpos", "bounds"}:
                raise UnsupportedError(
                    f"the second-stage variable {variable.name()} is {kind}; only the first stage may have more than "
                    "bounds on its variables, such as integrality"
                )
        self.signed = np.concatenate([np.full(v.size, v.is_nonneg()) for v in self._variables])
        self._y = cp.Parameter(len(self.signed))
        ends = np.cumsum([variable.size for variable in self._variables])
        self._places = {
            v.id: shaped(self._y[end - v.size : end], *v.shape) for v, end in zip(self._variables, ends, strict=True)
        }

    def bounds(self) -> list[tuple[cp.Expression, str]]:
        """The variables' own bounds, as expressions that are at most zero. A sign needs none."""
        found = [(shaped(v, v.size), f"the sign of {v.name()}") for v in self._variables if v.attributes["nonpos"]]
        for variable in self._variables:
            for sign, bound in zip((-1, 1), variable.attributes["bounds"] or (), strict=False):
                if isinstance(bound, cp.Expression):
                    raise UnsupportedError(f"write the bounds of {variable.name()} as constraints, or as numbers")
                limit = np.broadcast_to(bound, variable.shape).ravel()
                needed = np.isfinite(limit) & ~((limit == 0) & (sign < 0) & variable.is_nonneg())
                if needed.any():
                    excess = sign * (shaped(variable, variable.size)[needed] - limit[needed])
                    found.append((excess, f"the bounds of {variable.name()}"))
        return found

    def split(self, expression: cp.Expression, place: str) -> tuple[Array, cp.Expression]:
        """The coefficients of y in a vector expression, and what is left at y = 0."""
        lifted = substituted(expression, self._places)
        cause = obstacle(lifted, self._y, any_offset=True)
        if cause or (matrix := Features(lifted, self._y).constant_slope) is None:
            raise UnsupportedError(
                f"{place} must be linear in the second-stage variables, with numbers as their coefficients: "
                f"{cause or 'neither z, a parameter nor a first-stage variable may multiply them'}"
            )
        origin = {self._y.id: np.zeros(self._y.size)}
        require_agreement(lifted, self._y, lambda at, ys: ys @ matrix.T + evaluate(lifted, {**at, **origin}))
        return matrix, substituted(expression, {v.id: np.zeros(v.shape) for v in self._variables})
