"""A small sample of equally weighted rows that stands for a table, whatever its units and the order of its rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.distribution.grid import row_hashes
from wdro.distribution.ranks import evenly_spaced

MOST_ROWS = 3000
ROWS_PER_COLUMN = 4  # A wide table gets this many rows for each column, so that a fit is determined.
FEWEST_ROWS = 100  # A table of a few distinct rows, each repeated often, still gets this many.


class Sketch(NamedTuple):
    """The rows, and whether every distinct row of the table is among them."""

    rows: Array
    is_whole: bool


def sketch(samples: Samples) -> Sketch:
    """Take a systematic sample of the rows, ordered from the centre outwards, with chances in proportion to weight.

    Copies of a row are no independent evidence, so the sample is only as large as lets a typical row count once.
    """
    most, remoteness = max(MOST_ROWS, ROWS_PER_COLUMN * samples.dim), _remoteness(samples)
    order = np.argsort(remoteness)
    weights = samples.weights[order]
    order, weights = order[weights > 0], weights[weights > 0]
    if is_short := int(np.count_nonzero(np.diff(remoteness[order]))) < most:
        order, weights = _merged(samples, order, weights)
        is_short = len(order) <= most
    if not is_short:
        order, weights = _merged(samples, order[evenly_spaced(weights, most)], np.ones(most))
    count = max(weights.sum() / typical_weight(weights), min(samples.size, FEWEST_ROWS))
    drawn = evenly_spaced(weights, min(round(count), most))
    return Sketch(samples.dense(order[drawn]), is_short and len(np.unique(drawn)) == len(order))


def typical_weight(weights: Array) -> float:
    """The weight that counts as one observation: the lower quartile of those of the distinct rows."""
    return float(np.sort(weights)[len(weights) // 4])


def _remoteness(samples: Samples) -> Array:
    mean = samples.mean

    def deviations(block: Array) -> Array:
        centred = block - mean
        return np.abs(centred, out=centred)

    with np.errstate(over="ignore", invalid="ignore"):
        spread = samples.average(deviations)
        price = 1 / np.where(spread > 1e-13 * np.abs(mean), spread, np.inf)
        return np.nan_to_num(samples.map_rows(lambda block: np.einsum("ij,j->i", deviations(block), price)), copy=False)


def _merged(samples: Samples, order: Rows, weights: Array) -> tuple[Rows, Array]:
    """Keep the first of each set of equal rows, with their total weight."""
    _, first, which = np.unique(samples.take(order).map_rows(row_hashes), return_index=True, return_inverse=True)
    ranks = np.argsort(first)
    return order[first[ranks]], np.bincount(which, weights)[ranks].astype(np.float64)
