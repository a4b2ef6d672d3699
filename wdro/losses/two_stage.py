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
from wdro.losses.equilibration import equilibrate
from wdro.losses.expressions import evaluate, generic_values, shaped, substituted
from wdro.losses.joining import stacked_slopes
from wdro.losses.later_variables import LaterVariables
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
    rows, columns = equilibrate(sparse.csr_array(coefficients), prices[0])
    unused = ~coefficients.any(axis=1)
    rows[unused] /= _sizes(rest, read.z)[unused]
    matrix = sparse.csr_array(-coefficients * rows[:, None] * columns)
    stage = SecondStage(prices[0] * columns, matrix, read.equal, later.signed, read.equal, read.words)
    term = Features(cp.multiply(rows, rest), read.z).checked_term(stage)
    stage = replace(stage, uncertain=np.asarray(evaluate(term.slope, generic_values([term.slope])).any(axis=1)))
    stage.solve(np.zeros((len(rows), 1)))  # refuses a cost that falls without limit
    loss: Loss = Loss((replace(term, outer=stage),), dim, LaterVariables(later.variables), name="two-stage") + free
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
    maps = [
        t.outer.pieces if isinstance(t.outer, Max) else stage_of(t).price_unit * sparse.eye_array(t.offset.size)
        for t in loss.terms
    ]
    terms = [replace(t, slope=m @ t.slope, offset=m @ t.offset) for t, m in zip(loss.terms, maps, strict=True)]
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
    """The same function, of features in the units of the loss."""
    if isinstance(outer, SecondStage):
        return outer.scaled(1 / outer.price_unit)
    if not isinstance(outer, Max):
        raise UnsupportedError(f"only piecewise-linear terms can be added to a second stage, and one is {outer.name}")
    every = np.ones(len(outer.pieces), dtype=bool)
    matrix = sparse.csr_array(np.ones((len(every), 1)))
    return SecondStage(np.ones(1), matrix, ~every, np.zeros(1, dtype=bool), every, ("a linear piece",) * len(every))


def _sizes(sides: cp.Expression, z: cp.Parameter) -> Array:
    """A size for constraints that hold no second-stage variable: that of the constant, or else of the coefficients."""
    generic = generic_values([sides])
    zeros = {leaf.id: np.zeros(leaf.shape) for leaf in (z, *sides.variables())}
    constants, anywhere = (np.abs(evaluate(sides, values)) for values in ({**generic, **zeros}, generic))
    return np.where(constants > 0, constants, np.where(anywhere > 0, anywhere, 1))


class _Later:
    """The wait-and-see variables, flattened into one vector y."""

    def __init__(self, variables: Any) -> None:
        listed: Sequence[Any] = variables if isinstance(variables, list | tuple) else [variables]
        if not listed or not all(isinstance(variable, cp.Variable) for variable in listed):
            raise TypeError(f"variables must be one cvxpy variable or a list of them, not {variables!r}")
        self.variables = list({variable.id: variable for variable in listed}.values())
        for variable in self.variables:
            kinds = {name for name, value in variable.attributes.items() if value is not None and value is not False}
            for kind in sorted(kinds - {"nonneg", "nonpos", "pos", "neg", "bounds"}):
                raise UnsupportedError(
                    f"the second-stage variable {variable.name()} is {kind}; it may have only a sign and bounds. "
                    "Decide it in the first stage, or write linear constraints in place of the attribute"
                )
        self.signed = np.concatenate([np.full(v.size, v.is_nonneg()) for v in self.variables])
        self._y = cp.Parameter(len(self.signed))
        ends = np.cumsum([variable.size for variable in self.variables])
        self._places = {
            v.id: shaped(self._y[end - v.size : end], *v.shape) for v, end in zip(self.variables, ends, strict=True)
        }

    def bounds(self) -> list[tuple[cp.Expression, str]]:
        """The variables' own bounds, as expressions that are at most zero. A sign needs none."""
        found = []
        for variable in self.variables:
            flat, words = shaped(variable, variable.size), f"the bounds of {variable.name()}"
            if variable.attributes["nonpos"] or variable.attributes["neg"]:
                found.append((flat, f"the sign of {variable.name()}"))
            for sign, bound in zip((-1, 1), variable.attributes["bounds"] or (), strict=False):
                if isinstance(bound, cp.Expression) and (bound.parameters() or bound.variables()):
                    found.append((sign * shaped(variable - bound, variable.size), words))
                    continue
                limit = np.broadcast_to(getattr(bound, "value", bound), variable.shape).ravel()
                needed = np.isfinite(limit) & ~((limit == 0) & (sign < 0) & variable.is_nonneg())
                if needed.any():
                    found.append((sign * (flat[needed] - limit[needed]), words))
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
        return matrix, substituted(expression, {v.id: np.zeros(v.shape) for v in self.variables})
