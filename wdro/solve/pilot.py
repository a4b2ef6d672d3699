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
from wdro.losses.outer import Euclidean, Max
from wdro.solve.active import roughly
from wdro.solve.backends import GRACE, Solver, estimate
from wdro.solve.conic import Conic, Guess
from wdro.solve.groups import group_far_rows
from wdro.solve.newton import Line, Model
from wdro.solve.parts import Part, is_dense

ROWS_PER_COLUMN = 40  # enough for a first fit, and for a Hessian
DAMPING = 1e-4
LEVELS = 14
LONG = 10_000  # rows for each variable
STRAYS = 3  # merged rows that may change sides in a level
ROOMY = 100  # merged rows for each variable, that leave room for all the levels to come
NARROWEST = 1e-5  # where many rows fit exactly, their sides still show at this width how they hold the solution
SLIGHT = 400_000  # work on rows that is small beside the fixed cost of a step
SETTLED = 0.15  # a step that moves the mean row by less than this share of the band ends a level


def pilot(conic: Conic, parts: Sequence[Part], near: Guess | None, narrow: bool, solver: Solver) -> Guess:
    """Guess the minimiser of the conic objective plus the parts, from a point `near` it if one is known.

    Unless the band is to `narrow`, the guess is only a start for a method that takes all the rows.
    """
    run = _Pilot(conic, parts, solver)
    with contextlib.suppress(WdroError):  # the exact solve will meet the same trouble, and name it
        if near is None:
            run.start_cold(steps=20 if narrow else 2)
        else:
            run.start_warm(near)
        if narrow and any(part.outer.bend < math.inf for part in parts):
            run.narrow_down()
        elif narrow and all(isinstance(part.outer, Euclidean) and len(part) < 30 * len(part.columns) for part in parts):
            run.find_tips()
    return Guess(run.x, run.duals, run.features, run.doubtful)


