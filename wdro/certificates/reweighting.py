"""The largest mean of some values, once the lowest are dropped as bad and the rest are reweighted by chance."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wdro.checks import Array


class Reweighted(NamedTuple):
    """The largest mean. It weights each value from `least` up in proportion to its excess over `level`."""

    mean: Array
    level: Array
    least: Array

    def weights(self, values: Array) -> Array:
        weights = (values - self.level[..., None]) * (values >= self.least[..., None])
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def largest_mean(values: Array, dropped: float, radius: float) -> Reweighted:
    """Drop a share of the values, along the last axis, and give the rest weights of mean 1 and deviation `radius`.

    That is mean + radius · deviation, unless it would make a weight negative. The lowest values then get none.
    """
    count = max(1, values.shape[-1] - math.ceil(dropped * values.shape[-1] - 1e-6))
    ranked = np.sort(values, axis=-1)[..., : -count - 1 : -1]
    top = ranked[..., :1]
    ranked = ranked - top
    fewest = min(count, math.floor(count / (1 + radius**2)) + 1)
    sizes, sure, doubtful = np.arange(fewest, count + 1), ranked[..., : fewest - 1], ranked[..., fewest - 1 :]
    means = (sure.sum(axis=-1, keepdims=True) + np.cumsum(doubtful, axis=-1)) / sizes
    squares = (np.vecdot(sure, sure)[..., None] + np.cumsum(doubtful**2, axis=-1)) / sizes
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    radii = np.sqrt(np.maximum((1 + radius**2) * sizes / count - 1, 1e-18))
    levels = means - deviations / radii
    last = np.maximum(np.logical_and.accumulate(levels <= doubtful, axis=-1).sum(axis=-1, keepdims=True) - 1, 0)
    mean, level, least = (
        (np.take_along_axis(part, last, -1) + top)[..., 0] for part in (means + radii * deviations, levels, doubtful)
    )
    return Reweighted(mean, level - 1e-12 * (1 + np.abs(level)), least - 1e-12 * (1 + np.abs(least)))
