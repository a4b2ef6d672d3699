"""Newton steps on the rows, with the constraints kept exactly by a small conic program."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic
from wdro.solve.parts import Part
from wdro.solve.summary import median


class Model:
    """The parts' loss near a point, with the kinks of each rounded off over its width."""

    def __init__(self, parts: Sequence[Part], features: Sequence[Array], widths: Sequence[float], size: int) -> None:
        self._items = list(zip(parts, features, widths, strict=True))
        self._size = size

    @cached_property
    def _slopes(self) -> list[Array]:
        return [part.outer.gradient(features, width) for part, features, width in self._items]

    def gradient(self) -> Array:
        total = np.zeros(self._size)
        for (part, _, _), slopes in zip(self._items, self._slopes, strict=True):
            total[part.columns] += part.pull_back(slopes)
        return total

    def hessian(self, damping: float, rows_per_column: int | None = None) -> Any:
        """A Hessian that is positive definite on the entries that the parts read, perhaps from some of the rows."""
        read = np.zeros(self._size, dtype=bool)
        for part, _, _ in self._items:
            read[part.columns] = True
        columns = np.flatnonzero(read)
        block = np.zeros((len(columns), len(columns)))
        for part, features, width in self._items:
            limit = None if rows_per_column is None else rows_per_column * (len(part.columns) + 5)
            own = _hessian(part, part.outer.curvature(features, width), limit)
            block[_square(np.searchsorted(columns, part.columns))] += own
        diagonal = block.ravel()[:: len(columns) + 1]
        diagonal += damping * np.maximum(diagonal, median(diagonal[diagonal > 0]) if diagonal.any() else 1.0)
        if self._size > 4 * len(columns) + 100:
            rows, others = np.meshgrid(columns, columns)
            return sparse.csc_array((block.ravel(), (rows.ravel(), others.ravel())), shape=(self._size,) * 2)
        hessian = np.zeros((self._size, self._size))
        hessian[_square(columns)] = block
        return hessian

    def line(self, step: Array) -> Line:
        return Line(self._items, self._slopes, step)


class Line:
    """The parts' loss along a step. `changes` are those of the features, and `bend` is that of the slope."""

    def __init__(self, items: Sequence[tuple[Part, Array, float]], slopes: Sequence[Array], step: Array) -> None:
        self._items, self._step, self.changes = items, step, [part.change(step) for part, _, _ in items]
        self._weighted = [change * part.weights for (part, _, _), change in zip(items, self.changes, strict=True)]
        self._start = float(sum(map(np.vdot, slopes, self._weighted)))
        self.bend = self._slope(1.0) - self._start

    def features(self, share: float) -> list[Array]:
        return [features + share * change for (_, features, _), change in zip(self._items, self.changes, strict=True)]

    def search(self, conic: Conic, x: Array, debt: float = 0.0) -> float:
        """A share of the step at which the slope has nearly vanished.

        `debt` is what the step pays to mend the constraints that x breaks.
        """
        own = float(conic.gradient(x) @ self._step) - debt
        curve = 0 if conic.quadratic is None else float(self._step @ (conic.quadratic @ self._step))

        def slope(t: float) -> float:
            return float(self._slope(t) + own + t * curve)

        low, high, t = 0.0, 1.0, 1.0
        at_low = start = self._start + own
        at_high = at_t = start + self.bend + curve
        for count in range(60 if start < 0 < at_high else 0):
            if abs(at_t) <= -0.2 * start and (at_t <= 0 or slope(t / 2) < -at_t):  # so that the loss has fallen
                break
            t = low + (high - low) * min(max(at_low / (at_low - at_high), 0.1), 0.9 if count < 2 else 0.5)
            if (at_t := slope(t)) < 0:
                low, at_low = t, at_t
            else:
                high, at_high = t, at_t
        return t if start < 0 else 0.0

    def _slope(self, share: float) -> float:
        moved = zip(self._items, self.features(share), self._weighted, strict=True)
        return float(sum(np.vdot(part.outer.gradient(f, width), weighted) for (part, _, width), f, weighted in moved))


def _square(columns: Rows) -> Any:
    """The index of a matrix's block on some columns, in rising order."""
    if len(columns) and columns[-1] - columns[0] < len(columns):
        return (slice(columns[0], columns[-1] + 1),) * 2
    return columns[:, None], columns


def _hessian(part: Part, factors: Array, limit: int | None) -> Array:
    curved = np.flatnonzero(factors.any(axis=(0, 1)))
    stride = 1 if limit is None else 1 + len(curved) // limit
    return part.gram(
        curved[::stride], factors[:, :, curved[::stride]] * np.sqrt(stride * part.weights[curved[::stride]])
    )
