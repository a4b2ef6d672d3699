"""Thirteen losses on three simulated populations.

A cell is a loss, a population, a kind of scale and an adversary. Within it, each run draws the number of rows, ε, ρ,
the metric and the radius at random. True risks come from fresh rows, and the rival is the best decision on those,
whether or not the certificate claims to cover it.
"""

import itertools
import math
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd

from benchmarks.coverage.trial import ADVERSARIES, SCALES, World, trial
from wdro import losses

POPULATIONS = {  # each has mean 0 and variance 1
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: (rng.lognormal(size=shape) - math.exp(0.5)) / math.sqrt(math.e * (math.e - 1)),
    "Student t3": lambda rng, shape: rng.standard_t(3, shape) / math.sqrt(3),
}
SIZES, CONTAMINATIONS, PERTURBATIONS = (100, 500, 3000), (0.02, 0.05, 0.1, 0.2), (0.0, 0.0, 0.1)
RADII = (None, None, 0.0, "certified")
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


@cache
def world(family, population, fresh_rows=100_000):
    sampler, loss, constraints = FAMILIES[family]()

    def draw(rng, n):
        return sampler(POPULATIONS[population], rng, n)

    return World.of(draw, loss, constraints, draw(np.random.default_rng(0), fresh_rows))


def run(family, population, scale, adversary, seed, fresh_rows=100_000, **fixed):
    """One run, in which the settings that are not `fixed` are drawn."""
    rng = np.random.default_rng(seed)
    choices = {"n": SIZES, "contamination": CONTAMINATIONS, "perturbation": PERTURBATIONS, "radius": RADII}
    settings = {name: options[rng.integers(len(options))] for name, options in choices.items()}
    if adversary == "none" and rng.random() < 0.5:  # This leaves the sampling error with no other term to lean on.
        settings |= {"contamination": 0.0, "perturbation": 0.0}
    settings |= {"scale": scale, "adversary": adversary, "whitened": rng.random() < 0.5} | fixed
    return {"family": family, "population": population} | trial(world(family, population, fresh_rows), rng, **settings)


def study(runs_per_cell, every=1, **settings):
    """Run the cells, or for a quick look only every so many of them."""
    cells = list(enumerate(itertools.product(FAMILIES, POPULATIONS, SCALES, ADVERSARIES, range(runs_per_cell)), 1))
    return pd.DataFrame([run(*cell[:-1], seed, **settings) for seed, cell in cells[::every]])
