"""Scales for the rows and columns of a conic program that do not depend on the modeler's units."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic

PROPAGATIONS = 3  # The variables' own bounds take one round, a budget a second, and what hangs on that a third.
FAINT = 0.03  # the weight of a hint beside that of an entry, and of an entry beside that of an anchor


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
        linear, equation = conic.kinds("zero", "nonneg")[rows], conic.kinds("zero")[rows]
        self._linear = (  # the triplets of the linear rows as inequalities, in which an equation counts twice
            np.concatenate([rows[linear], len(conic.bound) + rows[equation]]),
            np.concatenate([self._column[linear], self._column[equation]]),
            np.concatenate([matrix.data[real][linear], -matrix.data[real][equation]]),
        )
        self._width = matrix.shape[1]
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
        whole, forced = self._bounds(bound)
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

    def equilibrated_scales(self, anchors: Array, by_cost: Array, bound: Array) -> Array:
        """Keep the `anchors`, and bring the other entries as near to one as can be, in least squares of their logs.

        This is Curtis and Reid's scaling. The costs and the bounds that force the point away from zero count as
        entries too, and slack bounds only faintly.
        """
        size, known = len(anchors), np.flatnonzero(anchors)
        whole, forced = self._bounds(bound)
        limited, costly = np.flatnonzero(whole), np.flatnonzero(by_cost * (anchors == 0))
        unknowns = sparse.eye_array(size + self._count, format="csr")  # the logs of the column and the row scales
        groups = [
            (unknowns[self._column] - unknowns[size + self._block], 1 / self._size, 1.0),
            (unknowns[size + limited], whole[limited], np.where(forced[limited] > 0, 1, FAINT)),
            (unknowns[costly], by_cost[costly], 1.0),
            (unknowns[known], anchors[known], 1 / FAINT),
        ]
        weights = np.concatenate([np.full(len(sizes), weight) for _, sizes, weight in groups])
        matrix = sparse.vstack([equations for equations, _, _ in groups]) * weights[:, None]
        targets = weights * np.log(np.concatenate([sizes for _, sizes, _ in groups]))
        logs = lsqr(matrix, targets, atol=1e-10, btol=1e-10, iter_lim=1000)[0]
        return np.where(anchors > 0, anchors, np.exp(logs[:size]))

    @np.errstate(all="ignore")  # a missing bound is infinite
    def ranges(self, bound: Array) -> Array:
        """The lowest and the highest value that the linear rows allow each column, by rounds of bound propagation."""
        (rows, columns, entries), limits = self._linear, np.concatenate([bound, -bound])
        extents = np.full(2 * self._width, np.inf)  # of each column upward, and then downward
        along, against = columns + self._width * (entries < 0), columns + self._width * (entries > 0)
        for _ in range(PROPAGATIONS * bool(len(rows))):
            relief = np.abs(entries) * extents[against]  # the most that an entry can take off its row
            endless = ~np.isfinite(relief)
            relief[endless] = 0
            spare = limits[rows] + np.bincount(rows, relief)[rows] - relief
            known = np.bincount(rows, endless)[rows] == endless
            np.minimum.at(extents, along[known], (spare / np.abs(entries))[known])
        return np.array([-extents[self._width :], extents[: self._width]])

    def narrowed(self, scales: Array, row_limits: Array) -> Array:
        """The scales, reduced until no step along one axis changes a row by more than that row's limit."""
        limits = _largest(self.blocks, row_limits, self._count)
        steepest = _largest(self._column, self._size / limits[self._block], len(scales))
        return np.where(scales * steepest > 1, reciprocal(steepest), scales)

    def _bounds(self, bound: Array) -> tuple[Array, Array]:
        """For each block: the size of its bounds, and of those among them that force the point away from zero."""
        forcing = np.where(self._inequality, np.maximum(-bound, 0), np.abs(bound))
        return _largest(self.blocks, np.abs(bound), self._count), _largest(self.blocks, forcing, self._count)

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


def with_rows_rescaled(conic: Conic) -> tuple[Conic, Array]:
    """The program with each row divided by its size, and those sizes. Moving a big-M's switch changes them greatly."""
    sizes, matrix = Entries(conic).row_scales(np.ones(len(conic.cost)), conic.bound), conic.matrix.copy()
    sizes[conic.by_block(abs(matrix) @ np.ones(len(conic.cost))) == 0] = 1  # Their bounds may be rounding errors.
    matrix.data /= sizes[matrix.indices]
    return replace(conic, matrix=matrix, bound=conic.bound / sizes), sizes


def reciprocal(values: Array) -> Array:
    """1 / values, with zero, which stands for unknown, left as it is."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1e-300)


def _largest(groups: Rows, values: Array, count: int) -> Array:
    result = np.zeros(count)
    np.maximum.at(result, groups, values)
    return result
