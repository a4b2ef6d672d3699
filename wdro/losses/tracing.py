"""Read a user's function as a `Loss`: call it once on a symbolic row, and walk its sums down to known atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses.biaffine import (
    LINEAR_ATOMS,
    PRODUCTS,
    Features,
    features_at,
    is_biaffine,
    obstacle,
    refuse_hidden_row,
    symbolic_row,
)
from wdro.losses.expressions import Values, atom_name, evaluate, reads, shaped
from wdro.losses.joining import joined, piecewise_linear, stacked_slopes
from wdro.losses.loss import Loss, Term
from wdro.losses.outer import ABSOLUTE, LINEAR, Euclidean, Huber, Max, Outer, Softplus
from wdro.losses.spot_check import require_agreement

HUBER = type(cp.huber(0))  # the class of the plain Huber atom, whose name depends on the version of cvxpy
RULE = (
    "a loss is a sum, with non-negative numbers as weights, of affine terms and of maximum, max, pos, neg, abs, norm "
    "(1, 2 or inf), huber, logistic, square or sum_squares of expressions that are affine in z and, separately, in the "
    "decision"
)


def trace(f: Callable[[cp.Expression], cp.Expression], dim: int) -> Loss:
    z = symbolic_row(dim)
    expression = f(z)
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        got = f"shape {expression.shape}" if isinstance(expression, cp.Expression) else repr(expression)
        raise ValueError(f"the function must return one scalar cvxpy expression, not {got}")
    refuse_hidden_row(expression, z)
    loss = _Tracer(z).loss(expression, np.ones(expression.shape))
    require_agreement(expression, z, partial(_values, loss))
    kinked = [term for term in loss.terms if term.outer is not LINEAR]
    if kinked and all(
        len(term.columns) == 1 for term in kinked
    ):  # a linear term must not tie separate columns together
        return replace(
            loss, terms=(*kinked, *(t for term in loss.terms if term.outer is LINEAR for t in _by_column(term)))
        )
    return loss


class _Tracer:
    def __init__(self, z: cp.Parameter) -> None:
        self._z = z

    def loss(self, expression: cp.Expression, weights: Array) -> Loss:
        """The sum of the entries of an expression times constant weights."""
        nothing = Loss((), self._z.size, name="custom")
        if not weights.any():
            return nothing
        if expression.is_complex():
            raise _refusal(expression, "is complex")
        if not reads(expression, self._z):
            if not (total := cp.sum(cp.multiply(weights, expression))).is_convex():
                raise _refusal(expression, "is not convex in the decision, with the sign that it has here")
            return replace(nothing, free=total)
        if is_biaffine(expression, self._z):
            total = cp.sum(cp.multiply(weights, expression))
            return replace(nothing, terms=(Features(total, self._z).term(LINEAR, [0]),))
        if type(expression) is cp.norm1:
            return self.loss(cp.sum(cp.abs(*expression.args), expression.axis, expression.keepdims), weights)
        if type(expression) not in LINEAR_ATOMS | PRODUCTS:
            return replace(nothing, terms=tuple(self._terms(expression, weights.ravel())))
        parts = [self.loss(argument, share) for argument, share in self._shares(expression, weights)]
        return replace(nothing, terms=tuple(t for p in parts for t in p.terms), free=cp.sum([p.free for p in parts]))

    def _shares(self, atom: cp.Expression, weights: Array) -> list[tuple[cp.Expression, Array]]:
        """Pass the weights back through a linear atom to its arguments."""
        values, walked = [np.zeros(argument.shape) for argument in atom.args], list(range(len(atom.args)))
        if type(atom) in PRODUCTS:
            walked = [int(not reads(atom.args[0], self._z))]
            factor = atom.args[1 - walked[0]]
            if factor.variables() or factor.parameters() or (type(atom) is DivExpression and walked == [1]):
                raise _refusal(atom, "is a product that is not affine in z and in the decision")
            if factor.is_complex():
                raise _refusal(atom, "is complex")
            values[1 - walked[0]] = evaluate(factor, {})
        shares = []
        for index in walked:
            share = np.zeros(values[index].shape)
            for entry in np.ndindex(share.shape):
                values[index][entry] = 1
                share[entry] = np.sum(weights * np.reshape(atom.numeric(values), weights.shape))
                values[index][entry] = 0
            shares.append((atom.args[index], share))
        return shares

    def _terms(self, atom: cp.Expression, weights: Array) -> list[Term]:
        sign = -1 if type(atom) in (cp.minimum, cp.min) else 1
        arguments, outer = _recognised(atom)
        if (sign * weights < 0).any():
            raise _refusal(atom, "is concave, with the sign that it has here")
        flat = sign * cp.hstack([shaped(argument, argument.size) for argument in arguments])
        places = np.arange(flat.size)
        if isinstance(atom, Elementwise):
            entries = places.reshape(len(arguments), -1).T
        else:
            axes = np.atleast_1d(np.arange(arguments[0].ndim) if atom.axis is None else atom.axis).tolist()
            entries = np.moveaxis(places.reshape(arguments[0].shape), axes, range(-len(axes), 0)).reshape(atom.size, -1)
        if type(atom) is cp.quad_over_lin:  # a term for each square
            entries, weights = entries.reshape(-1, 1), np.repeat(weights, entries.shape[1])
        used = [
            (outer(entries.shape[1]).scaled(sign * w), e.tolist()) for w, e in zip(weights, entries, strict=True) if w
        ]
        if (cause := obstacle(flat, self._z)) is None:
            features = Features(flat, self._z)
            return [features.term(*term) for term in used]
        if type(atom) not in (cp.maximum, cp.max, cp.minimum, cp.min):
            raise _refusal(atom, f"has an argument that is not affine in z and in the decision: {cause}")
        return [self._nested(atom, flat, entries, scaled.steepness(1.0)) for scaled, entries in used]

    def _nested(self, atom: cp.Expression, flat: cp.Expression, entries: list[int], weight: float) -> Term:
        """A maximum of sums that are piecewise linear themselves is the maximum of all their pieces."""
        branches = []
        for unit in np.eye(flat.size)[entries]:
            loss = self.loss(flat, unit)
            if not piecewise_linear(loss.terms) or not loss.free.is_affine():
                raise _refusal(atom, "takes the maximum of something that is not piecewise linear")
            constant = Features(loss.free, self._z).term(LINEAR, [0])
            columns = loss.terms[0].columns[:1] if loss.terms else constant.columns
            branches.append(joined([*loss.terms, replace(constant, columns=columns)]))
        slope, columns = stacked_slopes(branches)
        offset = cp.hstack([branch.offset for branch in branches])
        return Term(Max(weight * np.eye(offset.size)), slope, offset, columns)


def _values(loss: Loss, values: Values, rows: Array) -> Array:
    start = np.full(len(rows), evaluate(loss.free, values))
    return sum((term.outer.value(features_at(term, values, rows)) for term in loss.terms), start)


def _recognised(atom: cp.Expression) -> tuple[list[cp.Expression], Callable[[int], Outer]]:
    """The arguments of a known atom, and its outer function for a number of features."""
    kind, argument = type(atom), atom.args[:1]
    if kind in (cp.maximum, cp.minimum):
        spread = [a if a.shape == atom.shape else cp.multiply(np.ones(atom.shape), a) for a in atom.args]
        return spread, lambda m: Max(np.eye(m))
    if kind in (cp.max, cp.min):
        return argument, lambda m: Max(np.eye(m))
    if kind is cp.abs:
        return argument, lambda m: ABSOLUTE
    if kind is cp.norm_inf:
        return argument, lambda m: Max(np.vstack([np.eye(m), -np.eye(m)]))
    if kind in (cp.Pnorm, cp.PnormApprox) and _option(atom, atom.p) == 2:
        return argument, lambda m: Euclidean() if m > 1 else ABSOLUTE
    if kind is cp.logistic:
        return argument, lambda m: Softplus()
    if kind is HUBER and (threshold := _option(atom, atom.M)) > 0:
        return argument, lambda m: Huber(2.0, threshold)
    if kind in (cp.Power, cp.PowerApprox) and _option(atom, atom.p) == 2:
        return argument, lambda m: Huber(2.0)
    if kind is cp.quad_over_lin and (divisor := _option(atom, atom.args[1])) > 0:
        return argument, lambda m: Huber(2 / divisor)
    raise _refusal(atom, "applies a function to z that has no known worst case")


def _option(atom: cp.Expression, option: Any) -> float:
    """An atom's exponent, threshold or divisor. The loss holds it as a number, which could not follow a parameter."""
    if not isinstance(option, cp.Expression):
        return float(option)
    if option.variables() or option.parameters():
        raise _refusal(atom, f"needs a number in place of {option}")
    return float(evaluate(option, {}).item())


def _by_column(term: Term) -> list[Term]:
    offsets = [term.offset, *[cp.Constant([0.0])] * (len(term.columns) - 1)]
    return [Term(LINEAR, term.slope[:, j : j + 1], offset, term.columns[j : j + 1]) for j, offset in enumerate(offsets)]


def _refusal(expression: cp.Expression, fault: str) -> UnsupportedError:
    return UnsupportedError(f"the term {expression} ({atom_name(expression)}) {fault}. The rule: {RULE}")
