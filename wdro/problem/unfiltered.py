"""What the filter has cost, if the rows that it removed were real."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.distribution import Samples
from wdro.errors import WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate
from wdro.problem.model import Model
from wdro.solve import Solver


class Comparison(NamedTuple):
    """The mean loss on all the rows of a decision, and of the one made with no filter, if that could be found."""

    own: float
    unfiltered: float | None = None


@np.errstate(all="ignore")  # Removed rows can be of any size.
def compared(
    loss: Loss, constraints: Sequence[cp.Constraint], ball: WassersteinBall, values: Values, solver: Solver
) -> Comparison:
    """Solve again on a ball of the same size around all the rows, or around a Dask table's subsample.

    The support is left out, since a removed row may lie outside it.
    """
    rows, decisions = ball.filtered.source, [values]
    with contextlib.suppress(WdroError, ValueError):  # Nothing has checked the removed rows against the loss.
        if not loss.has_constant_slopes or any(evaluate(term.slope, values).any() for term in loss.terms):
            whole = ball.but(filtered=WassersteinBall(rows.subsample).filtered, support=None)
            decisions.append({**values, **Model(loss, whole).optimize(constraints, solver, near=values).values})
    try:
        frozen = [_frozen(loss, decision, rows.subsample) for decision in decisions]
        totals = rows.gather(lambda block: np.array([block.weights @ each.on_samples(block) for each in frozen]))
    except (WdroError, ValueError):
        return Comparison(math.inf)
    return Comparison(*(totals / rows.total).tolist())


def _frozen(loss: Loss, values: Values, rows: Samples) -> Loss:
    """The loss at a decision. Its own variables, such as CVaR's threshold, are chosen anew for the rows."""
    if loss.helpers:
        loss = loss.with_only_helpers(values)
        values = Model(loss, WassersteinBall(rows, 0)).optimize().values
    return loss.at(values)
