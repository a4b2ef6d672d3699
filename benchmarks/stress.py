"""Solve seeded random problems in hostile units, and check each against the same problem in friendly ones.

    python -m benchmarks.stress [--count 10000] [--first 0] [--long]

The friendly problem is solved by cvxpy and Clarabel over all its rows. The hostile twin has units from 1e-12 to
1e12, offsets, shuffled rows and slack bounds, and goes through `Problem.solve`. Both its value and its decision,
taken back to the friendly units, must match to 1e-6. With --long the tables have thousands of rows, and half of the
twins reach their radius along a path.
"""

import argparse
import collections
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import wdro
from wdro import losses

FAMILIES = (
    "newsvendor",
    "portfolio",
    "absolute",
    "quantile",
    "huber",
    "squared",
    "l1",
    "euclidean",
    "hinge",
    "logistic",
)
SHAPES = ("gaussian", "skewed", "tied", "collinear", "exact", "constant", "rare")


@dataclass
class Units:
    columns: np.ndarray
    offsets: np.ndarray
    loss: float = 1.0
    distance: float = 1.0


class Case:
    def __init__(self, seed, long=False):
        self.rng = rng = np.random.default_rng(seed)
        self.family, self.shape = rng.choice(FAMILIES), rng.choice(SHAPES)
        self.n, self.d = int(rng.choice([1, 2, 5, 12, 40, 150, 700])), int(rng.integers(1, 7))
        if long:
            self.n, self.d = (
                int(rng.integers(300, 2500)),
                int(rng.integers(1, {"newsvendor": 5, "euclidean": 8}.get(self.family, 13))),
            )
        self.targets = {"newsvendor": 0, "portfolio": 0, "l1": 2, "euclidean": 2}.get(self.family, 1)
        self.labelled = self.family in ("hinge", "logistic")
        self.rows = self._rows()
        self.weights = rng.integers(0, 4, self.n) + (np.arange(self.n) == 0) if rng.random() < 0.3 else np.ones(self.n)
        kinked = self.family in ("newsvendor", "portfolio", "absolute", "quantile", "l1", "hinge")
        self.order = rng.choice([1, 1, 2, np.inf]) if kinked else 2 if self.family == "squared" else 1
        self.norm, self.radius = rng.choice([1, 2, 2, np.inf]), rng.choice([0, 1e-4, 0.02, 0.3, 3.0])
        self.radius = self.radius or 0.01 * (self.family == "logistic")  # separable labels have no minimiser
        self.support = "none"
        if kinked and not self.labelled and self.n <= 150 and self.d <= 4 and rng.random() < 0.4:
            self.support = rng.choice(["box", "box", "polyhedron", "ellipsoid"]) if self.n <= 40 else "box"
        self.limit = rng.choice(["none", "budget", "equation", "ball", "bounds"])
        self.costs = rng.uniform(0.5, 5, (2, self.d))

    def __str__(self):
        return ", ".join(f"{k}={v}" for k, v in vars(self).items() if np.ndim(v) == 0 and k != "rng")

    def _rows(self):
        rng, n, d = self.rng, self.n, self.d
        x = rng.normal(size=(n, d))
        if self.shape == "skewed":
            x = np.exp(x @ (np.eye(d) + 0.5) / 2)
        elif self.shape == "tied":
            x = np.round(x)
        elif self.shape == "collinear":
            x[:, -1] = x[:, : max(1, d - 1)].sum(axis=1)
        elif self.shape == "constant":
            x[:, 0] = 1
        elif self.shape == "rare":
            x[:, 0] = np.arange(n) < 2
        y = x @ rng.normal(size=(d, self.targets)) + (self.shape != "exact") * rng.standard_t(3, (n, self.targets))
        y = np.where(y > 0, 1.0, -1.0) if self.labelled else np.round(y) if self.shape == "tied" else y
        return np.round(np.hstack([x, y]) * 2**16) / 2**16 if self.shape != "exact" else np.hstack([x, y])

    def _region(self, size, shift):
        low, high = self.rows.min(axis=0) - 0.25, self.rows.max(axis=0) + 0.5
        if self.support == "polyhedron":
            faces = np.vstack([np.ones(len(size)), -np.eye(len(size))]) / size
            return wdro.Polyhedron(faces, np.append(self.rows.sum(axis=1).max() + 0.5, -low) + faces @ shift)
        if self.support == "ellipsoid":
            return wdro.Ellipsoid((low + high) / 2 * size + shift, np.diag(((high - low) * size) ** 2), 1.25)
        return wdro.Box(low * size + shift, high * size + shift) if self.support == "box" else None

    def hostile_units(self):
        """Powers of two, so that the twin is the same problem to the last bit wherever the rows allow."""
        rng, width = self.rng, self.d + self.targets
        columns, (loss, distance) = 2.0 ** rng.integers(-40, 41, width), 2.0 ** rng.integers(-40, 41, 2)
        offsets = np.round(rng.normal(size=width) * 10.0 ** rng.integers(0, 7)) * (self.shape != "exact")
        if self.family == "portfolio":
            columns[:], offsets[:] = columns[0], 0
        elif self.labelled:
            columns[-1], offsets[-1] = 1, 0
        elif self.targets:
            columns[self.d :] = columns[-1]
        return Units(columns, offsets * columns, loss, distance)

    def build(self, units=None):
        """Return the problem, what its value is to be divided by, and its decision in friendly units."""
        d, hostile = self.d, units is not None
        units = units or Units(np.ones(d + self.targets), np.zeros(d + self.targets))
        size, shift = units.columns, units.offsets
        if self.family == "newsvendor":
            order = cp.Variable(d)
            loss, factor, decision = losses.newsvendor(order, *(self.costs / size)), 1, [(order - shift) / size]
        elif self.family == "portfolio":
            share = cp.Variable(d, nonneg=True)
            loss, factor, decision = losses.mean_cvar(share, 0.2, self.costs[0, 0]), size[0], [share]
        else:
            coef, intercept, factor = cp.Variable((d, self.targets)), cp.Variable(self.targets), size[-1]
            level = (intercept + shift[:d] @ coef - shift[d:]) / factor
            decision = [cp.multiply(coef, size[:d, None] / factor), level]
            if self.labelled:
                loss = getattr(losses, self.family)(coef, intercept)
            else:
                kind = "absolute" if self.family == "euclidean" else self.family
                loss = losses.regression(coef, intercept, kind, quantile=0.8, threshold=factor)
                factor **= 1 + (kind in ("huber", "squared"))
        x, big = decision[0], 2.0 ** self.rng.integers(-30, 31) if hostile else 1
        constraints = {
            "none": [],
            "budget": [big * cp.sum(x) <= big * 0.3],
            "equation": [big * cp.sum(x) == big],
            "ball": [cp.norm(cp.vec(x, order="C")) <= 1],
            "bounds": [x >= -0.2, x <= 1],
        }[self.limit]
        if self.family == "portfolio":
            constraints = [cp.sum(x) == 1, *constraints[: 0 if self.limit == "budget" else None]]
        if hostile and self.rng.random() < 0.3:
            constraints.append(x <= 1e12)
        shuffle = self.rng.permutation(self.n) if hostile else np.arange(self.n)
        metric = units.distance / size
        metric[-1] = np.inf if self.labelled else metric[-1]
        ball = wdro.WassersteinBall(
            wdro.Samples((self.rows * size + shift)[shuffle], self.weights[shuffle]),
            self.radius * units.distance,
            order=self.order,
            norm=self.norm,
            metric=metric,
            support=self._region(size, shift),
        )
        return wdro.Problem(units.loss * loss, ball, constraints), units.loss * factor, decision


