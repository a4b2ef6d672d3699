"""Hold the certificate against the truth. Run `python -m benchmarks.coverage [RUNS_PER_CELL]`.

A cell is a loss family, a population, a kind of scale and an adversary. Within it, each run draws the number of
rows, ε, ρ, the metric and the radius at random. True risks come from 100,000 fresh rows, and the rival is the
best decision on those rows, whether or not the certificate claims to cover it.
"""

import itertools
import math
import sys
import warnings
from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd

import wdro
from wdro import losses

POPULATIONS = {  # each has mean 0 and variance 1
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: (rng.lognormal(size=shape) - math.exp(0.5)) / math.sqrt(math.e * (math.e - 1)),
    "Student t3": lambda rng, shape: rng.standard_t(3, shape) / math.sqrt(3),
}
SCALES = ("stated", "estimated")
ADVERSARIES = ("none", "gross", "hidden", "erased", "erased and gross")
SIZES, CONTAMINATIONS, PERTURBATIONS = (100, 500, 3000), (0.02, 0.05, 0.1, 0.2), (0.0, 0.0, 0.1)
COEF = np.array([[1.0, 0.5], [-1.0, 0.0], [0.5, 1.0], [0.0, -0.5]])


def demands(noise, rng, n):
    return [20, 30, 50] + noise(rng, (n, 3)) @ np.array([[2, 1, 1], [0, 3, 1], [0, 0, 5]])


def returns(noise, rng, n):
    return 0.1 - 0.6 * noise(rng, (n, 1)) - noise(rng, (n, 5)) * np.linspace(0.5, 1.5, 5)


def responses(targets):
    def draw(noise, rng, n):
        x = noise(rng, (n, 4))
        return np.hstack([x, 1 + x @ COEF[:, :targets] + noise(rng, (n, targets))])

    return draw


def classes(noise, rng, n):
    x = noise(rng, (n, 4))
    return np.column_stack([x + 2, np.where(x @ COEF[:, 0] + noise(rng, n) > 0, 1, -1)])


def regression(kind, targets=1):
    loss = losses.regression(cp.Variable((4, targets)), cp.Variable(targets), kind, quantile=0.8)
    return responses(targets), loss, []


def portfolio():
    weights = cp.Variable(5, nonneg=True)
    return returns, losses.mean_cvar(weights, tail=0.2, risk_aversion=1), [cp.sum(weights) == 1]


def blend():
    shares = cp.Variable(3, nonneg=True)
    return demands, losses.linear(cp.multiply(shares, [1.5, 1, 0.6]), -25), [cp.sum(shares) == 1]


def bottleneck():
    shares = cp.Variable(3, nonneg=True)
    return demands, losses.max_affine(cp.diag(shares), -8), [cp.sum(shares) == 1]


def two_stage():
    stock, moved, short = cp.Variable(3, nonneg=True), cp.Variable(nonneg=True), cp.Variable(3, nonneg=True)
    cost = cp.sum(stock) + 0.5 * moved + 4 * cp.sum(short)
    loss = losses.recourse([moved, short], cost, lambda z: stock + moved * np.array([1, 0, -1]) + short >= z, dim=3)
    return demands, loss, []


FAMILIES = {
    "newsvendor": lambda: (demands, losses.newsvendor(cp.Variable(3), holding=1, backorder=[2, 4, 9]), []),
    "linear": blend,
    "max-affine": bottleneck,
    "two-stage": two_stage,
    "mean-CVaR": portfolio,
    "absolute": lambda: regression("absolute"),
    "quantile": lambda: regression("quantile"),
    "Huber": lambda: regression("huber"),
    "two targets, Euclidean": lambda: regression("absolute", 2),
    "two targets, l1": lambda: regression("l1", 2),
    "two targets, linf": lambda: regression("linf", 2),
    "hinge": lambda: (classes, losses.hinge(cp.Variable(4), cp.Variable()), []),
    "logistic": lambda: (classes, losses.logistic(cp.Variable(4), cp.Variable()), []),
}


