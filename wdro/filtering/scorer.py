"""The fitted filter for an estimated scale, which gives any row a score. Above 1, the row is an outlier."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.distribution.labels import Labels
from wdro.filtering.cuts import Statistic
from wdro.filtering.scales import Scales
from wdro.filtering.seasons import phases


class Season(NamedTuple):
    """Some phases of a cycle in the calendar, and the scorer of the far group that recurs there."""

    cycle: str
    phases: Rows
    scorer: Scorer


@dataclass(frozen=True)
class Scorer:
    """The columns' scales, the score of a standardised row, and the seasons in which a far group is real."""

    scales: Scales
    score: Statistic
    seasons: tuple[Season, ...] = ()
    columns: Labels | None = None

    def __call__(self, rows: Any) -> Array:
        """Score a dense array of rows, or a frame, whose columns are matched by name. Their dates are not read."""
        if type(rows) is not np.ndarray:
            rows = Samples(rows).arranged(self.columns, "the rows").dense()
        return self.score(self.scales.standardise(rows))

    def on_samples(self, samples: Samples) -> Array:
        """Score rows by their dates too. In its season, an outlier is scored against the season's own rows."""
        scores, dates = samples.map_rows(self), samples.dates
        for season in self.seasons if dates is not None else ():
            if (rows := (scores > 1) & np.isin(phases(dates, season.cycle), season.phases)).any():
                scores[rows] = np.minimum(scores[rows], season.scorer.on_samples(samples.take(rows)))
        return scores
