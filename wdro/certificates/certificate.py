"""The guarantee that comes with a decision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from wdro.certificates import wording
from wdro.display import card
from wdro.filtering import Removal

Basis = Literal["proved", "stated", "estimated", "unproved"]

TERMS = {
    "hidden_outliers": "bad rows that may remain",
    "lost_rows": "good rows that may be lost",
    "perturbation": "small errors in all rows",
    "sampling": "sampling error",
}
BOUNDS = ("risk_bound", "excess_risk", "lipschitz_bound")


@dataclass(frozen=True)
class Chance:
    """A chance constraint that allows the probability `risk` of failing truly fails with at most `failure_bound`."""

    risk: float
    failure_bound: float
    basis: Basis


@dataclass(frozen=True, repr=False)
class Certificate:
    """How bad a decision can be on the true distribution, and what that rests on.

    Attributes
    ----------
    risk_bound : float
        A bound on the decision's true expected loss, if the removed rows were errors. It is at most `mean_loss` +
        `tau` · `fitted_lipschitz`.
    excess_risk : float
        A bound on how far that exceeds the true expected loss of any of the `rivals`, on the same condition.
    risk_bound_if_real : float
        The bound on the true expected loss if the removed rows were real. It is `risk_bound` if none was removed.
    mean_loss_if_real, unfiltered_loss : float or None
        If rows were removed, the mean loss on all the rows of this decision, and of the one made with no filter.
    removed_looks_real : bool
        Whether removed values continue a long tail of the kept ones. `risk_bound_if_real` is then printed first.
    chances : tuple
        For each chance constraint, the `risk` that it allows, a `failure_bound` on the true one, and its `basis`.
    tau : float
        How far the kept rows may be from the true distribution, as far as this loss can tell: the sum of `terms`.
    lipschitz, fitted_lipschitz : float
        The Lipschitz constants of the rivals, and of the decision itself.
    terms : dict
        "hidden_outliers", "lost_rows", "perturbation" and "sampling".
    basis : dict
        For each bound, each term and "lipschitz", whether it is "proved", "stated" by the user or "estimated".
        "lipschitz_bound" is "unproved" where it does not follow from the other bounds.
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
    >>> certificate = wdro.Problem(loss, wdro.WassersteinBall(range(1000))).solve().certificate()
    >>> round(certificate.mean_loss), round(certificate.risk_bound), round(certificate.excess_risk)
    (375, 448, 6)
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
    removal: Removal | None = None  # From here on, the defaults serve the certificates that version 0.1.0 pickled.
    risk_bound_if_real: float = math.inf
    mean_loss_if_real: float | None = None
    unfiltered_loss: float | None = None
    removed_looks_real: bool = False
    chances: tuple[Chance, ...] = ()

    @property
    def lipschitz_bound(self) -> float:
        """2 · `lipschitz` · `tau`: the paper's bound on the excess, which holds at any radius up to τ."""
        return math.inf if math.inf in (self.lipschitz, self.tau) else 2 * self.lipschitz * self.tau

    def __repr__(self) -> str:
        return wording.printed(self)

    def _repr_html_(self) -> str:
        facts = {"true expected cost, at most": self.risk_bound, "excess over rivals, at most": self.excess_risk}
        if self.mean_loss_if_real is not None:
            facts["true expected cost if the removed rows were real, at most"] = self.risk_bound_if_real
        return card("Certificate", facts | {"τ": self.tau}, repr(self))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a bound that does not exist."""
        return {
            name: _plain(getattr(self, name)) for name in (*(each.name for each in fields(self)), "lipschitz_bound")
        }


def summed(certificates: Sequence[Certificate], confidence: float) -> Certificate:
    """The certificate for the sum of several losses on the same rows. Their chances of failing add up too."""
    additive = ["excess_risk", "risk_bound", "risk_bound_if_real", "lipschitz", "fitted_lipschitz"]
    additive += ["mean_loss", "mean_loss_if_real", "unfiltered_loss"]
    columns = {name: [getattr(each, name) for each in certificates] for name in additive}
    sums: dict[str, Any] = {name: None if None in column else sum(column) for name, column in columns.items()}
    worst = max(certificates, key=lambda each: (math.isinf(each.risk_bound), math.isinf(each.excess_risk), each.tau))
    weakest = {
        name: max((each.basis[name] for each in certificates), key=["proved", "estimated", "unproved"].index)
        for name in BOUNDS
    }
    rivals = max((each.rivals for each in certificates), key=lambda words: words != wording.EVERY_RIVAL)
    sums["removed_looks_real"] = any(each.removed_looks_real for each in certificates)
    return replace(worst, **sums, basis=worst.basis | weakest, rivals=rivals, confidence=confidence)


def _plain(value: Any) -> Any:
    if isinstance(value, Removal):
        return value.to_dict()
    if isinstance(value, Chance):
        return asdict(value)
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return list(map(_plain, value)) if isinstance(value, tuple) else value
