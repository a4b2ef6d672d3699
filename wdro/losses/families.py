"""The named losses. Each is a short function that returns a `Loss`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.errors import UnsupportedError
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
    holding, backorder : float or array of shape (d,)
        The cost of each unit left over, and of each unit short.

    Examples
    --------
    >>> newsvendor([10, 10], holding=1, backorder=[9, 4]).value([[8, 11]])
    array([6.])
    """
    order = _vector(order, "order")
    over, under = (
        checks.per_column(checks.numbers(cost, name, nonnegative=True), order.size, name)
        for name, cost in (("holding", holding), ("backorder", backorder))
    )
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
    coef = affine(coef, "coef")
    if coef.ndim > 2:
        raise ValueError(f"coef must have shape (d,) or (d, k), not {coef.shape}")
    d, k = (*coef.shape, 1, 1)[:2]
    offset = -_spread(intercept, k, "intercept")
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
    slope = _vector(slope, "slope")
    return _single(LINEAR, shaped(slope, 1, slope.size), _spread(intercept, 1, "intercept"), "linear")


def max_affine(slopes: Any, intercepts: Any = 0) -> Loss:
    """max_j (slopes[j] @ z + intercepts[j]), with slopes (J, d) and intercepts (J,) affine in the decision.

    Examples
    --------
    >>> max_affine([[1, 0], [0, 2]], [0, -1]).value([[1, 3]])
    array([5.])
    """
    slopes = affine(slopes, "slopes")
    if slopes.ndim != 2:
        raise ValueError(f"slopes must have one row for each piece, not shape {slopes.shape}")
    pieces = slopes.shape[0]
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
    risk = cvar(linear(-_vector(weights, "weights")), tail)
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
    starts = np.cumsum([0, *(part.dim for part in parts)])
    terms = (replace(t, columns=t.columns + starts[i]) for i, part in enumerate(parts) for t in part.terms)
    free, helpers = cp.sum([part.free for part in parts]), tuple(v for part in parts for v in part.helpers)
    return Loss(tuple(terms), int(starts[-1]), free, name="separable", helpers=helpers)


def _classification(outer: Outer, coef: Any, intercept: Any, margin: float, name: str) -> Loss:
    slope = -cp.hstack([_vector(coef, "coef"), _spread(intercept, 1, "intercept")])
    return replace(_single(outer, shaped(slope, 1, slope.size), cp.Constant([margin]), name), labelled=True)


def _single(outer: Outer, slope: cp.Expression, offset: cp.Expression, name: str) -> Loss:
    return Loss((Term(outer, slope, offset, np.arange(slope.shape[1])),), slope.shape[1], name=name)


def _vector(value: Any, name: str) -> cp.Expression:
    expression = affine(value, name)
    if expression.size != max(expression.shape, default=1):
        raise ValueError(f"{name} must be a vector, not of shape {expression.shape}")
    return shaped(expression, expression.size)


def _spread(value: Any, size: int, name: str) -> cp.Expression:
    expression = _vector(value, name)
    if expression.size not in (1, size):
        raise ValueError(f"{name} must have {' or '.join(map(str, sorted({1, size})))} entries, not {expression.size}")
    return expression if expression.size == size else shaped(expression) * np.ones(size)
