"""Put a certificate together from a decision, its rivals and τ."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wdro.certificates.certificate import Basis, Certificate, assumptions
from wdro.certificates.error import Error
from wdro.certificates.risk import lipschitz_constant, risk_bound
from wdro.certificates.tails import Tails
from wdro.losses import Loss

NO_EXCESS = "A squared loss has no bound on what another decision could save."


@dataclass(frozen=True)
class Decision:
    """A loss frozen at a decision, whose worst case on a ball of `radius` is `value`, within `gap` of the least."""

    loss: Loss
    radius: float
    value: float
    gap: float


@dataclass(frozen=True)
class Rivals:
    """The decisions that the excess risk is measured against: those with a Lipschitz constant up to `lipschitz`."""

    lipschitz: float
    in_ball: float  # a bound on how much a rival's worst case exceeds its mean loss, per unit of radius
    basis: Basis
    words: str


NO_RIVALS = Rivals(math.inf, math.inf, "proved", "no rival")


def certify(
    decision: Decision, rivals: Rivals, error: Error, confidence: float, tails: Tails | None, obstacle: str | None
) -> Certificate:
    """Bound the decision's risk and its excess, unless there is an `obstacle`."""
    data, loss = error.data, decision.loss
    terms, law = error.terms(confidence, tails), data.distribution.law(loss.on_samples)
    tau, mean = sum(terms.values()), float(np.dot(*law))
    fitted = lipschitz_constant(loss, error.metric) if loss.is_lipschitz else math.inf
    words = assumptions(data, tails)
    if obstacle := obstacle or _too_few(error, tau):
        risk, excess, words = math.inf, math.inf, (obstacle,)
    elif not loss.is_lipschitz:
        risk, excess = risk_bound(loss, error, law, confidence, tails), math.inf
        words = (NO_EXCESS, *words)
    else:
        general = mean + tau * fitted
        risk = min(general, risk_bound(loss, error, law, confidence, tails))
        excess = _excess(decision, rivals, tau, risk, general)
    basis: dict[str, Basis] = {
        "hidden_outliers": "stated" if data.hidden_share < data.contamination else "proved",
        "lost_rows": "estimated" if data.stated_covariance is None else "stated",
        "perturbation": "stated",
        "sampling": "estimated",
        "lipschitz": rivals.basis,
    }
    return Certificate(
        excess_risk=excess,
        risk_bound=risk,
        tau=tau,
        lipschitz=rivals.lipschitz,
        fitted_lipschitz=fitted,
        terms=terms,
        basis=basis,
        assumptions=words,
        rivals=rivals.words,
        mean_loss=mean,
        radius=decision.radius,
        confidence=confidence,
        rank=error.rank,
        removal=data.removal,
    )


def _excess(decision: Decision, rivals: Rivals, tau: float, risk: float, general: float) -> float:
    """No rival's true risk is below V − gap − r L − τ L, so either bound on the risk gives one on the excess.

    The paper's 2 L τ is reported wherever it lies between the two.
    """
    floor = decision.value - decision.gap - decision.radius * rivals.in_ball - tau * rivals.lipschitz
    return max(0.0, risk - floor, min(2 * rivals.lipschitz * tau, general - floor))


def _too_few(error: Error, tau: float) -> str | None:
    if math.isinf(tau):
        return "The filter removed so many rows that none of the rest is sure to be a good one."
    if error.data.distribution.size < 2 and error.data.stated_covariance is None:
        return "One row does not show how much the data varies. Give more rows, or state a scale to w2project."
    return None
