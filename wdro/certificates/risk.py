"""Bound the true risk of one decision along its own slopes, where τ has to allow for those of every decision."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wdro.ambiguity.lipschitz import steepest_move
from wdro.ambiguity.metric import Metric
from wdro.certificates.error import Error, read
from wdro.certificates.tails import Tails, tail_mean
from wdro.certificates.terms import Spread, error_terms, hidden_part
from wdro.checks import Array, Rows
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import LINEAR, Huber

ROUNDING = 1e-15  # of a covariance; a residual's variance is a difference of its entries, and can vanish in it


def risk_bound(frozen: Loss, error: Error, law: tuple[Array, Array], confidence: float, tails: Tails | None) -> float:
    """Bound the true mean of a loss whose terms are Lipschitz or squared, given its law on the kept rows."""
    data, squares = error.data, [term for term in frozen.terms if is_square(term)]
    rows, share = data.distribution, hidden_part(data)
    if squares:
        frozen = replace(frozen, terms=tuple(term for term in frozen.terms if not is_square(term)))
        law = rows.law(frozen.on_samples)
    losses, probabilities = law
    terms, mean = error_terms(data, _spread(frozen, error), confidence, tails), float(probabilities @ losses)
    if data.stated_covariance is not None and share:  # at worst, the bad rows are the cheapest ones
        terms["hidden_outliers"] = tail_mean(losses - mean, probabilities, 1 - share)
    return mean + sum(terms.values()) + sum(_mean_square(term, error, confidence, tails) for term in squares)


def is_square(term: Term) -> bool:
    return isinstance(term.outer, Huber) and not term.outer.is_lipschitz


def lipschitz_constant(frozen: Loss, metric: Metric) -> float:
    """Where the steepest sum of the terms is out of reach, the sum of the steepest bounds it."""
    try:
        return steepest_move(frozen, metric)[0]
    except UnsupportedError:
        return sum(steepest_move(Loss((term,), frozen.dim), metric)[0] for term in frozen.terms)


def _mean_square(term: Term, error: Error, confidence: float, tails: Tails | None) -> float:
    """E e² is the variance of e, which the stated scale bounds, plus the square of its mean."""
    assert isinstance(term.outer, Huber)
    rows = error.data.distribution
    spread = _spread(Loss((replace(term, outer=LINEAR),), rows.dim), error)
    mean = abs(term.features(rows.mean[None]).item()) + sum(error_terms(error.data, spread, confidence, tails).values())
    return term.outer.weight / 2 * (max(spread.clean, spread.kept) ** 2 + mean**2)


def _spread(frozen: Loss, error: Error) -> Spread:
    data, slopes = error.data, [_slope(term, error) for term in frozen.terms]

    def deviation(covariance: Array) -> float:
        return sum(_deviation(term, *slope, covariance) for term, slope in zip(frozen.terms, slopes, strict=True))

    in_data_units = Metric(2, np.append(np.ones(frozen.dim - 1), np.inf if frozen.labelled else 1.0))
    moved = data.perturbation and data.perturbation * lipschitz_constant(frozen, in_data_units)
    clean, choices = error.moments.clean(deviation), 0 if frozen.is_separable else len(read(frozen))
    return Spread(deviation(error.moments.kept), clean, moved, math.sqrt(choices) * clean)


def _slope(term: Term, error: Error) -> tuple[Array, Rows]:
    """A term's slope on the rows as `Moments` takes them, and the columns that it reads."""
    slope, mean = evaluate(term.slope, {}), error.data.distribution.mean
    if not error.labelled:
        return slope, term.columns
    whole = np.zeros((len(slope), len(mean)))
    whole[:, term.columns] = slope
    whole[:, -1] += whole[:, :-1] @ mean[:-1]
    return whole, np.arange(len(mean))


def _deviation(term: Term, slope: Array, columns: Rows, covariance: Array) -> float:
    """Bound a term's deviation: its Lipschitz constant in its k whitened features, times √k."""
    covariance, pieces = covariance[np.ix_(columns, columns)], term.outer.asymptotes
    features = slope @ covariance @ slope.T
    rounding = ROUNDING * (np.abs(slope) @ np.sqrt(covariance.diagonal())) ** 2
    rank, features = _rank(features), features + np.diag(rounding)
    if pieces is None:
        return term.outer.steepness(1.0) * math.sqrt(max(features.trace(), 0))
    return math.sqrt(rank * ((pieces @ features) * pieces).sum(axis=1).max(initial=0))


def _rank(covariance: Array) -> int:
    if len(covariance) == 1:
        return 1
    deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    return max(1, int(np.linalg.matrix_rank(covariance / deviations / deviations[:, None], 1e-13, hermitian=True)))
