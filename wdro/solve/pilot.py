"""A cheap guess at the solution, which tells on which side of its kinks nearly every row falls.

Newton steps minimise the loss with its kinks rounded off. The rounded band then narrows to a quarter of its rows,
level by level, while the rows far outside it merge. A poor guess costs time, never correctness.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import SolverError, WdroError
from wdro.losses.outer import Max
from wdro.solve.backends import estimate
from wdro.solve.conic import Conic
from wdro.solve.merging import group_far_rows
from wdro.solve.newton import Model
from wdro.solve.parts import Part

ROWS_PER_COLUMN = 40  # enough for a first fit, and for a Hessian
DAMPING = 1e-4
LEVELS = 14
STRAYS = 3  # merged rows that may change sides in a level
ROOMY = 100  # merged rows for each variable, that leave room for all the levels to come
NARROWEST = 1e-5  # where many rows fit exactly, their sides still show at this width how they hold the solution
SETTLED = 0.15  # a step that moves the mean row by less than this share of the band ends a level


def pilot(conic: Conic, parts: Sequence[Part], warm: bool) -> Array:
    """Guess the minimiser of the conic objective plus the parts. If `warm`, zero is near it already."""
    run = _Pilot(conic, parts)
    with contextlib.suppress(WdroError):  # the exact solve will meet the same trouble, and name it
        run.start_warm() if warm else run.start_cold()
        if any(part.outer.bend < math.inf for part in parts):
            run.narrow_down()
    return run.x


class _Pilot:
    def __init__(self, conic: Conic, parts: Sequence[Part]) -> None:
        self._conic, self._parts = conic, parts
        self.x, self._widths = np.zeros(len(conic.cost)), [math.inf] * len(parts)

    def start_cold(self) -> None:
        """Fit a subsample with half its rows in the band, which closes in as the fit improves."""
        parts = [part.thinned(ROWS_PER_COLUMN * (len(part.columns) + 25)) for part in self._parts]
        features = [part.features(self.x) for part in parts]
        for count in range(20):
            halves = [_half_width(part.outer.margin(f)) for part, f in zip(parts, features, strict=True)]
            self._widths = [min(old, new or 1.0) for old, new in zip(self._widths, halves, strict=True)]
            self.x, features, settled = self._step(parts, features, self.x, feasible=count > 0)
            if settled:
                break

    def start_warm(self) -> None:
        """Meet the constraints with the least change to the entries that the rows read."""
        stiffness = np.zeros(len(self.x))
        stiffness[np.concatenate([part.columns for part in self._parts])] = 1e4
        self.x = estimate(self._conic.plus(0 * self.x, sparse.diags_array(stiffness, format="csc"), self.x))
        margins = [part.outer.margin(part.features(self.x)) for part in self._parts]
        self._widths = [
            _smallest(m, 4 * _last_band(p) + len(p) // 8) for p, m in zip(self._parts, margins, strict=True)
        ]

    def narrow_down(self) -> None:
        parts, breadth, narrowing = self._parts, 1, True
        features = [part.features(self.x) for part in parts]
        for _ in range(LEVELS):
            levels = [
                self._level(i, *each, breadth, narrowing) for i, each in enumerate(zip(parts, features, strict=True))
            ]
            merged, end = [few for few, _ in levels], self.x
            local = [f if few is p else few.features(end) for p, few, f in zip(parts, merged, features, strict=True)]
            for _ in range(8):
                end, local, settled = self._step(merged, local, end)
                if settled:
                    break
            ends = [f if few is p else p.features(end) for p, few, f in zip(parts, merged, local, strict=True)]
            if self._hidden(parts, ends, merged, local) <= STRAYS:
                self.x, features, narrowing = end, ends, True
                if sum(map(len, merged)) > ROOMY * len(end):
                    parts, features = merged, local  # the later levels need not read all the rows
            else:  # many of the merged rows have changed sides: go only as far as pays, and perhaps retry with more
                step = end - self.x
                share, changes = Model(parts, features, self._widths, len(end)).search(self._conic, self.x, step)
                self.x, features = self.x + share * step, list(map(np.add, features, changes))
                narrowing = share > 0.7
                breadth *= 1 if narrowing else 3
            if narrowing and all(last for _, last in levels):
                return

    def _hidden(self, parts: Sequence[Part], ends: list[Array], merged: Sequence[Part], local: list[Array]) -> float:
        """The loss that merging hides, counted in rows that lie a band's width on the wrong side."""
        hidden = (
            float(part.outer.value(f) @ part.weights - few.outer.value(g) @ few.weights) * len(part) / width
            for part, f, few, g, width in zip(parts, ends, merged, local, self._widths, strict=True)
            if few is not part
        )
        return max(hidden, default=0.0)

    def _level(self, index: int, part: Part, features: Array, breadth: int, narrowing: bool) -> tuple[Part, bool]:
        """Narrow one part's band, and merge the rows that are unlikely to enter it. Say if it is the last level."""
        if self._widths[index] <= part.outer.bend:
            return part, True
        margins, least = part.outer.margin(features), _last_band(part)
        inside = margins[margins <= self._widths[index]]
        band, tied = len(inside), len(np.unique(inside[: 8 * least])) <= least  # no width parts rows that are alike
        crowded = self._widths[index] <= NARROWEST and band > len(part) / 20
        if narrowing and not crowded:
            self._widths[index] = min(self._widths[index], _smallest(margins, max(band // 4, least)))
        last = band <= (4 if narrowing else 1.5) * least or tied or crowded
        kept = breadth * (band // 2 + int(4 * math.sqrt(band * len(part.columns))) + 50)
        if isinstance(part.outer, Max) and kept < len(part) / 5:
            return part.merged(group_far_rows(part.outer, features, kept)), last
        return part, last

    def _step(
        self, parts: Sequence[Part], features: list[Array], x: Array, feasible: bool = True
    ) -> tuple[Array, list[Array], bool]:
        """Take a Newton step, and say whether it was small beside the band.

        The start need not be feasible; the end of a whole step is, and so is every point between two such ends.
        """
        model = Model(parts, features, self._widths, len(x))
        step = estimate(model.program(self._conic, x, DAMPING, ROWS_PER_COLUMN)) - x
        if not np.isfinite(step).all():
            raise SolverError
        share, changes = model.search(self._conic, x, step) if feasible else (1.0, [p.change(step) for p in parts])
        moves = zip(parts, changes, self._widths, strict=True)
        moved = max(part.outer.steepness(width) * np.abs(change).mean() / width for part, change, width in moves)
        return x + share * step, list(map(np.add, features, changes)), moved <= SETTLED * share


def _last_band(part: Part) -> int:
    return 6 * len(part.columns) // 5 + 8


def _half_width(margins: Array) -> float:
    """The median margin; less if the rows huddle on one side of the kink, where too wide a band would hold them."""
    ranks = [len(margins) // 4, len(margins) // 2, 3 * len(margins) // 4]
    low, middle, high = np.partition(margins, ranks)[ranks]
    return float(max(min(middle, 3 * (high - low) or middle), NARROWEST) * (middle > 0))


def _smallest(values: Array, rank: int) -> float:
    rank = min(rank, len(values) - 1)
    return max(float(np.partition(values, rank)[rank]), NARROWEST / 1000)
