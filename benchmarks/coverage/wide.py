"""Decisions of about forty numbers, from just enough rows for the sharp bounds, where a fit follows its rows most."""

import itertools
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd

from benchmarks.coverage.simulated import POPULATIONS
from benchmarks.coverage.trial import ADVERSARIES, SCALES, World, trial
from wdro import losses

COLUMNS, SIZES, FRESH_ROWS = 40, (340, 2000), 50_000
FAMILIES = ("absolute", "quantile", "hinge", "logistic", "mean-CVaR", "linear")


@cache
def world(family, population):
    noise, weights = POPULATIONS[population], cp.Variable(COLUMNS, nonneg=True)
    linear, constraints = (cp.Variable(COLUMNS), cp.Variable()), []
    if family in ("absolute", "quantile"):
        loss = losses.regression(*linear, family, quantile=0.9)
    elif family in ("hinge", "logistic"):
        loss = getattr(losses, family)(*linear)
    else:
        loss = losses.linear(weights, 3) if family == "linear" else losses.mean_cvar(weights, 0.1, 1)
        constraints = [cp.sum(weights) == 1]

    def draw(rng, n):
        x = noise(rng, (n, COLUMNS)) + 0.5 * noise(rng, (n, 1))
        y = x[:, :4].mean(axis=1) + noise(rng, n)
        return (
            x + np.linspace(0, 0.3, COLUMNS)
            if constraints
            else np.column_stack([x, np.sign(y) if loss.labelled else y])
        )

    return World.of(draw, loss, constraints, draw(np.random.default_rng(0), FRESH_ROWS))


def run(family, population, scale, n, seed):
    """Half the runs have only the sampling error, and the others an adversary at ε = 0.02."""
    rng = np.random.default_rng(seed)
    adversary, contamination = (ADVERSARIES[rng.integers(1, len(ADVERSARIES))], 0.02) if seed % 2 else ("none", 0.0)
    return {"family": family} | trial(world(family, population), rng, n, scale, adversary, contamination)


def study(runs_per_cell, every=1):
    cells = list(enumerate(itertools.product(FAMILIES, POPULATIONS, SCALES, SIZES, range(runs_per_cell))))
    return pd.DataFrame([run(*cell[:-1], seed) for seed, cell in cells[::every]])
