"""Gather the numbers that a certificate needs from a solved problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.ambiguity.lipschitz import independent_terms, steepest_move
from wdro.certificates import Certificate, Rivals, certify
from wdro.certificates.certificate import Basis
from wdro.errors import UnboundedError, UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import Values, substituted
from wdro.losses.joining import stacked_slopes
from wdro.losses.loss import Term
from wdro.problem.model import Model
from wdro.solve import row_length_bounds


class Guarantee:
    """Lazy, because the rivals' Lipschitz constant can take another solve."""

    def __init__(self, model: Model, constraints: Sequence[cp.Constraint], solver: str | None, values: Values) -> None:
        self._model, self._constraints, self._solver, self._values = model, constraints, solver, values

    def __getstate__(self) -> dict[str, Any]:
        """cvxpy's ids mean nothing in another process, so the last solve with them comes first."""
        return vars(self) | {"_steepest_rival": self._steepest_rival, "_constraints": ()}

    def certificate(self, value: float, gap: float, lipschitz: float | None, confidence: float) -> Certificate:
        model = self._model
        loss, ball, rows = model.loss.at(self._values), model.ball, model.lifted()
        obstacle = ball.obstacle(loss)
        fitted = math.inf if obstacle else self._lipschitz(loss)
        if lipschitz is None or obstacle:
            lipschitz, basis, words = self._steepest_rival
        elif model.loss.has_constant_slopes and lipschitz < fitted * (1 - 1e-9):
            raise ValueError(
                f"every decision has the Lipschitz constant {fitted:.6g}; lipschitz={lipschitz:g} covers none"
            )
        else:
            basis, words = "stated", f"any rival with a Lipschitz constant up to {lipschitz:.4g}"
        return certify(
            ball.filtered,
            model.error,
            confidence,
            radius=ball.size,
            value=value,
            gap=gap,
            mean_loss=float(rows.probabilities @ loss.on_lifted(rows.values)),
            fitted=fitted,
            rivals=Rivals(lipschitz, 0.0 if obstacle else self._in_ball(loss, lipschitz), basis, words),
            obstacle=obstacle,
        )

    @cached_property
    def _steepest_rival(self) -> tuple[float, Basis, str]:
        model = self._model
        if model.ball.obstacle(model.loss):
            return math.inf, "proved", "no rival"
        if model.loss.has_constant_slopes:
            return self._lipschitz(model.loss.at(self._values)), "proved", "the best possible decision"
        leaves = [*model.loss.expressions(), *self._constraints]
        fixed = {parameter.id: self._values[parameter.id] for leaf in leaves for parameter in leaf.parameters()}
        loss = model.loss.mapped(lambda expression: substituted(expression, fixed)) if fixed else model.loss
        constraints = (
            [substituted(constraint, fixed) for constraint in self._constraints] if fixed else self._constraints
        )
        if (bound := self._over_feasible_set(loss, constraints)) < math.inf:
            return bound, "proved", "the best possible decision"
        try:
            values = (
                Model(loss, model.ball.but(radius=0.0)).optimize(constraints, self._solver).values
                if model.ball.size
                else self._values
            )
        except UnboundedError:
            values = self._values
        bound = self._lipschitz(loss.at({**self._values, **values}))
        return bound, "estimated", f"any rival no steeper than the best fit to the kept rows ({bound:.4g})"

    def _lipschitz(self, frozen: Loss) -> float:
        metric = self._model.error.metric
        try:
            return steepest_move(frozen, metric)[0]
        except UnsupportedError:  # the steepest sum of the terms is out of reach, but the sum of the steepest is not
            return sum(steepest_move(Loss((term,), frozen.dim), metric)[0] for term in frozen.terms)

    def _over_feasible_set(self, loss: Loss, constraints: Sequence[cp.Constraint]) -> float:
        metric = self._model.error.metric
        parts = independent_terms(loss.terms, metric)
        slope, columns = stacked_slopes([term for part in parts for term in part])
        lengths = iter(row_length_bounds(slope @ metric.moves(columns), constraints))

        def bound(term: Term) -> float:
            own = np.array([next(lengths) for _ in range(term.offset.size)])
            if np.isinf(own).any():
                return math.inf
            if term.outer.asymptotes is None:
                return term.outer.steepness(1.0) * float(np.linalg.norm(own))
            return float((np.abs(term.outer.asymptotes) @ own).max())

        return math.hypot(*(sum(map(bound, part)) for part in parts))

    def _in_ball(self, frozen: Loss, lipschitz: float) -> float:
        """Convert the rivals' Euclidean constant to what they can gain per unit of the ball's radius."""
        ball, euclidean = self._model.ball, self._model.error.metric
        if (
            self._model.loss.has_constant_slopes
            and not frozen.labelled
            and ball.metric.coupling is None
            and frozen.is_separable
        ):
            return steepest_move(frozen, ball.metric)[0]
        factor = math.sqrt(len(ball.metric.movable)) if ball.metric.norm == math.inf else 1.0
        if ball.flip_cost < math.inf:  # a flip moves a lifted row by twice its length
            whiten = np.linalg.pinv(euclidean.moves(np.arange(frozen.dim)))
            longest = max(np.linalg.norm(block @ whiten.T, axis=1).max() for _, block in self._model.lifted().blocks())
            factor = max(factor, 2 * float(longest) / ball.flip_cost)
        return factor * lipschitz
