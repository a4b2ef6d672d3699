"""Hold the closed form for the sampling error against resampling and the truth.

Run `python -m benchmarks.theory_sampling`. The closed form and the bootstrap estimate a 95th percentile from one
sample, and are medians over samples. The true figures are 95th percentiles, against a large reference sample.
"""

import cvxpy as cp
import numpy as np

import wdro
from benchmarks.coverage import POPULATIONS
from wdro import losses, transport
from wdro.certificates import Error

TRIALS, RESAMPLES, REFERENCE = 40, 20, 8000
CASES = [  # population, columns, rank, rows
    ("Gaussian", 1, 1, 30),
    ("Gaussian", 1, 1, 500),
    ("lognormal", 1, 1, 30),
    ("lognormal", 1, 1, 500),
    ("Student t3", 1, 1, 500),
    ("Gaussian", 20, 1, 200),
    ("lognormal", 20, 1, 200),
    ("Student t3", 20, 1, 200),
    ("Gaussian", 2, 2, 400),
    ("Gaussian", 5, 5, 100),
    ("Gaussian", 5, 5, 400),
]


def closed_form(rows, rank):
    dim = rows.shape[1]
    loss = losses.max_affine(cp.Variable((rank, dim)), cp.Variable(rank))
    return Error.measure(loss, wdro.WassersteinBall(rows)).terms(0.95)["sampling"]


def seen_by_losses(rows, other, rank, rng, steps=30):
    """The largest gap in the mean of ‖A z − b‖, with A of this rank and norm one, that a gradient ascent finds."""
    both, signs = np.vstack([rows, other]), np.repeat([1 / len(rows), -1 / len(other)], [len(rows), len(other)])
    shift, best = signs @ both, 0.0
    for sign in (1, -1):
        slope = np.linalg.qr(np.column_stack([shift, rng.normal(size=(len(shift), rank))]))[0][:, :rank]
        centre = -sign * (shift @ slope) / np.linalg.norm(shift)
        for _ in range(steps):
            residuals = both @ slope - centre
            lengths = np.linalg.norm(residuals, axis=1) + 1e-12
            best = max(best, abs(signs @ lengths))
            pull = sign * residuals * (signs / lengths)[:, None]
            left, values, right = np.linalg.svd(slope + 2 * both.T @ pull, full_matrices=False)
            slope, centre = left * np.minimum(values, 1) @ right, centre - 2 * pull.sum(axis=0)
    return max(best, np.linalg.norm(shift))


def distance(rows, other, rank):
    return transport.max_sliced(rows, other, rank).value


def trial(draw, dim, rank, size, rng):
    rows, reference = draw(rng, (size, dim)), draw(rng, (REFERENCE if dim > 1 else 200_000, dim))
    return closed_form(rows, rank), distance(rows, reference, rank), seen_by_losses(rows, reference[:20_000], rank, rng)


def bootstrap(draw, dim, rank, size, rng):
    rows = draw(rng, (size, dim))
    return np.quantile([distance(rows, rng.choice(rows, size), rank) for _ in range(RESAMPLES)], 0.95)


def main():
    print("| Population | d | k | n | Closed form | Bootstrap | W₁,ₖ | Seen by losses | Closed form ≥ seen |")
    print("|---|---|---|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for name, *shape in CASES:
        trials = TRIALS * (5 if shape[0] == 1 else 1)
        formula, true, seen = np.array([trial(POPULATIONS[name], *shape, rng) for _ in range(trials)]).T
        resampled = np.median([bootstrap(POPULATIONS[name], *shape, rng) for _ in range(3)])
        figures = (np.median(formula), resampled, np.quantile(true, 0.95), np.quantile(seen, 0.95))
        cells = [name, *map(str, shape), *(f"{figure:.2f}" for figure in figures), f"{np.mean(formula >= seen):.0%}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
