"""The guarantee that comes with a decision."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

from wdro.certificates.error import Error
from wdro.filtering import Filtered

Basis = Literal["proved", "stated", "estimated"]


@dataclass(frozen=True)
class Rivals:
    """The decisions that the excess risk is measured against: those with a Lipschitz constant up to `lipschitz`."""

    lipschitz: float
    in_ball: float  # a bound on how much a rival's worst case exceeds its mean loss, per unit of radius
    basis: Basis
    words: str


@dataclass(frozen=True, repr=False)
class Certificate:
    """How bad a decision can be on the true distribution, and what that rests on.

    Attributes
    ----------
    risk_bound : float
        A bound on the decision's true expected loss.
    excess_risk : float
        A bound on how far that exceeds the true expected loss of any rival decision. With order 1, no support
        and the default radius it is 2 · `lipschitz` · `tau`.
    tau : float
        A bound on the distance from the kept rows to the true distribution: the sum of `terms`.
    lipschitz, fitted_lipschitz : float
        The Lipschitz constants of the rivals, and of the decision itself.
    terms : dict
        "hidden_outliers", "lost_rows", "perturbation" and "sampling".
    basis : dict
        For each term and for "lipschitz", whether it is "proved", "stated" by the user or "estimated".
    assumptions : tuple of str
    mean_loss, radius, confidence, rank
        The loss on the kept rows, and the settings that the bounds hold for.
    """

    excess_risk: float
    risk_bound: float
    tau: float
    lipschitz: float
    fitted_lipschitz: float
    terms: dict[str, float]
    basis: dict[str, Basis]
    assumptions: tuple[str, ...]
    rivals: str
    mean_loss: float
    radius: float
    confidence: float
    rank: int

    def __repr__(self) -> str:
        if math.isinf(self.risk_bound):
            return "\n".join(map(_wrapped, ["No guarantee.", *self.assumptions]))
        names = {"hidden_outliers": "bad rows that may remain", "lost_rows": "good rows that may be lost"}
        names |= {"perturbation": "small errors in all rows", "sampling": "sampling error"}
        parts = [f"{names[name]} {_figure(size)} ({self.basis[name]})" for name, size in self.terms.items() if size]
        lines = [
            f"With about {100 * self.confidence:g}% confidence:",
            f"  The true expected cost is at most {_figure(self.risk_bound)}; it is {_figure(self.mean_loss)} on the kept rows.",
            f"  That cost exceeds the cost of {self.rivals} by at most {_figure(self.excess_risk)}.",
            f"The kept rows are within τ = {_figure(self.tau)} of the truth: {', '.join(parts) or 'they do not vary'}.",
            f"Each unit of τ costs at most {_figure(self.lipschitz)} ({self.basis['lipschitz']}).",
            "This assumes that:",
            *(f"  - {assumption}" for assumption in self.assumptions),
        ]
        return "\n".join(map(_wrapped, lines))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a bound that does not exist."""
        return {name: _plain(value) for name, value in vars(self).items()}


def certify(
    data: Filtered,
    error: Error,
    confidence: float,
    *,
    radius: float,
    value: float,
    gap: float,
    mean_loss: float,
    fitted: float,
    rivals: Rivals,
    obstacle: str | None = None,
) -> Certificate:
    """Put the bounds together. With worst-case value V, mean loss R and Lipschitz constants L̂ and L,

    risk ≤ R + τ L̂        excess ≤ (τ + r) L + τ L̂ − (V − R) + gap
    """
    terms = {**vars(error.corruption), "sampling": error.sampling(confidence)}
    tau, stated = error.tau(confidence), data.stated_covariance is not None
    if math.isinf(tau):
        obstacle = "The filter removed so many rows that none of the rest is sure to be a good one."
    risk = mean_loss + tau * fitted
    excess = max(0.0, tau * rivals.lipschitz + radius * rivals.in_ball + tau * fitted - (value - mean_loss) + gap)
    basis: dict[str, Basis] = {
        "hidden_outliers": "proved",
        "lost_rows": "stated" if stated else "estimated",
        "perturbation": "stated",
        "sampling": "estimated",
        "lipschitz": rivals.basis,
    }
    return Certificate(
        excess_risk=math.inf if obstacle else excess,
        risk_bound=math.inf if obstacle else risk,
        tau=tau,
        lipschitz=rivals.lipschitz,
        fitted_lipschitz=fitted,
        terms=terms,
        basis=basis,
        assumptions=(obstacle,) if obstacle else _assumptions(data),
        rivals=rivals.words,
        mean_loss=mean_loss,
        radius=radius,
        confidence=confidence,
        rank=error.rank,
    )


def _assumptions(data: Filtered) -> tuple[str, ...]:
    bad = f"at most {100 * data.contamination:g}% of the rows are bad" if data.contamination else "no row is bad"
    moved = f"the good ones are off by at most {data.perturbation:g} on average"
    spread = "the stated scale" if data.stated_covariance is not None else "the kept rows suggest"
    return (
        f"{bad}, and {moved if data.perturbation else 'the good ones are exact'}",
        f"the clean data varies no more than {spread}",
        "the clean rows are independent draws from the distribution that the decision will face",
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent=" " * (2 + len(line) - len(line.lstrip())))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return list(value) if isinstance(value, tuple) else value
