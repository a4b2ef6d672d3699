"""Filter a table whose scale is unknown: find the cuts on a sketch, and apply them to all the rows."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.filtering import gap
from wdro.filtering.pursuit import peel, whitening
from wdro.filtering.sketch import sketch


def screen(samples: Samples, contamination: float) -> tuple[Mask, Array]:
    table = sketch(samples)
    share = min(1.3 * contamination, 0.5)
    cuts, inside = peel(table, share)
    view = whitening(table.rows[inside], table.weights[inside], table.units.grain)

    def distances(block: Array) -> Array:
        rows = table.units.standardise(block)
        return np.column_stack([each.distances(rows) for each in (view, *cuts)])

    found = samples.map_rows(distances)
    scores, kept = found[:, 0], (found[:, 1:] <= 1).all(axis=1)
    while len(samples) > len(table.rows):
        limit = share * samples.weights.sum() - samples.weights[~kept].sum()
        rows = kept & (samples.weights > 0)
        grain = np.linalg.norm(table.units.grain[:, None] * view.axes)
        gaps = gap.find_gaps(scores[None, rows], samples.weights[rows], limit, grain, samples.dim)
        if gaps.evidence[0] < gap.EVIDENCE:
            break
        kept &= scores <= gaps.radius[0]
    return kept, scores
