"""The ways to decide from a table that may be dirty."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import wdro
from wdro.distribution import Samples

Model = Callable[..., "wdro.Problem"]


@dataclass(frozen=True)
class Training:
    """The rows to decide from, and what a method is told of them."""

    model: Model | None
    rows: Samples
    contamination: float
    perturbation: float
    scale: Any
    seed: int
    keep: Any = None

    @functools.cached_property
    def filtered(self) -> wdro.Filtered:
        options = {"scale": self.scale, "random_state": self.seed, "keep": self.keep, **self._predicted()}
        return wdro.w2project(self.rows, self.contamination, self.perturbation, **options)

    @property
    def unfiltered(self) -> wdro.Filtered:
        return wdro.WassersteinBall(self.rows).filtered

    def _predicted(self) -> dict[str, Any]:
        """Tell the filter of a model's `targets` option, or of a last column of labels ±1."""
        if self.model is None or self.scale is not None or self.rows.dim == 1:
            return {}
        if option := inspect.signature(self.model).parameters.get("targets"):
            return {"targets": option.default}
        return {"labels": bool((np.abs(self.rows.map_rows(lambda block: block[:, -1])) == 1).all())}


def build(model: Model, data: Any, radius: float | None) -> wdro.Problem:
    """A radius of None leaves it to the model."""
    problem = model(data) if radius is None else model(data, radius)
    if not isinstance(problem, wdro.Problem):
        raise TypeError(f"a model must return a wdro.Problem, not {problem!r}")
    return problem


@dataclass(frozen=True)
class Rebuilt:
    """A problem as a model."""

    problem: wdro.Problem

    def __call__(self, data: wdro.Filtered, radius: float) -> wdro.Problem:
        problem = self.problem
        return wdro.Problem(problem.loss, problem.ball.but(filtered=data, radius=radius), problem.constraints)


def is_ours(model: Model) -> bool:
    """Whether the model is known to put its radius in its balls alone. Anyone else's may use it in any way."""
    function = model.func if isinstance(model, functools.partial) else model
    return isinstance(function, Rebuilt) or str(getattr(function, "__module__", "")).startswith("wdro.models.")


def _plain(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    return build(model, training.unfiltered, radius)


def _filtered(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    return build(model, training.filtered, radius)


def _outlier_robust(model: Model, training: Training, radius: float | None) -> wdro.Problem:
    """The 2023 ball on all the rows, with the moments that it must be told taken from those that the filter keeps."""
    data = training.filtered
    problem = build(model, data, training.perturbation if radius is None else radius)
    if problem.chance_constraints:
        raise wdro.UnsupportedError("a study cannot put a chance constraint on an outlier-robust ball")
    own, size = problem.ball, problem.loss.dim - problem.loss.labelled
    sigma, origin = math.sqrt(data.clean_covariance[:size, :size].trace()), data.distribution.mean[:size]
    ball = wdro.OutlierRobustBall(
        training.rows, own.size, training.contamination, sigma, origin=origin, order=own.order
    )
    shaped = ball.but(metric=own.metric, support=own.support, flip_cost=own.flip_cost)
    return wdro.Problem(problem.loss, shaped, problem.constraints)


METHODS = {
    "sample-average": _plain,
    "wdro": _plain,
    "filter": _filtered,
    "filter+wdro": _filtered,
    "outlier-robust": _outlier_robust,
}
WITHOUT_BALL = ("sample-average", "filter")
QUICK = tuple(METHODS)[:4]
