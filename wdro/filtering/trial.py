"""Filter a table that has targets: geometry names the suspects, and a fit to the other rows judges them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.filtering import gap
from wdro.filtering.crowds import Crowds
from wdro.filtering.pilots import Evidence, Line, Misfits, Odds
from wdro.filtering.screen import OVERDRAFT
from wdro.filtering.sketch import Units, is_stuck, sketch, tally
from wdro.filtering.suspects import SHARE, Suspects, classes_apart
from wdro.filtering.views import moments

NEW = 1
ENDMIN = 1
TYPICAL = 0.1
EXCL = 1
CONVICTED = 0.15  # a group is natural if a smaller share of it than this is mispredicted beyond excuse
CROWDED = 0.5  # a row is in a crowd if its weight is discounted below this
BEYOND_RECALL = 5.0  # a row this many times as far out as a gross one stays out, however well it is predicted
SECOND = 0.03


@dataclass(frozen=True)
class Trial:
    """Scores a row by how badly its targets are predicted, for where it lies; past 1, it is an outlier."""

    units: Units
    suspects: Suspects
    crowds: Crowds
    pilots: tuple[Line | Odds, ...]
    natural: Mask
    tail_ends: Array

    def __call__(self, rows: Array) -> Array:
        rows = self.units.standardise(rows)
        groups, reach, leverage = self.suspects.examine(rows)
        natural = self.natural[groups]
        scores = reach / (1 if isinstance(self.pilots[0], Odds) else BEYOND_RECALL)
        for misfit, end in zip(_misfits(self.pilots, rows, groups > 0, leverage), self.tail_ends, strict=True):
            core = np.maximum(misfit.core, misfit.plain / max(end, ENDMIN))
            doubtful = np.flatnonzero((groups == 0) & (misfit.crowded > 1) & (core <= 1))
            crowded = doubtful[self.crowds.discounts(rows[doubtful]) < CROWDED]
            core[crowded] = misfit.crowded[crowded]
            scores = np.maximum(scores, np.where(groups == 0, core, np.where(natural, misfit.excused, misfit.suspect)))
        return scores


def trial(samples: Samples, contamination: float, perturbation: float, targets: int, labels: bool) -> Trial | None:
    """Return the scorer, or None if there are too few rows for a fit to judge any."""
    raw, weights, _ = sketch(samples)
    features, share = samples.dim - targets, min(max(SHARE, OVERDRAFT * contamination), 0.5)
    if not labels and len(raw) < 2 * (features + 1):
        return None
    units = _units(raw, weights, perturbation, labels)
    rows = units.standardise(raw)
    suspects = Suspects.of(rows, weights, units, features, share, {})
    groups, reach, leverage = suspects.examine(rows)
    crowds = Crowds.of(rows[reach <= 1], weights[reach <= 1], units)
    discounted = weights * (discounts := crowds.discounts(rows))
    crowded = discounts < CROWDED
    aside = crowded & (weights @ crowded < share * weights.sum())
    if weights @ crowded > SECOND * weights.sum() or (labels and classes_apart(rows, discounted, groups == 0)):
        # A crowd distorts the scales and hides other groups, and a class may be a group: look again.
        first, units = units, _units(raw[aside < 1], discounted[aside < 1], perturbation, labels)
        rows, crowds = units.standardise(raw), crowds.moved(first, units)
        shifts = classes_apart(rows, discounted, groups == 0) if labels else {}
        suspects = Suspects.of(rows, discounted, units, features, share, shifts)
        groups, reach, leverage = suspects.examine(rows)

    variances = moments(rows[reach <= 1, :features], discounted[reach <= 1])[1].diagonal()
    data = Evidence(
        rows[:, :features],
        discounted * (groups == 0) * (1 - EXCL * aside),
        discounted * (reach <= 1) * (1 - EXCL * aside),
        leverage,
        variances,
    )
    pilots = tuple(
        Odds.fit(data, rows[:, j])
        if labels
        else Line.fit(
            data, rows[:, j], units.measured[:features], _floor(raw[:, j], weights, contamination, units.grain[j])
        )
        for j in range(features, samples.dim)
    )
    misfits = _misfits(pilots, rows, groups > 0, leverage)
    excused = np.max([misfit.excused for misfit in misfits], axis=0)
    guilty = excused > GUILT
    total, convicted, in_crowd = (np.bincount(groups, weights * each, suspects.count) for each in (1, guilty, crowded))
    natural = (convicted < CONVICTED * total) & (in_crowd < total / 2)
    natural &= np.bincount(groups, weights * (excused > TYPICAL), len(total)) < total / 2
    natural[-1] = False
    judged = (groups == 0) | ~natural[groups]
    limit = share * weights.sum()
    ends = [np.inf if labels else gap.tail_end(m.plain[judged], weights[judged], limit, 1e-3) for m in misfits]
    return Trial(units, suspects, crowds, pilots, natural, np.array(ends))


GUILT = 0.86


def _units(rows: Array, weights: Array, perturbation: float, labels: bool) -> Units:
    units = Units.of(rows, weights, perturbation)
    if labels:
        units.measured[-1] = False
    return units


def _floor(target: Array, weights: Array, contamination: float, grain: float) -> float:
    """The least deviation of the residuals. A fit to a much-tied target is exact on most rows without being so."""
    values, mass = tally(target, weights)
    return grain if mass.max() > 0.3 * mass.sum() and not is_stuck(values, mass, contamination) else 1e-6


def _misfits(pilots: tuple[Line | Odds, ...], rows: Array, suspects: Mask, leverage: Array) -> list[Misfits]:
    features = rows.shape[1] - len(pilots)
    return [
        pilot.misfits(rows[:, :features], rows[:, j], suspects, leverage) for j, pilot in enumerate(pilots, features)
    ]
