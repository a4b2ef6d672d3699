"""The ways to decide from a table that may be dirty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import wdro
from wdro.distribution import Samples

Model = Callable[..., wdro.Problem]


@dataclass(frozen=True)
class Training:
    """The rows to decide from, and what a method is told of them."""

    rows: Samples
    contamination: float
    perturbation: float
    scale: Any
    seed: int

    @cached_property
    def filtered(self) -> wdro.Filtered:
        told = (self.contamination, self.perturbation)
        return wdro.w2project(self.rows, *told, scale=self.scale, random_state=self.seed)

    @property
    def unfiltered(self) -> wdro.Filtered:
        return wdro.WassersteinBall(self.rows).filtered


def build(model: Model, data: Any, radius: float | None) -> wdro.Problem:
    """A radius of None leaves it to the model."""
    problem = model(data) if radius is None else model(data, radius)
    if not isinstance(problem, wdro.Problem):
        raise TypeError(f"a model must return a wdro.Problem, not {problem!r}")
    return problem


def _plain(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    return build(model, training.unfiltered, radius)


def _filtered(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    return build(model, training.filtered, radius)


def _outlier_robust(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    raise NotImplementedError


METHODS = {
    "sample-average": _plain,
    "wdro": _plain,
    "filter": _filtered,
    "filter+wdro": _filtered,
    "outlier-robust": _outlier_robust,
}
WITHOUT_BALL = ("sample-average", "filter")
QUICK = tuple(METHODS)[:4]
