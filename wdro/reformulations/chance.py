"""The exact form of inf_Q Q[a_k · z + b_k ≤ 0 for all k] ≥ 1 − risk, with a binary q_i for each row given up.

At order ∞, a row is safe if it stays so after any move: a_k · z_i + b_k + r ‖a_k‖_* ≤ 0 unless q_i = 1.
At order 1 (Chen, Kuhn and Wiesemann; Xie), with d_i the distance from row i to failure, the cheapest way to make a
share `risk` fail must cost at least r:

    risk · t − E (t − d)₊ ≥ r      for some t ≥ 0.

The big-Ms come from the data. Among any rows of mass above `risk`, one is safe, so row i fails by no more than a
quantile, over j, of a_k · (z_i − z_j). And the left side above grows in t at a rate of `risk` less the mass of some
rows; with whole weights that is at least some δ until its peak, so t ≤ r / δ.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import cvxpy as cp
import numpy as np

from wdro.ambiguity import Box, OutlierRobustBall, WassersteinBall
from wdro.ambiguity.lipschitz import ascent
from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term

Ranges = Callable[[cp.Expression], Array]  # the lowest and the highest value of each entry, over the decisions
MAX_COMPARISONS = 500_000_000  # rows² × slope entries, where the slopes depend on the decision
APPROXIMATE = "or use exact=False, the CVaR approximation"


def lengths(slope: Array, columns: np.ndarray, ball: WassersteinBall) -> Array:
    """How much each condition's excess can grow in a move of cost one."""
    moves = np.pad(ball.metric.rates(slope, columns), ((0, 0), (0, 1)))
    return np.asarray(np.linalg.norm(moves, ball.metric.dual, axis=1))


