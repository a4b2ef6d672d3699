"""Scales for the rows and columns of a conic program that do not depend on the modeler's units."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic


class Entries:
    """The entries of a program's matrix, with each row replaced by its cone's block."""

    def __init__(self, conic: Conic) -> None:
        entries = conic.matrix.tocoo()
        real = entries.data != 0
        self.blocks = conic.blocks()
        self.block, self.column, self.value = self.blocks[entries.row[real]], entries.col[real], entries.data[real]
        self.count = int(self.blocks.max(initial=-1)) + 1

    def by_block(self, row_sizes: Array) -> Array:
        return _largest(self.blocks, row_sizes, self.count)

    def block_sizes(self, scales: Array, floor: Array) -> Array:
        return np.maximum(floor, _largest(self.block, np.abs(self.value) * scales[self.column], self.count))

    def spread(self, scales: Array, floor: Array) -> Array:
        """Fill in the column scales that are zero from the rows that they share with known ones, as far as they go.

        A variable has to be large enough to relax every row that it relaxes, and gains nothing by swamping a row
        that it tightens.
        """
        while (unknown := scales == 0).any():
            wanted = self.block_sizes(scales, floor)[self.block] / np.abs(self.value)
            useful = unknown[self.column] & (wanted > 0)
            if not useful.any():
                break
            relaxes, tightens = useful & (self.value < 0), useful & (self.value > 0)
            inverse = _largest(self.column[tightens], 1 / wanted[tightens], len(scales))
            needed = _largest(self.column[relaxes], wanted[relaxes], len(scales))
            inverse = np.maximum(inverse, reciprocal(needed))
            scales = np.where(unknown, reciprocal(inverse), scales)
        return scales


def violations(conic: Conic) -> Array:
    """How far each row forces the point away from zero; a slack inequality, however large its bound, does not."""
    return np.where(conic.kinds("nonneg"), np.maximum(-conic.bound, 0), np.abs(conic.bound))


def reciprocal(values: Array) -> Array:
    """1 / values, with zero, which stands for unknown, left as it is."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1e-300)


def _largest(groups: Rows, values: Array, count: int) -> Array:
    result = np.zeros(count)
    np.maximum.at(result, groups, values)
    return result
