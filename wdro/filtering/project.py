"""The public filter."""

from __future__ import annotations

import warnings
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from wdro import checks
from wdro.checks import Array
from wdro.distribution import Samples, as_samples
from wdro.filtering import spectral
from wdro.filtering.filtered import Filtered
from wdro.filtering.screen import screen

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
    sigma: float | None = None,
    tolerance: float = 1.0,
    tail_factor: float = 2.0,
    order: int = 1,
    directions: int | None = None,
    randomized: bool = False,
) -> Filtered:
    """Remove the outliers from a table."""
    source = as_samples(samples, sample_weight)
    contamination = checks.number(contamination, "contamination", below=0.5)
    perturbation = checks.number(perturbation, "perturbation")
    if source.dim > MAX_COLUMNS:
        raise ValueError(f"the filter takes at most {MAX_COLUMNS:,} columns, not {source.dim:,}; select or reduce them")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if directions is not None and (not isinstance(directions, Integral) or directions < 1):
        raise ValueError(f"directions must be None or a positive whole number, not {directions!r}")
    rule = spectral.Rule(
        None if sigma is None else checks.number(sigma, "sigma"),
        checks.number(tolerance, "tolerance"),
        checks.number(tail_factor, "tail_factor", minimum=1.0),
        order,
        directions,
        np.random.default_rng(random_state) if randomized else None,
    )
    if scale is None:
        kept, scores = screen(source, contamination)
        return Filtered(source, kept, scores, contamination, perturbation)
    bound = _covariance_bound(scale, source)
    kept, scores, met = spectral.project(source, bound, contamination, perturbation, rule)
    if not met:
        warnings.warn("the kept rows still vary more than `scale` allows: raise scale or contamination", stacklevel=2)
    return Filtered(source, kept, scores, contamination, perturbation, bound)


def _covariance_bound(scale: Any, samples: Samples) -> Array:
    bound, dim = checks.numbers(scale, "scale"), samples.dim
    if bound.ndim < 2:
        deviations = checks.per_column(bound, dim, "scale")
        if (deviations <= 0).any():
            raise ValueError(
                f"scale must be positive, but is {deviations.min():g} for {samples.column_name(int(deviations.argmin()))}"
            )
        return np.diag(deviations**2)
    if bound.shape != (dim, dim):
        raise ValueError(f"a scale matrix must have shape {(dim, dim)}, not {bound.shape}")
    deviations = np.sqrt(np.where(np.diag(bound) > 0, np.diag(bound), 1.0))
    correlation = bound / deviations / deviations[:, None]
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] <= 1e-14:
        raise ValueError("a scale matrix must be a covariance: symmetric and positive definite")
    return bound