class _Pilot:
    def __init__(self, conic: Conic, parts: Sequence[Part], solver: Solver) -> None:
        self._conic, self._parts, self._solver = conic, parts, solver
        self.x, self._widths = np.zeros(len(conic.cost)), [math.inf] * len(parts)
        self.duals: Array | None = None
        self.features: Sequence[Array] = ()
        self.doubtful = [0] * len(parts)
        self._dense = is_dense(conic, parts)

    def start_cold(self, steps: int) -> None:
        """Fit a subsample with half its rows in the band, which closes in as the fit improves."""
        parts = [part.thinned(ROWS_PER_COLUMN * (len(part.columns) + 25)) for part in self._parts]
        features = [part.features(self.x) for part in parts]
        for count in range(steps):
            halves = [_half_width(part.outer.margin(f)) for part, f in zip(parts, features, strict=True)]
            self._widths = [min(old, new or 1.0) for old, new in zip(self._widths, halves, strict=True)]
            self.x, features, settled = self._step(parts, features, self.x, feasible=count > 0)
            if settled:
                break
        if all(len(p) > LONG * (len(p.columns) + 5) and len(p.columns) > 1 and not p.outer.bend for p in self._parts):
            parts = [part.thinned(len(part) // 8) for part in self._parts]  # enough for the first narrowing
            features = [part.features(self.x) for part in parts]
            eighths = (_smallest(p.outer.margin(f), len(p) // 8) for p, f in zip(parts, features, strict=True))
            self._widths = list(map(min, self._widths, eighths))
            self.x = self._settle(parts, features, 8)[0]

    def start_warm(self, near: Guess) -> None:
        """Without multipliers, meet the constraints with the least change to the entries that the rows read."""
        self.x, self.duals, self.features, *_ = near
        if near.duals is None:
            stiffness = np.zeros(len(self.x))
            stiffness[np.concatenate([part.columns for part in self._parts])] = 1e4
            program = self._conic.plus(0 * self.x, sparse.diags_array(stiffness, format="csc"), self.x)
            self.x, self.duals, *_ = estimate(program, self._solver)
        self.features = self.features or [part.features(self.x) for part in self._parts]
        margins = [part.outer.margin(f) for part, f in zip(self._parts, self.features, strict=True)]
        bands = near.doubtful or [4 * self._last_band(part) + len(part) // 8 for part in self._parts]
        self._widths = [_smallest(m, min(band, len(m) - 10)) for m, band in zip(margins, bands, strict=True)]

    def narrow_down(self) -> None:
        parts, breadth, narrowing = self._parts, 1, True
        features, self.features = list(self.features) or [part.features(self.x) for part in parts], ()
        for _ in range(LEVELS):
            levels = [
                self._level(i, *each, breadth, narrowing) for i, each in enumerate(zip(parts, features, strict=True))
            ]
            merged = [few for few, _ in levels]
            local = [f if few is p else few.features(self.x) for p, few, f in zip(parts, merged, features, strict=True)]
            end, local = self._settle(merged, local, 8)
            ends = [f if few is p else p.features(end) for p, few, f in zip(parts, merged, local, strict=True)]
            if self._hidden(parts, ends, merged, local) <= STRAYS:
                self.x, features, narrowing = end, ends, True
                if sum(map(len, merged)) > ROOMY * len(end):
                    parts, features = merged, local  # the later levels need not read all the rows
            else:  # many of the merged rows have changed sides: go only as far as pays, and perhaps retry with more
                step = end - self.x
                line = Model(parts, features, self._widths, len(end)).line(step)
                share = self._share(line, self.x)
                self.x, features = self.x + share * step, line.features(share)
                narrowing = share > 0.7
                breadth *= 1 if narrowing else 3
            if narrowing and all(last for _, last in levels):
                self.features = features if parts is self._parts else ()
                return

    def find_tips(self) -> None:
        """A Euclidean loss fits some of a few rows exactly. Newton steps on the sharp loss would find them singly."""
        features, self.features = [part.features(self.x) for part in self._parts], ()
        while max(self._widths) > 3 * NARROWEST:
            self._widths = [width / 8 for width in self._widths]
            self.x, features = self._settle(self._parts, features, 4)
            rows = zip(self._parts, features, self._widths, strict=True)
            if all(part.outer.margin(own).min() > max(width, 0.01) for part, own, width in rows):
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
        margins, least = part.outer.margin(features), self._last_band(part)
        inside = margins[margins <= self._widths[index]]
        band = len(inside)
        tied = len(np.unique(inside[: 8 * least])) <= min(least, band / 2)  # no width parts rows that are alike
        crowded = self._widths[index] <= NARROWEST and band > len(part) / 20
        if narrowing and not crowded:
            self._widths[index] = min(self._widths[index], _smallest(margins, max(band // 4, least)))
        last = band <= (4 if narrowing else 1.5) * least or tied or crowded
        narrowed = min(max(band // 4, least), band) if self._dense and not (tied or crowded) else 0
        self.doubtful[index] = int(3 * math.sqrt(narrowed * len(part.columns)))
        kept = breadth * (band // 2 + int(4 * math.sqrt(band * len(part.columns))) + 50)
        if isinstance(part.outer, Max) and kept < len(part) / 5:
            return part.merged(group_far_rows(part.outer, features, kept, part.leverage)), last
        return part, last

    def _settle(self, parts: Sequence[Part], features: list[Array], steps: int) -> tuple[Array, list[Array]]:
        x = self.x
        for _ in range(steps):
            x, features, settled = self._step(parts, features, x)
            if settled:
                break
        return x, features

    def _step(
        self, parts: Sequence[Part], features: list[Array], x: Array, feasible: bool = True
    ) -> tuple[Array, list[Array], bool]:
        """Take a Newton step, and say whether it was small beside the band.

        From a start that is far from `feasible`, the step is whole, since its end is feasible or nearly so.
        """
        self._solver.require_time(GRACE / 4)  # The exact solve needs the rest to come to a decision.
        model = Model(parts, features, self._widths, len(x))
        program = self._conic.plus(model.gradient(), model.hessian(DAMPING, ROWS_PER_COLUMN), x)
        found = roughly(program, Guess(x, self.duals)) if self._dense else None
        end, self.duals, *_ = found or estimate(program, self._solver)
        if not np.isfinite(step := end - x).all():
            self.duals = None
            raise SolverError
        line = model.line(step)
        share = self._share(line, x) if feasible else 1.0
        moves = zip(parts, line.changes, self._widths, strict=True)
        moved = max(part.outer.steepness(width) * np.abs(change).mean() / width for part, change, width in moves)
        return x + share * step, line.features(share), moved <= SETTLED and share > 0

    def _share(self, line: Line, x: Array) -> float:
        if not self._dense or self._conic.boundary is None or self.duals is None:
            return line.search(self._conic, x)
        return line.search(self._conic, x, self._conic.boundary.debt(x, self.duals))

    def _last_band(self, part: Part) -> int:
        """The exact method needs about √(band · variables) rows, and up to a point more rows cost it nothing."""
        least = 6 * len(part.columns) // 5 + 8
        return max(least, min(SLIGHT // (part.work * len(self._parts)), 150) * self._dense)


def _half_width(margins: Array) -> float:
    """The median margin; less if the rows huddle on one side of the kink, where too wide a band would hold them."""
    ranks = [len(margins) // 4, len(margins) // 2, 3 * len(margins) // 4]
    low, middle, high = np.partition(margins, ranks)[ranks]
    return float(max(min(middle, 3 * (high - low) or middle), NARROWEST) * (middle > 0))


def _smallest(values: Array, rank: int) -> float:
    rank = min(max(rank, 0), len(values) - 1)
    return max(float(np.partition(values, rank)[rank]), NARROWEST / 1000)
