"""The one loss type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.checks import Array, Rows
from wdro.distribution import Samples, as_samples
from wdro.distribution.labels import Labels, listing, positions
from wdro.losses.by_name import ordering
from wdro.losses.expressions import Values, evaluate, generic_values, shaped, substituted
from wdro.losses.leaves import reserve_ids
from wdro.losses.outer import Outer


@dataclass(frozen=True, eq=False)
class Term:
    """outer(slope @ z[columns] + offset), with a slope (m, len(columns)) and offset (m,) affine in the decision."""

    outer: Outer
    slope: cp.Expression
    offset: cp.Expression
    columns: Rows

    def select(self, rows: Any) -> Any:
        """The columns of a table that this term reads."""
        return rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]

    def features(self, rows: Any) -> Array:
        """The features of each row, at the values that the variables hold."""
        return np.asarray(evaluate(self.slope, {}) @ self.select(rows).T + evaluate(self.offset, {})[:, None])

    def moved(self, places: Rows) -> Term:
        """The same term on a table in which column j stands at `places[j]`."""
        order = np.argsort(columns := places[self.columns])
        return replace(self, slope=self.slope[:, order] if len(order) > 1 else self.slope, columns=columns[order])

    def coefficients(self) -> cp.Expression:
        """The slope, with the offset as a last column."""
        return cp.hstack([self.slope, shaped(self.offset, self.offset.size, 1)])

    def feature_expression(self, rows: Any) -> cp.Expression:
        return self.slope @ self.select(rows).T + shaped(self.offset, self.offset.size, 1) @ np.ones((1, rows.shape[0]))


@dataclass(frozen=True, eq=False, repr=False)
class Loss:
    """The cost of a decision on one row z: a sum of terms outer(A z + b), plus a convex part that is free of z.

    Get one from `wdro.losses` or `Loss.from_function`. Losses add to each other and to convex cvxpy
    expressions (write the loss first), and scale by non-negative numbers.

    In a `labelled` loss the last column is a label y = ±1, and the terms read (y·x, y) in place of (x, y).

    Examples
    --------
    >>> from wdro import losses
    >>> order = cp.Variable(2, value=[10, 10])
    >>> (losses.newsvendor(order, holding=1, backorder=9) + 0.5 * cp.sum(order)).value([[8, 11]])
    array([21.])
    """

    terms: tuple[Term, ...]
    dim: int
    free: cp.Expression = field(default_factory=lambda: cp.Constant(0.0))
    labelled: bool = False
    name: str = "custom"
    helpers: tuple[cp.Variable, ...] = ()  # variables of the loss's own, such as CVaR's threshold, and no decision
    columns: Labels | None = None  # the names of the columns that the terms read, once a table has given them
    first_columns: Labels | None = None  # those of the first such table, whose order the variables follow

    __array_ufunc__ = None  # numpy scalars then defer to __rmul__

    @staticmethod
    def from_function(f: Callable[[cp.Expression], cp.Expression], dim: int) -> Loss:
        """Read a loss from a function that maps a row z, of length `dim`, to a cvxpy expression.

        The expression must be a sum of affine terms and of maximum, max, pos, neg, abs, norm, huber, logistic,
        square or sum_squares of expressions that are affine in z and, separately, in the decision.

        Examples
        --------
        >>> x = cp.Variable(value=3.0)
        >>> Loss.from_function(lambda z: 2 * x + 5 * cp.pos(z[0] - x), dim=1).value([[4.0], [1.0]])
        array([11.,  6.])
        """
        from wdro.losses.tracing import trace

        return trace(f, dim)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        reserve_ids(self.expressions())

    def __repr__(self) -> str:
        kinds = Counter(term.outer.name for term in self.terms)
        terms = " + ".join(f"{count} {kind} term{'s' * (count > 1)}" for kind, count in kinds.items())
        return f"Loss({self.name}: {terms or 'no terms'}, on rows of {self.dim})"

    def __add__(self, other: Any) -> Loss:
        if not isinstance(other, Loss):
            extra = other if isinstance(other, cp.Expression) else cp.Constant(checks.numbers(other, "an added cost"))
            if extra.size != 1 or not extra.is_convex():
                raise ValueError(f"only a convex scalar can be added to a loss, and {extra} is not one")
            return replace(self, free=self.free + shaped(extra))
        if self.dim != other.dim:
            raise ValueError(f"cannot add losses on rows of {self.dim} and {other.dim} columns; see losses.separable")
        if self.labelled != other.labelled:
            raise ValueError("cannot add a loss whose last column is a label to one whose last column is not")
        if self.columns is None and other.columns is not None:
            return self.for_columns(other.columns) + other
        other = (other if self.columns is None else other.for_columns(self.columns)).apart_from(self.helpers)
        terms, helpers = self.terms + other.terms, self.helpers + other.helpers
        return replace(self, terms=terms, free=self.free + other.free, name="summed", helpers=helpers)

    __radd__ = __add__

    def __float__(self) -> float:
        raise TypeError("a loss is not a number or a cvxpy expression; in a sum, write the loss first: loss + cost")

    def __sub__(self, other: Any) -> Loss:
        if isinstance(other, Loss):
            raise TypeError("losses cannot be subtracted: the difference is not convex")
        return self.__add__(-other)

    def __mul__(self, factor: float) -> Loss:
        factor = checks.number(factor, "a loss's multiplier")
        terms = tuple(replace(term, outer=term.outer.scaled(factor)) for term in self.terms if factor)
        return replace(self, terms=terms, free=factor * self.free, helpers=self.helpers if factor else ())

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Loss:
        return self * (1 / divisor)

    @property
    def rank(self) -> int:
        """k, the number of linear features of a row that the loss reads, at any decision."""
        if self.is_separable:
            return max(1, len({int(term.columns[0]) for term in self.terms}))
        values = generic_values(term.slope for term in self.terms)
        slopes = np.zeros((sum(term.offset.size for term in self.terms), self.dim))
        start = 0
        for term in self.terms:
            slopes[start : (start := start + term.offset.size), term.columns] = evaluate(term.slope, values)
        for axis in (0, 1):
            slopes /= np.abs(slopes).max(axis=axis, keepdims=True) + np.finfo(float).tiny
        return max(1, int(np.linalg.matrix_rank(slopes)))

    @property
    def is_separable(self) -> bool:
        """Whether the loss is a sum of functions of single columns."""
        return all(len(term.columns) == 1 for term in self.terms)

    @property
    def is_lipschitz(self) -> bool:
        return all(term.outer.is_lipschitz for term in self.terms)

    @property
    def has_constant_slopes(self) -> bool:
        return not any(term.slope.variables() for term in self.terms)

    def expressions(self) -> list[cp.Expression]:
        return [self.free, *(part for term in self.terms for part in (term.slope, term.offset))]

    def variables(self) -> list[cp.Variable]:
        return list({variable.id: variable for e in self.expressions() for variable in e.variables()}.values())

    def at(self, values: Values) -> Loss:
        """Freeze every variable at `values`, by id, or else at the value that it holds."""
        return replace(self.mapped(lambda expression: cp.Constant(evaluate(expression, values))), helpers=())

    def with_only_helpers(self, values: Values) -> Loss:
        """Freeze the decision as `at` does, and leave new helper variables to be chosen for other rows."""
        fresh = {helper.id: cp.Variable(helper.shape) for helper in self.helpers}

        def frozen(node: cp.Expression) -> cp.Expression:
            if not any(variable.id in fresh for variable in node.variables()):
                return cp.Constant(evaluate(node, values))
            return fresh[node.id] if isinstance(node, cp.Variable) else node.copy(list(map(frozen, node.args)))

        return replace(self.mapped(frozen), helpers=tuple(fresh.values()))

    def mapped(self, change: Callable[[cp.Expression], cp.Expression]) -> Loss:
        terms = tuple(replace(term, slope=change(term.slope), offset=change(term.offset)) for term in self.terms)
        return replace(self, terms=terms, free=change(self.free))

    def apart_from(self, taken: Iterable[cp.Variable]) -> Loss:
        """The same loss, with a new helper variable for each that is taken: two CVaRs never share a threshold."""
        ids = {helper.id for helper in taken}
        if not (fresh := {own.id: cp.Variable(own.shape, own.name()) for own in self.helpers if own.id in ids}):
            return self
        helpers = tuple(fresh.get(helper.id, helper) for helper in self.helpers)
        return replace(self.mapped(lambda expression: substituted(expression, fresh)), helpers=helpers)

    def for_columns(self, columns: Labels | None) -> Loss:
        """The same loss on a table with these names for its columns, or with none.

        The first table puts the loss's named parts in its own order, which all that has no names is taken to be in.
        From then on the loss knows its columns, and finds them by name in any other table.
        """
        columns = None if columns is None else tuple(columns)
        if self.columns is None:
            return replace(self.mapped(ordering(self.expressions(), columns)), columns=columns, first_columns=columns)
        if (places := positions(columns, self.columns, "the rows' columns", strict=self.dim > 1)) is None:
            return self
        if self.labelled and places[-1] != self.dim - 1:
            raise ValueError(f"the {self.name} loss needs its label, {listing(self.columns[-1:])}, as the last column")
        return replace(self, terms=tuple(term.moved(places) for term in self.terms), columns=columns)

    def as_decided(self, columns: Labels | None) -> Loss:
        """The loss on the table that its variables were last solved for, unless these columns are another table's."""
        if self.columns is not None:
            return self
        for solved in (getattr(variable, "solved_for", None) or () for variable in self.variables()):
            if len(solved) == self.dim and (columns is None or set(solved) == set(columns)):
                return self.for_columns(solved)
        return self.for_columns(columns)

    def check(self, samples: Samples) -> None:
        """Refuse samples that do not fit this loss."""
        self._check_width(samples)
        if self.labelled and samples.in_memory:
            _labels(self.name, samples)

    def lift(self, samples: Samples) -> Samples:
        """Check that the samples fit this loss, and return them as its terms read them."""
        self._check_width(samples)
        return samples.transformed(partial(_signed, self.name)) if self.labelled else samples

    def _check_width(self, samples: Samples) -> None:
        if samples.dim != self.dim:
            raise ValueError(f"the {self.name} loss reads rows of {self.dim} columns, but the data has {samples.dim}")

    def value(self, samples: Any) -> Array:
        """The loss on each row, at the values that the variables hold. A frame's columns are matched by name."""
        rows = as_samples(samples)
        loss = self.as_decided(rows.columns)
        return loss.on_samples(rows.arranged(loss.columns, "the rows"))

    def on_samples(self, samples: Samples) -> Array:
        return self.on_lifted(self.lift(samples).values)

    def on_lifted(self, rows: Any) -> Array:
        start = np.full(rows.shape[0], evaluate(self.free, {}))
        return sum((term.outer.value(term.features(rows)) for term in self.terms), start)

    def expectation(self, lifted: Samples) -> cp.Expression:
        """The mean loss over all the rows, as a cvxpy expression."""
        means = (lifted.probabilities @ term.outer.conic(term.feature_expression(lifted.values)) for term in self.terms)
        return cp.sum([self.free, *means])


def _labels(name: str, samples: Samples) -> Array:
    labels = samples.values[:, -1]
    labels = labels if isinstance(labels, np.ndarray) else labels.toarray()
    for row in np.flatnonzero(np.abs(labels) != 1)[:1]:
        cell = samples.cell_name(row, samples.dim - 1)
        raise ValueError(f"the {name} loss needs labels of -1 or +1 last, but {cell} is {labels[row]:g}")
    return np.asarray(labels)


def _signed(name: str, samples: Samples) -> Samples:
    """Turn rows (x, y) into (y·x, y)."""
    labels = _labels(name, samples)
    lifted = samples.values * labels[:, None]
    if isinstance(lifted, np.ndarray):
        lifted[:, -1] = labels
        return samples.with_values(lifted)
    lifted.data[lifted.col == samples.dim - 1] = labels[lifted.row[lifted.col == samples.dim - 1]]
    return samples.with_values(lifted.tocsr())
