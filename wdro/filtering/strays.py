"""Find the few gross errors of a long table that its sketch has missed."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.ranks import evenly_spaced, histogram
from wdro.filtering.coherence import Comparison
from wdro.filtering.constants import EVIDENCE, WIDE_GAP
from wdro.filtering.gap_test import FLANK, find_gaps
from wdro.filtering.scales import WIDEST, Scales
from wdro.filtering.sketch import typical_weight


def stray_radius(samples: Samples, distances: Samples, sketch: Array, scales: Scales, features: int) -> float:
    """The distance beyond which the rows are errors, or infinity. `distances` has one column, and the same rows.

    A group with `EVIDENCE` rows in the sketch has been judged there, so only smaller ones are looked for.
    """
    values, chances = histogram(*distances.law(lambda rows: np.asarray(rows.values[:, 0])))
    values, chances = values[chances > 0][::-1], chances[chances > 0][::-1]
    share, unit = EVIDENCE / len(sketch), min(typical_weight(chances), 1 / len(sketch))
    unit = unit if samples.in_memory else 1 / len(samples)  # On Dask, the law is a histogram of many rows a value.
    tail = np.cumsum(chances) - chances < 4 * share + FLANK * unit
    farthest = np.repeat(values[tail], np.clip(np.round(chances[tail] / unit), 1, share / unit + 1).astype(np.intp))
    radius, others = np.inf, np.clip(sketch, -WIDEST, WIDEST)
    step = scales.step * np.where(np.isfinite(scales.scale), scales.scale, 0)
    # Padded with zeros, the list has its median at the centre of the table, from which these distances are taken.
    while gaps := find_gaps(np.pad(farthest, (0, len(farthest) + 1))[None], np.ones(1)):
        gap = gaps[0]
        if gap.width < WIDE_GAP or chances[values > gap.radius].sum() > share:
            break
        each = distances.map_rows(lambda block: block[:, 0])
        strays = samples.take((each > gap.radius) & (each <= radius)).subsample
        group = np.clip(strays.dense(evenly_spaced(strays.weights, min(len(strays), len(sketch)))), -WIDEST, WIDEST)
        if Comparison.of(group, others, scales.measured, step, features, None).is_explained(is_wide=True):
            break
        radius, farthest = gap.radius, farthest[farthest <= gap.radius]
    return radius
