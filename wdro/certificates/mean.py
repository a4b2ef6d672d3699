"""The mean of dirty data, with a bound on its error."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro import checks
from wdro.ambiguity import WassersteinBall
from wdro.certificates.error import Error
from wdro.certificates.obstacles import varying
from wdro.certificates.tails import Tails
from wdro.certificates.wording import assumptions
from wdro.filtering import Filtered, w2project
from wdro.filtering.removal import with_removal
from wdro.losses import linear


@dataclass(frozen=True, eq=False, repr=False)
class RobustMean:
    """An estimate of the clean population's mean.

    Attributes
    ----------
    value : array of shape (d,), or a series for a data frame
    error : float
        A bound on the Euclidean distance to the true mean, in data units.
    assumptions : tuple of str
        What the bound rests on, as in a `Certificate`.
    filtered : Filtered
        Its `distribution` is the matching estimate of the whole distribution.
    """

    value: Any
    error: float
    assumptions: tuple[str, ...]
    filtered: Filtered

    def __repr__(self) -> str:
        return with_removal(f"RobustMean(value={self.value!r}, error={self.error!r})", self.filtered.removal)


def robust_mean(
    samples: Any,
    contamination: float,
    perturbation: float = 0.0,
    *,
    confidence: float = 0.95,
    tails: str | float | None = None,
    **options: Any,
) -> RobustMean:
    """Filter the rows, and take the mean of those that are kept.

    Parameters
    ----------
    samples, contamination, perturbation, **options
        As in `w2project`, with `scale`, `sample_weight`, `keep` and `random_state` among the options.
    confidence, tails
        As in `Result.certificate`.

    Examples
    --------
    >>> rows = np.append(np.linspace(9, 11, 95), [1e6] * 5)
    >>> robust_mean(rows, contamination=0.1).value.round(6)
    array([10.])
    """
    confidence = checks.share(confidence, "confidence")
    data = w2project(samples, contamination, perturbation, **options)
    rows, stated = data.distribution, Tails.read(tails, data)
    error = sum(Error.measure(linear(np.ones(rows.dim)), WassersteinBall(data)).terms(confidence, stated).values())
    if data.stated_covariance is None and not varying(rows.covariance, rows.mean).any():
        error = math.inf
    value = rows.mean.copy() if rows.columns is None else _series(rows.mean, rows.columns)
    return RobustMean(value, error, assumptions(data, stated), data)


def _series(values: Any, columns: Any) -> Any:
    import pandas as pd

    return pd.Series(values, index=columns, copy=True)
