"""The ways to decide from a table that may be dirty."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

import wdro
from wdro.distribution import Samples
from wdro.distribution.labels import as_pandas, labels_of, positions
from wdro.filtering import Filtered
from wdro.filtering.api import covariance_bound

Model = Callable[..., "wdro.Problem"]
Radius = float | str | None


@dataclass(frozen=True)
class Training:
    """The rows to decide from, and what a method is told of them. `stored` is what `verdicts` gave earlier."""

    model: Model | None
    rows: Samples
    contamination: float
    perturbation: float
    scale: Any
    seed: int
    keep: Any = None
    stored: bytes = b""

    @functools.cached_property
    def filtered(self) -> wdro.Filtered:
        if self.stored:
            return _Recalled(self)
        options = {"scale": self.scale, "random_state": self.seed, "keep": self.keep, **self._predicted()}
        return wdro.w2project(self.rows, self.contamination, self.perturbation, **options)

    @property
    def unfiltered(self) -> wdro.Filtered:
        return wdro.WassersteinBall(self.rows).filtered

    def inputs(self) -> tuple[Any, ...]:
        """All that the filter's verdicts depend on."""
        scale = np.asarray(as_pandas(self.scale)), labels_of(self.scale, 0), labels_of(self.scale)
        return self.rows, self.contamination, self.perturbation, scale, self.seed, self.keep, self._predicted()

    def verdicts(self) -> bytes:
        """The rows kept, at a bit each, or nothing if the filter has not been asked."""
        return np.packbits(self.filtered.kept).tobytes() if "filtered" in vars(self) else b""

    def _predicted(self) -> dict[str, Any]:
        """Tell the filter of a model's `targets` option, or of a last column of labels ±1."""
        if self.model is None or self.scale is not None or self.rows.dim == 1:
            return {}
        if option := inspect.signature(self.model).parameters.get("targets"):
            return {"targets": option.default}
        return {"labels": bool((np.abs(self.rows.map_rows(lambda block: block[:, -1])) == 1).all())}


class _Recalled(Filtered):
    """The filter's result, from its stored verdicts. It runs only if a model asks for more than those."""

    def __init__(self, training: Training) -> None:
        rows, kept = training.rows, np.unpackbits(np.frombuffer(training.stored, np.uint8)).astype(bool)
        told = {"contamination": training.contamination, "perturbation": training.perturbation}
        bound = None if training.scale is None else covariance_bound(training.scale, rows)
        vars(self).update(told, source=rows, kept=kept[: len(rows)], stated_covariance=bound, vouched=training.keep)
        vars(self)["_training"] = replace(training, stored=b"")

    def __getattribute__(self, name: str) -> Any:
        known = object.__getattribute__(self, "__dict__")
        if name not in known and name in _FIELDS:
            return getattr(known["_training"].filtered, name)
        return object.__getattribute__(self, name)


_FIELDS = {field.name for field in fields(Filtered)}


def build(model: Model, data: Any, radius: Radius) -> wdro.Problem:
    """A radius of None leaves it to the model."""
    problem = model(data) if radius is None else model(data, radius)
    if not isinstance(problem, wdro.Problem):
        raise TypeError(f"a model must return a wdro.Problem, not {problem!r}")
    return problem


@dataclass(frozen=True)
class Rebuilt:
    """A problem as a model."""

    problem: wdro.Problem

    def __call__(self, data: wdro.Filtered, radius: Radius) -> wdro.Problem:
        problem = self.problem
        return wdro.Problem(problem.loss, problem.ball.but(filtered=data, radius=radius), problem.constraints)


def is_ours(model: Model) -> bool:
    """Whether the model is known to put its radius in its balls alone. Anyone else's may use it in any way."""
    function = model.func if isinstance(model, functools.partial) else model
    return isinstance(function, Rebuilt) or str(getattr(function, "__module__", "")).startswith("wdro.models.")


def _plain(model: Model, training: Training, radius: Radius) -> wdro.Problem:
    return build(model, training.unfiltered, radius)


def _filtered(model: Model, training: Training, radius: Radius) -> wdro.Problem:
    return build(model, training.filtered, radius)


def _outlier_robust(model: Model, training: Training, radius: Radius) -> wdro.Problem:
    """The 2023 ball on all the rows, with the moments that it must be told taken from those that the filter keeps."""
    data = training.filtered
    problem = build(model, data, training.perturbation if radius is None else radius)
    if problem.chance_constraints:
        raise wdro.UnsupportedError("a study cannot put a chance constraint on an outlier-robust ball")
    own, size = problem.ball, problem.loss.dim - problem.loss.labelled
    rows = training.rows.arranged(own.center.columns, "the rows")  # The model may have put them in another order.
    order = positions(training.rows.columns, rows.columns, "the rows")
    read = (np.arange(rows.dim) if order is None else order)[:size]
    sigma, origin = math.sqrt(data.clean_covariance.diagonal()[read].sum()), data.distribution.mean[read]
    ball = wdro.OutlierRobustBall(rows, own.size, training.contamination, sigma, origin=origin, order=own.order)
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
