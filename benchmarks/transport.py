"""Time wdro.transport beside POT, and compare their values. Run `python benchmarks/transport.py`.

Both start from the samples. POT gets scipy's `cdist` and no iteration cap, so that it solves the same problem.
"""

import timeit

import numpy as np
import ot
from scipy.spatial.distance import cdist

from wdro import transport

REPEATS = 3
CASES = [  # rows of a, rows of b, columns, order, contamination, place of the outliers
    (200, 200, 2, 1, 0.1, None),
    (2000, 2000, 2, 2, 0.0, None),
    (2000, 1500, 2, 1, 0.0, None),
    (2000, 2000, 2, 2, 0.1, None),
    (2000, 2000, 10, 1, 0.1, None),
    (3500, 3500, 10, 2, 0.0, None),
    (3500, 3500, 10, 2, 0.1, None),
    (1000, 1000, 10, 2, 0.1, 1e8),
    (1_000_000, 1_000_000, 1, 1, 0.0, None),
    (100_000, 100_000, 1, 1, 0.1, None),
    (2000, 1500, 1, 2, 0.1, None),
]


def pot_distance(x, y, order, contamination):
    """The quickest exact route that POT has for the case."""
    n, m = len(x), len(y)
    if x.shape[1] == 1 and contamination == 0:
        return ot.wasserstein_1d(x[:, 0], y[:, 0], p=order) ** (1 / order)
    if x.shape[1] == 1 and order == 1 and n == m:
        return ot.partial.partial_wasserstein_1d(x[:, 0], y[:, 0], round((1 - contamination) * n))[2].sum() / n
    problem = np.full(n, 1 / n), np.full(m, 1 / m), cdist(x, y) ** order
    if contamination == 0:
        return ot.emd2(*problem, numItermax=10**9) ** (1 / order)
    return ot.partial.partial_wasserstein2(*problem, 1 - contamination, numItermax=10**9) ** (1 / order)


def timed(function, *arguments):
    values = []
    seconds = min(timeit.repeat(lambda: values.append(function(*arguments)), repeat=REPEATS, number=1))
    return getattr(values[0], "value", values[0]), seconds


def report(task, ours, theirs):
    (value, seconds), (pot_value, pot_seconds) = ours, theirs
    difference = abs(pot_value / value - 1)
    print(
        f"| {task} | {value:.4g} | {difference:.0e} | {seconds:.3f} | {pot_seconds:.3f} | {pot_seconds / seconds:.1f} |"
    )


def main():
    print("| Task | Value | POT's relative difference | wdro, s | POT, s | Ratio |\n|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for n, m, dim, order, contamination, far in CASES:
        x, y = rng.normal(size=(n, dim)), rng.normal(0.5, size=(m, dim))
        task = f"{n:,} × {m:,}, d = {dim}, p = {order}, ε = {contamination:g}"
        if far:
            x[: round(contamination * n)], y[: round(contamination * m)] = far, -far
            task += f", outliers at ±{far:g}"
        arguments = x, y, order, contamination
        report(task, timed(transport.wasserstein, *arguments), timed(pot_distance, *arguments))
    x, y = rng.normal(size=(2000, 100)), rng.normal(size=(2000, 100)) + 3 * np.eye(100)[0]
    theirs = timed(lambda: ot.max_sliced_wasserstein_distance(x, y, n_projections=1000, p=1, seed=0))
    report("max-sliced, 2,000 × 2,000, d = 100, shift 3", timed(transport.max_sliced, x, y), theirs)


if __name__ == "__main__":
    main()
