"""Seeded random two-stage problems, in any units, and their extensive forms."""

import itertools

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

import wdro
from wdro.losses import second_stage
from wdro.reformulations import recourse_vertices

ROUTES = ["vertices", "cuts", "search"]
LOW, HIGH, MOST = 0.0, 10.0, 12.0  # the support's ends, and the first stage's upper bound


def take_route(monkeypatch, route):
    if route != "vertices":
        monkeypatch.setattr(recourse_vertices, "FEW_PAIRS", 0)
        monkeypatch.setattr(recourse_vertices, "FEW_VERTICES", 0)
    if route == "search":
        monkeypatch.setattr(second_stage, "MAX_LISTED_FEATURES", 0)


class Staged:
    """Minimise c x + min { q y : W y + T x ≥ H z + h, 0 ≤ y ≤ u }, in which the first rows may be equations."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        (d, n), m, k = rng.integers(1, 4, 2), rng.integers(2, 6), rng.integers(1, 6)

        def thin(*shape):
            return rng.choice([-1, 1, 1], shape) * rng.uniform(0.5, 2, shape) * (rng.random(shape) < 0.5)

        self.rows, self.equations = rng.uniform(LOW, HIGH, (rng.choice([1, 3, 5]), d)), rng.integers(0, 2)
        soft = np.append(True, rng.random(m - 1) < rng.choice([1, 0.6]))  # these rows have a penalised slack
        slacks = np.hstack([np.eye(m)[:, soft], -np.eye(m)[:, : self.equations]])
        self.W, self.T, self.H = np.hstack([thin(m, k), slacks]), thin(m, n), thin(m, d)
        self.H[0, 0] = 1
        self.q = np.append(rng.choice([0, 1, 1, 1, -1], k) * rng.uniform(1, 4, k), rng.uniform(8, 20, len(slacks.T)))
        self.u = np.where((self.q <= 0) | (rng.random(len(self.q)) < 0.2), rng.uniform(2, 9, len(self.q)), np.inf)
        self.u[k:] = np.inf
        met = self.T @ rng.uniform(0, MOST, n) - np.maximum(self.H * LOW, self.H * HIGH).sum(axis=1)
        self.h, self.c = np.where(soft, rng.normal(size=m), met), rng.uniform(0.2, 2, n)
        self.radius, self.order = rng.choice([0, 0.5, 3]), rng.choice([1, np.inf])

    def build(self, mixed, **shape):
        """The problem, and what turns its value and its decision into those of the extensive form."""

        def units(size):
            return 10 ** self.rng.uniform(-9, 12, size) if mixed else np.ones(size)

        column, first, later, row = (units(size) for size in (len(self.H.T), len(self.c), len(self.q), len(self.h)))
        (money,), (distance,), e = units(1), units(1), self.equations
        x = cp.Variable(len(first), bounds=[0 * first, MOST * first])
        y = cp.Variable(len(later), bounds=[0 * later, self.u * later])

        def constraints(z):
            left = (row[:, None] * self.W / later) @ y + (row[:, None] * self.T / first) @ x
            right = (row[:, None] * self.H / column) @ z + row * self.h
            return [left[e:] >= right[e:], *[left[:1] == right[:1]] * e]

        cost = (money * self.c / first) @ x + (money * self.q / later) @ y
        shape = {"order": self.order, "norm": self.order, "support": wdro.Box(LOW * column, HIGH * column)} | shape
        if shape["support"] == "ellipsoid":
            shape["support"] = wdro.Ellipsoid(HIGH / 2 * column, np.diag(column**2), HIGH / 2 * len(column) ** 0.5)
        ball = wdro.WassersteinBall(self.rows * column, self.radius * distance, metric=distance / column, **shape)
        return wdro.Problem(wdro.losses.recourse(y, cost, constraints, len(column)), ball), money, x / first

    def extensive(self, decision=None):
        """One copy of the second stage for each corner that a row may be sent to; of one decision, if it is given."""
        count, (m, size), reach = len(self.rows), self.W.shape, self.radius
        choices = [
            [
                {z} if not reach else {LOW, z, HIGH} if self.order == 1 else {max(LOW, z - reach), min(HIGH, z + reach)}
                for z in row
            ]
            for row in self.rows
        ]
        origins, points = zip(*((i, p) for i in range(count) for p in itertools.product(*choices[i])), strict=True)
        origins, points, copies = list(origins), np.array(points), sparse.eye_array(len(points))
        moves = np.abs(points - self.rows[origins]).sum(axis=1, keepdims=True) * (self.order == 1)
        matrix = sparse.block_array(  # the columns are x, λ, each row's level, and the copies of y
            [
                [sparse.coo_array(np.tile(self.T, (len(points), 1))), None, None, sparse.kron(copies, self.W)],
                [None, moves, np.eye(count)[origins], -sparse.kron(copies, self.q[None])],
            ]
        )
        lower = np.append(points @ self.H.T + self.h, np.zeros(len(points)))
        equal = np.append(np.tile(np.arange(m) < self.equations, len(points)), np.zeros(len(points), dtype=bool))
        ends = (0 * self.c, MOST + 0 * self.c) if decision is None else (decision - 1e-7, decision + 1e-7)
        bounds = (
            np.concatenate([ends[0], [0], np.full(count, -np.inf), np.zeros(size * len(points))]),
            np.concatenate([ends[1], np.full(1 + count, np.inf), np.tile(self.u, len(points))]),
        )
        cost = np.concatenate([self.c, [reach], np.full(count, 1 / count), np.zeros(size * len(points))])
        found = optimize.milp(cost, bounds=bounds, constraints=(matrix, lower, np.where(equal, lower, np.inf)))
        return found.fun if found.success else np.inf
