"""The worst case of a decision that is already made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.checks import Array, Rows
from wdro.losses import Loss
from wdro.losses.expressions import Values
from wdro.problem.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase:
    """A distribution in the ball, and the expected loss `value` under it.

    Attributes
    ----------
    samples : array or data frame
    weights : array
        The probability of each row of `samples`.
    origins : array
        For each, the row of the original table that it was moved from.
    attained : bool
        False if the supremum is only approached, by sending ever less mass ever farther. A mass of 1e-9, or
        less, then stands in for the limit.
    exact : bool
        False if this is only the worst distribution that was found, as for some large second stages.
    """

    value: float
    samples: Any
    weights: Array
    origins: Rows
    attained: bool
    exact: bool = True

    def __repr__(self) -> str:
        note = "attained" if self.attained else "only approached, by sending ever less mass ever farther"
        note = note if self.exact else "the worst found: a lower bound"
        return f"WorstCase(value={self.value:.6g} on {len(self.weights):,} points, {note})"


def worst_case(loss: Loss, ball: WassersteinBall) -> WorstCase:
    """The worst case, over a ball, of the decision that the loss's variables now hold.

    Examples
    --------
    >>> from wdro import losses
    >>> worst_case(losses.newsvendor(20, holding=1, backorder=4), WassersteinBall([10, 30], radius=1))
    WorstCase(value=29 on 2 points, attained)
    """
    if isinstance(loss, Loss) and isinstance(ball, WassersteinBall):  # Otherwise the model names the mistake.
        loss = loss.as_decided(ball.center.columns)
    return worst_case_at(loss, ball, {})


def worst_case_at(loss: Loss, ball: WassersteinBall, values: Values) -> WorstCase:
    """The loss's own helper variables, such as CVaR's threshold, are chosen anew for this ball."""
    model = Model(loss, ball)
    loss, ball = model.loss, model.ball
    if not loss.helpers:
        return distribution(loss.at(values), ball)
    loss = loss.with_only_helpers(values)
    return distribution(loss.at(Model(loss, ball).optimize().values), ball)


def distribution(frozen: Loss, ball: WassersteinBall) -> WorstCase:
    model, data = Model(frozen, ball), ball.filtered
    plan = model.reformulation.worst_case(frozen, model.ball, model.minimizer())
    points = frozen.lift(ball.center.with_values(plan.points, plan.weights))  # lifting twice restores a row
    points.columns = ball.center.columns
    origins = np.flatnonzero(data.kept & (data.source.weights > 0))[plan.origins]
    value = float(plan.weights @ frozen.on_lifted(plan.points))
    return WorstCase(value, points.table(), plan.weights, origins, plan.attained, plan.exact)
