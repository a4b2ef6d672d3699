"""Chance constraints, as lists of plain cvxpy constraints."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.ambiguity import OutlierRobustBall, WassersteinBall
from wdro.certificates.failures import ChanceRecord
from wdro.checks import Array, Mask
from wdro.distribution import as_samples
from wdro.errors import InfeasibleError, UnsupportedError
from wdro.losses import Loss, cvar
from wdro.losses.biaffine import Features
from wdro.losses.conditions import Conditions
from wdro.losses.expressions import Values, evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Max
from wdro.problem.chance_evidence import failures, necessary
from wdro.problem.chance_radius import chance_radius
from wdro.problem.column_order import record_order
from wdro.problem.model import CONFIDENCE, Model, flattened
from wdro.reformulations.chance import MixedIntegerForm, lengths
from wdro.reformulations.row_means import expectation
from wdro.solve import Extremes

ROUNDING = 1e-7  # an excess this small, relative to the numbers that it is the difference of, is a solver's noise


class ChanceConstraint(list[cp.Constraint]):
    """The cvxpy constraints that stand for a chance constraint; see `chance_constraint`.

    Attributes
    ----------
    exact : bool
        Whether they admit every decision that meets the chance constraint. They never admit one that does not.
    kind : str
        The same, in words.
    risk, radius : float
        Separate conditions each have their own default radius, and `radius` is the largest.
    """

    def __init__(self, parts: Sequence[Term], balls: Sequence[WassersteinBall], risk: float, exact: bool) -> None:
        super().__init__()
        self._parts, self._balls, self._ball = parts, balls, max(balls, key=lambda ball: ball.size)
        self.risk, self.radius, self.exact = risk, self._ball.size, exact
        self.kind = "exact mixed-integer form" if exact else "CVaR approximation (safe, not exact)"

    def __repr__(self) -> str:
        count = sum(part.offset.size for part in self._parts)
        what = "1 condition" if count == 1 else f"{count} {'joint' if len(self._parts) == 1 else 'separate'} conditions"
        return f"ChanceConstraint({what}, risk={self.risk:g}, radius={self.radius:.6g}: {self.kind})"

    def holds(self, samples: Any) -> Mask:
        """Whether all the conditions hold on each row, at the values that the variables hold."""
        table = as_samples(samples).arranged(self._ball.center.columns, "the rows")
        rows = Loss((), self._ball.center.dim, name="chance constraint's").lift(table).values
        return np.asarray(np.all([(_margins(part, rows) >= 0).all(axis=0) for part in self._parts], axis=0))

    def violation_bound(self) -> float:
        """The largest probability of failure over the ball, at the values that the variables hold.

        With `joint=False`, it is that of the likeliest condition to fail. It ignores any support, and is then
        only an upper bound.
        """
        if isinstance(self._ball, OutlierRobustBall):
            raise UnsupportedError("the probability of failure has no closed form on an outlier-robust ball")
        return max(map(_worst_probability, self._parts, self._balls))

    def failure_bound(self, confidence: float = CONFIDENCE) -> float:
        """A certified bound on the true probability of failure, at the values that the variables hold.

        It allows for the sampling error, the contamination and the perturbation, and holds at any radius. With
        `joint=False`, it holds for each condition.
        """
        return self.record({}).certified(checks.share(confidence, "confidence")).failure_bound

    def record(self, values: Values) -> ChanceRecord:
        """What the rows say of a decision's failures, from which a certificate takes its bound."""
        data = self._ball.filtered
        moved = WassersteinBall(data, data.perturbation / (1 - data.removed_share))
        frozen = Loss(tuple(self._parts), moved.center.dim).at(values).terms
        pairs = zip(self._parts, frozen, strict=True)
        return ChanceRecord(self.risk, [failures(part, _worst_probability(held, moved), data) for part, held in pairs])

    def necessary(self) -> list[cp.Constraint]:
        """Constraints that a decision meets if it truly meets this one: those of a certificate's rivals."""
        return necessary(self._parts, self.risk, self._ball.filtered)


def chance_of(constraint: cp.Constraint) -> ChanceConstraint | None:
    """The chance constraint that a constraint is part of, however the lists were joined since."""
    return getattr(constraint, "_chance", None)


