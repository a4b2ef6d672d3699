"""Filter a table whose scale is unknown: find the cuts on a sketch, and apply them to all the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.filtering.constants import DEVIATIONS
from wdro.filtering.cuts import Cut, Largest
from wdro.filtering.projection_pursuit import mahalanobis
from wdro.filtering.reweighting import cuts_for_labels, cuts_for_targets
from wdro.filtering.scales import Scales
from wdro.filtering.scorer import Scorer, Season
from wdro.filtering.search import Search
from wdro.filtering.seasons import CYCLES, phases, recurring
from wdro.filtering.sketch import sketch
from wdro.filtering.strays import stray_radius

MARGIN = 1.25  # A new row that no cut removes is an outlier from this multiple of the farthest kept row's distance.


class Verdicts(NamedTuple):
    """Each row's score, and the rows that look like errors. Those in a group too large to remove score at most 1."""

    scorer: Scorer
    scores: Array
    outlying: Mask


@dataclass(frozen=True)
class Filter:
    """What `w2project` is told of a table whose scale it must estimate. `vouched` is the share of rows in `keep`."""

    contamination: float
    perturbation: float
    targets: int
    labels: bool
    vouched: float

    def judge(self, samples: Samples) -> Verdicts:
        """Score the rows. A far group that recurs in the calendar is real, and is filtered as a table of its own."""
        scorer, scores, outlying = self._judge_undated(samples)
        if (dates := samples.dates) is None or not outlying.any():
            return Verdicts(scorer, scores, outlying)
        seasons, weighted, unjudged = [], samples.weights > 0, outlying.copy()
        hits = outlying[weighted]
        for cycle in CYCLES:
            places = recurring(dates[weighted], hits, cycle)
            if len(places) and ((rows := unjudged & np.isin(phases(dates, cycle), places)) & weighted).any():
                own = self.judge(samples.take(rows))
                scores[rows] = np.where(scores[rows] > 1, np.minimum(scores[rows], own.scores), scores[rows])
                outlying[rows], unjudged[rows] = own.outlying, False
                seasons.append(Season(cycle, places, own.scorer))
        return Verdicts(replace(scorer, seasons=tuple(seasons)), scores, outlying)

    def _judge_undated(self, samples: Samples) -> Verdicts:
        raw, is_whole = sketch(samples.subsample)
        scales, features = Scales.of(raw, self.perturbation, self.labels), samples.dim - self.targets - self.labels
        if not self.labels and len(raw) < 2 * (features + 1):  # A fit to so few rows could judge none of them.
            features = samples.dim
        search = Search(raw, scales, features, self.contamination, self.vouched)
        if not self.contamination:
            cuts = Largest(())
        elif features == samples.dim:
            cuts = Largest((*search.overflowing(), *search.off_a_constant_row(), *search.cuts_without_targets()))
        else:
            cuts = Largest((*search.overflowing(), *(cuts_for_labels if self.labels else cuts_for_targets)(search)))
        columns = np.arange(samples.dim - self.labels)
        distance = mahalanobis(search.rows[search.active][:, columns], scales.step[columns])
        distance, oversized = distance.within(columns, samples.dim), Largest(tuple(search.oversized))

        def measure(block: Array) -> Array:
            rows = scales.standardise(block)
            return np.column_stack([distance(rows), cuts(rows), oversized(rows)])

        measures = samples.map_rows(measure)
        distances, in_cuts, in_oversized = measures.T
        uncut = samples.with_values((distances * (in_cuts <= 1) * (samples.weights > 0))[:, None])
        farthest = uncut.gather(lambda rows: float(rows.values.max()), max)
        radius = max(MARGIN * farthest, np.sqrt(samples.dim) + DEVIATIONS)
        if self.contamination and not is_whole:
            radius = min(radius, stray_radius(samples, uncut, raw[search.active], scales, features))
        scores = np.maximum(distances / radius, in_cuts)
        scorer = Scorer(scales, Largest((Cut(distance, 0, radius), cuts)), columns=samples.columns)
        return Verdicts(scorer, scores, (scores > 1) | (in_oversized > 1))
