"""The gap test: do the farthest rows continue the tail of the others, or stand apart from it?

For Gaussian, exponential, lognormal, Student and Pareto tails alike, the logarithm of the distance from the median has
a log-concave density. Its hazard rate therefore never falls, and its density, once falling, never rises again. A gap
is a stretch of a tail that breaks one of these laws, and its evidence is the larger of two log-likelihood ratios.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from wdro.checks import Array, Rows
from wdro.distribution.passes import BLOCK_CELLS
from wdro.filtering.coherence import binomial_evidence
from wdro.filtering.constants import EVIDENCE, REACH
from wdro.filtering.scales import median_of_sorted

SIDES = (1, -1, 0)  # The upper tail, the lower tail, and both together.
SURVIVORS = (1.0, 0.9, 0.75)  # The stretches that are tried, by the share of the rows that get across.
FLANK = 20  # The hazard inside a stretch is estimated from as many rows as lie beyond it, and this many more.
GAUSSIAN_HAZARD = 8.0  # No tail is held to a higher hazard than a Gaussian's at about three deviations.

# These were measured on the census, as the thresholds in `constants` were.
SLACK = 0.75  # A real tail's hazard may fall to this share of the estimate.
STALL = 0.55  # In a stall, under this share of the predicted rows end.
LEAST_DROP = 0.5  # Across a stall, the logarithm of a real tail would fall by this much.
VALLEY = 0.25  # A valley has under this share of the density of the group beyond it.
LEAST_WIDTH = 0.15  # A valley is at least this wide, and a group is taken to be a third as wide at least.


class Gap(NamedTuple):
    """A gap in list `view`, on a `side` of its `centre`. It begins at the distance `start`.

    `radius` lies in its widest empty space. `outer` spares more of a real tail: unless that space is most of the gap,
    it lies where the density rises towards the group's.

    `width` is the logarithm of the ratio of the distances at its two ends. `drop` is the logarithm of the factor by
    which a real tail would have fallen across it or, if that is more, of that by which the group beyond is denser.
    """

    view: int
    side: int
    centre: float
    start: float
    radius: float
    outer: float
    width: float
    drop: float
    evidence: float


class Stretches(NamedTuple):
    """In list `tail`, rows 0 to `last` lie beyond the log-distance `start`, and rows 0 to `end` get across."""

    tail: Rows
    last: Rows
    end: Rows
    start: Array


def least_evidence(count: int) -> float:
    """The evidence that a gap needs. Each row is one more place for it, so a short list needs less than `EVIDENCE`."""
    return min(EVIDENCE, math.log(3 * count))


def find_gaps(values: Array, steps: Array) -> list[Gap]:
    """Test the tails of each row of `values`, the clearest gap first. No space up to a list's step is a gap."""
    gaps, batch = list[Gap](), 1 + BLOCK_CELLS // values.shape[1]
    for first in range(0, len(values), batch):
        tails = Tails(values[first : first + batch], steps[first : first + batch])
        gaps += (gap._replace(view=first + gap.view) for gap in tails.gaps())
    return sorted(gaps, key=lambda gap: -round(gap.evidence, 6))


