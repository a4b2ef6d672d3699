"""Scales for the rows and columns of a conic program that do not depend on the modeler's units."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic


class Entries:
    """The entries of a program's matrix, with the rows of each cone taken as one block."""

    def __init__(self, conic: Conic) -> None:
        matrix = conic.matrix
        real = matrix.data != 0
        rows, self._inequality = matrix.indices[real], conic.kinds("nonneg")
        self.blocks = conic.blocks()
        self._count = int(self.blocks.max(initial=-1)) + 1
        self._block, self._size = self.blocks[rows], np.abs(matrix.data[real])
        self._column = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))[real]
        under_root = conic.kinds("soc") & (np.diff(self.blocks, prepend=-1) == 0)
        self._tightens = (self._inequality[rows] & (matrix.data[real] > 0)) | under_root[rows]

    def row_scales(self, scales: Array, bound: Array) -> Array:
        entries = _largest(self._block, self._size * scales[self._column], self._count)
        sizes = np.maximum(entries, _largest(self.blocks, np.abs(bound), self._count))[self.blocks]
        return np.where(sizes > 0, sizes, 1.0)

    def column_scales(self, anchors: Array, by_cost: Array, bound: Array) -> Array:
        """Keep the `anchors`, and size every other column by the rows that it shares. Zero stands for unknown.

        `by_cost` starts the search where no anchor reaches, and failing that the bounds do: first those that force
        the point away from zero, then slack ones, which may be huge and mean nothing. A column grows so far past
        `by_cost` as to swamp the objective only where it is the cheapest way to meet a bound.
        """
        scales, free = np.where(anchors > 0, anchors, by_cost), anchors == 0
        if not free.any():
            return scales
        whole = _largest(self.blocks, np.abs(bound), self._count)
        forced = _largest(self.blocks, np.where(self._inequality, np.maximum(-bound, 0), np.abs(bound)), self._count)
        limits = np.where(self._tightens, whole[self._block], forced[self._block])
        relief = self._size * scales[self._column] * ~self._tightens
        cheapest = (relief > 0) & (relief == _largest(self._block, relief, self._count)[self._block])
        pushed = _largest(self._column, limits / self._size * cheapest, len(scales))
        costly = free & (by_cost > 0)
        ceiling = np.where(costly, np.maximum(10 * costly.sum() * by_cost, pushed), np.inf)
        for seeds in (0 * forced, forced, whole):
            while (unknown := scales == 0).any():
                scales = np.where(unknown, self._sweep(scales, seeds, limits), scales)
                if np.array_equal(scales == 0, unknown):
                    break
        for _ in range(2):
            scales = np.where(free, np.minimum(self._sweep(scales, 0 * forced, limits), ceiling), scales)
        return scales

    def _sweep(self, scales: Array, seeds: Array, limits: Array) -> Array:
        """A variable must be able to relax each row that it relaxes, and gains nothing by swamping one it tightens."""
        block, column, sizes = self._block, self._column, self._size * scales[self._column]
        first = _largest(block, sizes, self._count)
        leader = np.zeros(self._count, dtype=np.intp)
        leader[block[sizes == first[block]]] = column[sizes == first[block]]
        leads = column == leader[block]
        others = np.where(leads, _largest(block[~leads], sizes[~leads], self._count)[block], first[block])
        others = np.maximum(others, seeds[block])
        wanted = np.maximum(others, limits) / self._size
        relaxes, tightens = (others > 0) & ~self._tightens, (others > 0) & self._tightens
        needed = _largest(column[relaxes], wanted[relaxes], len(scales))
        room = reciprocal(_largest(column[tightens], 1 / wanted[tightens], len(scales)))
        needed = np.where(needed > 0, needed, np.where(scales > 0, scales, room))
        return np.where(room > 0, np.minimum(needed, room), needed)


def reciprocal(values: Array) -> Array:
    """1 / values, with zero, which stands for unknown, left as it is."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1e-300)


def _largest(groups: Rows, values: Array, count: int) -> Array:
    result = np.zeros(count)
    np.maximum.at(result, groups, values)
    return result