def check(seed, long=False):
    """Return "right", "within its reported gap", "refused", "no reference", or what is wrong."""
    case = Case(seed, long)
    friendly, _, _ = case.build()
    plain = friendly.to_cvxpy()
    try:
        with warnings.catch_warnings(action="ignore"):
            best = plain.solve(
                "CLARABEL", canon_backend="SCIPY" if long else None, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9
            )
    except cp.SolverError:
        return "no reference"
    hostile, factor, decision = case.build(case.hostile_units())
    try:
        radii = hostile.ball.size * np.array([0.2, 0.3, 0.45, 0.6, 0.8, 1])
        result = hostile.path(radii)[-1] if long and seed % 2 else hostile.solve()
        for variable, value in zip(sorted(friendly.loss.variables(), key=lambda v: v.id), decision, strict=False):
            variable.value = variable.project(result[value])
        achieved = wdro.worst_case(friendly.loss, friendly.ball).value
    except wdro.WdroError:
        return "refused"
    breach = max((np.max(constraint.violation()) for constraint in friendly.constraints), default=0)
    tolerance = 1e-6 * max(1, abs(best))
    error = max(achieved - best, abs(result.value / factor - achieved))
    if error > tolerance + result.gap / factor or breach > 1e-6:
        figures = f"optimum {best:.9g}, reported {result.value / factor:.9g}, achieved {achieved:.9g}"
        return f"wrong: {figures}, breach {breach:.1e}"
    return "right" if error <= tolerance else "within its reported gap"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--long", action="store_true")
    arguments, tally = parser.parse_args(), collections.Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            outcome = check(seed, arguments.long)
        except Exception as error:
            outcome = f"crashed: {error!r}"
        tally[outcome.split(":")[0]] += 1
        if outcome != "right":
            print(seed, outcome, Case(seed, arguments.long), sep=" | ", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
