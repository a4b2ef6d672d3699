"""One run: draw rows from a known population, corrupt them, decide, and hold the certificate against the truth."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import wdro

SCALES = ("stated", "estimated")
ADVERSARIES = ("none", "gross", "hidden", "erased", "erased and gross")
ROUNDING = 1e-7


@dataclass
class World:
    """A loss on a population, with the rows that stand for it and the best decision on them."""

    draw: Callable
    loss: wdro.Loss
    constraints: list
    fresh: wdro.Samples
    best: wdro.Loss
    least_risk: float
    roles: dict  # what the filter is told of the last column

    @staticmethod
    def of(draw, loss, constraints, rows, **roles):
        fresh = wdro.Samples(rows)
        wdro.Problem(loss, wdro.WassersteinBall(fresh, 0), constraints).solve()
        return World(draw, loss, constraints, fresh, loss.at({}), loss.value(fresh).mean(), roles)

    def risk(self):
        """The true risk of the decision that the variables hold, with a CVaR's threshold chosen anew."""
        if self.loss.helpers:
            return wdro.worst_case(self.loss, wdro.WassersteinBall(self.fresh, 0)).value
        return self.loss.value(self.fresh).mean()


def corrupted(place, rows, adversary, contamination, perturbation, rng, keeps):
    """Overwrite the share `contamination` of the rows, after moving each by `perturbation` the way that costs less.

    The adversary knows the population and its best decision, and may try the filter, `keeps`.
    """
    features = slice(0, rows.shape[1] - place.loss.labelled)
    mean, count = place.fresh.mean[features], int(contamination * len(rows))
    by_cost = np.argsort(-place.best.value(rows))
    away = rows[by_cost[0], features] - mean
    deviation = away / math.sqrt(away @ np.linalg.solve(place.fresh.covariance[features, features], away))
    rows = rows.copy()
    rows[:, features] -= perturbation * away / np.linalg.norm(away)
    victims = by_cost[:count] if adversary.startswith("erased") else rng.permutation(len(rows))[:count]
    if adversary == "erased":  # the costliest rows become copies of the cheapest
        rows[victims] = rows[by_cost[::-1][:count]]
    elif adversary.endswith("gross"):
        rows[victims, features] = mean + 50 * rng.normal(size=(count, len(mean))) * np.abs(deviation).max()
    elif adversary == "hidden":  # one cluster, on the cheap side, as far out as the filter lets it stay
        for distance in (8, 4, 3, 2, 1):
            rows[victims, features] = mean - distance * deviation
            if keeps(rows)[victims].mean() > 0.9:
                break
    return rows


def trial(place, rng, n, scale, adversary, contamination, perturbation=0.0, radius=None, whitened=False):
    def filtered(rows):
        with warnings.catch_warnings(action="ignore"):  # A sample may vary more than its population.
            stated = place.fresh.covariance if scale == "stated" else None
            return wdro.w2project(rows, contamination, perturbation, scale=stated, **place.roles, random_state=0)

    clean = place.draw(rng, n)
    rows = corrupted(place, clean, adversary, contamination, perturbation, rng, lambda x: filtered(x).kept)
    data = filtered(rows)
    metric = wdro.mahalanobis(data.distribution.covariance, pinned=[-1] * place.loss.labelled) if whitened else None
    ball = wdro.WassersteinBall(data, radius, metric=metric)
    certificate = wdro.Problem(place.loss, ball, place.constraints).solve().certificate()
    risk = place.risk()
    excess, is_real = risk - place.least_risk, (rows == clean).all(axis=1)
    first = certificate.risk_bound_if_real if certificate.removed_looks_real else certificate.risk_bound
    return {
        "scale": scale,
        "adversary": adversary,
        "ε": contamination,
        "ρ": perturbation,
        "n": n,
        "radius": "default" if radius is None else str(radius),
        "real rows removed": bool((is_real & ~data.kept).any()),
        "no bound": math.isinf(certificate.risk_bound),
        "risk held": risk <= certificate.risk_bound + ROUNDING,
        "held if real": risk <= certificate.risk_bound_if_real + ROUNDING,
        "first held": risk <= first + ROUNDING,
        "excess held": excess <= certificate.excess_risk + ROUNDING,
        "2Lτ held": excess <= certificate.lipschitz_bound + ROUNDING,
        "2Lτ unproved": certificate.basis["lipschitz_bound"] == "unproved",
        "ratio": certificate.risk_bound / risk,
        "excess ratio": certificate.excess_risk / risk,
    }
