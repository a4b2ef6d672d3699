"""The second moments that every bound starts from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.certificates.observations import kept_observations, observations
from wdro.checks import Array
from wdro.filtering import Filtered
from wdro.filtering.bounds import mean_error, top_variance
from wdro.losses import Loss


@dataclass(frozen=True, eq=False)
class Moments:
    """The covariance of the kept rows, and one or two matrices that each bound that of the clean data.

    A labelled loss reads y·(x − m, 1), where m is the kept rows' mean. Its matrices are the second moments of
    (x − m, 1), which bound that covariance whatever the labels are.
    """

    kept: Array
    bounds: tuple[Array, ...]
    observations: float  # what all the rows are worth, removed ones too

    @staticmethod
    def of(data: Filtered, loss: Loss) -> Moments:
        kept, stated = data.distribution.covariance, data.stated_covariance
        if not np.isfinite(kept).all():
            raise ValueError("the rows' variance overflows, so nothing can be certified; filter them with w2project")
        count = observations(data.source)
        if stated is not None or loss.has_constant_slopes or loss.is_separable:
            bounds: tuple[Array, ...] = (data.clean_covariance,)
        else:
            bounds = _out_of_sample(data.clean_covariance, kept_observations(count, data))
        if not loss.labelled:
            return Moments(kept, bounds, count)
        doubt = 0.0 if stated is None else min(mean_error(data, data.hidden_share), 1e50)
        return Moments(_with_label(kept, 0.0), tuple(_with_label(bound, doubt) for bound in bounds), count)

    def clean(self, size: Callable[[Array], float]) -> float:
        """The best bound on some measure of the clean covariance that grows with it."""
        return min(map(size, self.bounds))


def _out_of_sample(covariance: Array, size: float) -> tuple[Array, ...]:
    """Allow for a fit's choice of a direction in which the rows vary less than the population does.

    A fit to d columns leaves n − d degrees of freedom, and its variance on new rows is larger by n / (n − d).
    As d nears n, only the columns' own variances still tell.
    """
    varying = np.flatnonzero(covariance.diagonal())
    deviations = np.sqrt(covariance.diagonal()[varying])
    widest = top_variance(covariance[np.ix_(varying, varying)] / deviations / deviations[:, None], 1)
    by_column, freedom = np.diag(widest * covariance.diagonal()), size - len(varying)
    if freedom < 1:
        return (by_column,)
    shrinkage = special.chdtri(freedom, 0.95) / special.chdtri(size, 0.95) * freedom / size
    return by_column, covariance / shrinkage


def _with_label(covariance: Array, doubt: float) -> Array:
    """Bound the second moments of (x − m, 1), where m is within `doubt` deviations of the mean of x."""
    moments = np.pad((1 + doubt + doubt**2) * covariance[:-1, :-1], (0, 1))
    moments[-1, -1] = 1 + doubt
    return moments
