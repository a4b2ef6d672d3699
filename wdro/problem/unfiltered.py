"""What the filter has cost, if the rows that it removed were real."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.certificates.observations import Draw
from wdro.distribution import Samples
from wdro.errors import WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate
from wdro.problem.model import Model
from wdro.solve import Solver

SOLVED = 10_000  # rows. A fit to so many costs about 0.01% more for each number that it chooses.


@dataclass(frozen=True, eq=False)
class AllRows:
    """A solved problem on all its rows. Nothing has checked the removed ones, which can be of any size."""

    loss: Loss
    constraints: Sequence[cp.Constraint]
    ball: WassersteinBall
    values: Values

    def own_loss(self) -> float:
        """The decision's mean loss. The loss's own variables, such as CVaR's threshold, are chosen anew."""
        loss, values = self.loss, self.values
        with contextlib.suppress(WdroError, ValueError), np.errstate(all="ignore"):
            if loss.helpers:
                loss = loss.with_only_helpers(values)
                values = Model(loss, WassersteinBall(self._drawn, 0)).optimize().values
            return self._mean(loss.at(values))
        return math.inf

    def unfiltered_loss(self, solver: Solver) -> float | None:
        """The mean loss of the decision on a ball of the same size, with no support: a row may lie outside it."""
        loss = self.loss
        if loss.has_constant_slopes and not any(evaluate(term.slope, self.values).any() for term in loss.terms):
            return None  # No row has a say in this loss.
        with contextlib.suppress(WdroError, ValueError), np.errstate(all="ignore"):
            model = Model(loss, self.ball.but(filtered=WassersteinBall(self._drawn).filtered, support=None))
            return self._mean(loss.at({**self.values, **model.optimize(self.constraints, solver, self.values).values}))
        return None

    @cached_property
    def _drawn(self) -> Samples:
        """The rows that are solved on."""
        rows = self.ball.filtered.source
        is_whole = rows.in_memory and len(rows) <= SOLVED
        return rows if is_whole else Samples(Draw.of(rows, len(rows), SOLVED).rows, copy=False)

    def _mean(self, frozen: Loss) -> float:
        rows = self.ball.filtered.source
        mean = float(rows.gather(lambda block: block.weights @ frozen.on_samples(block)) / rows.total)
        return math.inf if math.isnan(mean) else mean
