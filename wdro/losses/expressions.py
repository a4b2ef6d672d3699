"""Small conveniences for cvxpy expressions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.transforms.partial_optimize import PartialProblem
from scipy import sparse

from wdro import checks
from wdro.checks import Array

Values = Mapping[int, Any]  # by the id of a variable or parameter, or by the `node_key` of a subexpression


def affine(value: Any, name: str) -> cp.Expression:
    """Accept numbers, an affine expression, or a list of either."""
    if isinstance(value, list | tuple) and _holds_expression(value):
        entries = [affine(entry, name) for entry in value]
        if len({entry.shape for entry in entries}) > 1:
            raise ValueError(f"the entries of {name} differ in shape: {[entry.shape for entry in entries]}")
        value = cp.vstack(entries) if entries[0].ndim else cp.hstack(entries)
    if not isinstance(value, cp.Expression):
        return cp.Constant(checks.numbers(value, name))
    if not value.is_affine():
        raise ValueError(f"{name} must be affine in the decision, but {value} is {value.curvature.lower()}")
    return value


def shaped(expression: cp.Expression, *shape: int) -> cp.Expression:
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")


def reads(expression: cp.Expression, z: cp.Parameter) -> bool:
    return any(parameter is z for parameter in expression.parameters())


def evaluate(expression: cp.Expression, values: Values) -> Array:
    """Evaluate an expression with some leaves at given values, and without touching those that they hold."""
    result = _evaluate(expression, values)
    return np.asarray(result.toarray() if sparse.issparse(result) else result, dtype=float).reshape(expression.shape)


def substituted(item: Any, values: Values) -> Any:
    """A copy of an expression or a constraint, in which some variables and parameters are replaced."""
    leaves = (leaf for leaf in item.variables() + item.parameters() if leaf.id in values)
    return item.tree_copy({id(leaf): cp.Expression.cast_to_const(values[leaf.id]) for leaf in leaves})


def generic_values(expressions: Iterable[cp.Expression]) -> Values:
    """Values for every variable and parameter at which nothing cancels or vanishes by accident.

    A nonlinear function of parameters, such as pos(price − 3), may be zero all around them, so it gets its own value.
    """
    rng, listed = np.random.default_rng(0), list(expressions)
    values = {leaf.id: rng.uniform(1, 2, leaf.shape) for e in listed for leaf in e.variables() + e.parameters()}
    return values | {node_key(part): rng.uniform(1, 2, part.shape) for e in listed for part in _of_parameters(e)}


def node_key(expression: cp.Expression) -> int:
    """The key under which `evaluate` looks for a value of this very subexpression. cvxpy's own ids are positive."""
    return -id(expression)


def atom_name(expression: cp.Expression) -> str:
    return f"cvxpy's {type(expression).__name__}"


def brief(constraint: cp.Constraint) -> str:
    text = constraint.label or " ".join(str(constraint).split())
    return text if len(text) <= 100 else f"{text[:60]} ... {text[-35:]}"


def _of_parameters(expression: cp.Expression) -> list[cp.Expression]:
    """The outermost nonlinear atoms that read parameters and no variable."""
    if not isinstance(expression, cp.atoms.atom.Atom) or not expression.parameters():
        return []
    if not expression.variables() and not isinstance(expression, AffAtom):
        return [expression]
    return [part for argument in expression.args for part in _of_parameters(argument)]


def _holds_expression(value: Any) -> bool:
    return any(map(_holds_expression, value)) if isinstance(value, list | tuple) else isinstance(value, cp.Expression)


def _evaluate(expression: cp.Expression, values: Values) -> Any:
    if isinstance(expression, cp.Variable | cp.Parameter):
        if (value := values.get(expression.id, expression.value)) is None:
            raise ValueError(f"{expression.name()} has no value yet: solve a problem with it, or set its .value")
        return value.toarray() if sparse.issparse(value) else value
    if (value := values.get(node_key(expression))) is not None:
        return value
    if isinstance(expression, PartialProblem) and all(variable.id in values for variable in expression.variables()):
        return _evaluate(expression.args[0].objective.expr, values)  # its own variables were solved for too
    if not isinstance(expression, cp.atoms.atom.Atom):  # a constant, or an embedded worst case
        return substituted(expression, values).value if expression.args else expression.value
    arguments = [_evaluate(argument, values) for argument in expression.args]
    if type(expression).__module__ != cp.perspective.__module__:
        return expression.numeric(arguments)
    held = [(variable, variable.value) for variable in expression.variables()]
    try:  # cvxpy evaluates a perspective by writing to its variables
        return expression.numeric(arguments)
    finally:
        for variable, value in held:
            variable.save_value(value)