@dataclass
class World:
    """A loss on a population, with fresh rows that stand for it and the best decision on them."""

    draw: object
    loss: wdro.Loss
    constraints: list
    fresh: wdro.Samples
    best: wdro.Loss
    least_risk: float


@cache
def world(family, population, fresh_rows=100_000):
    sampler, loss, constraints = FAMILIES[family]()

    def draw(rng, n):
        return sampler(POPULATIONS[population], rng, n)

    fresh = wdro.Samples(draw(np.random.default_rng(0), fresh_rows))
    wdro.Problem(loss, wdro.WassersteinBall(fresh, 0), constraints).solve()
    return World(draw, loss, constraints, fresh, loss.at({}), loss.value(fresh).mean())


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


def run(family, population, scale, adversary, seed, fresh_rows=100_000):
    place, rng = world(family, population, fresh_rows), np.random.default_rng(seed)
    n, contamination, perturbation = (rng.choice(options) for options in (SIZES, CONTAMINATIONS, PERTURBATIONS))
    if adversary == "none" and rng.random() < 0.5:  # sampling error alone, with no other term to lean on
        contamination = perturbation = 0.0

    def filtered(rows):
        with warnings.catch_warnings(action="ignore"):  # a sample may vary more than its population
            stated = place.fresh.covariance if scale == "stated" else None
            return wdro.w2project(rows, contamination, perturbation, scale=stated, random_state=0)

    clean = place.draw(rng, n)
    data = filtered(corrupted(place, clean, adversary, contamination, perturbation, rng, lambda x: filtered(x).kept))
    whitened = wdro.mahalanobis(data.distribution.covariance, pinned=[-1] * place.loss.labelled)
    radius = rng.choice([None, 0.0])
    ball = wdro.WassersteinBall(data, radius, metric=whitened if rng.random() < 0.5 else None)
    certificate = wdro.Problem(place.loss, ball, place.constraints).solve().certificate()
    risk = place.loss.value(place.fresh).mean()
    return {
        "family": family,
        "population": population,
        "scale": scale,
        "adversary": adversary,
        "ε": contamination,
        "n": n,
        "radius": "τ" if radius is None else "0",
        "risk held": risk <= certificate.risk_bound + 1e-7,
        "excess held": risk - place.least_risk <= certificate.excess_risk + 1e-7,
        "ratio": certificate.risk_bound / risk,
        "excess used": (risk - place.least_risk) / certificate.excess_risk if certificate.excess_risk else 0.0,
    }


def study(runs_per_cell):
    cells = itertools.product(FAMILIES, POPULATIONS, SCALES, ADVERSARIES, range(runs_per_cell))
    return pd.DataFrame([run(*cell[:-1], seed) for seed, cell in enumerate(cells, start=1)])


def summary(name, runs):
    ratios = runs["ratio"][runs["ε"] <= 0.1]
    ratio = f"{ratios.median():.2f}" if len(ratios) else f"({runs['ratio'].median():.2f})"
    held = " | ".join(f"{runs[bound].mean():.1%}" for bound in ("risk held", "excess held"))
    return f"| {name} | {len(runs):,} | {held} | {ratio} |"


def report(runs):
    print("| Runs with | Runs | Risk bound held | Excess bound held | Median risk bound / risk, ε ≤ 0.1 |")
    print("|---|---|---|---|---|")
    print(summary("**All**", runs))
    for factor in ("population", "scale", "adversary", "ε", "n", "radius", "family"):
        for level, part in runs.groupby(factor, sort=factor in ("ε", "n")):
            print(summary(f"{factor}: {level}", part))
    print(f"\nThe true excess was at most {runs['excess used'].max():.0%} of its bound.")


if __name__ == "__main__":
    report(study(int(sys.argv[1]) if len(sys.argv) > 1 else 6))
