"""Expressions that are affine in a row z and, separately, in the decision: recognise them, and read A and b."""

from __future__ import annotations

from numbers import Integral

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import BinaryOperator, DivExpression

from wdro.checks import Array
from wdro.losses.expressions import evaluate, generic_values, shaped, substituted
from wdro.losses.loss import Term
from wdro.losses.outer import Outer

PRODUCTS = (BinaryOperator, cp.kron, cp.convolve)  # every other affine atom is linear in all its arguments at once


def symbolic_row(dim: int) -> cp.Parameter:
    if not isinstance(dim, Integral) or dim < 1:
        raise ValueError(f"dim must be the number of columns in a row, not {dim!r}")
    return cp.Parameter(dim, name="z")


def reads(expression: cp.Expression, z: cp.Parameter) -> bool:
    return any(parameter is z for parameter in expression.parameters())


def is_biaffine(expression: cp.Expression, z: cp.Parameter) -> bool:
    if expression is z or not reads(expression, z):
        return bool(expression.is_affine())
    if not isinstance(expression, AffAtom) or not all(is_biaffine(argument, z) for argument in expression.args):
        return False
    if not isinstance(expression, PRODUCTS):
        return True
    left, right = expression.args
    if isinstance(expression, DivExpression):
        return not reads(right, z) and not right.variables()
    return not (reads(left, z) and reads(right, z)) and not (left.variables() and right.variables())


class Features:
    """A bi-affine expression, flattened by rows, as slope @ z + offset."""

    def __init__(self, expression: cp.Expression, z: cp.Parameter) -> None:
        flat = shaped(expression, expression.size)
        self._offset = substituted(flat, {z.id: np.zeros(z.size)})
        self._z, self._linear = z, _linear_part(flat, z)
        generic = generic_values([self._linear])
        self._pattern = np.column_stack([evaluate(self._linear, {**generic, z.id: unit}) for unit in np.eye(z.size)])
        self._constant = not generic.keys() - {z.id}

    @property
    def constant_slope(self) -> Array | None:
        """The slope, if it holds only numbers."""
        return self._pattern if self._constant else None

    def term(self, outer: Outer, entries: list[int]) -> Term:
        """A term of some entries, on the columns that they read."""
        columns = np.flatnonzero(self._pattern[entries].any(axis=0))
        if self._constant or not len(columns):
            columns = columns if len(columns) else np.zeros(1, dtype=np.intp)
            return Term(outer, cp.Constant(self._pattern[entries][:, columns]), self._offset[entries], columns)
        units = np.eye(self._z.size)[columns]
        slope = cp.vstack([substituted(self._linear, {self._z.id: unit}) for unit in units]).T
        return Term(outer, slope[entries], self._offset[entries], columns)


def _linear_part(expression: cp.Expression, z: cp.Parameter) -> cp.Expression:
    """Drop the summands that are free of z. Subtracting them instead would lose digits."""
    if not reads(expression, z):
        return cp.Constant(np.zeros(expression.shape))
    if expression is z:
        return z
    factor = isinstance(expression, PRODUCTS)
    return expression.copy([a if factor and not reads(a, z) else _linear_part(a, z) for a in expression.args])