def chance_constraint(
    condition: Callable[[cp.Expression], Any],
    ball: WassersteinBall,
    risk: float,
    *,
    exact: bool = False,
    joint: bool = True,
    given: Any = (),
) -> ChanceConstraint:
    """Require some inequalities to hold with probability 1 − `risk`, under every distribution in a ball.

    Parameters
    ----------
    condition : function
        Maps a row z to inequalities that are linear in z and, separately, in the decision.
    ball : WassersteinBall
        Its default radius is the least at which the constraint should hold on new rows, with 95% confidence.
    risk : float
    exact : bool
        False gives the convex CVaR approximation, which is safe on any ball but shuts out some good decisions.
        True gives the mixed-integer form, at order 1 or ∞.
    joint : bool
        Whether the inequalities must hold together, or each with that probability on its own.
    given : list of cvxpy constraints
        Where z multiplies the decision, the exact form derives its big-Ms from the variables' own bounds and from
        these. Impose them in the problem too.

    Returns
    -------
    ChanceConstraint
        A list of constraints, for `cp.Problem` or `wdro.Problem`.

    Examples
    --------
    >>> stock = cp.Variable()
    >>> ball = WassersteinBall(np.arange(1.0, 11.0), radius=0.05)
    >>> covered = chance_constraint(lambda z: z <= stock, ball, risk=0.2, exact=True)
    >>> round(float(cp.Problem(cp.Minimize(stock), covered).solve(solver="HIGHS")), 6)
    9.5
    >>> covered
    ChanceConstraint(1 condition, risk=0.2, radius=0.05: exact mixed-integer form)
    """
    risk, given = checks.share(risk, "risk"), flattened(given)
    if not isinstance(ball, WassersteinBall):
        raise TypeError(f"ball must be a WassersteinBall, not a {type(ball).__name__}; wrap the rows in one")
    read, dim = Conditions.read(condition, ball.center.dim, equations=False), ball.center.dim
    features, entries = Features(read.expression, read.z), list(range(len(read.words)))
    whole = features.checked_term(Max(np.eye(len(entries))))
    record_order(read.expression.variables(), ball.center.columns)
    parts = [whole] if joint else [features.term(Max(np.eye(1)), [entry]) for entry in entries]
    if ball.radius is None:  # Separate conditions may differ in their units, so each gets its own radius.
        default = partial(chance_radius, risk=risk, exact=bool(exact))
        balls = [Model(Loss((part,), dim), ball, default).ball for part in parts]
    else:
        ball = ball.for_loss(Loss((), dim)) if ball.is_settled else Model(Loss((whole,), dim), ball).ball
        balls = [ball] * len(parts)
    result = ChanceConstraint(parts, balls, risk, bool(exact))
    for part, own in zip(parts, balls, strict=True):
        if exact:
            result += MixedIntegerForm(part, own, risk, partial(_ranges, given)).constraints()
        else:
            result += _by_cvar(part, own, risk)
    for constraint in result:
        constraint.set_label(f"chance constraint, {result.kind}")
        constraint._chance = result
    return result


def _by_cvar(term: Term, ball: WassersteinBall, risk: float) -> list[cp.Constraint]:
    """Bound the worst CVaR of the largest excess. Constant slopes measure each as a distance, free of its units."""
    if not term.slope.variables() and not term.slope.parameters():
        sizes = lengths(evaluate(term.slope, {}), term.columns, ball)
        term = replace(term, outer=Max(np.diag(1 / np.where(sizes > 0, sizes, 1))))
    model = Model(cvar(Loss((term,), ball.center.dim), risk), ball)
    program = model.program()
    return [expectation(program.loss, model.lifted()) <= 0, *program.constraints]


def _ranges(given: Sequence[cp.Constraint], expression: cp.Expression) -> Array:
    """The lowest and highest value of each entry, with integers relaxed."""
    if any(constraint.parameters() for constraint in given):
        raise UnsupportedError("a big-M cannot follow a parameter in `given`; use the widest value that it will take")
    extremes = Extremes(expression, given)
    try:
        ranges = [[sign * extremes.highest(sign * unit) for unit in np.eye(expression.size)] for sign in (-1, 1)]
    except InfeasibleError:
        raise InfeasibleError("no decision meets the constraints in `given`") from None
    return np.reshape(ranges, (2, *expression.shape))


def _margins(term: Term, rows: Any) -> Array:
    """How far each condition is from failing on each row; negative where it fails."""
    excess = term.features(rows)
    noise = ROUNDING * np.abs(evaluate(term.offset, {}))[:, None] * 1e-2 + ROUNDING * np.median(
        np.abs(excess), axis=1, keepdims=True
    )
    return np.asarray(noise - excess)


def _worst_probability(term: Term, ball: WassersteinBall) -> float:
    """The adversary spends its budget on the rows nearest to failure."""
    margins, sizes = _margins(term, ball.center.values), lengths(evaluate(term.slope, {}), term.columns, ball)
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = np.where(margins < 0, -1, np.where(sizes[:, None] > 0, margins / sizes[:, None], np.inf)).min(
            axis=0
        )
    share = ball.center.probabilities
    if ball.order == math.inf or not ball.size:
        return float(share @ (distances < ball.size))
    ranking = np.argsort(distances)[: np.isfinite(distances).sum()]
    costs = np.cumsum(share[ranking] * np.maximum(distances[ranking], 0) ** ball.order)
    return float(np.interp(ball.size**ball.order, np.append(0, costs), np.append(0, np.cumsum(share[ranking]))))
