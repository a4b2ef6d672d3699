"""Where the rows lie: the centre and spread of each column, and the rows that are far from it."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.distribution.ranks import histogram
from wdro.losses.loss import Term

GLIMPSE = 512  # rows that suffice for a median
FAR = 1e4  # typical deviations


class Summary:
    """`samples` are lifted, so with a label their centre changes sign with it. `reach` is the adversary's."""

    def __init__(self, source: Samples, reach: Array | float = 0.0, labelled: bool = False) -> None:
        samples = source.subsample
        self.source, self.samples, self.reach, self.labelled = source, samples, reach, labelled
        self._tables: dict[Term, Samples] = {}
        self.glimpse = samples.values[np.linspace(0, len(samples) - 1, min(GLIMPSE, len(samples))).astype(np.intp)]
        if sparse.issparse(samples.values):
            self.centre, self.spread = np.zeros(samples.dim), samples.probabilities @ abs(samples.values)
        else:
            self.centre = median(self.glimpse * self.glimpse[:, -1:] if labelled else self.glimpse)
            self.spread = samples.average(self._deviations)

    def reaching(self, reach: Array) -> Summary:
        changed = copy.copy(self)
        changed.reach = reach
        return changed

    def merged(self, tables: dict[Term, Samples]) -> Summary:
        """The same scales, with rows of its own for each term to be minimised."""
        changed = copy.copy(self)
        changed._tables = tables
        return changed

    def has_rows_of(self, other: Summary) -> bool:
        return self.samples is other.samples and self._tables is other._tables

    def table(self, term: Term) -> Samples:
        """The columns that a term reads, weighted by their probabilities."""
        if self._tables:
            return self._tables[term]
        values, weights = term.select(self.samples.values), self.samples.probabilities
        single = len(term.columns) == 1 and isinstance(values, np.ndarray)
        if single and 2 * len(np.unique(term.select(self.glimpse))) < len(self.glimpse):  # as with whole demands
            distinct, weights = histogram(values[:, 0], weights)
            values = distinct[:, None]
        return self.samples.with_values(values, weights)

    def far_rows(self, columns: Rows) -> tuple[Rows, Array]:
        """The rows so far out in some columns that they dominate their spread, and stand-ins nearer the centre."""
        nothing = np.zeros(0, dtype=np.intp), np.zeros((0, self.samples.dim))
        if sparse.issparse(self.glimpse) or self._tables or not len(columns):
            return nothing
        deviations = np.sort(self._deviations(self.glimpse)[:, columns], axis=0)
        typical = deviations[(len(deviations) - 1 + (deviations == 0).sum(axis=0)) // 2, np.arange(len(columns))]
        if not (swamped := (typical > 0) & (self.spread[columns] > FAR / 100 * typical)).any():
            return nothing
        distances = (self._deviations(self.samples.values)[:, columns[swamped]] / typical[swamped]).max(axis=1)
        rows = np.flatnonzero(distances > FAR)
        far = self.samples.dense(rows)
        return rows, self._centres(far) + (far - self._centres(far)) * (FAR / distances[rows, None])

    def _centres(self, rows: Array) -> Array:
        return rows[:, -1:] * self.centre if self.labelled else self.centre

    def _deviations(self, rows: Array) -> Array:
        deviations = rows - self._centres(rows)
        return np.abs(deviations, out=deviations)


def median(values: Array) -> Any:
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
