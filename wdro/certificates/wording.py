"""A certificate in words."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING

from wdro.certificates.observations import observations
from wdro.certificates.tails import Tails
from wdro.filtering import Filtered

if TYPE_CHECKING:
    from wdro.certificates.certificate import Certificate, Chance

EVERY_RIVAL = "the best possible decision"


def assumptions(data: Filtered, tails: Tails | None) -> tuple[str, ...]:
    """What the user has stated of the data, or what is taken for granted."""
    source, size = data.source, observations(data.source)
    is_weighted = not size == source.total == len(source)
    moved = f"off by at most {data.perturbation:g} on average" if data.perturbation else "exact"
    share = f"{100 * data.contamination:g}%"
    bad = f"bad rows hold at most {share} of the weight" if is_weighted else f"at most {share} of the rows are bad"
    bad = f"{bad}, and the others are {moved}" if data.contamination else f"no row is bad, and the rows are {moved}"
    if data.is_refuted:
        bad += f" (THE DATA SAYS OTHERWISE: {100 * data.foreign_share:.3g}% lie too far out for the stated scale)"
    spread = "the stated scale" if data.stated_covariance is not None else "the kept rows suggest"
    return (
        bad,
        f"the clean data varies no more than {spread}" + (f", and is {tails}" if tails else ""),
        "the clean rows are independent draws from what the decision will face"
        + f", and with their weights are worth {size:,.0f} observations" * is_weighted,
    )


def statements(certificate: Certificate) -> list[str]:
    """What is certified, one statement for each bound. Without a bound on the risk, the first says why."""
    c, chances = certificate, [_chance(chance, certificate.confidence) for chance in certificate.chances]
    if math.isinf(c.risk_bound):
        return [" ".join(["No guarantee.", *c.assumptions]), *chances]
    opening = "The" if c.mean_loss_if_real is None else "If the removed rows were errors, the"
    risk = (
        f"{opening} true average cost is at most {figure(c.risk_bound)}; on the kept rows it is {figure(c.mean_loss)}"
        f"{_percent(c.risk_bound - c.mean_loss, c.mean_loss, ' (+{} at worst)')}."
    )
    share = _percent(c.excess_risk, c.mean_loss, " ({} of the cost)")
    excess = f"It costs at most {figure(c.excess_risk)}{share} more than {c.rivals}."
    as_errors = [risk, c.assumptions[0] if math.isinf(c.excess_risk) else excess, *chances]
    return [*_if_real(c), *as_errors] if c.removed_looks_real else [*as_errors, *_if_real(c)]


def conditions(certificate: Certificate) -> tuple[str, ...]:
    """What the statements rest on."""
    return certificate.assumptions[math.isinf(certificate.excess_risk) :]


def printed(certificate: Certificate) -> str:
    c, lines = certificate, statements(certificate)
    removal = [] if c.removal is None else [str(c.removal)]
    if math.isinf(c.risk_bound):
        return "\n".join([*map(_wrapped, lines), *removal])
    grounds = [f"This holds with about {100 * c.confidence:g}% confidence, provided that:"]
    grounds += [*(f"  - {condition}" for condition in conditions(c)), *footing(c)]
    return "\n".join([*map(_wrapped, lines), *removal, *map(_wrapped, grounds)])


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def _if_real(c: Certificate) -> list[str]:
    if c.mean_loss_if_real is None:
        return []
    bound = f"is at most {figure(c.risk_bound_if_real)}" if c.risk_bound_if_real < math.inf else "has no bound"
    opening = "If they were real, it"
    if c.removed_looks_real:
        opening = "The removed rows look like a real tail. If they were real, the true average cost"
    words = f"{opening} {bound}; on all the rows it is {figure(c.mean_loss_if_real)}"
    if c.unfiltered_loss is not None:
        words += f", against {figure(c.unfiltered_loss)} with no filter"
        gap = c.mean_loss_if_real - c.unfiltered_loss
        words += _percent(abs(gap), c.unfiltered_loss, " ({} more)" if gap >= 0 else " ({} less)")
    return [f"{words}."]


def _chance(chance: Chance, confidence: float) -> str:
    return (
        f"With {100 * confidence:g}% confidence of its own, the chance constraint that allows {100 * chance.risk:g}% "
        f"fails with a probability of at most {chance.failure_bound:.1%} ({chance.basis})."
    )


def footing(c: Certificate) -> list[str]:
    """Sentences on which of the bounds are proved."""
    risk, excess, paper = (c.basis.get(name, "estimated") for name in ("risk_bound", "excess_risk", "lipschitz_bound"))
    words = f"The cost bound is {risk}"
    if risk == "proved" and c.mean_loss_if_real is not None:
        words += " (for real rows, estimated)"
    words += "." if math.isinf(c.excess_risk) else f", and the excess bound is {excess}."
    if math.isinf(c.lipschitz_bound):
        return [words]
    verdict = "is not proved here" if paper == "unproved" else "holds too"
    return [words, f"The Lipschitz bound on the excess, 2Lτ = {figure(c.lipschitz_bound)}, {verdict}."]


def _percent(part: float, whole: float, form: str) -> str:
    """A share of a cost in some words, or nothing where the cost is too near zero for a share to mean anything."""
    if not 0 <= part < 100 * abs(whole):
        return ""
    percent = 100 * part / abs(whole)
    return form.format(f"{percent:,.0f}%" if percent >= 9.95 else f"{percent:.1f}%")


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent=" " * (2 + len(line) - len(line.lstrip())))
