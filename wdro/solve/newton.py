"""Newton steps on the rows, with the constraints kept exactly by a small conic program."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.solve.conic import Conic
from wdro.solve.parts import Part


class Model:
    """The parts' loss near a point, with the kinks of each rounded off over its width."""

    def __init__(self, parts: Sequence[Part], features: Sequence[Array], widths: Sequence[float], size: int) -> None:
        self._items = list(zip(parts, features, widths, strict=True))
        self._size = size

    def gradient(self) -> Array:
        total = np.zeros(self._size)
        for part, features, width in self._items:
            total[part.columns] += part.pull_back(part.outer.gradient(features, width))
        return total

    def hessian(self, damping: float, rows_per_column: int | None = None) -> tuple[Rows, Array]:
        """The entries of x that the parts read, and a positive definite Hessian on them, perhaps from some rows."""
        columns = np.unique(np.concatenate([part.columns for part, _, _ in self._items]))
        total = np.zeros((len(columns), len(columns)))
        for part, features, width in self._items:
            place = np.searchsorted(columns, part.columns)
            limit = None if rows_per_column is None else rows_per_column * (len(place) + 5)
            total[np.ix_(place, place)] += _hessian(part, part.outer.curvature(features, width), limit)
        diagonal = total.diagonal()
        typical = float(np.median(diagonal[diagonal > 0])) if diagonal.any() else 1.0
        np.fill_diagonal(total, diagonal + damping * np.maximum(diagonal, typical))
        return columns, total

    def program(self, conic: Conic, x: Array, damping: float, rows_per_column: int | None = None) -> Conic:
        """The conic program with the parts' quadratic model added."""
        columns, block = self.hessian(damping, rows_per_column)
        if self._size <= 4 * len(columns) + 100:
            hessian = np.zeros((self._size, self._size))
            hessian[np.ix_(columns, columns)] = block
        else:
            rows, others = np.meshgrid(columns, columns)
            hessian = sparse.csc_array((block.ravel(), (rows.ravel(), others.ravel())), shape=(self._size,) * 2)
        return conic.plus(self.gradient(), hessian, x)

    def search(self, conic: Conic, x: Array, step: Array) -> tuple[float, list[Array]]:
        """A share of the step at which the slope has nearly vanished, and the change of the features there."""
        changes = [part.change(step) for part, _, _ in self._items]
        weighted = [change * part.weights for (part, _, _), change in zip(self._items, changes, strict=True)]

        def slope(t: float) -> float:
            moved = zip(self._items, changes, weighted, strict=True)
            rows = sum(np.vdot(p.outer.gradient(f + t * change, width), w) for (p, f, width), change, w in moved)
            return float(rows + conic.gradient(x + t * step) @ step)

        low, high, t = 0.0, 1.0, 1.0
        at_low = start = slope(low)
        at_high = at_t = slope(high)
        for count in range(60 if start < 0 < at_high else 0):
            if abs(at_t) <= -0.2 * start and (at_t <= 0 or slope(t / 2) < -at_t):  # so that the loss has fallen
                break
            t = low + (high - low) * float(np.clip(at_low / (at_low - at_high), 0.1, 0.9 if count < 2 else 0.5))
            if (at_t := slope(t)) < 0:
                low, at_low = t, at_t
            else:
                high, at_high = t, at_t
        t = t if start < 0 else 0.0
        return t, [t * change for change in changes]


def _hessian(part: Part, factors: Array, limit: int | None) -> Array:
    curved = np.flatnonzero(factors.any(axis=(0, 1)))
    stride = 1 if limit is None else 1 + len(curved) // limit
    return part.gram(
        curved[::stride], factors[:, :, curved[::stride]] * np.sqrt(stride * part.weights[curved[::stride]])
    )
