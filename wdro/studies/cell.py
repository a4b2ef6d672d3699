"""One cell of a study: a method decides from one training set, and is scored on the rows held out."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import wdro
from wdro.checks import Mask, Rows
from wdro.distribution import Samples
from wdro.filtering import ContaminationWarning
from wdro.studies.corruption import Corruption, corrupt
from wdro.studies.methods import METHODS, Model, Radius, Training, is_ours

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


class Entry(NamedTuple):
    """A cell's records, with the fingerprints of its problems and of its training rows, and the rows kept, as bits."""

    records: list[Record]
    problem: str = ""
    training: str = ""
    kept: bytes = b""


@dataclass(frozen=True)
class Cell:
    method: str
    contamination: float
    injected: float
    seed: int
    split: int
    radii: tuple[Radius, ...]
    train: Rows
    test: Rows
    scored: Mask  # among the held-out rows

    def run(self, design: Design, is_remembered: bool) -> Entry:
        """One record for each radius. A failure is a record too."""
        training, records, solved, prints = functools.cache(lambda: self._training(design)), [], {}, {}

        def build(radius: Radius) -> wdro.Problem:
            problem = self._built(design, training(), radius)
            if is_remembered and radius in self._deciding_radii(design):
                prints[radius] = _fingerprint(problem)
            return problem

        if len(radii := self._numbers) > 1 and is_ours(design.model):
            with contextlib.suppress(Exception):  # each radius will then meet the trouble on its own
                if not (problem := build(min(radii))).chance_constraints:
                    solved = {r: (problem, result) for r, result in zip(radii, problem.path(radii), strict=True)}
        for radius in self.radii:
            try:
                problem, result = solved[radius] if radius in solved else (problem := build(radius), problem.solve())
                records.append(_scores(problem, result, design.rows.take(self.test), self.scored) | {"error": ""})
            except Exception as error:
                records.append({"error": f"{type(error).__name__}: {error}"})
        if not all(keys := [prints.get(radius, "") for radius in self._deciding_radii(design)]):
            return Entry(records)
        return Entry(records, " ".join(keys), _fingerprint(*training().inputs()), training().verdicts())

    def recall(self, design: Design, known: Sequence[Entry]) -> Entry | None:
        """The stored entry whose problems are those that the model builds now, if there is one."""
        if not known:
            return None
        with contextlib.suppress(Exception):  # `run` will then meet the trouble, and record it
            training = self._training(design)
            inputs = _fingerprint(*training.inputs())
            if entries := [entry for entry in known if inputs and entry.training == inputs]:
                training = replace(training, stored=entries[0].kept)
                keys = (_fingerprint(self._built(design, training, radius)) for radius in self._deciding_radii(design))
                return {entry.problem: entry for entry in entries}.get(" ".join(keys))
        return None

    @property
    def _numbers(self) -> list[float]:
        return [radius for radius in self.radii if not isinstance(radius, str | None)]

    def _deciding_radii(self, design: Design) -> list[Radius]:
        """The radii whose problems determine all the others. One of our own models needs one number only."""
        numbers = self._numbers if is_ours(design.model) else []
        return [radius for radius in self.radii if radius not in numbers or radius == min(numbers)]

    def _built(self, design: Design, training: Training, radius: Radius) -> wdro.Problem:
        with warnings.catch_warnings(action="ignore", category=ContaminationWarning):  # a study tests that
            return METHODS[self.method](design.model, training, radius)

    def _training(self, design: Design) -> Training:
        rows, keep = design.rows.take(self.train), None if design.keep is None else design.keep[self.train]
        if self.injected or design.shift:
            seed = [self.seed, self.split]
            dirty, bad = corrupt(rows.table(), self.injected, design.corruption, shift=design.shift, random_state=seed)
            dates, rows, keep = rows.dates, Samples(dirty, rows.weights), None if keep is None else keep & ~bad
            rows.dates = dates
        return Training(design.model, rows, self.contamination, design.perturbation, design.scale, self.seed, keep)


def _fingerprint(*items: Any) -> str:
    """Empty if some part cannot be recognised, so that the cell is solved on every run."""
    from wdro.studies.fingerprint import UnknownPartError, fingerprint  # It loads cvxpy.

    try:
        return fingerprint(*items)
    except (UnknownPartError, wdro.UnsupportedError):
        return ""


def _scores(problem: wdro.Problem, result: wdro.Result, held_out: Samples, scored: Mask) -> Record:
    test, certificate = held_out.take(scored), result.certificate(unfiltered=False)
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
