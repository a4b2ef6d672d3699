"""Filter a table whose scale is unknown: find the cuts on a sketch, and apply them to all the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.filtering import gap
from wdro.filtering.pursuit import best_cut, peel
from wdro.filtering.sketch import Units, is_stuck, sketch, tally
from wdro.filtering.views import View, whitening

OVERDRAFT = 1.3  # groups are looked for up to this multiple of the stated contamination


@dataclass(frozen=True)
class Screen:
    """Scores a row by its largest distance in any of the views; past 1, it is an outlier."""

    units: Units
    views: tuple[View, ...]

    def __call__(self, rows: Array) -> Array:
        standard = self.units.standardise(rows)
        return np.asarray(np.max([view.distances(standard) for view in self.views], axis=0))


def screen(samples: Samples, contamination: float, perturbation: float) -> tuple[Screen, Array, float]:
    """Return the scorer, the score of each row, and the share of a further group that was too large to cut."""
    raw, weights, whole = sketch(samples)
    units = Units.of(raw, weights, perturbation)
    rows, total = units.standardise(raw), weights.sum()
    share = min(OVERDRAFT * contamination + 1 / total, 0.5) if contamination else 0.0
    if not perturbation and units.measured.any() and is_stuck(raw, weights, contamination):
        stuck = Screen(units, (View(rows[weights.argmax()], 1e9 * np.eye(samples.dim)),))
        return stuck, samples.map_rows(stuck), 0.0
    cuts, kept = peel(rows, weights, units, share)
    rows, weights = rows[kept], weights[kept]
    larger = best_cut(rows, weights, units, weights.sum() - total / 2) if contamination else None
    uncut = 0.0 if larger is None else float(weights @ (larger.distances(rows) > 1) / total)

    bulk = whitening(rows, weights, units.grain)

    def distances(block: Array) -> Array:
        standard = units.standardise(block)
        in_cuts = np.max([np.zeros(len(block)), *(cut.distances(standard) for cut in cuts)], axis=0)
        return np.column_stack([bulk.distances(standard), in_cuts])

    overall, in_cuts = samples.map_rows(distances).T
    inside = samples.weights * (in_cuts <= 1)
    edge = max(1.25 * overall.max(where=inside > 0, initial=0), np.sqrt(samples.dim) + gap.REACH)
    if not whole:  # the sketch can miss a few stray rows
        values, mass = tally(overall, inside)
        spare = share - 1 + inside.sum() / samples.weights.sum()
        edge = min(edge, gap.tail_end(values, mass, min(spare, 10 / total) * mass.sum(), bulk.blur(units.grain)))
    return Screen(units, (bulk.over(edge), *cuts)), np.maximum(overall / edge, in_cuts), uncut
