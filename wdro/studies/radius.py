"""Choose a radius by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

import wdro
from wdro.display import card
from wdro.filtering.removal import with_removal
from wdro.studies.comparison import compare
from wdro.studies.methods import Model, Rebuilt, build, is_ours

FACTORS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


@dataclass(frozen=True, eq=False, repr=False)
class RadiusChoice:
    """The `radius` that did best on held-out rows, the `problem` and its `result` there, and the `table` of all."""

    radius: float
    problem: wdro.Problem
    result: wdro.Result
    table: pd.DataFrame

    def __repr__(self) -> str:
        text = f"RadiusChoice(radius={self.radius:.6g} of {len(self.table)} tried, value={self.result.value:.6g})"
        return with_removal(text, self.problem.ball.filtered.removal)

    def _repr_html_(self) -> str:
        costs = self.table[["radius", "cost", "cost_low", "cost_high", "promise_held"]].to_html(index=False)
        facts = {"radius": self.radius, "worst-case cost": self.result.value}
        return card("Chosen radius", facts, str(self.problem.ball.filtered.removal or "")) + costs


def select_radius(
    problem: wdro.Problem, radii: Sequence[float] | None = None, *, model: Model | None = None, **design: Any
) -> RadiusChoice:
    """Choose the radius whose decisions cost least on held-out rows, and solve the problem with it.

    If the ball's center was filtered, each split filters its own training rows, and only held-out rows that the
    ball kept are scored. Among radii that tie, the largest wins.

    Parameters
    ----------
    problem : Problem
    radii : list of float, optional
        By default 0, and seven steps over three decades up to τ, or to the problem's own radius if that is wider.
    model : function, optional
        The model that built the problem, to build it anew for each split. Chance constraints need this; the
        choice is then among the radii at which they held on the held-out rows.
    **design
        `splits`, `folds`, `seed`, `checkpoint` and `progress`, as for `trials`; with a `model`, also `n_jobs`.

    Examples
    --------
    >>> import numpy as np
    >>> problem = wdro.models.portfolio(np.random.default_rng(0).normal(0.01, 0.05, (60, 4)))
    >>> select_radius(problem, [0, 0.01, 0.1], folds=3).table["radius"].tolist()
    [0.0, 0.01, 0.1]
    """
    if not isinstance(problem, wdro.Problem):
        raise TypeError(f"problem must be a wdro.Problem, not {problem!r}")
    if model is None and problem.chance_constraints:
        raise ValueError("a chance constraint has a ball of its own; pass the function that builds it as model=")
    if model is None:  # the problem's own variables cannot be shared
        if "n_jobs" in design:
            raise ValueError("n_jobs needs the function that builds the problem, as model=")
        design["n_jobs"] = 1
    if (stated := problem.ball.stated) is not None:
        problem = wdro.Problem(problem.loss, stated.but(radius=0.0), problem.constraints)
    data, model = problem.ball.filtered, model or Rebuilt(problem)
    told = {"contamination": data.contamination, "perturbation": data.perturbation, "scale": data.stated_covariance}
    radii = default_radii(problem, model) if radii is None else radii
    table = compare(
        model, data.source, methods="filter+wdro", radius=radii, score_kept=True, keep=data.vouched, **told, **design
    )
    radius = best_radius(table)
    chosen = build(model, data, radius)
    return RadiusChoice(radius, chosen, chosen.solve(), table)


def default_radii(problem: wdro.Problem, model: Model) -> list[float]:
    """Zero, and steps up to τ or to the problem's own radius."""
    ball = problem.ball.stated or problem.ball
    top = max(ball.size if ball.is_settled else 0, wdro.Problem(problem.loss, ball.but(radius="certified")).ball.size)
    if is_ours(model) and problem.chance_constraints:  # The loss may read no column, and then has no τ of its own.
        top = max(top, radius_of(model, ball.filtered, "certified"))
    return list(dict.fromkeys(top if factor == 1 else float(f"{factor * top:.2g}") for factor in FACTORS))


def radius_of(model: Model, data: wdro.Filtered, radius: float | str) -> float:
    """A number as it is, or the model's τ on these rows for "certified"."""
    if not isinstance(radius, str):
        return radius
    problem = build(model, data, radius)
    return max([problem.ball.size, *(chance.radius for chance in problem.chance_constraints)])


def best_radius(table: pd.DataFrame) -> float:
    """Among the rows of a comparison that never failed and kept their chance constraints, the cheapest."""
    if (solved := table[table["failed"] == 0]).empty:
        raise wdro.SolverError(f"every radius failed on some split; the first with {table['error'].iloc[0]}")
    excess = (solved["violation"] - solved["risk"]).fillna(0).clip(lower=0)
    safe = solved[excess == excess.min()]
    least = safe.loc[safe["cost"].idxmin()]
    tied = safe["cost"] <= least["cost"] + 1e-6 * abs(least["cost"]) + 0.001 * (least["cost_high"] - least["cost"])
    return float(safe.loc[tied, "radius"].max())
