"""One cell of a study: a method decides from one training set, and is scored on the rows held out."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import wdro
from wdro.checks import Mask, Rows
from wdro.distribution import Samples
from wdro.filtering import ContaminationWarning
from wdro.studies.corruption import Corruption, corrupt
from wdro.studies.methods import METHODS, Model, Training, is_ours

Record = dict[str, Any]
SCORES = (
    *("radius_used", "removed", "cost", "cost_error", "cost_all_rows", "promised", "promise_held"),
    *("risk_bound", "bound_held", "excess_risk", "tau", "violation", "risk"),
)


@dataclass(frozen=True)
class Design:
    """What all the cells share."""

    model: Model
    rows: Samples
    corruption: Corruption
    shift: float
    perturbation: float
    scale: Any
    keep: Mask | None


@dataclass(frozen=True)
class Cell:
    method: str
    contamination: float
    injected: float
    seed: int
    split: int
    radii: tuple[float | None, ...]
    train: Rows
    test: Rows
    scored: Mask  # among the held-out rows

    def run(self, design: Design) -> list[Record]:
        """One record for each radius. A failure is a record too."""
        training, records, solved = functools.cache(lambda: self._training(design)), [], {}

        def build(radius: float | None) -> wdro.Problem:
            with warnings.catch_warnings(action="ignore", category=ContaminationWarning):  # a study tests that
                return METHODS[self.method](design.model, training(), radius)

        if len(radii := [radius for radius in self.radii if radius is not None]) > 1 and is_ours(design.model):
            with contextlib.suppress(Exception):  # each radius will then meet the trouble on its own
                if not (problem := build(min(radii))).chance_constraints:
                    solved = {r: (problem, result) for r, result in zip(radii, problem.path(radii), strict=True)}
        for radius in self.radii:
            try:
                problem, result = solved[radius] if radius in solved else (problem := build(radius), problem.solve())
                records.append(_scores(problem, result, design.rows.take(self.test), self.scored) | {"error": ""})
            except Exception as error:
                records.append({"error": f"{type(error).__name__}: {error}"})
        return records

    def _training(self, design: Design) -> Training:
        rows, keep = design.rows.take(self.train), None if design.keep is None else design.keep[self.train]
        if self.injected or design.shift:
            seed = [self.seed, self.split]
            dirty, bad = corrupt(rows.table(), self.injected, design.corruption, shift=design.shift, random_state=seed)
            dates, rows, keep = rows.dates, Samples(dirty, rows.weights), None if keep is None else keep & ~bad
            rows.dates = dates
        return Training(design.model, rows, self.contamination, design.perturbation, design.scale, self.seed, keep)


def _scores(problem: wdro.Problem, result: wdro.Result, held_out: Samples, scored: Mask) -> Record:
    test, certificate = held_out.take(scored), result.certificate()
    failures = [(float(test.probabilities @ ~chance.holds(test)), chance.risk) for chance in problem.chance_constraints]
    violation, risk = max(failures, key=lambda pair: pair[0] - pair[1], default=(math.nan, math.nan))
    cost, deviation = _cost(problem, result, test)
    rounding = 1e-9 * abs(cost)
    return {
        "radius_used": result.radius,
        "removed": problem.ball.filtered.removed_share,
        "cost": cost,
        "cost_error": deviation / math.sqrt(max(test.size - 1, 1)),
        "cost_all_rows": cost if scored.all() else _cost(problem, result, held_out)[0],
        "promised": result.value,
        "promise_held": float(cost <= result.value + rounding and not violation > risk),
        "risk_bound": certificate.risk_bound,
        "bound_held": float(cost <= certificate.risk_bound + rounding) if certificate.risk_bound < math.inf else None,
        "excess_risk": certificate.excess_risk,
        "tau": certificate.tau,
        "violation": violation,
        "risk": risk,
    }


def _cost(problem: wdro.Problem, result: wdro.Result, rows: Samples) -> tuple[float, float]:
    """The mean and the deviation of the loss. CVaR's threshold is no decision, so it is chosen anew for these rows."""
    loss = problem.loss
    values = {variable.id: result[variable] for variable in loss.variables()}
    if loss.helpers:
        loss = loss.with_only_helpers(values)
        tuned = wdro.Problem(loss, wdro.WassersteinBall(rows, 0)).solve()
        values = {helper.id: tuned[helper] for helper in loss.helpers}
    losses = loss.at(values).value(rows)
    mean = float(rows.probabilities @ losses)
    return mean, float(np.sqrt(rows.probabilities @ (losses - mean) ** 2))
