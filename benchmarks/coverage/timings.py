"""How long a certificate takes, beside the solve before it. Run it on an idle machine."""

import time

import cvxpy as cp
import numpy as np

import wdro
from wdro import losses

ROWS, COLUMNS, REPEATS = 100_000, 50, 3


def timed(data, loss, constraints=()):
    """The least times of a solve and of its first certificate. Each solve starts from the filtered rows anew."""
    times = []
    for _ in range(REPEATS):
        fresh = wdro.Filtered(wdro.Samples(data.source.values), data.kept, data.scores, data.contamination)
        start = time.perf_counter()
        result = wdro.Problem(loss, wdro.WassersteinBall(fresh), constraints).solve()
        solved = time.perf_counter()
        certificate = result.certificate()
        times.append((solved - start, time.perf_counter() - solved))
    return *np.min(times, axis=0), certificate


def restaurant():
    print("| Restaurant, ε | Cost | Risk bound | Excess bound | 2Lτ | Certificate, s |\n|---|---|---|---|---|---|")
    for contamination in (0, 0.02, 0.1):
        data = wdro.w2project(wdro.data.restaurant(), contamination)
        _, seconds, c = timed(data, losses.newsvendor(cp.Variable(7, nonneg=True), holding=1, backorder=9))
        figures = f"{c.mean_loss:.1f} | {c.risk_bound:.1f} | {c.excess_risk:.1f} | {c.lipschitz_bound:,.0f}"
        print(f"| {contamination:g} | {figures} | {seconds:.2f} |")


def large_cases():
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(ROWS, COLUMNS)), rng.normal(size=COLUMNS) / np.sqrt(COLUMNS)
    y, weights = x @ coef + rng.normal(size=ROWS), cp.Variable(COLUMNS, nonneg=True)
    linear = cp.Variable(COLUMNS), cp.Variable()
    yield "absolute", np.column_stack([x, y]), {"targets": 1}, losses.regression(*linear), []
    yield "hinge", np.column_stack([x, np.sign(y)]), {"labels": True}, losses.hinge(*linear), []
    yield "newsvendor", 20 + 3 * x, {}, losses.newsvendor(cp.Variable(COLUMNS, nonneg=True), 1, 9), []
    yield "mean-CVaR", 0.1 * coef + x + x[:, :1], {}, losses.mean_cvar(weights, 0.05, 1), [cp.sum(weights) == 1]


def large():
    print(f"| {ROWS:,} × {COLUMNS}, ε = 0.02 | Removed | Solve, s | Certificate, s | Solves |\n|---|---|---|---|---|")
    for name, rows, roles, loss, constraints in large_cases():
        for spoiled in (0, ROWS // 100):
            rows[:spoiled, :COLUMNS] *= 30
            data = wdro.w2project(rows, 0.02, **roles)
            solve, seconds, _ = timed(data, loss, constraints)
            print(f"| {name} | {data.removed_share:.1%} | {solve:.2f} | {seconds:.2f} | {seconds / solve:.1f} |")
