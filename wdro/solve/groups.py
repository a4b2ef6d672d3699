"""Groups of rows that merge into their means. Group 0 holds the rows that stay on their own."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.distribution import BLOCK_CELLS, Samples
from wdro.losses.outer import Max
from wdro.solve.scaling import reciprocal

UNEVEN = 6  # the squared length of the longest rows, over the median's, from which leverage is worth a pass


def group_far_rows(outer: Max, features: Array, kept: int, leverage: Array | None = None, graded: bool = False) -> Rows:
    """Leave the rows nearest a kink, for their leverage, on their own, and group the others by their largest piece.

    `graded` groups also go by distance from the kink, and so stay accurate farther from the point.
    """
    if kept + len(outer.pieces) >= features.shape[1]:
        return np.zeros(features.shape[1], dtype=np.intp)
    margins, groups = outer.margin(features), outer.active(features)
    nearest = _smallest(margins if leverage is None else margins / leverage, kept)
    if graded:
        ratios = np.clip(margins / max(margins[nearest].max(), 1e-6), 1, 1e6)
        groups += len(outer.pieces) * (3 * np.log2(ratios)).astype(np.intp)
    groups += 1
    groups[nearest] = 0
    return groups


def leverage(rows: Samples) -> Array | None:
    """About how far each row's features move with the decision, unless all the rows are much alike in that.

    It is the row's whitened length, in a few random directions.
    """
    if sparse.issparse(rows.values) or len(rows) < 20 * rows.dim or rows.dim < 3:
        return None
    sample = rows.values[:: 1 + len(rows) // 256]
    squares = np.square(sample - sample.mean(axis=0))
    lengths = np.sort(squares @ reciprocal(squares.mean(axis=0)))
    if lengths[-len(lengths) // 100] <= UNEVEN * lengths[len(lengths) // 2]:
        return None
    sample = rows.values[:: 1 + len(rows) // (50 * rows.dim + 500)]
    scaled = (sample - (mean := sample.mean(axis=0))) * (scales := reciprocal(sample.std(axis=0)))
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(sample))
    sketch = np.linalg.qr(np.random.default_rng(0).normal(size=(rows.dim, min(rows.dim, 8))))[0]
    whiten = scales[:, None] * (axes / np.sqrt(np.abs(variances) + 1e-6)) @ sketch
    shift, average = mean @ whiten, np.full(sketch.shape[1], 1 / sketch.shape[1])
    return np.sqrt(0.2 + rows.map_rows(lambda block: np.square(block @ whiten - shift) @ average))


def _smallest(values: Array, count: int) -> Rows:
    """A sample tells how small they are, so that only a few need ranking."""
    if len(values) > 50 * count:
        sample = values[::16]
        if len(few := np.flatnonzero(values <= np.partition(sample, count // 8 + 8)[count // 8 + 8])) > count:
            return np.asarray(few[np.argpartition(values[few], count)[:count]])
    return np.argpartition(values, count)[:count]


class Merger:
    """Merges one table again and again. Where few rows have changed groups, it reads only those."""

    def __init__(self, rows: Samples) -> None:
        self._rows = rows
        self._last: tuple[Rows, Samples] | None = None

    def merged(self, groups: Rows) -> Samples:
        rows, means = self._rows, self._corrected(groups) or self._rows.group_means(groups)
        if isinstance(rows.values, np.ndarray) and rows.values.size > BLOCK_CELLS:
            self._last = groups, means
        alone, filled = np.flatnonzero(groups == 0), 1 + np.flatnonzero(means.weights[1:])
        blocks = [rows.values[alone], means.values[filled]]
        values = sparse.vstack(blocks, format="csr") if sparse.issparse(rows.values) else np.concatenate(blocks)
        return rows.with_values(values, np.concatenate([rows.weights[alone], means.weights[filled]]))

    def _corrected(self, groups: Rows) -> Samples | None:
        if self._last is None:
            return None
        before, means = self._last
        if len(moved := np.flatnonzero(groups != before)) > len(groups) / 8:
            return None
        if not len(moved):
            return means
        some, weights = self._rows.take(moved), np.bincount(groups, self._rows.weights, len(means)).astype(float)
        sums = np.zeros((len(weights), some.dim))
        for sign, each in ((1, means), (1, some.group_means(groups[moved])), (-1, some.group_means(before[moved]))):
            sums[: len(each)] += sign * each.weights[:, None] * each.values
        return some.with_values(sums / np.where(weights > 0, weights, np.inf)[:, None], weights)
