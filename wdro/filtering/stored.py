"""Open the filters that version 0.1.0 pickled.

A pickle names each class by its module, so the names of that version are registered here. Its scorers keep the
formulas that they were fitted for, so that a stored filter gives the scores that it gave then. Nothing here fits.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from wdro.checks import Array, Rows
from wdro.filtering.attribution import Reasons
from wdro.filtering.cuts import Distance, Largest, lengths
from wdro.filtering.result import Filtered
from wdro.filtering.scales import Scales
from wdro.filtering.scorer import Scorer


class Record:
    """A stored object, of which only the attributes are read."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


class Units(Scales):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"step" if name == "grain" else name: value for name, value in state.items()})


class Screen(Scorer):
    """The scorer of a table without targets: the largest of some distances."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "score" in state else {"scales": state["units"], "score": Largest(state["views"])})


class Trial(Record):
    """The scorer of a table with targets or labels. Group 0 is the core, and the last group holds the gross rows."""

    def __call__(self, raw: Array) -> Array:
        rows, is_numeric = self.units.standardise(raw), isinstance(self.pilots[0], Line)
        groups, leverage, reach = self._groups(rows)
        scores, count = reach / (3 if is_numeric else 1), len(self.pilots)
        for pilot, target, end in zip(self.pilots, rows[:, -count:].T, self.tail_ends, strict=True):
            plain, core, crowded, suspect, excused = pilot.misfits(rows[:, :-count], target, groups > 0, leverage)
            core = np.maximum(core, plain / max(end, 1.15))
            core = np.where((crowded > 1) & (core <= 1) & self._is_crowded(raw), crowded, core)
            lenient = np.minimum(excused, suspect / self.leeway[groups]) if is_numeric else excused
            scores = np.maximum(scores, np.where(groups == 0, core, np.where(self.natural[groups], lenient, suspect)))
        return scores

    def _groups(self, rows: Array) -> tuple[Rows, Array, Array]:
        suspects = self.suspects
        for label, centre in suspects.shifts.items():
            rows = rows - (rows[:, -1:] == label) * centre
        leverage = np.maximum(1, suspects.levers(rows))
        reach = suspects.reach(rows) * (leverage > 4)
        members = [cut(rows) > 1 for cut in suspects.cuts] + [rows[:, j] == at for j, at in suspects.heaps.items()]
        return np.select([reach > 1, *members], [len(members) + 1, *range(1, len(members) + 1)]), leverage, reach

    def _is_crowded(self, raw: Array) -> Any:
        from scipy.spatial.distance import cdist

        points = np.clip(self.crowds.units.standardise(raw) * self.crowds.stretch, -1e4, 1e4)
        distances = cdist(self.crowds.anchors, points)
        near, around = np.array([[(distances < k * radius).sum(axis=0) for radius in (0.1, 0.3)] for k in (1, 2.5)])
        ring = (around - near) / 1.5
        return (near - ring - np.sqrt(ring) - 1).max(axis=0) > 0.02 * np.sqrt(2) * max(1, len(distances))


class Line(Record):
    """The pilot for a numeric target."""

    def misfits(self, features: Array, target: Array, is_suspect: Any, leverage: Array) -> tuple[Array, ...]:
        fitted = features @ self.coef[1:] + self.coef[0]
        residual, allowed = target - fitted, 3 * np.interp(fitted, self.bands, self.spreads)
        plain, strict = np.abs(residual) / allowed, np.abs(residual) / (3 * self.spreads.min())
        suspect = strict / np.hypot(
            1, is_suspect * 2 / 3 * lengths(features @ self.uncertainty[1:] + self.uncertainty[0])
        )
        low, middle, high = self.ranges
        edge = np.clip(features, low, high)
        back = is_suspect * ((edge - features + (edge != features) * 0.55 * (middle - edge)) @ self.coef[1:])
        excused = np.abs(residual - np.clip(residual, np.minimum(back, 0), np.maximum(back, 0))) / allowed
        excused = np.where(leverage > 12, np.maximum(excused, suspect), excused)
        return plain, plain * np.minimum(1, leverage / self.tolerance) / 1.15, strict, suspect, excused


class Odds(Record):
    """The pilot for a class."""

    def misfits(self, features: Array, labels: Array, is_suspect: Any, leverage: Array) -> tuple[Array, ...]:
        scores, own = self.coef[1:].T @ features.T + self.coef[0, :, None], labels == self.classes[:, None]
        both = (scores, scores - self.prior[:, None])
        leads = [np.where(own, -np.inf, each).max(axis=0) - (each * own).sum(axis=0) for each in both]
        against = np.where(own.any(axis=0), np.minimum(*leads) / 4, 0)
        plain = np.maximum(against, 0)
        core = plain * leverage / 3
        return plain, core, 2 * plain, np.maximum(1 + against, leverage / 4), np.maximum(plain, core)


MOVED: dict[str, dict[str, type]] = {
    "blame": {"Reasons": Reasons},
    "crowds": {"Crowds": Record},
    "filtered": {"Filtered": Filtered},
    "line": {"Line": Line},
    "odds": {"Odds": Odds},
    "screen": {"Screen": Screen},
    "sketch": {"Units": Units},
    "suspects": {"Suspects": Record},
    "trial": {"Trial": Trial},
    "views": {"View": Distance},
}


def register() -> None:
    """Let pickle find each class under the name that it was stored by."""
    for module, classes in MOVED.items():
        name = f"wdro.filtering.{module}"
        vars(sys.modules.setdefault(name, ModuleType(name))).update(classes)
