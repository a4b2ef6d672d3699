"""Expressions that are affine in a row z and, separately, in the decision: recognise them, and read A and b."""

from __future__ import annotations

from numbers import Integral

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack

from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses.expressions import Values, atom_name, evaluate, generic_values, reads, shaped, substituted
from wdro.losses.loss import Term
from wdro.losses.outer import Outer
from wdro.losses.spot_check import require_agreement

# Atoms are known by their exact class, because cvxpy's base class of affine atoms also holds cumprod.
LINEAR_ATOMS = frozenset(  # linear in all their arguments at once
    {AddExpression, NegExpression, Sum, cp.cumsum, cp.Trace, cp.real, cp.imag, cp.conj}
    | {index, special_index, cp.reshape, transpose, Promote, cp.broadcast_to, Hstack, Vstack, Concatenate}
    | {diag_mat, diag_vec, cp.upper_tri, cp.symmetric_wrap, cp.skew_symmetric_wrap, cp.hermitian_wrap, cp.psd_wrap}
)
PRODUCTS = frozenset({MulExpression, cp.multiply, DivExpression, cp.kron, cp.conv, cp.convolve})  # in each on its own


def symbolic_row(dim: int) -> cp.Parameter:
    if not isinstance(dim, Integral) or dim < 1:
        raise ValueError(f"dim must be the number of columns in a row, not {dim!r}")
    return cp.Parameter(dim, name="z")


def is_biaffine(expression: cp.Expression, z: cp.Parameter) -> bool:
    return obstacle(expression, z) is None


def obstacle(expression: cp.Expression, z: cp.Parameter, *, any_offset: bool = False) -> str | None:
    """Name the atom that keeps an expression from being real and bi-affine, if there is one.

    With `any_offset`, the parts that are free of z need not be affine.
    """
    if expression.is_complex():
        return f"{expression} is complex"
    if expression is z or ((any_offset or expression.is_affine()) and not reads(expression, z)):
        return None
    if type(expression) not in LINEAR_ATOMS | PRODUCTS:
        return f"{atom_name(expression)} is not a known linear atom"
    if found := next(filter(None, (obstacle(a, z, any_offset=any_offset) for a in expression.args)), None):
        return found
    if type(expression) not in PRODUCTS:
        return None
    left, right = expression.args
    if type(expression) is DivExpression:
        linear = not reads(right, z) and not right.variables()
    else:
        linear = not (reads(left, z) and reads(right, z)) and not (left.variables() and right.variables())
    return None if linear else f"{atom_name(expression)} makes a product that is not linear"


def refuse_hidden_row(expression: cp.Expression, z: cp.Parameter) -> None:
    """cvxpy keeps some expressions outside an atom's arguments, where z would pass for a constant."""
    is_variable = isinstance(expression, cp.Variable)
    for option in (expression.attributes["bounds"] or ()) if is_variable else vars(expression).values():
        if isinstance(option, cp.Expression) and reads(option, z) and all(option is not a for a in expression.args):
            place = f"the bounds of {expression}" if is_variable else f"an option of {atom_name(expression)}"
            raise UnsupportedError(f"z is in {place}, which must be free of it")
    for argument in expression.args:
        if isinstance(argument, cp.Expression):
            refuse_hidden_row(argument, z)


class Features:
    """A bi-affine expression, flattened by rows, as slope @ z + offset."""

    def __init__(self, expression: cp.Expression, z: cp.Parameter) -> None:
        flat = shaped(expression, expression.size)
        self._flat, self._offset = flat, substituted(flat, {z.id: np.zeros(z.size)})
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

    def checked_term(self, outer: Outer) -> Term:
        """A term of all the entries, whose features are compared with the expression at random points."""
        term = self.term(outer, list(range(self._flat.size)))
        require_agreement(self._flat, self._z, lambda values, rows: features_at(term, values, rows).T)
        return term


def features_at(term: Term, values: Values, rows: Array) -> Array:
    """A term's features on some rows, with its variables and parameters at given values."""
    return np.asarray(evaluate(term.slope, values) @ term.select(rows).T + evaluate(term.offset, values)[:, None])


def _linear_part(expression: cp.Expression, z: cp.Parameter) -> cp.Expression:
    """Drop the summands that are free of z. Subtracting them instead would lose digits."""
    if not reads(expression, z):
        return cp.Constant(np.zeros(expression.shape))
    if expression is z:
        return z
    factor = type(expression) in PRODUCTS
    return expression.copy([a if factor and not reads(a, z) else _linear_part(a, z) for a in expression.args])
