"""What the filter has cost, if the rows that it removed were real."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.certificates.observations import Draw
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate
from wdro.problem.model import Model
from wdro.solve import Solver

SOLVED = 20_000  # rows. A fit to so many costs about 0.003% more for each number that it chooses.


class Comparison(NamedTuple):
    """The mean loss on all the rows of a decision, and of the one made with no filter, if that could be found."""

    own: float
    unfiltered: float | None = None


@np.errstate(all="ignore")  # Removed rows can be of any size.
def compared(
    loss: Loss, constraints: Sequence[cp.Constraint], ball: WassersteinBall, values: Values, solver: Solver
) -> Comparison:
    """Solve again on a ball of the same size around all the rows, or around `SOLVED` of them if they are more.

    The support is left out, since a removed row may lie outside it.
    """
    rows = ball.filtered.source
    is_whole = rows.in_memory and len(rows) <= SOLVED
    drawn = rows if is_whole else Samples(Draw.of(rows, len(rows), SOLVED).rows, copy=False)
    try:
        frozen = [_with_helpers_chosen(loss, values, drawn)]
        if not loss.has_constant_slopes or any(evaluate(term.slope, values).any() for term in loss.terms):
            with contextlib.suppress(WdroError):
                model = Model(loss, ball.but(filtered=WassersteinBall(drawn).filtered, support=None))
                frozen.append(loss.at({**values, **model.optimize(constraints, solver).values}))
        totals = rows.gather(lambda block: _totals(frozen, loss.lift(block)))
    except (WdroError, ValueError):  # Nothing has checked the removed rows against the loss.
        return Comparison(math.inf)
    return Comparison(*np.where(np.isnan(totals), math.inf, totals / rows.total).tolist())


def _totals(losses: Sequence[Loss], lifted: Samples) -> Array:
    return np.array([lifted.weights @ loss.on_lifted(lifted.values) for loss in losses])


def _with_helpers_chosen(loss: Loss, values: Values, rows: Samples) -> Loss:
    """The loss at a decision. Its own variables, such as CVaR's threshold, are chosen anew for the rows."""
    if loss.helpers:
        loss = loss.with_only_helpers(values)
        values = Model(loss, WassersteinBall(rows, 0)).optimize().values
    return loss.at(values)
