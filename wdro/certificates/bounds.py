"""Put a certificate together: each bound is the least of those that apply."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wdro.ambiguity import WassersteinBall
from wdro.certificates.certificate import Basis, Certificate
from wdro.certificates.error import Error, half_failing, read
from wdro.certificates.evidence import Evidence
from wdro.certificates.feasible import Alternatives
from wdro.certificates.long_tails import is_tail_removed
from wdro.certificates.obstacles import too_little
from wdro.certificates.risk import lipschitz_constant, risk_bound
from wdro.certificates.rival_gains import RivalGains
from wdro.certificates.sharp import NO_BOUND, Bound, Sharp, least
from wdro.certificates.tails import Tails
from wdro.certificates.wording import assumptions
from wdro.distribution import Samples
from wdro.errors import WdroError
from wdro.losses import Loss

NO_EXCESS = "These rows give no bound on what another decision could save."
TOLERANCE = 1e-6  # the share by which a solver's gap may take the excess past the Lipschitz bound


@dataclass(frozen=True, eq=False)
class Decision:
    """A loss `frozen` at a decision, whose worst case on the ball is `value`, within `gap` of the least."""

    loss: Loss
    frozen: Loss
    ball: WassersteinBall
    lifted: Samples
    value: float
    gap: float


@dataclass(frozen=True)
class Rivals:
    """The decisions that the bound from τ covers: those with a Lipschitz constant up to `lipschitz`."""

    lipschitz: float
    in_ball: float  # a bound on how much a rival's worst case exceeds its mean loss, per unit of radius
    basis: Basis
    words: str
    suffice: bool = True  # False if a chance constraint shuts out rivals that truly meet it


NO_RIVALS = Rivals(math.inf, math.inf, "proved", "no rival")


@dataclass(frozen=True, eq=False)
class Field:
    """All the feasible decisions, in `words`. `gains` is called only where a search is needed."""

    alternatives: Alternatives | None
    gains: Callable[[], RivalGains | None]
    words: str


class _Risk:
    """The bound on a decision's risk that some rows give, with the parts that the other bounds share."""

    def __init__(self, decision: Decision, error: Error, field: Field, confidence: float, tails: Tails | None) -> None:
        frozen, level = decision.frozen, half_failing(confidence)
        evidence = Evidence(error, level, 1 - level, tails, decision.ball.support)
        self.sharp = Sharp(decision.loss, frozen, evidence, field.alternatives)
        self.terms, law = error.terms(level, tails), decision.lifted.law(lambda rows: frozen.on_lifted(rows.values))
        self.tau, self.mean = sum(self.terms.values()), float(np.dot(*law))
        self.fitted = lipschitz_constant(frozen, error.metric) if frozen.is_lipschitz else math.inf
        self.obstacle = decision.ball.obstacle(decision.loss) or too_little(decision.loss, frozen, evidence, self.tau)
        self.bound = NO_BOUND if self.obstacle else Bound(risk_bound(frozen, error, law, level, tails))
        if frozen.is_lipschitz and not self.obstacle:
            self.bound = least(self.sharp.risk(), self.bound, Bound(self.mean + self.tau * self.fitted))


@np.errstate(over="ignore")  # Removed rows can be of any size.
def certify(
    decision: Decision, rivals: Rivals, field: Field, error: Error, confidence: float, tails: Tails | None
) -> Certificate:
    """Bound the decision's risk and its excess."""
    data, risk = error.data, _Risk(decision, error, field, confidence, tails)
    words, excess, covered = assumptions(data, tails), NO_BOUND, rivals.words
    if risk.obstacle:
        words = (risk.obstacle,)
    else:
        excess, covered = _excess(decision, rivals, field, risk)
        words = words if excess.value < math.inf else (NO_EXCESS, *words)
    if_real = _risk_if_real(decision, field, confidence) if data.removed_share else risk.bound.value
    basis: dict[str, Basis] = {
        "hidden_outliers": "stated" if data.hidden_share < data.contamination else "proved",
        "lost_rows": "estimated" if data.stated_covariance is None else "stated",
        "perturbation": "stated",
        "sampling": "estimated",
        "lipschitz": rivals.basis,
        "risk_bound": risk.bound.basis,
        "excess_risk": excess.basis,
    }
    follows = excess.value <= (1 + TOLERANCE) * 2 * rivals.lipschitz * risk.tau and excess.value < math.inf
    basis["lipschitz_bound"] = excess.basis if follows else "unproved"
    if risk.obstacle and if_real < math.inf:
        words = (risk.obstacle, f"If the removed rows were real, the true average cost is at most {if_real:.4g}.")
    return Certificate(
        excess_risk=excess.value,
        risk_bound=risk.bound.value,
        risk_bound_if_real=if_real if risk.obstacle else max(if_real, risk.bound.value),
        tau=risk.tau,
        lipschitz=rivals.lipschitz,
        fitted_lipschitz=risk.fitted,
        terms=risk.terms,
        basis=basis,
        assumptions=words,
        rivals=covered,
        mean_loss=risk.mean,
        radius=decision.ball.size,
        confidence=confidence,
        rank=error.rank,
        removal=data.removal,
        removed_looks_real=is_tail_removed(risk.sharp.evidence, read(decision.loss)),
    )


def _excess(decision: Decision, rivals: Rivals, field: Field, risk: _Risk) -> tuple[Bound, str]:
    """The least bound on the excess, and the rivals that it covers."""
    of_all = NO_BOUND
    with contextlib.suppress(WdroError):  # The other bounds stand if a solver fails on the feasible set.
        of_all = Bound(risk.bound.value - risk.sharp.least_cost, risk.bound.basis)
        if decision.frozen.is_lipschitz:
            of_all = least(risk.sharp.excess(field.gains), of_all)
    by_tau = NO_BOUND
    if rivals.lipschitz < math.inf and rivals.suffice:  # No rival's true risk is below V − gap − r L − τ L.
        slack = decision.gap + decision.ball.size * rivals.in_ball + risk.tau * rivals.lipschitz
        by_tau = Bound(risk.bound.value - decision.value + slack)
    (value, basis), words = (of_all, field.words) if of_all.value <= by_tau.value else (by_tau, rivals.words)
    return Bound(max(value, 0.0), basis), words


def _risk_if_real(decision: Decision, field: Field, confidence: float) -> float:
    """The same bound with every row kept, and the scale estimated from them all."""
    data = decision.ball.filtered
    whole = WassersteinBall(data.source).filtered
    ball = decision.ball.but(filtered=replace(whole, contamination=data.contamination, perturbation=data.perturbation))
    if ball.obstacle(decision.loss) or not np.isfinite(data.source.covariance).all():
        return math.inf
    decision = replace(decision, ball=ball.but(support=None), lifted=decision.loss.lift(data.source))
    return _Risk(decision, Error.measure(decision.loss, ball), field, confidence, None).bound.value
