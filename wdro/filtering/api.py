"""The public filter."""

from __future__ import annotations

import warnings
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from wdro import checks
from wdro.checks import Array, Mask
from wdro.distribution import Samples, as_samples
from wdro.distribution.labels import arranged_square
from wdro.distribution.passes import threads_for_table
from wdro.filtering import budget, spectral
from wdro.filtering.budget import ContaminationWarning
from wdro.filtering.estimated_scale import Filter, Verdicts
from wdro.filtering.removal import Removal
from wdro.filtering.result import Filtered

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
    keep: Any = None,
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
        At most 2,000 columns. With a `DatetimeIndex`, a far group that recurs in the calendar is kept.
    contamination : float in [0, 0.5)
        ε, an upper bound on the share of arbitrary rows. At 0, nothing is removed.
    perturbation : float
        ρ, the mean distance that the other rows were moved, in the data's units.
    scale : float, array of shape (d,) or (d, d), optional
        A bound on the clean rows' standard deviation, one for each column, or on their covariance. Rows are removed
        until it holds. Without it, a group of rows is removed if a gap separates it from the others and the rest of
        its rows does not explain it. A series, a dict or a frame is matched to the columns by name.
    sample_weight : array of shape (n,), optional
        A weight of 3 counts as three equal rows. Like `keep`, a series is matched to a frame's rows by label.
    random_state : int or numpy.random.Generator, optional
        Seeds `randomized`. Nothing else is random.
    targets : int
        How many of the last columns are to be predicted linearly from the others. A remote row is then kept if the
        other rows predict it. Only without `scale`.
    labels : bool
        Whether the last column holds a class to be predicted, as a number. Only without `scale`.
    keep : boolean array of shape (n,), optional
        The rows that you vouch for. They are never removed, and do not count against `contamination`.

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
        If more rows look like errors than `contamination` allows.

    Examples
    --------
    >>> w2project([*range(30), 900], contamination=0.1)
    Filtered(kept 30 of 31 rows, contamination=0.1)
    Removed 1 of 31 rows (3.2%).
    Share of the total removed: column 0 67%.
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
    vouched = None if keep is None else source.checked_mask(keep, "keep")
    doubted = source.every_row() if vouched is None else ~vouched
    bound, scorer = None, None
    if scale is None:
        if rule != spectral.Rule():
            raise ValueError("sigma, tolerance, tail_factor, order, directions and randomized need a stated scale")
        share = 0.0 if vouched is None else float((source.weights * vouched).sum()) / source.total
        with threads_for_table(len(source), source.dim):
            verdicts = Filter(contamination, perturbation, int(targets), bool(labels), share).judge(source)
        removed = _removed(source, verdicts, doubted, contamination, labels)
        scores, scorer = verdicts.scores, verdicts.scorer
    elif targets or labels:
        raise ValueError("targets and labels are for an estimated scale; a stated scale bounds all the columns")
    else:
        bound = covariance_bound(scale, source)
        removed, scores, met = spectral.project(source, bound, contamination, perturbation, rule, vouched)
        if not met:
            allow = f"contamination={contamination:g} " + ("allows" if vouched is None else "and keep allow")
            message = f"after removing all that {allow}, the rows vary more than scale does"
            advice = "raise scale or contamination, the latter only if the far rows are errors"
            warnings.warn(f"{message}; {advice}", ContaminationWarning, stacklevel=2)
    kept = source.every_row() if removed is None else ~removed
    removal = None if removed is None else Removal.of(source, kept, int(targets), labels)
    return Filtered(source, kept, scores, contamination, perturbation, bound, scorer, vouched, removal)


def _removed(source: Samples, verdicts: Verdicts, doubted: Mask, contamination: float, labels: bool) -> Mask | None:
    """The outliers that nobody vouches for, as far as the contamination allows, and never a whole class."""

    def choose(scores: Array, weights: Array, classes: Array | None = None) -> Mask:
        outliers = scores > 1
        if classes is not None:
            outliers &= ~budget.class_survivors(scores, weights, classes)
        budget.warn_if_exceeded(float(weights @ (outliers | (scores == 1))) / source.total, contamination, source.size)
        return budget.affordable(outliers, scores, weights, budget.allowance(contamination, source))

    # A group that is too large to remove gets the score 1 here, so that one pass serves the choice and the warning.
    scores = np.maximum(verdicts.scores, verdicts.outlying) * doubted
    return source.select(choose, scores, *([source.map_rows(lambda block: block[:, -1])] if labels else []))


def covariance_bound(scale: Any, samples: Samples) -> Array:
    """A stated scale as a bound on the covariance, in the order of the columns."""
    bound, dim = checks.numbers(arranged_square(scale, samples.columns, "scale"), "scale"), samples.dim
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
