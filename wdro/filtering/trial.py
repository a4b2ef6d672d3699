"""Filter a table that has targets: geometry names the suspects, and a fit to the other rows judges them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.distribution import Samples
from wdro.distribution.ranks import quantile
from wdro.filtering import gap
from wdro.filtering.crowds import CROWDED, Crowds
from wdro.filtering.line import Line
from wdro.filtering.odds import Odds
from wdro.filtering.pilot import CORE_MARGIN, Misfits, Witnesses
from wdro.filtering.screen import OVERDRAFT
from wdro.filtering.sketch import Units, is_stuck, sketch, tally
from wdro.filtering.suspects import GROSS, Suspects, classes_apart

SHARE = 0.35  # this share of the rows may be suspected at any contamination; those that are well predicted come back
BEYOND_RECALL = 3.0  # features this many times as far out as gross ones stay out, however well a line predicts them
PASS = 0.3  # a group is predicted if a smaller share of it than this is mispredicted
PASS_LABELS = 0.15  # the same for classes
SHORT = 0.45  # it levels off if a smaller share than this of its excusable rows falls short of the trend
LEAN = 0.45  # and if the mean of their directions from the core is at least this long


@dataclass(frozen=True)
class Trial:
    """Scores a row by how badly its targets are predicted, for where it lies; past 1, it is an outlier.

    `natural` and `leeway` have an entry for each group of suspects. `tail_ends` is each target's first gap in misfit.
    """

    units: Units
    suspects: Suspects
    crowds: Crowds
    pilots: tuple[Line | Odds, ...]
    natural: Mask
    leeway: Array
    tail_ends: Array

    def __call__(self, raw: Array) -> Array:
        rows, numeric = self.units.standardise(raw), isinstance(self.pilots[0], Line)
        groups, leverage, reach = self.suspects.examine(rows)
        scores = reach / (BEYOND_RECALL if numeric else 1)
        for misfit, end in zip(_misfits(self.pilots, rows, groups, leverage), self.tail_ends, strict=True):
            core = np.maximum(misfit.core, misfit.plain / max(end, CORE_MARGIN))
            doubtful = np.flatnonzero((groups == 0) & (misfit.crowded > 1) & (core <= 1))
            crowded = doubtful[self.crowds.discounts(raw[doubtful]) < CROWDED]
            core[crowded] = misfit.crowded[crowded]
            lenient = np.minimum(misfit.excused, misfit.suspect / self.leeway[groups]) if numeric else misfit.excused
            suspect = np.where(self.natural[groups], lenient, misfit.suspect)
            scores = np.maximum(scores, np.where(groups == 0, core, suspect))
        return scores


def trial(samples: Samples, contamination: float, perturbation: float, targets: int, labels: bool) -> Trial | None:
    """Return the scorer, or None if there are too few rows for a fit to judge any."""
    raw, weights, _ = sketch(samples)
    features, share = samples.dim - targets, min(max(SHARE, OVERDRAFT * contamination), 0.5)
    if not labels and len(raw) < 2 * (features + 1):
        return None
    units, suspects, crowds, discounts = _survey(raw, weights, perturbation, features, labels, share)
    rows = units.standardise(raw)
    groups, leverage, reach = suspects.examine(rows)
    discounted = weights * discounts * (reach <= 1)
    data = Witnesses(rows[:, :features], discounted, groups == 0, leverage, units.measured[:features])
    pilots = tuple(
        Odds.fit(data, rows[:, j])
        if labels
        else Line.fit(data, rows[:, j], units.grain[j] if _is_heaped(raw[:, j], weights, contamination) else 1e-6)
        for j in range(features, samples.dim)
    )
    misfits = _misfits(pilots, rows, groups, leverage)
    members = (groups == np.arange(suspects.count)[:, None]) * weights
    measured = rows[:, :features][:, units.measured[:features]]
    natural, leeway = _natural(members, Misfits(*np.max(misfits, axis=0)), measured, discounts < CROWDED, labels)
    judged, limit = (groups == 0) | ~natural[groups], 0 if labels else share * weights.sum()
    ends = [gap.tail_end(misfit.plain[judged], weights[judged], limit, 1e-3) for misfit in misfits]
    return Trial(units, suspects, crowds, pilots, natural, leeway, np.array(ends))


def _survey(
    raw: Array, weights: Array, perturbation: float, features: int, labels: bool, share: float
) -> tuple[Units, Suspects, Crowds, Array]:
    """Find the suspects and the crowds, and how far each row of the sketch is discounted."""
    units = Units.of(raw, weights, perturbation, labels)
    rows = units.standardise(raw)
    suspects = Suspects.of(rows, weights, units, features, share, {})
    groups, _, reach = suspects.examine(rows)
    targets = np.abs(rows[:, features:]).max(axis=1)
    farthest = GROSS * max(1.0, float(quantile(targets, weights * (groups == 0), 0.99)))
    tame = (reach <= 1) & (targets <= farthest)
    crowds = Crowds.of(raw[tame], weights[tame], units)
    discounts = crowds.discounts(raw)
    discounted, crowded = weights * discounts, np.average(discounts < CROWDED, weights=weights)
    if crowded > 0.03 or (labels and classes_apart(rows, discounted, groups == 0)):
        # A crowd distorts the scales and hides other groups, and a group may be a whole class: look again.
        discounted[~tame] *= np.average(discounts[tame], weights=weights[tame])  # their share must not grow
        counted = (discounts >= CROWDED) | (crowded > share)
        units = Units.of(raw[counted], discounted[counted], perturbation, labels).or_else(units)
        rows = units.standardise(raw)
        shifts = classes_apart(rows, discounted, groups == 0) if labels else {}
        suspects = Suspects.of(rows, discounted, units, features, share, shifts)
    return units, suspects, crowds, discounts


def _natural(members: Array, worst: Misfits, features: Array, crowded: Mask, labels: bool) -> tuple[Mask, Array]:
    """A group is natural if the pilot predicts most of it, or if its targets follow the trend and only level off.

    Rows with a bad feature have ordinary targets, so about half of them fall short of even a levelled trend.
    Features in the wrong unit also seem to level off, but they scatter to every side of the core.
    A predicted group also gets the leeway to miss by twice as much.
    """

    def share_of(rows: Mask) -> Array:
        return np.asarray(members @ rows / np.maximum(members.sum(axis=1), gap.TINY))

    predicted = share_of(worst.suspect > 1) < PASS
    if labels:
        natural = share_of(worst.plain > 1) < PASS_LABELS
    else:
        guilty = share_of(worst.excused > 1)
        levels_off = (guilty < 1 - PASS) & (share_of(worst.excused > 0.06) - guilty < SHORT * (1 - guilty))
        remote = members[1:-1][(levels_off & ~predicted)[1:-1]].sum(axis=0)
        natural = predicted | (levels_off & _leans(features, remote))
    natural &= share_of(crowded) < 0.5
    return np.append(natural[:-1], False), np.where(predicted, 2.0, 1.0)


def _leans(features: Array, weights: Array) -> bool:
    """Whether some rows leave the core in a common direction."""
    beyond = features - np.clip(features, -2, 2)
    directions = beyond / (np.linalg.norm(beyond, axis=1, keepdims=True) + gap.TINY)
    return bool(np.linalg.norm(weights @ directions) >= LEAN * (weights @ beyond.any(axis=1)))


def _is_heaped(target: Array, weights: Array, contamination: float) -> bool:
    """Whether the target is so often tied that a fit can be exact on most rows without being exact."""
    values, mass = tally(target, weights)
    return bool(mass.max() > 0.3 * mass.sum()) and not is_stuck(values, mass, contamination)


def _misfits(pilots: tuple[Line | Odds, ...], rows: Array, groups: Rows, leverage: Array) -> list[Misfits]:
    features, suspects = rows[:, : -len(pilots)], np.flatnonzero(groups)
    targets = rows[:, -len(pilots) :].T
    return [pilot.misfits(features, y, suspects, leverage) for pilot, y in zip(pilots, targets, strict=True)]
