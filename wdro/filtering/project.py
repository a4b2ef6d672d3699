"""The public filter."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from wdro import checks
from wdro.checks import Array, Mask
from wdro.distribution import Samples, as_samples
from wdro.distribution.passes import threads_for_table
from wdro.filtering import budget, spectral
from wdro.filtering.budget import ContaminationWarning
from wdro.filtering.filtered import Filtered
from wdro.filtering.screen import screen
from wdro.filtering.trial import trial

MAX_COLUMNS = 2000
PRINTED = MappingProxyType({"sigma": 50.0, "tolerance": 1e10, "tail_factor": 6.0, "randomized": True})


def w2project(
    samples: Any,
    contamination: float,
    perturbation: float = 0.0,
    *,
    scale: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
    targets: int = 0,
    labels: bool = False,
    sigma: float | None = None,
    tolerance: float = 1.0,
    tail_factor: float = 2.0,
    order: int = 1,
    directions: int | None = None,
    randomized: bool = False,
) -> Filtered:
    """Remove the outliers from a table.

    Parameters
    ----------
    samples : array, data frame, sparse matrix or Dask collection of shape (n, d)
        At most 2,000 columns.
    contamination : float in [0, 0.5)
        ε, an upper bound on the share of arbitrary rows. At 0, nothing is removed.
    perturbation : float
        ρ, the mean distance that the other rows were moved, in the data's units.
    scale : float, array of shape (d,) or (d, d), optional
        A bound on the clean rows' standard deviation, one for each column, or on their covariance. Rows are removed
        until it holds. Without it, the groups of rows that a gap separates from the others are removed.
    sample_weight : array of shape (n,), optional
        A weight of 3 counts as three equal rows.
    random_state : int or numpy.random.Generator, optional
        Seeds `randomized`. Nothing else is random.
    targets : int
        How many of the last columns are to be predicted linearly from the others. A remote row is then kept if the
        other rows predict it. Only without `scale`.
    labels : bool
        Whether the last column holds a class to be predicted, as a number. Only without `scale`.

    Other Parameters
    ----------------
    sigma, tolerance, tail_factor, order, directions, randomized
        The constants of the loop for a stated `scale`. It stops when tr(Σ − sigma² I)₊, in units of the scale and
        over the leading `directions`, is at most `tolerance` · (ε + ρ² ε^(1 − 2/`order`)). Each round removes rows
        from the farthest `tail_factor` · ε share: with a chance in proportion to their squared distance if
        `randomized`, else where that chance is over a half. `sigma` is 1 + √(d/n) by default.
        ``**wdro.filtering.PRINTED`` gives the constants of the paper's Algorithm 1.

    Returns
    -------
    Filtered

    Warns
    -----
    ContaminationWarning
        If more rows look like outliers than `contamination` allows.

    Examples
    --------
    >>> w2project([*range(30), 900], contamination=0.1)
    Filtered(kept 30 of 31 rows, contamination=0.1)
    """
    source = as_samples(samples, sample_weight)
    contamination = checks.number(contamination, "contamination", below=0.5)
    perturbation = checks.number(perturbation, "perturbation")
    if source.dim > MAX_COLUMNS:
        raise ValueError(f"the filter takes at most {MAX_COLUMNS:,} columns, not {source.dim:,}; select or reduce them")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if directions is not None and (not isinstance(directions, Integral) or directions < 1):
        raise ValueError(f"directions must be None or a positive whole number, not {directions!r}")
    if randomized and not source.in_memory:
        raise ValueError("randomized tosses a coin for each row on one machine; leave it out for a Dask collection")
    rule = spectral.Rule(
        None if sigma is None else checks.number(sigma, "sigma"),
        checks.number(tolerance, "tolerance"),
        checks.number(tail_factor, "tail_factor", minimum=1.0),
        order,
        directions,
        np.random.default_rng(random_state) if randomized else None,
    )
    if not isinstance(targets, Integral) or not 0 <= targets < source.dim - labels or (labels and targets):
        raise ValueError(f"targets={targets!r}, labels={labels}: give one of them, and leave a column to predict from")
    if scale is None:
        if rule != spectral.Rule():
            raise ValueError("sigma, tolerance, tail_factor, order, directions and randomized need a stated scale")
        with threads_for_table(len(source), source.dim):
            return _estimated(source, contamination, perturbation, int(targets) + labels, labels)
    if targets or labels:
        raise ValueError("targets and labels are for an estimated scale; a stated scale bounds all the columns")
    bound = _covariance_bound(scale, source)
    kept, scores, met = spectral.project(source, bound, contamination, perturbation, rule)
    if not met:
        message = f"after removing all that contamination={contamination:g} allows, the rows vary more than scale does"
        warnings.warn(f"{message}; raise scale or contamination", ContaminationWarning, stacklevel=2)
    return Filtered(source, kept, scores, contamination, perturbation, bound)


def _estimated(source: Samples, contamination: float, perturbation: float, targets: int, labels: bool) -> Filtered:
    scorer: Callable[[Array], Array] | None
    if targets and (scorer := trial(source.subsample, contamination, perturbation, targets, labels)):
        scores, uncut = source.map_rows(scorer), 0.0
    else:
        scorer, scores, uncut = screen(source.subsample, contamination, perturbation)
        scores = scores if source.in_memory else source.map_rows(scorer)

    def verdicts(scores: Array, weights: Array, classes: Array | None = None) -> Mask:
        outliers = scores > 1
        if classes is not None:
            outliers &= ~budget.class_survivors(scores, weights, classes)
        budget.warn_if_exceeded(float(weights @ outliers) / source.total + uncut, contamination, source.size)
        return budget.affordable(outliers, scores, weights, budget.allowance(contamination, source))

    removed = source.select(verdicts, scores, *([source.map_rows(lambda block: block[:, -1])] if labels else []))
    return Filtered(source, ~removed, scores, contamination, perturbation, scorer=scorer)


def _covariance_bound(scale: Any, samples: Samples) -> Array:
    bound, dim = checks.numbers(scale, "scale"), samples.dim
    if bound.ndim < 2:
        deviations = checks.per_column(bound, dim, "scale")
        if (deviations <= 0).any():
            place = samples.column_name(int(deviations.argmin()))
            raise ValueError(f"scale must be positive, but is {deviations.min():g} for {place}")
        return np.diag(deviations**2)
    if bound.shape != (dim, dim):
        raise ValueError(f"a scale matrix must have shape {(dim, dim)}, not {bound.shape}")
    deviations = np.sqrt(checks.covariance(bound, "a scale matrix").diagonal())
    if not deviations.all() or np.linalg.eigvalsh(bound / deviations / deviations[:, None])[0] <= 1e-14:
        raise ValueError("a scale matrix must be positive definite, but this one is singular")
    return bound
