"""Check a decision against the modeler's own constraints, with no use of the compiled program or of its scaling.

Each entry of a constraint may fail by `TOLERANCE` times the size of its own terms. For a linear expression that size
is the sum of its terms' absolute values. Through any other atom it is carried to first order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Equality, Inequality, PowConeND, Zero
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse, special

from wdro.checks import Array
from wdro.losses.expressions import Values, evaluate

TOLERANCE = 1e-7  # a tenth of the accuracy that the manual promises


class Sized(NamedTuple):
    """The value of an expression, and the size of the terms that make up each entry."""

    value: Any
    size: Any

    @property
    def low(self) -> Array:
        return np.asarray(self.value - TOLERANCE * self.size)

    @property
    def high(self) -> Array:
        return np.asarray(self.value + TOLERANCE * self.size)

    @property
    def least(self) -> Array:
        """The absolute value, less the tolerance."""
        return np.asarray(np.maximum(np.abs(self.value) - TOLERANCE * self.size, 0))


class Verifier:
    """Evaluates constraints at some values. `solve_term` gives the value of an embedded worst case there."""

    def __init__(self, values: Values, solve_term: Callable[[PartialProblem], float]) -> None:
        self._values, self._solve_term = values, solve_term

    def holds(self, constraint: cp.Constraint) -> bool:
        with np.errstate(all="ignore"):  # outside an atom's domain the value is NaN, which fails every comparison
            return bool(np.all(_entries_that_hold(constraint, [self.sized(side) for side in constraint.args])))

    def allows(self, variable: cp.Variable) -> bool:
        """Whether a variable's value is finite and has the variable's attributes."""
        value, attributes = np.atleast_1d(evaluate(variable, self._values)), variable.attributes
        whole = attributes["integer"] is True or attributes["boolean"] is True
        if not np.isfinite(value).all() or (whole and (value != np.round(value)).any()):
            return False
        if attributes["bounds"] is not None or attributes["PSD"] or attributes["NSD"]:
            return all(map(self.holds, variable.domain))
        return not ((variable.is_nonneg() and value.min() < 0) or (variable.is_nonpos() and value.max() > 0))

    def sized(self, expression: cp.Expression) -> Sized:
        value, size = (part.toarray() if sparse.issparse(part) else part for part in self._sized(expression))
        return Sized(np.reshape(value, expression.shape), np.reshape(size, expression.shape))

    def _sized(self, expression: cp.Expression) -> Sized:
        if isinstance(expression, PartialProblem):
            return self._embedded(expression)
        if not isinstance(expression, Atom):
            value = expression.value if isinstance(expression, cp.Constant) else evaluate(expression, self._values)
            return Sized(value, np.nan_to_num(abs(value), posinf=0) if isinstance(value, np.ndarray) else abs(value))
        if isinstance(expression, AffAtom):
            values, sizes = zip(*map(self._sized, expression.args), strict=True)
            sizes = (sizes[0], values[1]) if isinstance(expression, DivExpression) else sizes
            return Sized(expression.numeric(list(values)), abs(expression.numeric(list(sizes))))
        return _through(expression, [self.sized(argument) for argument in expression.args])

    def _embedded(self, term: PartialProblem) -> Sized:
        """The term's own variables bound it from above, if they meet its constraints."""
        bound = self.sized(term.args[0].objective.expr)
        return bound if all(map(self.holds, term.args[0].constraints)) else Sized(self._solve_term(term), bound.size)


def _through(atom: Atom, arguments: list[Sized]) -> Sized:
    """A nonlinear atom's size is its value, and its change when each argument moves by a share of its own size."""

    def moved(direction: Callable[[Array], Any]) -> Any:
        return atom.numeric([each.value + TOLERANCE * each.size * direction(each.value) for each in arguments])

    value, nearby = atom.numeric([each.value for each in arguments]), []
    for direction in (np.ones_like, np.sign, lambda entries: -np.ones_like(entries)):
        try:
            nearby.append(moved(direction))
        except (ValueError, np.linalg.LinAlgError):  # as when the move leaves a matrix singular
            continue
    for other in nearby:  # a point at the edge of the domain may lie just outside it
        value = np.where(np.isfinite(value), value, other)
    change = np.nan_to_num(np.abs(np.array([value, *nearby]) - value), posinf=0).max(axis=0)
    return Sized(value, np.abs(value) + change / TOLERANCE)


def _entries_that_hold(constraint: cp.Constraint, sides: list[Sized]) -> Any:
    match constraint, sides:
        case Inequality(), [left, right]:
            return left.low <= right.high
        case Equality(), [left, right]:
            return (left.low <= right.high) & (right.low <= left.high)
        case Zero(), [side]:
            return side.least == 0
        case cp.NonNeg(), [side]:
            return side.high >= 0
        case cp.constraints.NonPos(), [side]:
            return side.low <= 0
        case cp.SOC(), [bound, vectors]:
            return (
                np.linalg.norm(np.atleast_1d(vectors.least), axis=constraint.axis * (vectors.value.ndim > 1))
                <= bound.high
            )
        case cp.PSD(), [matrix]:
            return _is_semidefinite(matrix)
        case cp.ExpCone(), [x, y, z]:
            return x.low <= -np.minimum(*(special.rel_entr(np.maximum(each, 0), z.high) for each in (y.low, y.high)))
        case cp.PowCone3D(), [x, y, z]:
            return z.least <= x.high ** (alpha := constraint.alpha.value) * y.high ** (1 - alpha)
        case PowConeND(), [bases, z]:
            axis = constraint.axis * (bases.value.ndim > 1)
            return z.least <= np.prod(bases.high**constraint.alpha.value, axis=axis)
        case cp.FiniteSet(), [side, choices]:
            return (np.abs(side.value[..., None] - choices.value) <= TOLERANCE * side.size[..., None]).any(axis=-1)
    return True  # The quadrature cones stand for approximations, which have no closed form to hold a point against.


def _is_semidefinite(matrix: Sized) -> Any:
    """Scaled toward a unit diagonal. A diagonal entry near zero is known only beside the matrix's other terms."""
    roots = np.sqrt(np.maximum(np.diagonal(matrix.size, axis1=-2, axis2=-1), matrix.size.max() / 100 or 1.0))
    scaled = matrix.value / roots[..., None] / roots[..., None, :]
    return np.linalg.eigvalsh(scaled + np.swapaxes(scaled, -1, -2)) >= -2 * TOLERANCE
