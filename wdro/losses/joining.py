"""Write a sum of terms as one term, at the price of a piece for every combination."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from wdro.checks import Array, Rows
from wdro.errors import UnsupportedError
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Max

MAX_COMBINATIONS = 4096


def pieces_of(term: Term) -> Array:
    assert isinstance(term.outer, Max)
    return term.outer.pieces


def piecewise_linear(terms: Sequence[Term]) -> bool:
    return all(isinstance(term.outer, Max) for term in terms)


def combinations(choices: Sequence[Array]) -> Array:
    """Every way to join one row from each matrix, within the limit."""
    if len(choices) == 1:
        return choices[0]
    if (count := math.prod(map(len, choices))) > MAX_COMBINATIONS:
        raise UnsupportedError(
            f"this model needs all {count:,} combinations of the loss's pieces, over the limit of "
            f"{MAX_COMBINATIONS:,}. A sum over separate columns needs none if the metric is diagonal and the ball "
            "has order 1 and no support, or has an order equal to its norm and at most a Box"
        )
    return np.array([np.concatenate(rows) for rows in itertools.product(*choices)])


def stacked_slopes(terms: Sequence[Term], columns: Rows | None = None) -> tuple[cp.Expression, Rows]:
    """The slopes of several terms, one above the other, on some columns: by default all that any of them reads."""
    if columns is None:
        columns = np.unique(np.concatenate([term.columns for term in terms]))
    slopes = [
        t.slope if len(t.columns) == len(columns) else t.slope @ (t.columns[:, None] == columns).astype(float)
        for t in terms
    ]
    return slopes[0] if len(slopes) == 1 else cp.vstack(slopes), columns


def joined(terms: Sequence[Term], columns: Rows | None = None) -> Term:
    """The sum of piecewise-linear terms, as the maximum of its features."""
    pieces = combinations([pieces_of(term) for term in terms])
    slope, columns = stacked_slopes(terms, columns)
    offset = terms[0].offset if len(terms) == 1 else cp.hstack([term.offset for term in terms])
    if not slope.variables() and not slope.parameters():
        return Term(Max(np.eye(len(pieces))), cp.Constant(pieces @ evaluate(slope, {})), pieces @ offset, columns)
    return Term(Max(np.eye(len(pieces))), pieces @ slope, pieces @ offset, columns)
