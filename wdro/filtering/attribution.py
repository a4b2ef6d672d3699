"""Find the cells that make a row an outlier."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.filtering.scales import FARTHEST

ORDINARY = 3.0  # deviations from what the other cells predict


class Reasons:
    """Explains removals from the removed rows and the kept rows' moments; it holds on to no kept row."""

    def __init__(self, source: Samples, kept: Mask, distribution: Samples) -> None:
        self._kept, self._removed = kept, source.reweighted(source.every_row().astype(float)).take(~kept)
        self._names = list(range(source.dim) if source.columns is None else source.columns)
        self._mean, self._covariance = distribution.mean, distribution.covariance

    def __call__(self, row: int) -> Any:
        import pandas as pd

        if not isinstance(row, Integral) or not 0 <= row < len(self._kept):
            raise ValueError(f"row must be a position from 0 to {len(self._kept) - 1}, not {row!r}")
        columns, facts = list[int](), np.zeros((0, 3))
        if (cells := self._cells_if_removed(int(row))) is not None:
            columns, facts = _blame(cells, self._mean, self._covariance)
        index = pd.Index([self._names[j] for j in columns], name="column")
        return pd.DataFrame(facts, index, ["value", "expected", "deviations"])

    def _cells_if_removed(self, row: int) -> Any:
        removed: Any = self._removed
        if not removed.in_memory:  # The row and its verdict must come from one computation.
            return removed.row(row)
        return None if self._kept[row] else removed.dense(np.array([int((~self._kept[:row]).sum())]))[0]


def _blame(row: Array, mean: Array, covariance: Array) -> tuple[list[int], Array]:
    """Set aside the cell that the others predict worst, again and again, until the rest is ordinary."""
    scale = np.maximum(np.sqrt(covariance.diagonal()), 1e-9 * np.abs(mean) + 1e-150)
    correlation = covariance / scale / scale[:, None]
    np.fill_diagonal(correlation, 1 + 1e-6)
    with np.errstate(over="ignore"):
        cells = np.clip((row - mean) / scale, -FARTHEST, FARTHEST)
    rest, blamed = np.arange(len(row)), list[int]()
    while len(rest):
        precision = np.linalg.inv(correlation[np.ix_(rest, rest)])
        pull = precision @ cells[rest]
        surprise = np.abs(pull) / np.sqrt(precision.diagonal())
        if blamed and (surprise.max() < ORDINARY or cells[rest] @ pull < special.chdtri(len(rest), 1e-4)):
            break
        blamed.append(int(rest[surprise.argmax()]))
        rest = rest[rest != blamed[-1]]
    across = correlation[rest][:, blamed]
    slopes = np.linalg.solve(correlation[rest][:, rest], across)
    expected = cells[rest] @ slopes
    deviation = np.sqrt(correlation.diagonal()[blamed] - (slopes * across).sum(axis=0))
    facts = [row[blamed], mean[blamed] + scale[blamed] * expected, (cells[blamed] - expected) / deviation]
    return blamed, np.transpose(facts)
