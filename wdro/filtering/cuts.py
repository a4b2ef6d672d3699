"""Statistics of a standardised row, and the cuts through them that say which rows are outliers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Rows

Statistic = Callable[[Array], Array]


@dataclass(frozen=True)
class Projection:
    """The coordinate along an axis in some columns."""

    columns: Rows
    axis: Array

    @staticmethod
    def on(column: int) -> Projection:
        return Projection(np.array([column]), np.ones(1))

    def __call__(self, rows: Array) -> Array:
        return np.asarray(rows[:, self.columns] @ self.axis)


@dataclass(frozen=True)
class Extent:
    """The size of a row's largest cell."""

    def __call__(self, rows: Array) -> Array:
        return np.asarray(np.abs(rows).max(axis=1))


@dataclass(frozen=True)
class Distance:
    """The distance ‖(row − centre) @ axes‖."""

    centre: Array
    axes: Array

    def coordinates(self, rows: Array) -> Array:
        along = rows @ self.axes
        along -= self.centre @ self.axes
        return np.asarray(along)

    def __call__(self, rows: Array) -> Array:
        return lengths(self.coordinates(rows))

    def within(self, columns: Rows, dim: int) -> Distance:
        """The same distance, for rows of `dim` columns of which it sees only these."""
        centre, axes = np.zeros(dim), np.zeros((dim, self.axes.shape[1]))
        centre[columns], axes[columns] = self.centre, self.axes
        return Distance(centre, axes)


@dataclass(frozen=True)
class Cut:
    """A statistic in units that put the outliers above 1. `side` is 1 above the centre, −1 below and 0 for both."""

    statistic: Statistic
    centre: float
    radius: float
    side: int = 1

    def __call__(self, rows: Array) -> Array:
        return self.scores(self.statistic(rows))

    def scores(self, values: Array) -> Array:
        scores = (values - self.centre) / self.radius
        return scores * self.side if self.side else np.abs(scores)


@dataclass(frozen=True)
class Both:
    """The smaller of two scores. The second is dear, and is computed only where the first exceeds 1."""

    first: Statistic
    second: Statistic

    def __call__(self, rows: Array) -> Array:
        scores = self.first(rows)
        beyond = np.flatnonzero(scores > 1)
        scores[beyond] = np.minimum(scores[beyond], self.second(rows[beyond]))
        return scores


@dataclass(frozen=True)
class Largest:
    """The largest of some scores, or zero if none is positive."""

    scores: tuple[Statistic, ...]

    def __call__(self, rows: Array) -> Array:
        largest = np.zeros(len(rows))
        for score in self.scores:
            np.maximum(largest, score(rows), out=largest)
        return largest


def lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))
