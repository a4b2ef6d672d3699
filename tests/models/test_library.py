"""Each model against its own mathematics, written out plainly."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import wdro
from wdro import models

RNG = np.random.default_rng(0)
DEMAND = pd.DataFrame(RNG.uniform(5, 25, (20, 3)), columns=["a", "b", "c"])
Z, R = DEMAND.to_numpy(), 0.4


def solved(problem):
    result = problem.solve()
    return result.value, models.decisions(problem, result)


def minimum(objective, constraints=(), solver=cp.CLARABEL):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver=solver)


def test_newsvendor():
    value, decision = solved(models.newsvendor(DEMAND, R, holding=1, backorder=[2, 3, 6], budget=70, price=[1, 2, 3]))
    x = cp.Variable(3, nonneg=True)
    mean = sum(cp.sum(cp.maximum(x - z, cp.multiply([2, 3, 6], z - x))) for z in Z) / len(Z)
    assert value == pytest.approx(minimum(mean, [np.array([1, 2, 3]) @ x <= 70]) + R * 7)
    assert decision["order"] @ pd.Series({"c": 3, "b": 2, "a": 1}) == pytest.approx(70)


def test_portfolio():
    returns = (DEMAND - 14) / 100
    value, decision = solved(models.portfolio(returns, 0.001, tail=0.2, risk_aversion=2, cap=0.5))
    w = cp.Variable(3, nonneg=True)
    losses = -returns.to_numpy() @ w
    objective = cp.mean(losses) + 2 * cp.sum_largest(losses, 4) / 4 + 0.001 * (1 + 2 / 0.2) * cp.max(w)
    assert value == pytest.approx(minimum(objective, [cp.sum(w) == 1, w <= 0.5]), abs=1e-7)
    assert list(decision) == ["weight"]


def test_facility_location():
    shipping, opening, capacity = np.array([[1, 4, 3], [5, 1, 2.0]]), np.array([30, 45]), np.array([40, 35])
    options = {"shipping": shipping, "opening": opening, "capacity": capacity, "penalty": 9}
    value, decision = solved(models.facility_location(DEMAND, R, **options))
    serve, send = np.hstack([np.eye(3)] * 3), np.kron(np.eye(2, 3), np.ones(3))

    def cost(opened):
        each = (optimize.linprog([*shipping.flat, 9, 9, 9], send, capacity * opened, serve, z).fun for z in Z)
        return opening @ opened + np.mean(list(each)) + R * 9  # far enough out, all extra demand goes unmet

    costs = {opened: cost(np.array(opened)) for opened in itertools.product([0, 1], repeat=2)}
    assert value == pytest.approx(min(costs.values()))
    assert list(decision) == ["open"]
    assert tuple(decision["open"].round()) == min(costs, key=costs.get)


@pytest.mark.parametrize("setup", [0, 25])
def test_production(setup):
    options = {"capacity": 40, "holding": 1, "backorder": 4, "unit_cost": 2, "setup": setup, "stock": 3}
    value, _ = solved(models.production(DEMAND, R, **options))
    make, run = cp.Variable(3, nonneg=True), cp.Variable(3, boolean=True)
    levels = [3 + cp.cumsum(make - z) for z in Z]
    objective = sum(cp.sum(cp.maximum(x, -4 * x)) for x in levels) / len(Z) + cp.sum(2 * make + setup * run)
    assert value == pytest.approx(minimum(objective, [make <= 40 * run], cp.HIGHS) + R * 4 * 3)


@pytest.mark.parametrize(("exact", "capacity"), [(False, 41), (True, 41), (False, 48), (True, 60)])
def test_knapsack(exact, capacity):
    worth, radius = np.array([3, 4, 6]), 0.1
    value, decision = solved(models.knapsack(DEMAND, radius, value=worth, capacity=capacity, risk=0.2, exact=exact))

    def fits(take):
        room = np.sort(capacity - Z @ take)[:4]  # the adversary overloads the 4 rows of 20 that are nearest to it
        return (np.maximum(room, 0) if exact else room).sum() / 20 >= radius * max(take)

    best = max(worth @ take for take in itertools.product([0, 1], repeat=3) if fits(np.array(take)))
    assert -value == pytest.approx(best) == pytest.approx(worth @ decision["take"])


def test_regression():
    value, decision = solved(models.regression(DEMAND, R, targets=2))
    coef, intercept = cp.Variable((1, 2)), cp.Variable((1, 2))
    residuals = Z[:, 1:] - Z[:, :1] @ coef - np.ones((20, 1)) @ intercept
    slope = np.linalg.cholesky(np.cov(Z.T, bias=True)).T @ cp.vstack([-coef, np.eye(2)])
    assert value == pytest.approx(minimum(cp.mean(cp.norm(residuals, axis=1)) + R * cp.sigma_max(slope)), rel=1e-5)
    assert (list(decision["coef"].index), list(decision["coef"].columns)) == (["a"], ["b", "c"])


def test_svm():
    y = np.sign(Z @ [1, -1, 0.2] + np.random.default_rng(1).normal(0, 4, 20))
    value, _ = solved(models.svm(DEMAND.assign(y=y), 0.05))
    w, b = cp.Variable(3), cp.Variable()
    penalty = cp.norm(np.linalg.cholesky(np.cov(Z.T, bias=True)).T @ w)
    assert value == pytest.approx(minimum(cp.mean(cp.pos(1 - cp.multiply(y, Z @ w + b))) + 0.05 * penalty), rel=1e-6)


def test_a_model_takes_arrays_and_filtered_rows():
    for data in (Z, wdro.w2project(Z, 0.1)):
        _, decision = solved(models.newsvendor(data, holding=1, backorder=7))
        np.testing.assert_allclose(decision["order"], np.sort(Z, axis=0)[17], rtol=1e-6)


def test_plain_variables_are_named_too():
    x, y = cp.Variable(3), cp.Variable()
    problem = wdro.Problem(wdro.losses.newsvendor(x + y, 1, 1), wdro.WassersteinBall(Z, 0), [y == 2])
    _, decision = solved(problem)
    assert list(decision) == ["decision", "decision 2"]
    assert decision["decision 2"] == pytest.approx(2)
