"""The mean of a loss as a plain cvxpy expression, in which the means of its kinked terms can be found again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import PartialProblem

from wdro.distribution import Samples
from wdro.losses import Loss
from wdro.losses.joining import pieces_of, piecewise_linear
from wdro.losses.loss import Term
from wdro.losses.outer import POSITIVE_PART, Max


class Table(cp.Constant):  # type: ignore[misc]
    """Rows that may merge, as a constant with a column for each. Copies of an expression share it."""

    def __init__(self, rows: Samples) -> None:
        super().__init__(rows.values.T)
        self.rows = rows


@dataclass(frozen=True, eq=False)
class RowMean:
    """Σ_i weight_i · outer(coefficients @ row_i), for rows that end in a 1.

    It is the positive part of one feature, whose coefficients are a vector, or else the largest of several.
    """

    coefficients: cp.Expression
    rows: Samples

    @property
    def outer(self) -> Max:
        return POSITIVE_PART if self.coefficients.ndim == 1 else Max(np.eye(self.coefficients.shape[0]))

    def expression(self) -> cp.Expression:
        features = self.coefficients @ Table(self.rows)
        return self.rows.weights @ (cp.pos(features) if features.ndim == 1 else cp.max(features, axis=0))

    @staticmethod
    def read(expression: Any) -> RowMean | None:
        """The mean whose `expression` this is, if any."""
        match expression:
            case cp.Expression(
                args=[_, cp.Expression(args=[cp.Expression(args=[coefficients, Table() as table]), *_])]
            ):
                return RowMean(coefficients, table.rows)
        return None


def holds_rows(item: cp.Expression | cp.Constraint) -> bool:
    """Whether a `RowMean` or an embedded worst case is part of it."""
    return isinstance(item, Table | PartialProblem) or any(map(holds_rows, item.args))


def expectation(loss: Loss, lifted: Samples) -> cp.Expression:
    """`loss.expectation`, in the form that solvers are quickest on."""
    kinked = [term for term in loss.terms if piecewise_linear([term])]
    rest = replace(loss, terms=tuple(term for term in loss.terms if term not in kinked))
    return cp.sum([rest.expectation(lifted), *(term_mean(term, lifted) for term in kinked)])


def term_mean(term: Term, lifted: Samples) -> cp.Expression:
    """Of two pieces, one is linear in the mean row, and only the other's excess over it takes a variable a row."""
    pieces, table = pieces_of(term), term.coefficients()
    own = lifted.with_values(term.select(lifted.values), lifted.probabilities)
    rows = own.joined(own.with_values(np.ones((len(own), 1))))
    if len(pieces) > 2:
        return RowMean(pieces @ table, rows).expression()
    pieces = pieces[np.argsort(np.abs(pieces).sum(axis=1))]  # a far row on a flat piece then cancels nothing
    linear, step = pieces[0] @ table @ rows.mean, pieces[-1] - pieces[0]
    if not (size := np.abs(step).max()):
        return linear
    return linear + RowMean(step / size @ table, rows.reweighted(size * rows.weights)).expression()
