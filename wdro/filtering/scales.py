"""Put the columns on a common scale, so that no verdict depends on their units or offsets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro.checks import Array, Mask

MAD = float(special.ndtri(0.75))  # A Gaussian's median absolute deviation, in standard deviations.
FARTHEST = 1e60  # Standardised cells are clipped here, so that their squares stay finite.
WIDEST = 1e150  # The square of a larger distance is no float.
FINEST_STEP = 0.02  # No column is resolved more finely than this share of its scale.


@dataclass(frozen=True)
class Scales:
    """Each column's median and robust standard deviation. That of a constant column is infinite.

    `step` is the standardised distance that rounding or the stated perturbation explains. `measured` marks the
    columns with more than two values. The others are codes, in which no value is an outlier.
    """

    centre: Array
    scale: Array
    step: Array
    measured: Mask

    @staticmethod
    def of(rows: Array, perturbation: float, labels: bool = False) -> Scales:
        ordered, (count, dim) = np.sort(rows.T), rows.shape
        centre = median_of_sorted(ordered)
        with np.errstate(over="ignore"):
            distances = np.sort(np.minimum(np.abs(ordered - centre[:, None]), np.finfo(float).max))
            # The more rows are tied with the median, the coarser the column. With a share t of them tied, its step
            # is the t/2 quantile of the other rows' distances, so that a zero-inflated column has no gap at zero.
            ties = np.count_nonzero(distances == 0, axis=1)
            place = np.minimum(ties + ties * (count - ties) // (2 * count), count - 1)
            # Errors may outnumber the other untied rows. If they lie a hundred times as far out, they set no step.
            step = distances[np.arange(dim), place]
            nearer = distances[np.arange(dim), np.minimum(ties + (place - ties) // 3, count - 1)]
            step = np.where(step / 100 > nearer, nearer, step)
            step[step > WIDEST] = 1
            scale = np.maximum(median_of_sorted(distances) / MAD, step)
        measured = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1) > 1
        measured[-1] &= not labels
        scale[scale == 0] = np.inf
        return Scales(centre, scale, np.clip(np.hypot(step, 2 * perturbation) / scale, FINEST_STEP, FARTHEST), measured)

    def standardise(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            standard = rows - self.centre
            standard /= self.scale
        return np.asarray(np.clip(standard, -FARTHEST, FARTHEST, out=standard))


def median_of_sorted(lists: Array) -> Array:
    count = lists.shape[-1]
    return np.asarray(lists[..., (count - 1) // 2] / 2 + lists[..., count // 2] / 2)


def order_statistic(values: Array, level: float) -> Array:
    """The quantile along the last axis, without interpolation. It is far quicker than numpy's on short lists."""
    return np.asarray(np.sort(values)[..., min(int(level * values.shape[-1]), values.shape[-1] - 1)])
