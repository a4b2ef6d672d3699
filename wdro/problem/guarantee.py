"""Gather what a solved problem's certificate needs, when it is first asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cvxpy as cp

from wdro.certificates import Certificate, Error
from wdro.certificates.bounds import NO_RIVALS, Decision, Field, Rivals, certify
from wdro.certificates.certificate import Basis
from wdro.certificates.evidence import Evidence
from wdro.certificates.failures import ChanceRecord
from wdro.certificates.risk import lipschitz_constant
from wdro.certificates.rival_gains import RivalGains
from wdro.certificates.rival_search import best_fit
from wdro.certificates.tails import Tails
from wdro.certificates.wording import EVERY_RIVAL
from wdro.errors import WdroError
from wdro.losses import Loss
from wdro.losses.expressions import Values, substituted
from wdro.problem.chance import ChanceConstraint, chance_of
from wdro.problem.feasible_set import FeasibleSet, steepest_feasible
from wdro.problem.model import CONFIDENCE, Model
from wdro.problem.unfiltered import AllRows
from wdro.reformulations.row_means import holds_rows
from wdro.solve import Solver

NEEDS_CVXPY = ("_default_rivals", "_alternatives", "_words", "_chances", "_loss_if_real", "_unfiltered_loss")


@dataclass
class Setting:
    """What the results along a path share, with the rivals' constant once one of them has found it."""

    constraints: Sequence[cp.Constraint]
    solver: Solver
    over_feasible_set: float | None = None
    time_limit: float = field(init=False)

    def __post_init__(self) -> None:
        self.time_limit = self.solver.seconds


