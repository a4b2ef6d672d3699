"""The scores a · z + b that a loss reads from a row: the entries of a that the decision sets, and a pilot for them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.lipschitz import ascent
from wdro.checks import Array, Mask, Rows
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate, generic_values
from wdro.problem.ridge import ROUNDING, Ridge


@dataclass(frozen=True)
class Pilot:
    """The slope that the rows favour, from a fit along the `directions` in which the decision can turn it."""

    slope: Array
    fit: Ridge
    directions: Array


@dataclass(frozen=True, eq=False)
class Score:
    """One feature of a term, on the `columns` that the term reads.

    The decision sets the `free` entries of its slope, and the others are `fixed`, as a regression's target is. A label
    counts as a target. `offset` is None if it depends on a variable or a parameter.
    """

    ball: WassersteinBall
    columns: Rows
    fixed: Array
    free: Mask
    offset: float | None
    labelled: bool = False

    @cached_property
    def pilot(self) -> Pilot | None:
        """None if the score is the same on every row."""
        rows = self.ball.center
        mean, moments = rows.mean[self.columns], rows.covariance[np.ix_(self.columns, self.columns)]
        varying = moments.diagonal() > (ROUNDING * mean) ** 2
        start, free = self.fixed, self.free & varying
        directions = np.eye(len(start))[:, free]
        if free.any() and not start[varying].any():
            # Some constraint sets the slope's size, as for shares that sum to one. Start from the least noisy mix.
            start = directions @ (moments.diagonal()[free].min() / moments.diagonal()[free])
            start /= start.sum()
            directions = directions - start[:, None]
        elif self.free.any() and self.offset is not None:
            # With no intercept, the coefficients must fit the means too.
            directions = np.eye(len(start))[:, self.free]
        basis = np.column_stack([directions, start]) * varying[:, None]
        joint, sizes = basis.T @ moments @ basis, moments.diagonal() @ basis**2
        if self.free.any() and self.offset is not None and start is self.fixed:
            means = np.append(mean @ directions, mean @ start + self.offset)
            joint += np.outer(means, means)
        kept = joint.diagonal() > ROUNDING * sizes
        if not kept[-1]:
            return None
        fit, directions = Ridge.fit(joint[np.ix_(kept, kept)], rows.size, self.labelled), directions[:, kept[:-1]]
        return Pilot(start - directions @ fit.coef, fit, directions)

    def steepest_move(self, slope: Array) -> Array:
        """The move of the columns, of cost one, that raises a score with this slope most."""
        metric, v = self.ball.metric, np.zeros(self.ball.center.dim)
        if len(coordinates := metric.coordinates(self.columns)):
            v[coordinates] = ascent(metric.rates(slope, self.columns), metric.norm)
        return metric.displacement(v)[self.columns]


def two_decisions(loss: Loss) -> tuple[Values, Values]:
    """Values at which nothing cancels by accident. They differ in every variable, and in no parameter."""
    first = generic_values(loss.expressions())
    return first, {**first, **{variable.id: first[variable.id] ** 2 for variable in loss.variables()}}


def scores(loss: Loss, ball: WassersteinBall) -> Iterator[Score]:
    """Every score of a loss. None depends on the values that its variables or parameters now hold."""
    first, second = two_decisions(loss)
    other = {key: value**2 for key, value in first.items()}
    for term in loss.terms:
        slopes, offsets = evaluate(term.slope, first), evaluate(term.offset, first)
        frees, known = slopes != evaluate(term.slope, second), offsets == evaluate(term.offset, other)
        label = (term.columns == loss.dim - 1) & loss.labelled
        for slope, free, offset, is_known in zip(slopes, frees, offsets, known, strict=True):
            if label.any() and (free & ~label).any():  # The label's own entry is the intercept.
                intercept = None if free[label].any() else 0.0
                yield Score(ball, term.columns, label.astype(float), free & ~label, intercept, labelled=True)
            else:
                yield Score(ball, term.columns, np.where(free, 0, slope), free, float(offset) if is_known else None)
