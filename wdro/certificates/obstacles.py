"""The samples that can support no bound, and what to say of them."""

from __future__ import annotations

import math

import numpy as np

from wdro.certificates.evidence import Evidence
from wdro.checks import Array, Mask
from wdro.losses import Loss
from wdro.losses.expressions import evaluate, generic_values
from wdro.losses.loss import Term

EXACT_FIT = 1e-7  # A residual this small beside its parts is a solver's rounding.
ADVICE = "Give more rows, or state a scale to w2project."


def varying(covariance: Array, mean: Array) -> Mask:
    """The columns whose variance is more than the rounding of their mean."""
    return np.asarray(covariance.diagonal() > (1e-14 * mean) ** 2)


def too_little(loss: Loss, frozen: Loss, evidence: Evidence, tau: float) -> str | None:
    """Why the kept rows support no bound, if they do not."""
    data = evidence.error.data
    if math.isinf(tau):
        return "The filter removed so many rows that none of the rest is sure to be a good one."
    if data.stated_covariance is not None:
        return None
    if evidence.error.size < 2:
        return f"One row does not show how much the data varies. {ADVICE}"
    if loss.labelled:
        return None
    pairs = zip(loss.terms, frozen.terms, strict=True)
    causes = [_stillness(term, held, evidence) for term, held in pairs if evaluate(held.slope, {}).any()]
    # A stated perturbation can be why one column among others looks constant, and the bounds pay for it.
    if any(causes) and (all(causes) or not data.perturbation):
        return f"{next(filter(None, causes))}, so they do not show how far a new row can be from them. {ADVICE}"
    return None


def _stillness(term: Term, frozen: Term, evidence: Evidence) -> str | None:
    """Say so if the kept rows show no variation in what a term reads."""
    rows, slope = evidence.error.data.distribution, evaluate(frozen.slope, {})
    moves = varying(rows.covariance, rows.mean)[term.columns]
    fixed = ((evaluate(term.slope, generic_values([term.slope])) == slope) & (slope != 0)).any(axis=0)
    outcomes = fixed if fixed.any() else slope.any(axis=0)  # such as the target of a regression
    if not moves[outcomes].any():
        return f"The kept rows all have one value in {rows.column_name(int(term.columns[outcomes][0]))}"
    if len(term.columns) == 1 or evidence.error.size <= 2 * len(term.columns):  # Overfitting has its own allowance.
        return None
    block = evidence.kept.rows[:, term.columns]
    block = block - block[len(block) // 2]
    parts = np.median(np.abs(block) @ np.abs(slope).T, axis=0)
    is_exact = (np.abs(block @ slope.T).max(axis=0) <= EXACT_FIT * parts).all() and parts.any()
    return "The decision has the same cost on every kept row" if is_exact else None