class Tails:
    """For each of `SIDES` and each list, the distances from the list's median, the farthest first."""

    def __init__(self, values: Array, steps: Array) -> None:
        ordered, self.half = np.sort(values), values.shape[1] // 2
        self.centres = median_of_sorted(ordered)
        self.signed = ordered = ordered - self.centres[:, None]
        absolute, top = np.sort(np.abs(ordered)), np.s_[:, : -self.half - 1 : -1]
        self.distances = np.zeros((len(SIDES) * len(values), self.half + 1))
        self.distances[:, :-1] = np.concatenate([ordered[top], -ordered[:, : self.half], absolute[top]])
        self.length = np.count_nonzero(self.distances, axis=1)
        self.usual, self.step, self.untied = (
            np.tile(each, len(SIDES))
            for each in (np.maximum(median_of_sorted(absolute), steps), steps, np.count_nonzero(ordered, axis=1))
        )

    def gaps(self) -> Iterator[Gap]:
        """In each tail, the stretch with the most evidence, and then in the same way those that lie beyond it."""
        if not len((stretches := self._stretches()).tail):
            return
        tail, last, end, start = stretches
        logs, hazard = np.log(np.maximum(self.distances, np.finfo(float).tiny)), self._inner_hazard(stretches)
        width = logs[tail, end] - start
        valley, depth = self._valley(stretches, logs)
        evidence = np.maximum(_stall(stretches, logs, hazard), valley)
        drop = np.maximum(hazard * width, depth - LEAST_DROP)
        order = np.flatnonzero(evidence >= least_evidence(2 * self.half))
        order = order[np.argsort(-evidence[order].round(6), kind="stable")]
        while len(order):
            best = order[0]
            side, view = divmod(int(tail[best]), len(self.centres))
            radius, outer = _radii(logs[tail[best]], last[best], end[best], start[best])
            if SIDES[side] or self._is_two_sided(view, radius):
                figures = (np.exp(start[best]), radius, outer, width[best], drop[best], evidence[best])
                yield Gap(view, SIDES[side], float(self.centres[view]), *map(float, figures))
            order = order[(tail[order] != tail[best]) | (last[order] < end[best])]

    def _stretches(self) -> Stretches:
        """Every stretch that starts far enough out, with a group beyond it that is remote enough."""
        distances, rank = self.distances, np.arange(self.half)
        tail, last = np.nonzero((distances[:, rank // 2] > REACH * self.usual[:, None]) & (rank < self.length[:, None]))
        # Each side has its own yardstick, the median distance of the rows inside, for skewed and zero-inflated lists.
        inside, usual = distances[tail, (last + 1 + self.length[tail]) // 2], self.usual[tail]
        usual = np.where(
            (tail >= 2 * len(self.centres)) & (self.untied[tail] > self.half), usual, np.maximum(inside, usual)
        )
        start = np.maximum(distances[tail, last + 1] + self.step[tail], REACH / 2 * usual)
        # Beside a majority of ties, a few rows that differ from them are no tail to hold a group against.
        has_tail_inside = self.untied[tail] - last > np.maximum(last / 4, 3)
        remote = np.flatnonzero((distances[tail, last // 2] > REACH * usual) & has_tail_inside)
        end = np.multiply.outer(SURVIVORS, last[remote]).astype(np.intp)
        is_open = distances[tail[remote], end] > start[remote] * (1 + 1e-6)
        chosen = remote[np.nonzero(is_open)[1]]
        return Stretches(tail[chosen], last[chosen], end[is_open], np.log(start[chosen]))

    def _inner_hazard(self, stretches: Stretches) -> Array:
        """Hill's estimate of the tail index just inside each stretch, less the slack that real tails need.

        Errors among the rows inside lower the estimate, so one below Cauchy's index of 1 is doubled, up to that index.
        """
        tail, last, _, _ = stretches
        rank = np.arange(self.half + 1)
        spacings = -np.diff(np.log(self.distances + self.step[:, None]), prepend=np.nan)
        exposure = np.nancumsum(rank * spacings, axis=1)
        inside = self.length[tail] - 1 - last
        flank = np.minimum(last + FLANK, np.maximum(inside // 4, np.minimum(5, 3 * inside // 5)))
        # The flank ends at the next smaller value, since a heap of ties has no spacings of its own.
        ends = np.where(np.diff(self.distances, append=-1) < 0, rank, self.half - 1)
        end_of_tie = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
        flank = np.minimum(end_of_tie[tail, last + flank], self.half - 1) - last
        hill = (flank + 1) / (exposure[tail, last + flank + 1] - exposure[tail, last + 1] + 0.5)
        return np.asarray(np.clip(SLACK * hill, np.minimum(1, 2 * SLACK * hill), GAUSSIAN_HAZARD))

    def _valley(self, stretches: Stretches, logs: Array) -> tuple[Array, Array]:
        """The evidence that a stretch is thinner than the middle half of the group beyond, and their log-ratio."""
        tail, last, end, start = stretches
        width, within, middle = logs[tail, end] - start, last - end, (end + 1) / 2
        span = logs[tail, end // 4] - logs[tail, 3 * end // 4] + LEAST_WIDTH / 3
        span += self.step[tail] / self.distances[tail, end // 2]
        is_valley = (width > LEAST_WIDTH) & (within * span < VALLEY * middle * width)
        evidence = binomial_evidence(within, within + middle, width / (width + span))
        depth = np.log(middle / span * width / (within + 1))
        return np.where(is_valley, evidence, 0), np.where(is_valley, depth, 0)

    def _is_two_sided(self, view: int, radius: float) -> bool:
        """Whether each side has a fifth of the rows beyond the radius. If not, the one-sided test speaks for them."""
        above, below = np.count_nonzero(self.signed[view] > radius), np.count_nonzero(self.signed[view] < -radius)
        return bool(min(above, below) >= (above + below) / 5)


def _stall(stretches: Stretches, logs: Array, hazard: Array) -> Array:
    """The evidence that fewer rows end in a stretch than the hazard predicts, by Poisson's law."""
    tail, last, end, start = stretches
    sums, width, within = np.cumsum(logs, axis=1), logs[tail, end] - start, last - end
    expected = hazard * (sums[tail, last] - sums[tail, end] - within * start + (end + 1) * width)
    is_stall = (within < STALL * expected) & (hazard * width >= LEAST_DROP)
    return np.where(is_stall, special.kl_div(within, np.abs(expected)), 0)


def _radii(logs: Array, last: int, end: int, start: float) -> tuple[float, float]:
    """The `radius` and the `outer` radius of a stretch, each midway between two neighbours."""
    far, near = logs[end : last + 1], np.maximum(logs[end + 1 : last + 2], start)
    middles, widest = np.exp((far + np.minimum(near, far - 1e-3)) / 2), np.argmax(far - near)
    density = (last / 2 + 1) / (logs[last // 4] - logs[3 * last // 4] + 0.01)
    change_point = np.argmax(VALLEY / 2 * density * far + np.arange(len(far)))
    is_empty = far[widest] - near[widest] >= 0.4 * (far[0] - start)
    return float(middles[widest]), float(middles[widest if is_empty else change_point])
