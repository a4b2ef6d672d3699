"""Search a sketch for the views in which a group of rows stands apart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask
from wdro.filtering import gap
from wdro.filtering.sketch import Sketch, evenly_spaced, quantile

SEEDS = 24
STEPS = 4
RIDGE = 1e-3
PENALTY = 0.5


@dataclass(frozen=True)
class View:
    """A distance from `centre` along some `axes`; along one axis, only its positive side counts."""

    centre: Array
    axes: Array

    def distances(self, rows: Array) -> Array:
        along = rows @ self.axes - self.centre @ self.axes
        return np.maximum(along, 0) if along.ndim == 1 else np.sqrt(np.einsum("ij,ij->i", along, along))


def moments(rows: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ rows / weights.sum()
    centred = (rows - mean) * np.sqrt(weights / weights.sum())[:, None]
    return mean, centred.T @ centred


def whitening(rows: Array, weights: Array, grain: Array) -> View:
    mean, covariance = moments(rows, weights)
    shrink = RIDGE + (rows.shape[1] / len(rows)) ** 2
    covariance += np.diag(grain**2 + shrink + 1e-10 * np.diag(covariance))
    scale = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return View(mean, vectors / np.sqrt(values) / scale[:, None])


def core_view(rows: Array, weights: Array, grain: Array, share: float) -> View:
    distances = np.einsum("ij,ij->i", rows, rows)
    for _ in range(STEPS):
        core = distances <= quantile(distances, weights, 1 - share) * (1 + 1e-9)
        view = whitening(rows[core], weights[core], grain)
        distances = view.distances(rows)
    return view


def directions(rows: Array, weights: Array, grain: Array, share: float) -> Array:
    view = whitening(rows, weights, grain)
    white = (rows - view.centre) @ view.axes
    order = np.argsort(-np.einsum("ij,ij->i", white, white))
    seeds = np.r_[order[:4], order[evenly_spaced(weights[order], SEEDS)]]
    found = white[seeds]
    for _ in range(STEPS):
        along = found @ white.T
        along /= np.sqrt(along**2 @ weights / weights.sum())[:, None] + 1e-300
        found = (np.clip(along - 1, 0, 0.5) * weights) @ white
    return np.asarray(np.r_[white[seeds], found] @ view.axes.T)


def best_cut(rows: Array, weights: Array, grain: Array, limit: float) -> tuple[float, View]:
    dim, share = rows.shape[1], limit / weights.sum()
    core = core_view(rows, weights, grain, share)
    axes = np.r_[np.eye(dim), -np.eye(dim), directions(rows, weights, grain, share)]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-300
    along = axes @ rows.T
    middle = quantile(along, weights, 0.5)
    values, vectors = np.linalg.eigh(moments((rows - core.centre) @ core.axes, weights)[1])
    excess = max(1, int((values > 2).sum()))
    views = [View(core.centre, core.axes @ vectors[:, -k:]) for k in (dim, excess)]
    distances = np.r_[np.abs(along - middle[:, None]), [view.distances(rows) for view in views]]
    views = [View(m * axis, axis[:, None]) for m, axis in zip(middle, axes, strict=True)] + views
    grains = np.array([np.linalg.norm(grain[:, None] * view.axes) for view in views])
    gaps = gap.find_gaps(distances, weights, limit, grains, np.array([view.axes.shape[1] for view in views]))
    evidence = gaps.evidence - PENALTY * dim * (np.arange(len(views)) >= 2 * dim)
    best = int(evidence.argmax())
    return float(evidence[best]), View(views[best].centre, views[best].axes / gaps.radius[best])


def peel(table: Sketch, share: float) -> tuple[list[View], Mask]:
    """Cut off the group with the most evidence, again and again. Rows past distance 1 in any view are cut."""
    columns = table.units.measured
    rows, weights, kept, cuts = table.rows[:, columns], table.weights, np.ones(len(table.rows), bool), []
    while columns.any() and (limit := share * weights.sum() - weights[~kept].sum()) > 0:
        evidence, view = best_cut(rows[kept], weights[kept], table.units.grain[columns], limit)
        if evidence < gap.EVIDENCE:
            break
        kept &= view.distances(rows) <= 1
        embedding = np.eye(len(columns))[:, columns]
        cuts.append(View(embedding @ view.centre, embedding @ view.axes))
    return cuts, kept
