"""Find the rivals that a solved problem's certificate covers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.ambiguity.lipschitz import independent_terms
from wdro.certificates import Certificate
from wdro.certificates.bounds import NO_RIVALS, Decision, Rivals, certify
from wdro.certificates.certificate import Basis
from wdro.certificates.risk import lipschitz_constant
from wdro.certificates.tails import Tails
from wdro.errors import SolverError, UnboundedError
from wdro.losses import Loss
from wdro.losses.expressions import Values, substituted
from wdro.losses.joining import stacked_slopes
from wdro.losses.loss import Term
from wdro.problem.merged_means import loosened
from wdro.problem.model import Model
from wdro.solve import Solver, row_length_bounds

EVERY_RIVAL = "the best possible decision"


@dataclass
class Setting:
    """What the results along a path share, with the rivals' constants once one of them has found these."""

    constraints: Sequence[cp.Constraint]
    solver: Solver
    over_feasible_set: float | None = None
    of_best_fit: float | None = None


class Guarantee:
    """Lazy, because the rivals' Lipschitz constant can take another solve."""

    def __init__(self, model: Model, setting: Setting, values: Values) -> None:
        self._model, self._setting, self._values = model, setting, values

    def __getstate__(self) -> dict[str, Any]:
        """cvxpy's ids mean nothing in another process, so the last solve with them comes first."""
        return vars(self) | {"_default_rivals": self._default_rivals, "_setting": None}

    def certificate(
        self, value: float, gap: float, lipschitz: float | None, confidence: float, tails: str | float | None
    ) -> Certificate:
        model = self._model
        stated = Tails.read(tails, model.ball.filtered)
        if stated and model.loss.labelled:
            raise ValueError(
                f"tails do not sharpen the {model.loss.name} loss, whose rows hold a label; leave them out"
            )
        rivals = self._default_rivals if lipschitz is None or not self._has_rivals() else self._stated_rivals(lipschitz)
        decision = Decision(self._frozen, model.ball.size, value, gap)
        return certify(decision, rivals, model.error, confidence, stated, model.ball.obstacle(model.loss))

    @cached_property
    def _frozen(self) -> Loss:
        return self._model.loss.at(self._values)

    def _has_rivals(self) -> bool:
        return self._model.loss.is_lipschitz and not self._model.ball.obstacle(self._model.loss)

    @cached_property
    def _default_rivals(self) -> Rivals:
        if not self._has_rivals():
            return NO_RIVALS
        if self._model.loss.has_constant_slopes:
            return self._rivals(self._lipschitz(self._frozen), "proved", EVERY_RIVAL)
        (loss, constraints), setting = self._as_solved(), self._setting
        if setting.over_feasible_set is None:
            setting.over_feasible_set = self._over_feasible_set(loss, constraints)
        if setting.over_feasible_set < math.inf:
            return self._rivals(setting.over_feasible_set, "proved", EVERY_RIVAL)
        bound = self._lipschitz(self._frozen)
        if self._model.ball.size:  # or else this decision is the best fit
            if setting.of_best_fit is None:
                setting.of_best_fit = self._of_best_fit(loss, constraints)
            bound = max(bound, setting.of_best_fit)
        return self._rivals(bound, "estimated", "any rival that is no steeper than the best fit to the kept rows")

    def _stated_rivals(self, lipschitz: float) -> Rivals:
        if self._model.loss.has_constant_slopes and lipschitz < (own := self._lipschitz(self._frozen)) * (1 - 1e-9):
            raise ValueError(
                f"every decision has the Lipschitz constant {own:.6g}; lipschitz={lipschitz:g} covers none"
            )
        return self._rivals(lipschitz, "stated", f"any rival with a Lipschitz constant up to {lipschitz:.4g}")

    def _rivals(self, lipschitz: float, basis: Basis, words: str) -> Rivals:
        """Convert the rivals' Euclidean constant to what they can gain per unit of the ball's radius."""
        loss, ball = self._model.loss, self._model.ball
        if loss.has_constant_slopes and ball.flip_cost == math.inf:
            factor = lipschitz_constant(self._frozen, ball.metric) / (self._lipschitz(self._frozen) or 1.0)
            return Rivals(lipschitz, factor * lipschitz, basis, words)
        factor = math.sqrt(len(ball.metric.movable)) if ball.metric.norm == math.inf else 1.0
        if ball.flip_cost < math.inf:  # a flip moves a lifted row by twice its length
            factor = max(factor, 2 * float(self._model.error.lengths()[0].max()) / ball.flip_cost)
        return Rivals(lipschitz, factor * lipschitz, basis, words)

    def _lipschitz(self, frozen: Loss) -> float:
        return lipschitz_constant(frozen, self._model.error.metric)

    def _as_solved(self) -> tuple[Loss, Sequence[cp.Constraint]]:
        """The loss and the constraints, with their parameters at the values that they had."""
        loss, constraints = self._model.loss, self._setting.constraints
        leaves = [*loss.expressions(), *constraints]
        fixed = {parameter.id: self._values[parameter.id] for leaf in leaves for parameter in leaf.parameters()}
        if not fixed:
            return loss, constraints
        return loss.mapped(lambda part: substituted(part, fixed)), [substituted(each, fixed) for each in constraints]

    def _of_best_fit(self, loss: Loss, constraints: Sequence[cp.Constraint]) -> float:
        """The Lipschitz constant of the decision at radius zero, or zero if there is none."""
        try:
            model = self._model if loss is self._model.loss else Model(loss, self._model.ball)
            best = model.at_radius(0.0).optimize(constraints, Solver(self._setting.solver.name), near=self._values)
        except (UnboundedError, SolverError):  # as for a logistic loss on classes that a plane separates
            return 0.0
        return self._lipschitz(loss.at({**self._values, **best.values}))

    def _over_feasible_set(self, loss: Loss, constraints: Sequence[cp.Constraint]) -> float:
        metric = self._model.error.metric
        parts = independent_terms(loss.terms, metric)
        slope, columns = stacked_slopes([term for part in parts for term in part])
        if not len(metric.coordinates(columns)):
            return 0.0
        lengths = iter(row_length_bounds(metric.rates(slope, columns), list(map(loosened, constraints))))

        def bound(term: Term) -> float:
            own = np.array([next(lengths) for _ in range(term.offset.size)])
            if np.isinf(own).any():
                return math.inf
            if term.outer.asymptotes is None:
                return term.outer.steepness(1.0) * float(np.linalg.norm(own))
            return float((np.abs(term.outer.asymptotes) @ own).max())

        return math.hypot(*(sum(map(bound, part)) for part in parts))
