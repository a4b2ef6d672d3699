"""Filtering plus ordinary WDRO, beside plain WDRO and the outlier-robust ball, on that ball's own experiments.

Run `python -m benchmarks.theory_experiments`. The tasks are those of Nietert, Goldfeld and Shafiee (2023): ten
Gaussian features, noiseless labels, and ε = ρ = 0.1. The least loss on the rows before corruption is zero, so the
loss on them is the excess risk.
"""

import math
import time
import timeit

import cvxpy as cp
import numpy as np

import wdro
from wdro import losses

DIM, CONTAMINATION, PERTURBATION, TRIALS = 10, 0.1, 0.1, 20


def unit(rng):
    direction = rng.normal(size=DIM)
    return direction / np.linalg.norm(direction)


def absolute(x, rng):
    clean = np.column_stack([x, x @ unit(rng)])
    return losses.regression(cp.Variable(DIM)), clean, [8] * DIM + [-64], DIM, math.sqrt(DIM)


def hinge(x, rng):
    clean = np.column_stack([x, np.sign(x @ unit(rng))])
    return losses.hinge(cp.Variable(DIM)), clean, [-100] * DIM + [1], 0, math.sqrt(DIM)


def three_targets(x, rng):
    clean = np.column_stack([x, *(x @ unit(rng) for _ in range(3))])
    loss = losses.regression(cp.Variable((DIM, 3)), kind="l1")
    return loss, clean, [10] * DIM + [-100] * 3, 0, math.sqrt(DIM + 3)


TASKS = {"Absolute": absolute, "Hinge": hinge, "Three targets": three_targets}


def filtered(rows):
    return wdro.w2project(rows, CONTAMINATION, PERTURBATION, random_state=0)


def whitened(data):
    labelled = np.isin(data.samples[:, -1], (-1, 1)).all()
    metric = wdro.mahalanobis(data.distribution.covariance, [-1] if labelled else [])
    return wdro.WassersteinBall(data, "certified", metric=metric)


BALLS = {
    "Plain WDRO, radius ρ": lambda rows, sigma: wdro.WassersteinBall(rows, PERTURBATION),
    "2023 ball, σ": lambda rows, sigma: wdro.OutlierRobustBall(rows, PERTURBATION, CONTAMINATION, sigma),
    "2023 ball, 2σ": lambda rows, sigma: wdro.OutlierRobustBall(rows, PERTURBATION, CONTAMINATION, 2 * sigma),
    "Filter, radius 0": lambda rows, sigma: wdro.WassersteinBall(filtered(rows), 0.0),
    "Filter, radius ρ": lambda rows, sigma: wdro.WassersteinBall(filtered(rows), PERTURBATION),
    "Filter, radius τ": lambda rows, sigma: wdro.WassersteinBall(filtered(rows), "certified"),
    "Filter, radius τ, whitened": lambda rows, sigma: whitened(filtered(rows)),
}


def solve(loss, ball):
    """The 2023 ball gets one plain conic solve, with none of the checks that `Problem.solve` spends time on."""
    problem = wdro.Problem(loss, ball)
    if isinstance(ball, wdro.OutlierRobustBall):
        return problem.to_cvxpy().solve(cp.CLARABEL)
    return problem.solve()


def instance(task, n, seed):
    """A loss, the rows before and after their corruption, and the σ of the 2023 ball."""
    rng = np.random.default_rng(seed)
    loss, clean, factors, shifted, sigma = TASKS[task](rng.normal(size=(n, DIM)), rng)
    rows = clean.copy()
    rows[: int(CONTAMINATION * n)] *= factors
    rows[:, shifted] += PERTURBATION
    return loss, clean, rows, sigma


def excess_risk(task, method, n, seed):
    loss, clean, rows, sigma = instance(task, n, seed)
    try:
        solve(loss, BALLS[method](rows, sigma))
    except (ValueError, wdro.InfeasibleError):  # the 2023 ball can be empty
        return math.nan
    return loss.value(clean).mean()


def seconds(task, method, n):
    """Processor time, from the rows to the decision: the mean over as many runs as fill a fifth of a second."""
    loss, _, rows, sigma = instance(task, n, 0)
    runs, total = timeit.Timer(lambda: solve(loss, BALLS[method](rows, sigma)), timer=time.process_time).autorange()
    return total / runs


def main():
    print(f"| Excess risk at n = 100 | {' | '.join(TASKS)} |\n|---|---|---|---|")
    for method in BALLS:
        risks = np.array([[excess_risk(task, method, 100, seed) for seed in range(TRIALS)] for task in TASKS])
        empty = [f" ({count} empty)" if count else "" for count in np.isnan(risks).sum(axis=1)]
        cells = (f"{mean:.4f}{note}" for mean, note in zip(np.nanmean(risks, axis=1), empty, strict=True))
        print(f"| {method} | {' | '.join(cells)} |", flush=True)
    print(f"\n| Seconds at n = 2,000 | {' | '.join(TASKS)} |\n|---|---|---|---|")
    compared = ("2023 ball, 2σ", "Filter, radius ρ")
    theirs, ours = np.array([[seconds(task, method, 2000) for task in TASKS] for method in compared])
    for name, row, digits in ((compared[0], theirs, 3), (compared[1], ours, 3), ("Ratio", theirs / ours, 0)):
        print(f"| {name} | {' | '.join(f'{value:.{digits}f}' for value in row)} |")


if __name__ == "__main__":
    main()