class MixedIntegerForm:
    """The features of `term` are the conditions' excesses: a row fails if one is positive."""

    def __init__(self, term: Term, ball: WassersteinBall, risk: float, ranges: Ranges) -> None:
        self._term, self._ball, self._risk, self._ranges = term, ball, risk, ranges
        self._rows, self._share = term.select(ball.center.dense()), ball.center.probabilities
        self._constant = not term.slope.variables()
        self._moves = ball.size > 0 and len(ball.metric.coordinates(term.columns)) > 0
        self._priced = self._moves and ball.order == 1
        self._check()

    def constraints(self) -> list[cp.Constraint]:
        term, limits = self._term, self._limits
        # With constant slopes, the quantile's own row stands for all the rows that are safer.
        condition, row = np.nonzero(limits > 0 if self._constant else np.ones(limits.shape))
        doubtful, place = np.unique(row, return_inverse=True)
        constraints, margin, level = [], self._length * (self._ball.size * (self._moves and not self._priced)), 0
        scale = self._length if self._constant else np.ones(1)
        if self._priced:
            level = cp.Variable(nonneg=True, name="threshold")
        if self._constant:
            constraints.append(self._quantiles + term.offset + margin + level * scale <= 0)
        spent, allowed = 0, self._ball.size * (1 if self._constant else self._length)
        if len(row):
            given_up = cp.Variable(len(doubtful), boolean=True, name="given_up")
            excess = (
                cp.sum(cp.multiply(term.slope[condition], self._rows[row]), axis=1) + (term.offset + margin)[condition]
            )
            if self._priced:
                short = cp.Variable(len(doubtful), nonneg=True, name="shortfall")
                excess += cp.multiply(scale[condition], level - short[place])
                constraints.append(level - short <= self._largest_threshold() * (1 - given_up))
                spent = self._share[doubtful] @ short
            constraints.append(excess <= cp.multiply(np.maximum(limits[condition, row], 0), given_up[place]))
            constraints.append(self._share[doubtful] / self._step @ given_up <= self._most_given_up)
        return constraints + ([allowed + spent <= self._risk * level] if self._priced else [])

    def _check(self) -> None:
        ball, term = self._ball, self._term
        if isinstance(ball, OutlierRobustBall):
            raise UnsupportedError(
                f"a chance constraint has no exact form on an outlier-robust ball; use a WassersteinBall, {APPROXIMATE}"
            )
        if term.slope.parameters():
            raise UnsupportedError(f"a big-M cannot follow a parameter that multiplies z; use its value, {APPROXIMATE}")
        if self._moves and ball.order == 2:
            raise UnsupportedError(
                f"a chance constraint has no exact form at order 2; use order 1 or inf, {APPROXIMATE}"
            )
        if self._moves and ball.support is not None and not self._support_is_idle():
            raise UnsupportedError(
                f"a chance constraint has no exact form on a support that can stop a move toward failure; "
                f"leave the support out, which is safe, {APPROXIMATE}"
            )
        if self._priced and not self._constant and term.offset.size > 1:
            raise UnsupportedError(
                f"a joint chance constraint in which z multiplies the decision has no exact form at order 1; "
                f"use order inf, or joint=False, {APPROXIMATE}"
            )
        if not self._constant and (work := len(self._rows) ** 2 * term.slope.size) > MAX_COMPARISONS:
            raise UnsupportedError(
                f"the big-Ms for {len(self._rows):,} rows take {work:,} comparisons, over the limit of "
                f"{MAX_COMPARISONS:,}; use fewer rows, {APPROXIMATE}"
            )

    def _support_is_idle(self) -> bool:
        """Whether the support is a box that leaves each condition's shortest way to failure open."""
        box, metric, term = self._ball.support, self._ball.metric, self._term
        if not (isinstance(box, Box) and self._constant):
            return False
        moves = metric.moves(term.columns)
        ways = np.array([moves @ ascent(slope, metric.norm) for slope in evaluate(term.slope, {}) @ moves])
        return metric.coupling is None and bool(np.isinf(box.room(0 * ways, term.columns, ways)[ways != 0]).all())

    @cached_property
    def _length(self) -> Array | cp.Expression:
        term, ball = self._term, self._ball
        if self._constant:
            return lengths(evaluate(term.slope, {}), term.columns, ball)
        if not self._moves:
            return np.zeros(term.offset.size)
        return cp.norm(ball.metric.rates(term.slope, term.columns), ball.metric.dual, axis=1)

    @cached_property
    def _whole(self) -> bool:
        """Whether every row's probability is a whole multiple of `_step`."""
        multiples = self._share / self._step
        return bool(np.allclose(multiples, multiples.round(), rtol=0, atol=1e-9))

    @cached_property
    def _step(self) -> float:
        weights = self._ball.center.weights
        return float(1 / weights.sum() if (weights == weights.round()).all() else self._share.min())

    @cached_property
    def _most_given_up(self) -> float:
        """In steps. At order 1 it is less than `risk`, since any radius makes a little more fail."""
        steps = self._risk / self._step
        if not self._whole:
            return steps
        return max(math.ceil(steps - 1e-9) - 1, 0) if self._priced else math.floor(steps + 1e-9)

    def _safe_value(self, values: Array) -> Array:
        """For each row of values, the first at which the mass so far, lowest first, is too much to give up."""
        ranking = np.argsort(values, axis=1)
        spare = (np.cumsum(self._share[ranking], axis=1) / self._step <= self._most_given_up + 1e-7).sum(axis=1)
        every = np.arange(len(values))
        return np.asarray(values[every, ranking[every, np.minimum(spare, values.shape[1] - 1)]])

    @cached_property
    def _quantiles(self) -> Array:
        return -self._safe_value(-evaluate(self._term.slope, {}) @ self._rows.T)

    @cached_property
    def _slope_ranges(self) -> Array:
        """The lowest and highest of each condition's slopes, and last of their sum."""
        slope = self._term.slope
        ranges = self._ranges(cp.hstack([slope, cp.sum(slope, axis=1, keepdims=True)]))
        for side, _, column in np.argwhere(np.isinf(ranges[:, :, :-1]))[:1]:
            names = ", ".join(variable.name() for variable in slope.variables())
            raise UnsupportedError(
                f"the exact form needs {('a lower', 'an upper')[side]} bound on what multiplies "
                f"z[{self._term.columns[column]}], to derive its big-M; give {names} bounds=[low, high], or pass the "
                f"constraints that bound it as given=[...], {APPROXIMATE}"
            )
        return ranges

    @cached_property
    def _limits(self) -> Array:
        """The most by which each row can fail each condition, at any decision that meets the chance constraint."""
        if self._constant:
            return np.asarray(evaluate(self._term.slope, {}) @ self._rows.T - self._quantiles[:, None])
        blocks = np.array_split(self._rows, min(len(self._rows), 1 + self._rows.size * len(self._rows) // 2**21))
        return np.array(
            [
                np.concatenate([self._safe_value(_highest(block[:, None] - self._rows, low, high)) for block in blocks])
                for low, high in zip(*self._slope_ranges, strict=True)
            ]
        )

    def _largest_threshold(self) -> float:
        """t need not exceed r / δ, nor the largest margin that the decisions can give the quantile's row."""
        term, rate = self._term, self._risk - self._most_given_up * self._step if self._whole else 0.0
        lowest = self._ranges(term.offset)[0] if not term.offset.parameters() else np.full(term.offset.size, -np.inf)
        if self._constant:
            steepest, moving = 1.0, self._length > 0
            widest = (-(self._quantiles + lowest)[moving] / self._length[moving]).min()
        else:
            (low,), (high,) = self._slope_ranges
            reach = np.maximum(-low, high)[:-1] @ abs(self._ball.metric.moves(term.columns))
            steepest = float(np.linalg.norm(reach, self._ball.metric.dual))
            widest = self._safe_value(_highest(-self._rows, low, high)[None])[0] - lowest[0]
        if (bound := min(widest, self._ball.size * steepest / rate if rate else math.inf)) == math.inf:
            raise UnsupportedError(
                f"with weights that are not whole numbers, the exact form needs "
                f"a lower bound on {term.offset}, "
                f"to derive its big-M; bound its variables, or pass the constraints that do as given=[...], "
                f"{APPROXIMATE}"
            )
        return float(max(bound, 0))


def _highest(vectors: Array, low: Array, high: Array) -> Array:
    """Bound a · vector over low ≤ a ≤ high, where the last entries bound the sum of a. Exact on a box or simplex."""
    (low, high), spare = (low[:-1], high[:-1]), high[-1] - low[:-1].sum()
    rising = np.maximum(vectors, 0)
    return np.asarray(vectors @ low + np.minimum(rising @ (high - low), spare * rising.max(axis=-1)))
