"""Seeded problems of every family, on awkward tables."""

import cvxpy as cp
import numpy as np

import wdro
from wdro import losses

FAMILIES = [
    "newsvendor",
    "absolute",
    "quantile",
    "hinge",
    "logistic",
    "huber",
    "two targets",
    "l1",
    "linf",
    "mean-CVaR",
]


def random_problem(seed, n=600, **ball):
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    d, k = rng.integers(2, 6), 2 if family in ("two targets", "l1", "linf") else 1
    x = [rng.normal(size=(n, d)), rng.lognormal(size=(n, d)), rng.poisson(1.0, (n, d)) * 1.0][seed // 10 % 3]
    if rng.random() < 0.3:
        x[:, 0] = x[:, 1]
    y = (x - x.mean(axis=0)) @ rng.normal(size=(d, k)) + rng.choice([0, 1, 1]) * np.round(rng.standard_t(3, (n, k)), 1)
    decision = cp.Variable((d, k) if k > 1 else d)
    constraints = [[], [cp.sum(decision) == 1], [decision >= 0, cp.sum_squares(decision) <= 2]][rng.integers(3)]
    if family == "newsvendor":
        loss, rows = losses.newsvendor(decision, rng.uniform(0, 2, d), 3), x
    elif family == "mean-CVaR":
        loss, rows, constraints = losses.mean_cvar(decision, 0.1, 2), x, [decision >= 0, cp.sum(decision) == 1]
    elif family in ("hinge", "logistic"):
        loss, rows = getattr(losses, family)(decision, cp.Variable()), np.hstack([x, np.where(y > 0, 1, -1)])
    else:
        kind = "absolute" if family == "two targets" else family
        loss, rows = losses.regression(decision, cp.Variable(k), kind, quantile=0.9), np.hstack([x, y])
    samples = wdro.Samples(rows, rng.integers(0, 4, n) if rng.random() < 0.5 else None)
    ball = {"radius": rng.choice([1e-3, 0.05]), "norm": rng.choice([1, 2, np.inf])} | ball
    return wdro.Problem(loss, wdro.WassersteinBall(samples, **ball), constraints)
