"""Bound the true risk of one decision along its own slopes, where τ has to allow for those of every decision."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wdro.ambiguity.lipschitz import steepest_move
from wdro.ambiguity.metric import Metric
from wdro.certificates.error import Error, read
from wdro.certificates.evidence import covariance_of, square_root
from wdro.certificates.tails import Tails, tail_mean
from wdro.certificates.terms import Spread, hidden_part
from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import LINEAR, Huber


def risk_bound(frozen: Loss, error: Error, law: tuple[Array, Array], confidence: float, tails: Tails | None) -> float:
    """Bound the true mean of a loss whose terms are Lipschitz or squared, given its law on the kept rows."""
    data, squares = error.data, [term for term in frozen.terms if is_square(term)]
    rows, share = data.distribution, hidden_part(data)
    if squares:
        frozen = replace(frozen, terms=tuple(term for term in frozen.terms if not is_square(term)))
        law = rows.law(frozen.on_samples)
    losses, probabilities = law
    terms, mean = error.steps(spread_of(frozen, error), confidence, tails), float(probabilities @ losses)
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


def mean_move(frozen: Loss, perturbation: float) -> float:
    """The most that moves of this mean length can change the mean loss."""
    in_data_units = Metric(2, np.append(np.ones(frozen.dim - 1), np.inf if frozen.labelled else 1.0))
    return perturbation and perturbation * lipschitz_constant(frozen, in_data_units)


def _mean_square(term: Term, error: Error, confidence: float, tails: Tails | None) -> float:
    """E e² is the variance of e, which the stated scale bounds, plus the square of its mean."""
    assert isinstance(term.outer, Huber)
    rows = error.data.distribution
    spread = spread_of(Loss((replace(term, outer=LINEAR),), rows.dim), error)
    mean = abs(term.features(rows.mean[None]).item()) + sum(error.steps(spread, confidence, tails).values())
    return term.outer.weight / 2 * (max(spread.clean, spread.kept) ** 2 + mean**2)


def spread_of(frozen: Loss, error: Error) -> Spread:
    slopes = [error.centred(evaluate(t.slope, {}), evaluate(t.offset, {}), t.columns)[::2] for t in frozen.terms]

    def deviation(covariance: Array) -> float:
        features = (covariance_of(slope, columns, covariance) for slope, columns in slopes)
        return sum(map(_deviation, frozen.terms, features))

    moved = mean_move(frozen, error.data.perturbation)
    clean, choices = error.moments.clean(deviation), 0 if frozen.is_separable else len(read(frozen))
    return Spread(deviation(error.moments.kept), clean, moved, math.sqrt(choices) * clean, math.sqrt(choices) * clean)


def _deviation(term: Term, features: Array) -> float:
    """Bound a term's deviation, given its k features' covariance: its Lipschitz constant in whitened ones, times √k."""
    if (pieces := term.outer.asymptotes) is None:
        return term.outer.steepness(1.0) * math.sqrt(max(features.trace(), 0))
    rank = square_root(features).shape[1] if len(features) > 1 else 1
    return math.sqrt(rank * ((pieces @ features) * pieces).sum(axis=1).max(initial=0))
