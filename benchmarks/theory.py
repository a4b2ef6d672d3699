"""Draw the figures of docs/theory.md, and print their numbers. Run `python -m benchmarks.theory`.

The clean rows are standard Gaussian. An attack sends the share ε of them out along k axes, and moves others along the
same axes by ρ on average. Against each filter, the attacker takes the distance that does most harm. An error is
the exact W₁ on those k axes, which is a lower bound on W_{1,k}.
"""

import math
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import wdro
from wdro import losses, transport

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
DIM, TRIALS = 20, 3
BASE = {"contamination": 0.1, "perturbation": 0.1, "rank": 1, "size": 1000}
SWEEPS = {
    "contamination": ("ε", (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)),
    "perturbation": ("ρ", (0.03, 0.1, 0.3, 1.0, 3.0)),
    "rank": ("k", (1, 2, 5, 10, 20)),
    "size": ("n", (50, 200, 1000, 5000, 20000)),
}


def attacked(clean, contamination, perturbation, rank, distance):
    """Outliers go to `distance` along the first `rank` axes. Half of the other rows move by 2ρ along them."""
    rows, count = clean.copy(), int(contamination * len(clean))
    axes = np.eye(clean.shape[1])[np.arange(len(clean)) % rank]
    rows[:count] = distance * axes[:count]
    rows[len(rows) // 2 :] += 2 * perturbation * axes[len(rows) // 2 :]
    return rows


def worst_error(keep, contamination, perturbation, rank, size, seed, population=False):
    """The largest error over the attacks, and the filter's own bound under that attack."""
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(size, DIM))
    truth = rng.normal(size=(50_000, rank)) if population else clean[:, :rank]
    found = []
    for distance in math.sqrt(rank / contamination) * np.geomspace(0.5, 32, 13):
        with warnings.catch_warnings(action="ignore"):
            data = keep(attacked(clean, contamination, perturbation, rank, distance), contamination, perturbation)
        found.append((transport.wasserstein(data.samples[:, :rank], truth).value, data.error_bound(rank)))
    return max(found)


def stated(rows, contamination, perturbation):
    return wdro.w2project(rows, contamination, perturbation, scale=1.0)


def one_direction(rows, contamination, perturbation):
    return wdro.w2project(rows, contamination, perturbation, scale=1.0, directions=1)


def one_direction_blind(rows, contamination, perturbation):
    return one_direction(rows, contamination, 0.0)


def mean_error(keep, **setting):
    return np.mean([worst_error(keep, **setting, seed=seed) for seed in range(TRIALS)], axis=0)


def rate(contamination, perturbation, rank, size):
    return math.sqrt(rank * contamination) + perturbation


def draw(axis, name, values, curves):
    for label, curve in curves.items():
        axis.loglog(values, curve, "k--" if "√" in label else "o-", label=label, markersize=4)
        print(f"{name:>2} = {values}  {label}: {np.round(curve, 3).tolist()}", flush=True)
    axis.set_xticks(values, [f"{value:g}" for value in values])
    axis.set_xticks([], minor=True)
    axis.yaxis.set_major_formatter("{x:g}")
    axis.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")
    axis.set_xlabel(name)
    axis.grid(alpha=0.3)


def save(figure, name):
    figure.savefig(FIGURES / name, dpi=90)
    Image.open(FIGURES / name).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(FIGURES / name)


def error_rates():
    figure = Figure((9, 6), layout="constrained")
    for axis, (key, (name, values)) in zip(figure.subplots(2, 2).flat, SWEEPS.items(), strict=True):
        settings = [BASE | {key: value} for value in values]
        errors, bounds = np.transpose([mean_error(stated, **each, population=key == "size") for each in settings])
        estimated = [mean_error(wdro.w2project, **each, population=key == "size")[0] for each in settings]
        curves = {"stated scale": errors, "estimated scale": estimated, "error_bound(k), stated scale": bounds}
        draw(axis, name, values, curves | {"√(kε) + ρ": [rate(**each) for each in settings]})
        axis.set_ylabel(f"distance to the {'population' if key == 'size' else 'clean sample'}")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    save(figure, "error.png")


def filters():
    figure, values = Figure((6.5, 4), layout="constrained"), (0.03, 0.1, 0.3, 1.0, 3.0)
    settings = [BASE | {"rank": DIM, "perturbation": value, "contamination": 0.05} for value in values]
    rules = {"all directions": stated, "one direction": one_direction, "one direction, told ρ = 0": one_direction_blind}
    curves = {name: [mean_error(keep, **each)[0] for each in settings] for name, keep in rules.items()}
    axis = figure.subplots()
    draw(axis, "ρ", values, curves | {"√(kε) + ρ": [rate(**each) for each in settings]})
    axis.set_ylabel("W₁ to the clean sample")
    axis.legend()
    save(figure, "filters.png")


def regression_excess(dim, seed, size=2000, contamination=0.05):
    """True excess risks at three radii, and the certificate at τ. The noise is Gaussian, so the risks are exact."""
    rng = np.random.default_rng(seed)
    truth, (x, other) = np.eye(dim)[0], rng.normal(size=(2, size, dim))
    clean, second = (np.column_stack([each, each @ truth + 0.5 * rng.normal(size=size)]) for each in (x, other))
    rows = clean.copy()
    rows[: int(contamination * size)] *= [8] * dim + [-64]
    data, coef = wdro.w2project(rows, contamination), cp.Variable(dim)

    def solved(radius):
        result = wdro.Problem(losses.regression(coef), wdro.WassersteinBall(data, radius)).solve()
        return math.sqrt(2 / math.pi) * (math.hypot(0.5, np.linalg.norm(result[coef] - truth)) - 0.5), result

    at_tau, result = solved("certified")
    whole = data.error_bound(dim + 1) + transport.wasserstein(clean, second).value / 2
    return solved(0.0)[0], at_tau, solved(whole)[0], result.certificate().lipschitz_bound, 2 * math.sqrt(2) * whole


def dimensions():
    figure, values = Figure((8, 4), layout="constrained"), (2, 5, 10, 20, 50, 100)
    means = np.transpose([np.mean([regression_excess(dim, seed) for seed in range(TRIALS)], axis=0) for dim in values])
    names = ("true, radius 0", "true, radius τ", "true, radius W₁", "bound, radius τ", "bound, radius W₁")
    axis = figure.subplots()
    draw(axis, "d", values, dict(zip(names, means, strict=True)))
    axis.set_yticks([], minor=True)
    axis.set_ylabel("excess risk")
    figure.legend(loc="outside right center", reverse=True)
    save(figure, "dimension.png")


if __name__ == "__main__":
    error_rates()
    filters()
    dimensions()
