"""Algorithm 1 of Nietert, Goldfeld and Shafiee (2024): remove rows until the covariance meets a stated bound."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution import Samples
from wdro.distribution.ranks import evenly_spaced, quantile
from wdro.filtering.budget import affordable, allowance
from wdro.filtering.scales import FARTHEST


@dataclass(frozen=True)
class Rule:
    """The loop's constants, which `w2project` documents."""

    sigma: float | None = None
    tolerance: float = 1.0
    tail_factor: float = 2.0
    order: int = 1
    directions: int | None = None
    coins: np.random.Generator | None = None


def project(
    samples: Samples, bound: Array, contamination: float, perturbation: float, rule: Rule, vouched: Mask | None
) -> tuple[Mask | None, Array, bool]:
    """Return the rows removed, if any, each row's distance in units of the bound, and whether the bound was met.

    A vouched row that the loop picks is only set aside until it ends, so that no other row is removed in its place.
    """
    white, stretch = _whiten(samples, bound)
    rho, eps = perturbation * stretch, contamination
    sigma = 1 + math.sqrt(samples.dim / samples.size) if rule.sigma is None else rule.sigma
    slack = rule.tolerance * (eps + rho**2 * eps ** (1 - 2 / rule.order)) if eps else math.inf
    budget = allowance(eps, samples, rule.tail_factor)
    kept, current, spent = samples.every_row(), white, 0.0

    def verdicts(scores: Array, weights: Array) -> Mask:
        chosen = _chosen(scores, weights, min(1.0, rule.tail_factor * eps), rule.coins)
        return affordable(chosen, scores, weights, budget - spent)

    while True:
        excess, axes = _excess(current.covariance, sigma, rule.directions)
        if met := excess <= slack:
            break
        removed = current.select(verdicts, _squared_distances(current, axes) * (current.weights > 0))
        if removed is None:
            break
        kept &= ~removed
        current = white.reweighted(samples.weights * kept)
        spent = samples.total - (
            current.total if vouched is None else float((samples.weights * (kept | vouched)).sum())
        )
    if current is white:
        return None, np.sqrt(_squared_distances(white, np.eye(samples.dim))), met
    if vouched is not None:
        kept |= vouched
        current = white.reweighted(samples.weights * kept)
        met = _excess(current.covariance, sigma, rule.directions)[0] <= slack
    return ~kept, np.sqrt(_squared_distances(current, np.eye(samples.dim))), met


def _whiten(samples: Samples, bound: Array) -> tuple[Samples, float]:
    """Move to coordinates in which the bound is the identity; also return the most that this stretches a step."""
    scale = np.sqrt(np.diag(bound))
    values, vectors = np.linalg.eigh(bound / scale / scale[:, None])
    axes = vectors / np.sqrt(values)
    centre = np.median(samples.subsample.dense(evenly_spaced(samples.subsample.weights, 1001)), axis=0)

    def white(block: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.clip((block - centre) / scale, -FARTHEST, FARTHEST) @ axes)

    return samples.with_values(samples.map_rows(white)), float(np.linalg.norm(axes / scale[:, None], 2))


def _excess(covariance: Array, sigma: float, directions: int | None) -> tuple[float, Array]:
    """Return tr(Σ − σ²I)₊ over the leading directions, and the directions that contribute to it."""
    values, vectors = np.linalg.eigh(covariance)
    values, vectors = values[::-1][:directions] - sigma**2, vectors[:, ::-1][:, :directions]
    return float(values[values > 0].sum()), vectors[:, values > 0]


def _squared_distances(samples: Samples, axes: Array) -> Array:
    mean = samples.mean
    return samples.map_rows(lambda block: np.square((block - mean) @ axes).sum(axis=1))


def _chosen(scores: Array, weights: Array, share: float, coins: np.random.Generator | None) -> Mask:
    """Among the farthest `share`, take each row with probability score / top score, or where that is over a half."""
    chance = scores / scores.max() * (scores >= quantile(scores, weights, max(1 - share, 1e-12)))
    return np.asarray(chance > (0.5 if coins is None else coins.random(len(scores))))
