"""A cheap guess at the solution, which tells on which side of its kinks nearly every row falls.

Newton steps minimise the loss with its kinks rounded off. The rounded band then narrows to a quarter of its rows,
and rows far outside it merge, so each level costs less than the last. A poor guess costs time, never correctness.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wdro.checks import Array
from wdro.errors import WdroError
from wdro.losses.outer import Max
from wdro.solve.backends import estimate
from wdro.solve.conic import Conic
from wdro.solve.merging import group_far_rows
from wdro.solve.newton import Model
from wdro.solve.parts import Part

ROWS_PER_COLUMN = 40  # enough for a first fit, and for a Hessian
DAMPING = 1e-4


def pilot(conic: Conic, parts: Sequence[Part]) -> Array:
    x = np.zeros(len(conic.cost))
    few = [part.thinned(ROWS_PER_COLUMN * (len(part.columns) + 25)) for part in parts]
    last = [2 * len(part.columns) + 8 for part in parts]
    try:
        x, _ = _settle(conic, few, [len(part) // 2 for part in few], x, steps=20, cold=True)
        bands = [max(len(part) // 6, least) for part, least in zip(parts, last, strict=True)]
        while any(isinstance(part.outer, Max) for part in parts):
            x, features = _settle(conic, parts, bands, x, steps=8, cold=False)
            if bands == last:
                break
            parts = [_shrink(*level) for level in zip(parts, features, bands, strict=True)]
            bands = [max(band // 4, least) for band, least in zip(bands, last, strict=True)]
    except WdroError:
        pass  # the exact solve will meet the same trouble, and name it
    return x


def _settle(
    conic: Conic, parts: Sequence[Part], bands: Sequence[int], x: Array, steps: int, cold: bool
) -> tuple[Array, list[Array]]:
    """Take Newton steps until they are small beside the band, which holds a given number of each part's rows."""
    features, widths = [part.features(x) for part in parts], []
    for count in range(steps):
        if cold or not widths:
            widths = [_width(*level) for level in zip(parts, features, bands, strict=True)]
        model = Model(parts, features, widths, len(x))
        step = estimate(model.program(conic, x, DAMPING, ROWS_PER_COLUMN)) - x
        if not np.isfinite(step).all():
            break
        # The start need not be feasible; the end of a whole step is, and so is every point between two such ends.
        share, changes = (1.0, [p.change(step) for p in parts]) if cold and not count else model.search(conic, x, step)
        x, features = x + share * step, [f + change for f, change in zip(features, changes, strict=True)]
        moved = (p.outer.steepness(w) * np.abs(c).mean() / w for p, c, w in zip(parts, changes, widths, strict=True))
        if max(moved) < 0.25 * share or share == 0:
            break
    return x, features


def _width(part: Part, features: Array, band: int) -> float:
    margins, rank = part.outer.margin(features), min(band, len(part) - 1)
    return max(float(np.partition(margins, rank)[rank]), 1e-9)


def _shrink(part: Part, features: Array, band: int) -> Part:
    """Keep the next band, and the rows that may yet enter it as the solution moves."""
    if not isinstance(part.outer, Max):
        return part
    kept = band // 2 + int(4 * math.sqrt(band * len(part.columns)))
    return part.merged(group_far_rows(part.outer, features, kept))
