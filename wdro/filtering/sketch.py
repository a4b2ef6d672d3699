"""A small stand-in for a table, free of its units and of the order of its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples

ROWS = 3000
ROWS_PER_COLUMN = 10
FARTHEST = 1e60  # standardised cells are clipped here, so that their squares stay finite


@dataclass(frozen=True)
class Units:
    """A robust centre and scale for each column, and its grain: the part of that scale that is due to ties."""

    centre: Array
    scale: Array
    grain: Array
    measured: Mask

    def standardise(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            standard = rows - self.centre
            standard /= self.scale
        return np.asarray(np.clip(standard, -FARTHEST, FARTHEST, out=standard))


@dataclass(frozen=True)
class Sketch:
    """Distinct standardised rows, weighted so that a typical one counts once."""

    rows: Array
    weights: Array
    units: Units


def sketch(samples: Samples) -> Sketch:
    """Take all the rows of a small table, and rows evenly spaced from the centre outwards of a large one."""
    key = _remoteness(samples)
    order = np.argsort(key)
    order = order[samples.weights[order] > 0]
    weights = samples.weights[order]
    size = max(ROWS, ROWS_PER_COLUMN * samples.dim)
    if np.count_nonzero(np.diff(key[order])) >= size or len(order) > 20 * size:
        order, weights = order[evenly_spaced(weights, size)], np.ones(size)
    rows = samples.dense(order)
    starts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    rows, weights = rows[starts], np.add.reduceat(weights, starts)
    weights /= np.quantile(weights, 0.25)
    units = _units(rows, weights)
    return Sketch(units.standardise(rows), weights, units)


def evenly_spaced(weights: Array, count: int) -> Array:
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(count) + 0.4142) * total[-1] / count)


def quantile(lists: Array, weights: Array, level: float) -> Array:
    """The weighted quantile of each row of `lists`, midway between two values where both qualify."""
    if (weights == weights[0]).all():
        ordered, total = np.sort(lists, axis=-1), np.broadcast_to(np.arange(1.0, len(weights) + 1), lists.shape)
    else:
        order = np.argsort(lists, axis=-1)
        ordered, total = np.take_along_axis(lists, order, -1), np.cumsum(weights[order], axis=-1)
    low, high = (
        np.take_along_axis(ordered, (total[..., :-1] < level * slack * total[..., -1:]).sum(-1, keepdims=True), -1)
        for slack in (1 - 1e-10, 1 + 1e-10)
    )
    return np.asarray(low / 2 + high / 2)[..., 0]


def _remoteness(samples: Samples) -> Array:
    mean = samples.mean
    spread = sum(samples.probabilities[rows] @ np.abs(block - mean) for rows, block in samples.blocks())
    spread = np.where(spread > 1e-13 * np.abs(mean), spread, np.inf)
    return np.concatenate([(np.abs(block - mean) / spread).sum(axis=1) for _, block in samples.blocks()])


def _units(rows: Array, weights: Array) -> Units:
    columns = np.ascontiguousarray(rows.T)
    centre = quantile(columns, weights, 0.5)
    scale, grain, measured = np.full(len(centre), np.inf), np.ones(len(centre)), np.zeros(len(centre), bool)
    for j, column in enumerate(columns):
        distance = np.abs(column - centre[j])
        apart = distance > 0
        if apart.any():
            tied = weights[~apart].sum() / weights.sum()
            distinct = np.unique(distance[apart])
            step = min(quantile(distance[apart], weights[apart], tied / 2), distinct[int(tied / 2 * len(distinct))])
            measured[j] = ((column > column.min()) & (column < column.max())).any()
            step = step if measured[j] else np.ptp(column)
            scale[j] = max(1.4826 * quantile(distance, weights, 0.5), step)
            grain[j] = 0.5 * step / scale[j]
    return Units(centre, scale, grain, measured)
