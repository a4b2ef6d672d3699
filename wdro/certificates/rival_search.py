"""Search the feasible set for the rival that may gain most: projected gradient ascent from many starts at once.

The bound on a rival's gain is not concave, so the largest one found is an estimate of the largest there is.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wdro.certificates.rival_gains import Doubts, RivalGains
from wdro.checks import Array

# How many of the best points go on, and for how many steps at most. Under constraints each step is a conic program.
FREE_ROUNDS = ((24, 5), (8, 10), (2, 60))
CONSTRAINED_ROUNDS = ((8, 2), (2, 3), (1, 40))
FREE_FIT, CONSTRAINED_FIT = ((4, 2), (1, 40)), ((2, 2), (1, 15))  # The gain on the kept rows alone is concave.
GROWTH, RETREAT = 2.0, 0.3  # of a step's length, after a success and after a failure
PATIENCE, PROGRESS = 4, 0.005  # A round ends when so many steps in a row have raised no gain by this share.
ESCAPE = 1e5  # A point this far out, in units of the loss's scale, shows that the gain has no bound.


class _Points(NamedTuple):
    steps: Array
    gains: Array
    slopes: Array
    lengths: Array


def largest_gain(gains: RivalGains, doubts: Doubts) -> float:
    """The most that a rival can gain, in the units of the loss; infinite if the search does not settle."""
    rounds = FREE_ROUNDS if gains.steps.is_unconstrained else CONSTRAINED_ROUNDS
    points, settled = _climbed(gains, doubts, rounds, doubts.radius + math.sqrt(doubts.lost))
    at_rest = gains(np.zeros((1, gains.size)), doubts)[0].item()
    return gains.unit * max(float(points.gains.max()), at_rest) if settled else math.inf


def best_fit(gains: RivalGains) -> Array:
    """The step to about the best decision on the kept rows."""
    points, _ = _climbed(gains, Doubts(), FREE_FIT if gains.steps.is_unconstrained else CONSTRAINED_FIT, 0.1)
    return np.asarray(points.steps[0] * (points.gains[0] > 0))


def _climbed(
    gains: RivalGains, doubts: Doubts, rounds: tuple[tuple[int, int], ...], distance: float
) -> tuple[_Points, bool]:
    def tried(targets: Array, lengths: Array) -> _Points:
        steps, costs = gains.steps.nearest(targets, lengths)
        values, slopes = gains(steps, doubts)
        return _Points(steps, values - costs, slopes, lengths)

    directions = _directions(gains, rounds[0][0])
    points = tried(distance * directions + gains(0 * directions[:1], Doubts())[1], np.ones(len(directions)))
    for count, most in rounds:
        best, idle = np.argsort(-points.gains, kind="stable")[:count], 0
        points = _Points(*(part[best] for part in points))
        for _ in range(most):
            trial = tried(points.steps + points.lengths[:, None] * points.slopes, points.lengths)
            rise = trial.gains - points.gains
            for part, new in zip(points, trial, strict=True):
                part[rise > 0] = new[rise > 0]
            points.lengths[:] *= np.where(rise > 0, GROWTH, RETREAT)
            if np.abs(points.steps).max() > ESCAPE:
                return points, False
            idle = 0 if (rise > PROGRESS * np.abs(points.gains) + 1e-9).any() else idle + 1
            if idle >= PATIENCE:
                break
    return points, idle > 0


def _directions(gains: RivalGains, count: int) -> Array:
    """Opposite pairs of unit vectors: where lost rows can do most against the curvature, and then random ones."""
    widest = np.linalg.eigh(gains.spread)[1].T[::-1][: count // 4]
    scattered = np.random.default_rng(0).normal(size=(count // 2 - len(widest), gains.size))
    half = np.vstack([widest, scattered / np.linalg.norm(scattered, axis=1, keepdims=True)])
    return np.vstack([half, -half])
