"""The named losses. Each is a short function that returns a `Loss`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.distribution.labels import are_names, arranged, as_pandas, labels_of
from wdro.errors import UnsupportedError
from wdro.losses.by_name import named, shifting
from wdro.losses.expressions import affine, shaped
from wdro.losses.joining import combinations, pieces_of, piecewise_linear, stacked_slopes
from wdro.losses.loss import Loss, Term
from wdro.losses.outer import ABSOLUTE, LINEAR, POSITIVE_PART, Euclidean, Huber, Max, Outer, Softplus
from wdro.losses.two_stage import has_second_stage, tail_of


def newsvendor(order: Any, holding: Any, backorder: Any) -> Loss:
    """Σ_j max(holding_j (order_j − z_j), backorder_j (z_j − order_j)), for a row z of demands.

    Parameters
    ----------
    order : cvxpy expression of shape (d,), or a scalar for one item
    holding, backorder : float, array of shape (d,), series or dict
        The cost of each unit left over, and of each unit short. Names are matched to those of the rows' columns.

    Examples
    --------
    >>> newsvendor([10, 10], holding=1, backorder=[9, 4]).value([[8, 11]])
    array([6.])
    """
    order, given = _by_column(order, "order"), {"holding": as_pandas(holding), "backorder": as_pandas(backorder)}
    costs = {name: checks.numbers(cost, name, nonnegative=True) for name, cost in given.items()}
    if any(are_names(labels_of(cost)) for cost in given.values()):
        return _newsvendor_by_name(order, *(_by_column(cost, name, order.size) for name, cost in given.items()))
    over, under = (checks.per_column(cost, order.size, name) for name, cost in costs.items())
    minus_one = cp.Constant(-np.ones((1, 1)))
    terms = (
        Term(Max(np.array([[over[j]], [-under[j]]])), minus_one, order[j : j + 1], np.array([j]))
        for j in range(order.size)
    )
    return Loss(tuple(terms), order.size, name="newsvendor")


def regression(
    coef: Any, intercept: Any = 0, kind: str = "absolute", *, quantile: float = 0.5, threshold: float = 1.0
) -> Loss:
    """A function of the residual e = y − x @ coef − intercept, for rows (x, y) with the k targets last.

    Parameters
    ----------
    coef : cvxpy expression of shape (d,) or (d, k)
    intercept : scalar or shape (k,)
    kind : str
        "absolute" (the Euclidean norm of e), "l1" or "linf"; or, summed over the targets, "quantile"
        (max(quantile · e, (quantile − 1) e)), "huber" (e²/2 up to `threshold`, then linear) or "squared" (e²).

    Examples
    --------
    >>> regression([2.0], intercept=1).value([[3, 10]])
    array([3.])
    """
    given, coef = coef, affine(as_pandas(coef), "coef")
    if coef.ndim > 2:
        raise ValueError(f"coef must have shape (d,) or (d, k), not {coef.shape}")
    d, k = (*coef.shape, 1, 1)[:2]
    coef, offset = named(coef, given, "coef") if coef.ndim else coef, _spread(intercept, k, "intercept")
    if k > 1:
        coef, offset = named(coef, given, "coef", axis=1, start=d), named(offset, intercept, "intercept", start=d)
    offset = -offset
    slope = cp.hstack([-(coef.T if coef.ndim == 2 else shaped(coef, 1, d)), np.eye(k)])
    quantile = checks.share(quantile, "quantile")
    if checks.number(threshold, "threshold") == 0:
        raise ValueError("threshold must be positive, not 0")
    of_vector = {"absolute": Euclidean() if k > 1 else ABSOLUTE, "linf": Max(np.vstack([np.eye(k), -np.eye(k)]))}
    of_each = {
        "l1": ABSOLUTE,
        "quantile": Max(np.array([[quantile], [quantile - 1]])),
        "huber": Huber(threshold=float(threshold)),
        "squared": Huber(weight=2.0),
    }
    if kind not in (outers := of_vector | of_each):
        raise ValueError(f"kind must be one of {', '.join(map(repr, outers))}, not {kind!r}")
    parts = [(slope, offset)] if kind in of_vector or k == 1 else [(slope[[j]], offset[[j]]) for j in range(k)]
    terms = tuple(Term(outers[kind], *part, np.arange(d + k)) for part in parts)
    return Loss(terms, d + k, name=f"{kind} regression")


def hinge(coef: Any, intercept: Any = 0) -> Loss:
    """max(0, 1 − y (x @ coef + intercept)), for rows (x, y) with a label y = ±1.

    Examples
    --------
    >>> hinge([1.0]).value([[0.25, 1], [0.25, -1]])
    array([0.75, 1.25])
    """
    return _classification(POSITIVE_PART, coef, intercept, 1.0, "hinge")


def logistic(coef: Any, intercept: Any = 0) -> Loss:
    """log(1 + exp(−y (x @ coef + intercept))), for rows (x, y) with a label y = ±1."""
    return _classification(Softplus(), coef, intercept, 0.0, "logistic")


def linear(slope: Any, intercept: Any = 0) -> Loss:
    """slope @ z + intercept."""
    slope = _by_column(slope, "slope")
    return _single(LINEAR, shaped(slope, 1, slope.size), _spread(intercept, 1, "intercept"), "linear")


def max_affine(slopes: Any, intercepts: Any = 0) -> Loss:
    """max_j (slopes[j] @ z + intercepts[j]), with slopes (J, d) and intercepts (J,) affine in the decision.

    Examples
    --------
    >>> max_affine([[1, 0], [0, 2]], [0, -1]).value([[1, 3]])
    array([5.])
    """
    given, slopes = slopes, affine(as_pandas(slopes), "slopes")
    if slopes.ndim != 2:
        raise ValueError(f"slopes must have one row for each piece, not shape {slopes.shape}")
    pieces, slopes = slopes.shape[0], named(slopes, given, "slopes", axis=1)
    intercepts = arranged(intercepts, labels_of(given, 0), "intercepts")
    return _single(Max(np.eye(pieces)), slopes, _spread(intercepts, pieces, "intercepts"), "max-affine")


def cvar(loss: Loss, tail: float) -> Loss:
    """The CVaR of a piecewise-linear loss: its mean over the worst `tail` share of outcomes.

    CVaR is min_t t + E[(loss − t)₊] / tail, so the result brings one variable of its own, the value at risk t.
    """
    tail = checks.share(tail, "tail")
    at_risk = cp.Variable(name="value_at_risk")
    if has_second_stage(loss) and not loss.helpers:
        return replace(tail_of(loss, at_risk, tail), name=f"{loss.name} CVaR", helpers=(at_risk,))
    if not loss.terms or not piecewise_linear(loss.terms) or loss.helpers:
        raise UnsupportedError(f"CVaR has an exact form for piecewise-linear losses that hold no CVaR, unlike {loss}")
    pieces = combinations([pieces_of(term) for term in loss.terms])
    slope, columns = stacked_slopes(loss.terms)
    outer = Max(np.block([[pieces / tail, np.full((len(pieces), 1), 1 - 1 / tail)], [0 * pieces[0], 1]]))
    offset = cp.hstack([*(term.offset for term in loss.terms), at_risk])
    term = Term(outer, cp.vstack([slope, np.zeros(len(columns))]), offset, columns)
    return replace(loss, terms=(term,), name=f"{loss.name} CVaR", helpers=(at_risk,))


def mean_cvar(weights: Any, tail: float, risk_aversion: float) -> Loss:
    """E[−z @ weights] + risk_aversion · CVaR of −z @ weights over the worst `tail` share, for a row z of returns."""
    risk = cvar(linear(-_by_column(weights, "weights")), tail)
    pieces = checks.number(risk_aversion, "risk_aversion") * pieces_of(risk.terms[0]) + np.array([1, 0])
    return replace(risk, terms=(replace(risk.terms[0], outer=Max(pieces)),), name="mean-CVaR")


def separable(parts: Sequence[Loss]) -> Loss:
    """The sum of losses that read consecutive blocks of a row's columns.

    Examples
    --------
    >>> separable([linear([1, 1]), newsvendor(5, holding=1, backorder=9)]).value([[1, 2, 4]])
    array([4.])
    """
    if not parts or not all(isinstance(part, Loss) and not part.labelled for part in parts):
        raise TypeError("separable takes a list of one or more losses, none of which has a label column")
    terms, frees, helpers, start = list[Term](), [], tuple[cp.Variable, ...](), 0
    for part in parts:
        part = part.apart_from(helpers).mapped(shifting(start))
        terms += [replace(term, columns=term.columns + start) for term in part.terms]
        frees.append(part.free)
        helpers, start = helpers + part.helpers, start + part.dim
    return Loss(tuple(terms), start, cp.sum(frees), name="separable", helpers=helpers)


def _newsvendor_by_name(order: cp.Expression, holding: cp.Expression, backorder: cp.Expression) -> Loss:
    """The costs stand in the features, where they can still be put in the order of the columns."""
    rates = cp.vstack([holding, -backorder])
    terms = (
        Term(Max(np.eye(2)), -rates[:, j : j + 1], rates[:, j] * order[j], np.array([j])) for j in range(order.size)
    )
    return Loss(tuple(terms), order.size, name="newsvendor")


def _classification(outer: Outer, coef: Any, intercept: Any, margin: float, name: str) -> Loss:
    slope = -cp.hstack([_by_column(coef, "coef"), _spread(intercept, 1, "intercept")])
    return replace(_single(outer, shaped(slope, 1, slope.size), cp.Constant([margin]), name), labelled=True)


def _single(outer: Outer, slope: cp.Expression, offset: cp.Expression, name: str) -> Loss:
    return Loss((Term(outer, slope, offset, np.arange(slope.shape[1])),), slope.shape[1], name=name)


def _vector(value: Any, name: str) -> cp.Expression:
    expression = affine(as_pandas(value), name)
    if expression.size != max(expression.shape, default=1):
        raise ValueError(f"{name} must be a vector, not of shape {expression.shape}")
    return shaped(expression, expression.size)


def _by_column(value: Any, name: str, size: int | None = None) -> cp.Expression:
    """A vector with an entry for each of the row's first columns, which may have their names."""
    value = value.squeeze(axis=int(len(value) > 1)) if hasattr(value, "columns") else value
    if size is not None and not are_names(labels_of(value)):
        return _spread(value, size, name)
    return named(_vector(value, name), value, name, size=size)


def _spread(value: Any, size: int, name: str) -> cp.Expression:
    expression = _vector(value, name)
    if expression.size not in (1, size):
        raise ValueError(f"{name} must have {' or '.join(map(str, sorted({1, size})))} entries, not {expression.size}")
    return expression if expression.size == size else shaped(expression) * np.ones(size)
