"""Lay out a study's grid, and sum up its trials."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from wdro import checks
from wdro.distribution import as_samples
from wdro.studies import running
from wdro.studies.cell import SCORES, Cell, Design
from wdro.studies.corruption import Corruption, resolve
from wdro.studies.methods import METHODS, QUICK, WITHOUT_BALL, Model, Training
from wdro.studies.splits import is_rolling, split, thinned

SETTINGS = ["contamination", "injected", "sample_size", "method", "radius"]


def compare(model: Model, rows: Any, **design: Any) -> pd.DataFrame:
    """Compare methods on held-out rows: ``summarise(trials(model, rows, **design))``.

    Examples
    --------
    >>> import functools, wdro
    >>> model = functools.partial(wdro.models.newsvendor, holding=1, backorder=9)
    >>> table = compare(model, wdro.data.restaurant(), contamination=0.2, injected=0.15, splits="holdout")
    >>> cost = table.set_index("method")["cost"]
    >>> bool(cost["filter+wdro"] < 0.5 * cost["wdro"])
    True
    """
    return summarise(trials(model, rows, **design))


def trials(
    model: Model,
    rows: Any,
    *,
    methods: str | Sequence[str] = QUICK,
    contamination: Any = 0.1,
    injected: Any = 0.0,
    radius: Any = None,
    sample_size: Any = None,
    seed: Any = 0,
    splits: Any = "kfold",
    folds: int = 5,
    corruption: str | Corruption = "tenfold",
    shift: float = 0.0,
    perturbation: float = 0.0,
    scale: Any = None,
    keep: Any = None,
    score_kept: bool = False,
    n_jobs: int | None = None,
    checkpoint: running.Checkpoint = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Decide from training rows and score on held-out ones, once for each combination of the settings.

    Parameters
    ----------
    model : function (data, radius=None) -> Problem
        See `wdro.models`. Fix its options with `functools.partial`.
    rows : array, data frame or Samples
    methods : names from `METHODS`
        By default all but "outlier-robust", whose program grows with the rows and the pieces of the loss.
    contamination, injected, radius, sample_size, seed : one value or a list of them
        The share of bad rows that the methods are told; the share of the training rows that `corrupt` spoils;
        the radius, with None for the model's own and "certified" for τ; and the number of training rows, with None
        for all.
    splits : "kfold", "holdout", "rolling" or a scikit-learn splitter
        "rolling" and a `TimeSeriesSplit` follow the dates in a frame's index, or else the order of the rows.
    folds : int
        The number of splits. "holdout" has one, which holds out 1 / `folds` of the rows.
    corruption, shift
        The `kind` and the `shift` of `corrupt`. Held-out rows are never corrupted.
    perturbation, scale, keep
        What `w2project` is told. Each method's filter sees its training rows only, and a row that the study
        corrupts is no longer vouched for.
    score_kept : bool
        For a table that is itself dirty: score only the held-out rows that a filter of the whole table keeps.
    n_jobs : int, optional
        As in joblib, whose `parallel_config` also selects a Dask cluster. The results do not depend on it.
    checkpoint : path, optional
        A file that remembers finished cells, so that the same call resumes an interrupted study. A cell is known by
        the problem that the model builds, so an edited model is solved again.

    Returns
    -------
    data frame
        A row for each trial. If it failed, its scores are NaN and `error` gives the cause.
    """
    if not callable(model):
        raise TypeError(f"model must be a function (data, radius=None) -> Problem, not {model!r}")
    if unknown := set(_each(methods)) - set(METHODS):
        raise ValueError(f"methods must be among {', '.join(METHODS)}, unlike {unknown.pop()!r}")
    samples, perturbation = as_samples(rows), checks.number(perturbation, "perturbation")
    keep = None if keep is None else samples.checked_mask(keep, "keep")
    design = Design(model, samples, resolve(corruption), checks.number(shift, "shift"), perturbation, scale, keep)
    radii = tuple(each if each in (None, "certified") else checks.number(each, "radius") for each in _each(radius))
    shares = [checks.number(each, "injected", below=1) for each in _each(injected)]
    cells, labels = [], []
    for told, each_seed in itertools.product(_each(contamination), _each(seed)):
        told = checks.number(told, "contamination", below=0.5)
        scored = Training(model, samples, told if score_kept else 0, perturbation, scale, 0, keep).filtered.kept
        parts = split(samples, splits, folds, each_seed)
        grid = itertools.product(shares, _each(sample_size), _each(methods), enumerate(parts))
        for share, size, method, (number, (train, test)) in grid:
            train = thinned(train, size, is_rolling(splits), [each_seed, number, 1])
            own = (0.0,) if method in WITHOUT_BALL else radii
            cells.append(Cell(method, told, share, each_seed, number, own, train, test, scored[test]))
            labels += [(told, share, size, method, each, each_seed, number) for each in own]
    records = itertools.chain.from_iterable(running.run(design, cells, n_jobs, checkpoint, progress))
    settings = pd.DataFrame(labels, columns=[*SETTINGS, "seed", "split"])
    settings = settings if "certified" in radii else settings.astype({"radius": float})
    scores = pd.DataFrame(records, columns=[*SCORES, "error"]).astype(dict.fromkeys(SCORES, float))
    return pd.concat([settings.astype({"sample_size": float}), scores], axis=1)


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """Average `trials` over seeds and splits, with a 95% interval for the cost, from `cost_low` to `cost_high`.

    The interval is an estimate. Its standard error is the larger of two: that of the held-out rows, where a row
    that several seeds share counts once, and that of the spread between trials.
    """

    def summary(group: pd.DataFrame) -> pd.Series:
        solved = group[group["error"] == ""]
        means, count = solved[list(SCORES)].mean(), len(solved)
        within = np.sqrt((solved["cost_error"] ** 2).mean() / max(solved["split"].nunique(), 1))
        half = special.ndtri(0.975) * np.fmax(within, solved[["cost"]].sem()["cost"])
        interval = {"cost": means["cost"], "cost_low": means["cost"] - half, "cost_high": means["cost"] + half}
        failures = {"trials": len(group), "failed": len(group) - count, "error": group["error"].max()}
        return pd.Series(interval | dict(means.drop("cost_error")) | failures)

    groups = table.groupby(SETTINGS, sort=False, dropna=False)
    rows = [dict(zip(SETTINGS, settings, strict=True)) | dict(summary(group)) for settings, group in groups]
    return pd.DataFrame(rows)


def _each(values: Any) -> list[Any]:
    if not (listed := [values] if np.ndim(values) == 0 else list(dict.fromkeys(values))):
        raise ValueError("a list of settings is empty; give at least one value")
    return listed
