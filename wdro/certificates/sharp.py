"""Choose the sharp bounds that a loss's structure allows, and divide their chance of failing among them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from wdro.certificates.certificate import Basis
from wdro.certificates.evidence import ROWS_PER_NUMBER, Evidence
from wdro.certificates.feasible import Alternatives
from wdro.certificates.fitted_scores import fitted_risk
from wdro.certificates.fixed_scores import FixedScores
from wdro.certificates.piecewise import ScoreTerm
from wdro.certificates.risk import mean_move, spread_of
from wdro.certificates.rival_gains import Doubts, RivalGains
from wdro.certificates.rival_search import largest_gain
from wdro.certificates.terms import missing_share
from wdro.checks import Array
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Euclidean, Huber, Max, Outer, Softplus


class Bound(NamedTuple):
    value: float
    basis: Basis = "estimated"


NO_BOUND = Bound(math.inf)


def least(*bounds: Bound) -> Bound:
    """The lowest bound that is a number; of equal ones, the first."""
    return min((bound for bound in bounds if not math.isnan(bound.value)), key=lambda bound: bound.value)


@dataclass(frozen=True, eq=False)
class Sharp:
    """The sharp bounds for a Lipschitz loss, as the modeler wrote it and `frozen` at the decision.

    Where bands bound both the risk and the excess, they get all of the evidence's chance of failing, and otherwise
    half. The scores share it equally.
    """

    loss: Loss
    frozen: Loss
    evidence: Evidence
    alternatives: Alternatives | None

    def risk(self) -> Bound:
        fitted = [
            fitted_risk(frozen, fitted_numbers(term), self.evidence, self._failure_of_each)
            for term, frozen, score in zip(self.loss.terms, self.frozen.terms, self._scores, strict=True)
            if score is None
        ]
        value = float(evaluate(self.frozen.free, {})) + self._fixed.risk() + sum(fitted)
        value += mean_move(self.frozen, self.evidence.error.data.perturbation)
        reads_rows = any(score and len(score.columns) for score in self._scores)
        return Bound(value, "estimated" if fitted else self._basis(needs_scale=reads_rows))

    def excess(self, gains: Callable[[], RivalGains | None]) -> Bound:
        """Bound the gain of every feasible rival."""
        if self.alternatives is not None and self._responses is not None:
            free, priced = self._fixed.excess(self.alternatives, self._responses)
            return least(Bound(free, self._basis(needs_scale=False)), Bound(priced, self._basis(needs_scale=True)))
        if (found := gains()) is None or found.size * ROWS_PER_NUMBER > self.evidence.error.moments.observations:
            return NO_BOUND
        doubts = self._doubts(found.size)
        return Bound(largest_gain(found, doubts)) if doubts.lost < 1 else NO_BOUND

    @cached_property
    def least_cost(self) -> float:
        """A number that no feasible decision's loss is below on any row; −∞ unless no term can be negative."""
        if (alternatives := self.alternatives) is None or not self._is_nonnegative:
            return -math.inf
        own = float(evaluate(self.frozen.free, {}))
        if not self.loss.free.variables():
            return own
        unit = abs(own) or 1.0
        return own - unit * alternatives.steps(np.zeros((0, alternatives.size)), unit).highest([])[0]

    @cached_property
    def _is_nonnegative(self) -> bool:
        assert self.alternatives is not None
        return all(map(_is_nonnegative, self.frozen.terms, self.alternatives.jacobians))

    @cached_property
    def _scores(self) -> list[ScoreTerm | None]:
        """The terms that have a fixed score, whose band a perturbation or a label would void."""
        has_bands = not (self.loss.labelled or self.evidence.error.data.perturbation)
        return [
            ScoreTerm.read(frozen) if has_bands and not term.slope.variables() else None
            for term, frozen in zip(self.loss.terms, self.frozen.terms, strict=True)
        ]

    @cached_property
    def _responses(self) -> list[tuple[Array, Array]] | None:
        """How a step shifts each term's score, if that is all that it does."""
        if self.alternatives is None:
            return None
        pairs = zip(self._scores, self.alternatives.jacobians, strict=True)
        found = [response for score, jacobian in pairs if score and (response := score.response(jacobian))]
        return found if len(found) == len(self._scores) else None

    @cached_property
    def _fixed(self) -> FixedScores:
        return FixedScores([score for score in self._scores if score], self.evidence, self._failure_of_each)

    @cached_property
    def _failure_of_each(self) -> float:
        count = len({score.score for score in self._scores if score}) + self._scores.count(None)
        return self.evidence.failure / max(count, 1) / (2 if self._responses is None else 1)

    def _basis(self, needs_scale: bool) -> Basis:
        is_estimated = needs_scale and self.evidence.error.data.stated_covariance is None
        return "proved" if self.evidence.table.exact and not is_estimated else "estimated"

    def _doubts(self, numbers: int) -> Doubts:
        evidence, error = self.evidence, self.evidence.error
        data, spread, lost = error.data, spread_of(self.frozen, error), missing_share(error.data)
        dropped = evidence.kept.share((lost - data.removed_share) / (1 - data.removed_share))
        lost += evidence.unseen(evidence.kept.size)
        ceiling = math.inf
        if self._is_nonnegative:  # On the lost rows, a rival gains no more than the decision loses.
            centres = ((term.outer, evidence.features(term).offset[:, None]) for term in self.frozen.terms)
            at_centre = sum(outer.value(centre).item() for outer, centre in centres)
            ceiling = lost * at_centre + math.sqrt(lost * (1 + evidence.drift**2)) * max(spread.clean, spread.kept)
        radius = math.sqrt(special.chdtri(numbers, evidence.failure / 2) / evidence.kept.size)
        turns = tuple(replace(term, outer=_turns(term.outer)) for term in self.frozen.terms)
        moved = mean_move(replace(self.frozen, terms=turns), data.perturbation)
        return Doubts(dropped, lost, evidence.drift, radius, ceiling, moved, data.perturbation)


def _turns(outer: Outer) -> Outer:
    """A function whose gradients cover the differences between two of `outer`'s. A gain's slope is one of those."""
    if (slopes := outer.asymptotes) is None or len(slopes) > 2:
        return outer.scaled(2)
    return Max(np.array([slopes[0] - slopes[-1], slopes[-1] - slopes[0]]))


def fitted_numbers(term: Term) -> int:
    """How many of a term's coefficients a decision can choose freely, at most."""
    variables = {variable.id: variable.size for part in (term.slope, term.offset) for variable in part.variables()}
    return min(sum(variables.values()), term.offset.size + term.slope.size * bool(term.slope.variables()))


def _is_nonnegative(frozen: Term, jacobian: Any) -> bool:
    """A largest piece is not negative if some mixture of the pieces is zero, whatever the decision."""
    if not isinstance(frozen.outer, Max):
        return isinstance(frozen.outer, Euclidean | Huber | Softplus)
    count = frozen.offset.size
    entries = np.hstack(
        [evaluate(frozen.coefficients(), {}), jacobian.toarray().reshape(count, math.prod(jacobian.shape) // count)]
    )
    pieces = frozen.outer.pieces @ entries
    pieces = pieces[:, pieces.any(axis=0)]
    system = np.vstack([(pieces / np.abs(pieces).max(axis=0)).T, np.ones(len(pieces))])
    return bool(optimize.nnls(system, np.eye(1, len(system), len(system) - 1)[0])[1] < 1e-12)