class Guarantee:
    """A solve does none of this work."""

    def __init__(self, model: Model, setting: Setting, values: Values) -> None:
        self._model, self._setting, self._values = model, setting, values

    def __getstate__(self) -> dict[str, Any]:
        """cvxpy's ids mean nothing in another process, so all that is compiled or solved with them comes first."""
        prepared = {name: getattr(self, name) for name in NEEDS_CVXPY}
        return {"_model": self._model, "_values": self._values, "_setting": None, **prepared}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1.0 stored the rivals' constant and nothing of the constraints, so its excess comes from τ."""
        vars(self).update(dict.fromkeys(NEEDS_CVXPY) | {"_words": EVERY_RIVAL, "_chances": ()} | state)

    def certificate(
        self,
        value: float,
        gap: float,
        lipschitz: float | None,
        confidence: float,
        tails: str | float | None,
        compare: bool,
    ) -> Certificate:
        model = self._model
        stated = Tails.read(tails, model.ball.filtered)
        if stated and model.loss.labelled:
            raise ValueError(
                f"tails do not sharpen the {model.loss.name} loss, whose rows hold a label; leave them out"
            )
        rivals = self._default_rivals if lipschitz is None or not self._has_rivals() else self._stated_rivals(lipschitz)
        decision = Decision(model.loss, self._frozen, model.ball, model.lifted(), value, gap)
        others = Field(self._alternatives, lambda: self._gains, self._words)
        certificate = certify(decision, rivals, others, self._error, confidence, stated)
        unfiltered = self._unfiltered_loss if compare else None
        chances = tuple(record.certified(confidence) for record in self._chances)
        return replace(certificate, mean_loss_if_real=self._loss_if_real, unfiltered_loss=unfiltered, chances=chances)

    @cached_property
    def _error(self) -> Error:
        """Not the model's own, which an earlier version may have measured and stored."""
        return Error.measure(self._model.loss, self._model.ball)

    @cached_property
    def _frozen(self) -> Loss:
        return self._model.loss.at(self._values)

    @cached_property
    def _chance_constraints(self) -> list[ChanceConstraint]:
        owners = (chance_of(constraint) for constraint in self._setting.constraints)
        return list({id(owner): owner for owner in owners if owner is not None}.values())

    @cached_property
    def _chances(self) -> tuple[ChanceRecord, ...]:
        return tuple(chance.record(self._values) for chance in self._chance_constraints)

    @cached_property
    def _all_rows(self) -> AllRows | None:
        if not self._model.ball.filtered.removed_share:
            return None
        return AllRows(*self._as_solved(self._setting.constraints), self._model.ball, self._values)

    @cached_property
    def _loss_if_real(self) -> float | None:
        return None if self._all_rows is None else self._all_rows.own_loss()

    @cached_property
    def _unfiltered_loss(self) -> float | None:
        return None if self._all_rows is None else self._all_rows.unfiltered_loss(self._solver())

    @cached_property
    def _alternatives(self) -> FeasibleSet | None:
        """A chance constraint's robust form shuts out decisions that truly meet it, so weaker ones take its place."""
        if self._model.ball.obstacle(self._model.loss):
            return None
        constraints = [constraint for constraint in self._setting.constraints if chance_of(constraint) is None]
        constraints += [constraint for chance in self._chance_constraints for constraint in chance.necessary()]
        return FeasibleSet(*self._as_solved(constraints), self._values)

    @cached_property
    def _words(self) -> str:
        """Who the best of the feasible decisions is."""
        if any(holds_rows(each) for each in self._setting.constraints if chance_of(each) is None):
            return "the best decision that meets the same worst-case constraints"
        return "the best decision that truly meets the chance constraints" if self._chances else EVERY_RIVAL

    @cached_property
    def _gains(self) -> RivalGains | None:
        if self._alternatives is None or not RivalGains.applies(self._frozen, self._alternatives):
            return None
        evidence = Evidence(self._error, CONFIDENCE, 1 - CONFIDENCE)
        return RivalGains(self._frozen, evidence, self._alternatives)

    def _has_rivals(self) -> bool:
        return self._model.loss.is_lipschitz and not self._model.ball.obstacle(self._model.loss)

    @cached_property
    def _default_rivals(self) -> Rivals:
        if not self._has_rivals():
            return NO_RIVALS
        own, setting = self._lipschitz(self._frozen), self._setting
        if self._model.loss.has_constant_slopes:
            return self._rivals(own, "proved", self._words)
        if setting.over_feasible_set is None:
            setting.over_feasible_set = steepest_feasible(*self._as_solved(setting.constraints), self._error.metric)
        if setting.over_feasible_set < math.inf:
            return self._rivals(setting.over_feasible_set, "proved", self._words)
        best = max(own, self._of_best_fit()) if self._model.ball.size else own
        return self._rivals(best, "estimated", "any rival no steeper than the best fit to the kept rows")

    def _stated_rivals(self, lipschitz: float) -> Rivals:
        if self._model.loss.has_constant_slopes and lipschitz < (own := self._lipschitz(self._frozen)) * (1 - 1e-9):
            raise ValueError(
                f"every decision has the Lipschitz constant {own:.6g}; lipschitz={lipschitz:g} covers none"
            )
        return self._rivals(lipschitz, "stated", f"any rival with a Lipschitz constant up to {lipschitz:.4g}")

    def _rivals(self, lipschitz: float, basis: Basis, words: str) -> Rivals:
        """Convert the rivals' Euclidean constant to what they can gain per unit of the ball's radius."""
        loss, ball = self._model.loss, self._model.ball
        factor = math.sqrt(len(ball.metric.movable)) if ball.metric.norm == math.inf else 1.0
        if ball.flip_cost < math.inf:  # a flip moves a lifted row by twice its length
            factor = max(factor, 2 * float(self._error.lengths()[0].max()) / ball.flip_cost)
        elif loss.has_constant_slopes:
            factor = lipschitz_constant(self._frozen, ball.metric) / (self._lipschitz(self._frozen) or 1.0)
        return Rivals(lipschitz, factor * lipschitz, basis, words, suffice=not self._chances)

    def _lipschitz(self, frozen: Loss) -> float:
        return lipschitz_constant(frozen, self._error.metric)

    def _of_best_fit(self) -> float:
        """The Lipschitz constant of the best decision at radius zero, or zero if there is none.

        A few steps from this decision come near it. Only a problem that is too large for them is solved again.
        """
        try:
            if self._gains is not None:
                return self._lipschitz(self._gains.rival(best_fit(self._gains)))
            loss, constraints = self._as_solved(self._setting.constraints)
            best = Model(loss, self._model.ball.but(radius=0.0)).optimize(constraints, self._solver(), self._values)
        except WdroError:  # as for a logistic loss on classes that a plane separates
            return 0.0
        return self._lipschitz(loss.at({**self._values, **best.values}))

    def _solver(self) -> Solver:
        """The modeler's solver, with the whole of its time limit again."""
        limit = self._setting.time_limit
        return Solver.read(self._setting.solver.name, limit if limit < math.inf else None)

    def _as_solved(self, constraints: Sequence[cp.Constraint]) -> tuple[Loss, Sequence[cp.Constraint]]:
        """The loss and some constraints, with their parameters at the values that they had."""
        loss = self._model.loss
        leaves = [*loss.expressions(), *constraints]
        fixed = {parameter.id: self._values[parameter.id] for leaf in leaves for parameter in leaf.parameters()}
        if not fixed:
            return loss, constraints
        return loss.mapped(lambda part: substituted(part, fixed)), [substituted(each, fixed) for each in constraints]
