"""Read linear constraints that a modeler wrote as a function of the row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.checks import Mask
from wdro.errors import UnsupportedError
from wdro.losses.biaffine import obstacle, refuse_hidden_row, symbolic_row
from wdro.losses.expressions import brief, shaped


@dataclass(frozen=True, eq=False)
class Conditions:
    """Each entry of `expression` is at most zero or, where `equal`, zero. `words` names the constraint of each."""

    z: cp.Parameter
    expression: cp.Expression
    equal: Mask
    words: tuple[str, ...]

    @staticmethod
    def read(function: Callable[[cp.Expression], Any], dim: int, equations: bool) -> Conditions:
        if not callable(function) or isinstance(function, cp.Expression):
            raise TypeError(f"give the constraints as a function of the row, as in lambda z: z <= x, not {function!r}")
        z = symbolic_row(dim)
        constraints = list[Any](_flat(function(z)))
        if not constraints:
            raise ValueError("the function returned no constraints")
        kinds: Any = (cp.constraints.Inequality, *[cp.constraints.Equality] * equations)
        for constraint in constraints:
            if type(constraint) not in kinds:
                raise UnsupportedError(
                    f"{brief(constraint)} is a constraint of the kind {type(constraint).__name__}; write linear "
                    f"constraints with <= or >={' or ==' * equations}"
                )
            refuse_hidden_row(constraint.expr, z)
            if cause := obstacle(constraint.expr, z):
                raise UnsupportedError(
                    f"{brief(constraint)} must be linear in z and, separately, in the variables, but {cause}"
                )
        equal = np.concatenate([np.full(c.size, isinstance(c, cp.constraints.Equality)) for c in constraints])
        words = tuple(word for c in constraints for word in [brief(c)] * c.size)
        return Conditions(z, cp.hstack([shaped(c.expr, c.size) for c in constraints]), equal, words)

    def joined(self, more: Sequence[tuple[cp.Expression, str]]) -> Conditions:
        """Add vectors that are at most zero, each with its name."""
        words = tuple(word for vector, name in more for word in [name] * vector.size)
        expression = cp.hstack([self.expression, *(vector for vector, _ in more)])
        return Conditions(self.z, expression, np.pad(self.equal, (0, len(words))), self.words + words)


def _flat(constraints: Any) -> Iterator[cp.Constraint]:
    if isinstance(constraints, list | tuple):
        for entry in constraints:
            yield from _flat(entry)
    elif isinstance(constraints, cp.Constraint):
        yield constraints
    else:
        raise TypeError(f"the function must return cvxpy constraints, not {constraints!r}")
