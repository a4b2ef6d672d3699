"""Proved bounds for terms that read one score which no decision changes, such as a column of a newsvendor.

A band on the score holds for every decision at once, so it does not matter that the decision was fitted to the rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import cvxpy as cp
import numpy as np

from wdro.ambiguity import Box
from wdro.certificates.band import Band, ranks_for
from wdro.certificates.evidence import Evidence
from wdro.certificates.feasible import Alternatives
from wdro.certificates.marginal import Lines, Marginal
from wdro.certificates.piecewise import Piecewise, ScoreTerm
from wdro.checks import Array
from wdro.losses.loss import Term
from wdro.losses.outer import LINEAR

NEAR = 0.75  # deviations. Where the worst rival is this near in every score, the scale would not lower its gain much.
WORTH = 0.99  # A bound that rests on the scale is used if it is below this share of the one that does not.
FAR = 1e3  # deviations. A cell that ends beyond is widened, so that gross errors cost the solver no digits.


@dataclass(frozen=True, eq=False)
class _Score:
    centre: float
    unit: float
    marginal: Marginal

    def standardised(self, terms: Sequence[ScoreTerm]) -> Piecewise:
        return reduce(add, (term.function for term in terms)).rescaled(self.centre, self.unit)


class FixedScores:
    """Some terms, with a band for each of their scores. Each band fails with a chance of at most `failure`."""

    def __init__(self, terms: Sequence[ScoreTerm], evidence: Evidence, failure: float) -> None:
        self._terms, self._evidence = terms, evidence
        self._readers: dict[tuple[bytes, bytes], list[ScoreTerm]] = {}
        for term in terms:
            if len(term.columns):
                self._readers.setdefault(term.score, []).append(term)
        self._scores = {key: _measured(readers[0], evidence, failure) for key, readers in self._readers.items()}

    def risk(self) -> float:
        """Bound the true mean of the sum of the terms."""
        risks = (
            score.marginal.risk(score.standardised(self._readers[key]), self._evidence.tails)
            for key, score in self._scores.items()
        )
        return sum(risks) + sum(term.function.constant for term in self._terms if not len(term.columns))

    def excess(self, alternatives: Alternatives, responses: Sequence[tuple[Array, Array]]) -> tuple[float, float]:
        """Bound what any rival gains, if these are all the loss's terms: first with no scale, and then with it.

        Each score's gain is bounded by a concave function of its shift, so that the sum over the feasible set is a
        convex program, with whatever constraints and other costs tie the scores together.
        """
        level, groups = np.zeros(alternatives.size), dict[tuple[object, bytes], tuple[Array, list[ScoreTerm]]]()
        for term, (shift, rise) in zip(self._terms, responses, strict=True):
            level += rise
            if shift.any():
                groups.setdefault((term.score, (shift + 0.0).tobytes()), (shift, []))[1].append(term)
        scores = [self._scores[terms[0].score] for _, terms in groups.values()]
        functions = [score.standardised(terms) for score, (_, terms) in zip(scores, groups.values(), strict=True)]
        unit = max((float(function.jumps.sum()) for function in functions), default=float(np.abs(level).sum()) or 1.0)
        shifts = [shift / score.unit for score, (shift, _) in zip(scores, groups.values(), strict=True)]
        steps = alternatives.steps(np.array([*shifts, level / unit]), unit)

        def highest(priced: bool) -> tuple[float, bool]:
            gains = [score.marginal.gain(function, priced) for score, function in zip(scores, functions, strict=True)]
            if not all(len(lines.slopes) for lines in gains):
                return math.inf, False
            scaled = [Lines(slopes / unit, intercepts / unit) for slopes, intercepts in gains]
            gain, step = steps.highest([*scaled, Lines(-np.ones(1), np.zeros(1))])
            return unit * gain, bool((np.abs(step[:-1]) <= NEAR).all())

        free, is_near = highest(priced=False)
        priced = free if is_near else highest(priced=True)[0]
        return free, priced if priced < WORTH * free else free


def _measured(term: ScoreTerm, evidence: Evidence, failure: float) -> _Score:
    features = evidence.features(Term(LINEAR, cp.Constant(term.direction[None]), cp.Constant([0.0]), term.columns))
    centre, unit = float(features.offset[0]), math.sqrt(features.covariance.item())
    data, table = evidence.error.data, evidence.table
    ranks = ranks_for(table.size, table.share(data.contamination), failure / 2)
    band = Band.of(table.rows[:, term.columns] @ term.direction, ranks, table.share(evidence.bad))
    if table.exact and data.hidden_share < data.contamination:  # Rows that are proved bad have used up some of ε.
        kept = evidence.kept_table.rows[:, term.columns] @ term.direction
        band &= Band.of(kept, ranks, table.share(data.hidden_share), data.removed_share)
    ends = np.array([band.low, band.high])
    if isinstance(evidence.support, Box):
        ends = np.clip(ends, *np.sort(evidence.support.bounds(term.columns) * term.direction, axis=0).sum(axis=1))
    low, high = (ends - centre) / unit
    low, high = (
        np.where(low < -FAR, -np.inf, np.minimum(low, FAR)),
        np.where(high > FAR, np.inf, np.maximum(high, -FAR)),
    )
    return _Score(centre, unit, Marginal(Band(low, high, band.mass)))
