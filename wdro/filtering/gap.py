"""The gap test: do the farthest rows continue the tail of the others, or stand apart from it?

A real tail keeps thinning out. Of the rows beyond distance a, at most a share (a/b)^α reach distance b, where
the index α is taken from the rows just inside a. Foreign rows break this: almost all of them survive from a to b.
The evidence for a gap is the log-likelihood ratio of the share that survives against the share that may.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from wdro.checks import Array

EVIDENCE = 8.0  # the log-likelihood ratio that establishes a gap
BULK = 3.0  # no gap starts within this many deviations of the rows inside it
THINNING = 0.5  # a real tail's index is at least this share of the index farther in
HEAVIEST = 1.0  # and at least that of the heaviest tail with a mean
SURVIVORS = (1.0, 0.9, 0.75, 0.5)  # the stretches that are tested, by the share of the rows beyond them
INNER = 0.2
CANDIDATES = 2048  # rows at which a gap may start
LIGHTEST = 4.0
NARROW = 1.1


class Gaps(NamedTuple):
    """For each list of distances: the evidence for its best gap, and a distance that lies in that gap."""

    evidence: Array
    radius: Array


def find_gaps(
    distances: Array, weights: Array, limit: float, grain: Array | float = 0.0, rank: Array | int = 1
) -> Gaps:
    """Test each row of `distances` for a gap with at most the weight `limit` beyond it.

    `grain` is the distance that rounding alone can cause, and `rank` the dimension in which the distances are taken.
    """
    order = np.argsort(-distances, axis=1)
    far, weight = np.take_along_axis(distances, order, 1), weights[order]
    beyond = np.cumsum(weight, axis=1)
    count = min(int((beyond <= limit).sum(axis=1).max()), far.shape[1] - 2)
    if count < 1:
        return Gaps(np.zeros(len(far)), np.full(len(far), np.inf))
    lists = np.arange(len(far))
    # Position i stands for a gap that has rows 0..i beyond its start.
    last = np.arange(count)
    inside = np.cumsum(weight[:, ::-1], axis=1)[:, ::-1][:, last + 1]
    squares = np.cumsum((weight * far**2)[:, ::-1], axis=1)[:, ::-1][:, last + 1]
    ranks = np.reshape(rank, (-1, 1))
    floor = np.sqrt(squares / inside + np.reshape(grain, (-1, 1)) ** 2) * (1 + (BULK - 1) / np.sqrt(ranks)) + 1e-300
    start = np.log(np.maximum(far[:, last + 1], floor))
    span = max(2, int(INNER * far.shape[1]))
    top = min(count + span + 1, far.shape[1])
    logs = np.log(np.maximum(far[:, :top], np.reshape(grain, (-1, 1)) + 1e-300))
    sums = np.cumsum(weight[:, :top] * logs, axis=1)
    stop = np.minimum(last + span, top - 1)
    excess = (sums[:, stop] - sums[:, last]) / np.maximum(beyond[:, stop] - beyond[:, last], 1e-300) - logs[:, stop]
    index = np.clip(THINNING / np.maximum(excess, 1e-9), HEAVIEST, LIGHTEST)
    best, first, final = np.zeros(len(far)), np.zeros(len(far), int), np.zeros(len(far), int)
    for survivors in SURVIVORS:
        end = (survivors * last).astype(int)
        allowed = -index * np.maximum(logs[:, end] - start - np.log(NARROW), 1e-9)
        total, alive = beyond[:, :count], beyond[:, end]
        dead = total - alive
        surprise = np.log(alive / total) - allowed
        evidence = alive * surprise + special.xlogy(dead, dead / total / -np.expm1(allowed))
        evidence[(surprise <= 0) | (total > limit) | (allowed > -1e-6)] = 0
        at = evidence.argmax(axis=1)
        better = evidence[lists, at] > best
        best[better], first[better], final[better] = evidence[lists, at][better], end[at][better], at[better]
    low = np.maximum(logs[:, 1 : count + 1], np.log(floor[lists, final])[:, None])
    width = np.where((first[:, None] <= last) & (last <= final[:, None]), logs[:, :count] - low, -np.inf)
    at = width.argmax(axis=1)
    return Gaps(best, np.exp(low[lists, at] + width[lists, at] / 2))
