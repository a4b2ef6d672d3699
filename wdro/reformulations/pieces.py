"""What the theorems for piecewise-linear losses share.

For ℓ = max_j a_j · z + b_j and a price λ on the p-th power of the distance (Mohajerin Esfahani and Kuhn, 2018),

    sup_Q E_Q ℓ = min_λ λ rᵖ + E_P max_j sup_z { a_j · z + b_j − λ ‖z − Z‖ᵖ }.
"""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np

from wdro.ambiguity import Box, WassersteinBall
from wdro.ambiguity.lipschitz import independent_terms
from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.joining import joined, piecewise_linear
from wdro.losses.loss import Term
from wdro.reformulations.base import Radius, movable

IF_IDLE = "without the support where it stops no move (not with integers), or else "


def has_pieces(loss: Loss, ball: WassersteinBall) -> bool:
    return ball.flip_cost == math.inf and piecewise_linear(movable(loss, ball))


def moves_by_column(loss: Loss, ball: WassersteinBall) -> bool:
    """Whether each coordinate of a move has its own limits, the same for either label."""
    return ball.support is None or (
        isinstance(ball.support, Box) and ball.metric.coupling is None and not loss.labelled
    )


def blocks(loss: Loss, ball: WassersteinBall) -> list[Term]:
    """The movable terms, as maxima of features, joined only as far as the cost or the support couples them."""
    terms = movable(loss, ball)
    if not moves_by_column(loss, ball):
        return [joined(terms, np.arange(loss.dim))]
    parts = independent_terms(terms, ball.metric) if ball.order == ball.metric.norm else [terms]
    return [joined(part) for part in parts]


def glimpse(samples: Samples) -> Array:
    """A few hundred rows, evenly spaced."""
    return samples.dense(slice(None, None, 1 + len(samples) // 256))


def clearance(loss: Loss, ball: WassersteinBall, rows: Array, columns: Rows, way: Array, sway: Array) -> Array:
    """The cost up to which lifted rows, cut to some columns, can move by `way` + `sway` · v for any ‖v‖ ≤ 1."""
    assert ball.support is not None
    moves = ball.metric.rates(np.eye(len(columns)), columns)
    if not loss.labelled:
        return ball.support.clearance(rows, columns, moves @ way, moves * sway, ball.metric.dual)
    labels, moves = rows[:, -1:], moves[:-1]
    ways = labels * (moves @ way)
    return ball.support.clearance(labels * rows[:, :-1], columns[:-1], ways, moves * sway, ball.metric.dual)


def is_roomy(loss: Loss, ball: WassersteinBall) -> bool:
    """A guess that the support stops few moves: the mean row can go twice the radius, whichever way."""
    columns, rows = np.arange(loss.dim), glimpse(ball.center)
    lifted, every = loss.lift(ball.center.with_values(rows)).values, np.ones(len(ball.metric.coordinates(columns)))
    return bool(clearance(loss, ball, lifted, columns, 0 * every, every).mean() > 2 * ball.size)


def baseline(block: Term, rows: Array) -> Array:
    """The part of each outlying row's loss that no moderate decision changes. Taken out, it cannot swamp the rest."""
    table = block.coefficients()
    if table.parameters():
        return np.zeros(len(rows))
    at_zero = evaluate(table, {variable.id: np.zeros(variable.shape) for variable in table.variables()})
    values = (at_zero[:, :-1] @ block.select(rows).T + at_zero[:, -1:]).max(axis=0)
    values -= np.median(values)
    return np.where(values > 1e3 * np.median(np.abs(values)), values, 0)


class Budget:
    """The multiplier of the radius. `cost` is λ rᵖ, which has the units of the loss at any order."""

    def __init__(self, ball: WassersteinBall, radius: Radius | None = None) -> None:
        self._ball, self._radius = ball, ball.size if radius is None else radius
        self.constraints: list[cp.Constraint] = []
        self._shared: dict[float, cp.Expression] = {}
        if ball.order == math.inf:
            self.cost = self.price = cp.Constant(0.0)
        elif ball.order == 1 and isinstance(radius, cp.Parameter):  # the constraints read the price
            self.price = cp.Variable(nonneg=True)
            self.cost = radius * self.price
        else:
            self.cost = cp.Variable(nonneg=True)
            self.price = ball.order / self._radius * self.cost

    def gain(self, slopes: cp.Expression) -> cp.Expression:
        """sup_v g · v − λ ‖v‖ᵖ for each row g of `slopes`; at order 1 it is zero, and constrains λ."""
        ball = self._ball
        if ball.order == ball.metric.norm == 1:
            self.constraints += [slopes <= self.price, -self.price <= slopes]
            return cp.Constant(np.zeros(slopes.shape[0]))
        if ball.order == 1 and ball.metric.norm == 2 and slopes.shape[1] > 1 and slopes.is_affine():
            self.constraints.append(cp.SOC(self.price * np.ones(slopes.shape[0]), slopes, axis=1))
            return cp.Constant(np.zeros(slopes.shape[0]))
        if ball.order == 2 and not slopes.variables() and not slopes.parameters():
            return self._constant_gain(np.linalg.norm(evaluate(slopes, {}), ball.metric.dual, axis=1))
        length = cp.abs(slopes[:, 0]) if slopes.shape[1] == 1 else cp.norm(slopes, ball.metric.dual, axis=1)
        if ball.order == 1:
            self.constraints.append(length <= self.price)
            return cp.Constant(np.zeros(length.shape))
        reach = cp.Variable(length.shape)
        self.constraints.append(bound := self._radius * length <= reach)
        if ball.order == math.inf:
            self.price += bound.dual_variables[0] @ length
            return reach
        return self._covering(reach)

    def _constant_gain(self, lengths: Array) -> cp.Expression:
        """The gains are in proportion to the squares of the lengths, so all of one magnitude can share a cone."""
        if not lengths.any():
            return cp.Constant(lengths)
        if (size := 10.0 ** math.ceil(math.log10(lengths.max()))) not in self._shared:
            self._shared[size] = self._covering(self._radius * cp.Constant([size]))
        return (lengths[:, None] / size) ** 2 @ self._shared[size]

    def _covering(self, reach: cp.Expression) -> cp.Expression:
        gain = cp.Variable(reach.shape)  # 4 · gain · cost ≥ reach²
        self.constraints.append(cp.SOC(gain + self.cost, cp.vstack([reach, gain - self.cost]), axis=0))
        return gain
