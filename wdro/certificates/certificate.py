"""The guarantee that comes with a decision."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

from wdro.certificates.tails import Tails
from wdro.display import card
from wdro.filtering import Filtered, Removal

Basis = Literal["proved", "stated", "estimated"]

TERMS = {
    "hidden_outliers": "bad rows that may remain",
    "lost_rows": "good rows that may be lost",
    "perturbation": "small errors in all rows",
    "sampling": "sampling error",
}


@dataclass(frozen=True, repr=False)
class Certificate:
    """How bad a decision can be on the true distribution, and what that rests on.

    Attributes
    ----------
    risk_bound : float
        A bound on the decision's true expected loss. It is at most `mean_loss` + `tau` · `fitted_lipschitz`.
    excess_risk : float
        A bound on how far that exceeds the true expected loss of any of the `rivals`. With order 1, no support
        and the default radius it is 2 · `lipschitz` · `tau`. A pinned column, a label or a norm other than 2
        can add to that.
    tau : float
        How far the kept rows may be from the true distribution, as far as this loss can tell: the sum of `terms`.
    lipschitz, fitted_lipschitz : float
        The Lipschitz constants of the rivals, and of the decision itself.
    terms : dict
        "hidden_outliers", "lost_rows", "perturbation" and "sampling".
    basis : dict
        For each term and for "lipschitz", whether it is "proved", "stated" by the user or "estimated".
    assumptions : tuple of str
        What the bounds rest on. A bound that does not exist is infinite, and the first of these says why.
    mean_loss, radius, confidence, rank
        The loss on the kept rows, and the settings that the bounds hold for.
    removal : Removal or None
        What the filter removed, if anything.

    Examples
    --------
    >>> import cvxpy as cp, wdro
    >>> loss = wdro.losses.newsvendor(cp.Variable(), holding=1, backorder=3)
    >>> certificate = wdro.Problem(loss, wdro.WassersteinBall(range(100))).solve().certificate()
    >>> round(certificate.risk_bound), round(certificate.excess_risk / certificate.tau)
    (69, 6)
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
    removal: Removal | None = None

    def __repr__(self) -> str:
        return self._bounds() if self.removal is None else f"{self.removal}\n{self._bounds()}"

    def _bounds(self) -> str:
        if math.isinf(self.risk_bound):
            return _wrapped(" ".join(["No guarantee.", *self.assumptions]))
        risk, mean, assumptions = _figure(self.risk_bound), _figure(self.mean_loss), list(self.assumptions)
        if math.isinf(self.excess_risk):
            excess, margin = assumptions.pop(0), []
        else:
            excess, margin = f"That is at most {_figure(self.excess_risk)} more than for {self.rivals}.", self._margin()
        lines = [
            f"The true average cost is at most {risk}; on the kept rows it is {mean}.",
            excess,
            f"This holds with about {100 * self.confidence:g}% confidence, provided that:",
            *(f"  - {assumption}" for assumption in assumptions),
            *margin,
        ]
        return "\n".join(map(_wrapped, lines))

    def _repr_html_(self) -> str:
        facts = {"true expected cost, at most": self.risk_bound, "excess over rivals, at most": self.excess_risk}
        return card("Certificate", facts | {"τ": self.tau}, repr(self))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a bound that does not exist."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def _margin(self) -> list[str]:
        price = f"{_figure(self.lipschitz)} a unit ({self.basis['lipschitz']})"
        parts = (
            f"  {_figure(size):>9}  {TERMS[name]} ({self.basis[name]})" for name, size in self.terms.items() if size
        )
        return [f"The data may be off by τ = {_figure(self.tau)}, which costs at most {price}:", *parts]


def assumptions(data: Filtered, tails: Tails | None) -> tuple[str, ...]:
    """What the user has stated of the data, or what is taken for granted, in words."""
    moved = f"off by at most {data.perturbation:g} on average" if data.perturbation else "exact"
    bad = f"at most {100 * data.contamination:g}% of the rows are bad, and the others are {moved}"
    if not data.contamination:
        bad = f"no row is bad, and the rows are {moved}"
    if data.is_refuted:
        bad += f" (THE DATA SAYS OTHERWISE: {100 * data.foreign_share:.3g}% lie too far out for the stated scale)"
    spread = "the stated scale" if data.stated_covariance is not None else "the kept rows suggest"
    return (
        bad,
        f"the clean data varies no more than {spread}" + (f", and is {tails}" if tails else ""),
        "the clean rows are independent draws from what the decision will face",
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent=" " * (2 + len(line) - len(line.lstrip())))


def _plain(value: Any) -> Any:
    if isinstance(value, Removal):
        return value.to_dict()
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return list(value) if isinstance(value, tuple) else value
