"""Columns, variables and constraints that differ widely in size, and decisions that lie on a kink or a bound."""

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import optimum
from wdro import losses


@pytest.mark.parametrize("cap", [1, None])
@pytest.mark.parametrize("huge", [2e7, -2e7, 1e12, -1e12])
def test_weights_sum_to_one_beside_a_huge_column(huge, cap):
    rng, weights = np.random.default_rng(0), cp.Variable(4, nonneg=True)
    returns = rng.normal(5e-4, 0.01, (120, 3))

    def solved(rows, weights):
        limits = [cp.sum(weights) == 1] + ([weights <= cap] if cap else [])
        return wdro.Problem(losses.mean_cvar(weights, 0.05, 1), wdro.WassersteinBall(rows, 0), limits).solve()[weights]

    expected = [1, 0, 0, 0] if huge > 0 else [0, *solved(returns, cp.Variable(3, nonneg=True))]
    assert solved(np.c_[huge * rng.uniform(1, 1.01, 120), returns], weights) == pytest.approx(expected, abs=1e-6)


def greedy_orders(demand, backorder, price, budget):
    """With a holding cost of 1, buy each stretch between two demands in the order of its gain for the money."""
    levels, order = np.vstack([0 * price, np.sort(demand, axis=0)]), 0 * price
    gains = (backorder - (1 + backorder) * np.arange(len(demand)) / len(demand))[:, None] / price
    for rank, item in zip(*np.unravel_index(np.argsort(-gains, axis=None), gains.shape), strict=True):
        bought = min(levels[rank + 1, item] - order[item], budget / price[item]) * (gains[rank, item] > 0)
        order[item], budget = order[item] + bought, max(budget - bought * price[item], 0)
    return order


@pytest.mark.parametrize("seed", range(12))
def test_a_budget_is_spent_well_in_mixed_units(seed):
    rng, order = np.random.default_rng(seed), cp.Variable(4, nonneg=True)
    sizes = np.array([10.0 ** rng.integers(6, 13), 1, 1, 10.0 ** -rng.integers(0, 10)])
    demand, price, budget = rng.gamma(9, sizes, (121, 4)), rng.uniform(1, 1.2, 4) / sizes, rng.uniform(5, 60)
    problem = wdro.Problem(losses.newsvendor(order, 1, 9), wdro.WassersteinBall(demand, 0), [price @ order <= budget])
    found = problem.solve()[order]
    assert price @ found <= budget * (1 + 1e-9)
    assert found / sizes == pytest.approx(greedy_orders(demand, 9, price, budget) / sizes, abs=1e-5)


CURVED = {
    "squares": lambda y: cp.sum_squares(y) <= 200,
    "logarithms": lambda y: cp.sum(cp.log(y)) >= 9,
    "exponentials": lambda y: cp.log_sum_exp(y) <= 9,
    "semidefinite": lambda y: cp.bmat([[y[1], 2 * y[0]], [2 * y[0], y[2]]]) >> 0,
    "equation": lambda y: y[0] == y[1] + y[2],
}


@pytest.mark.parametrize("kind", CURVED)
@pytest.mark.parametrize("nonneg", [True, False])
def test_a_constraint_ties_small_items_to_a_huge_one(kind, nonneg):
    demand, sizes = np.random.default_rng(0).gamma(9, 1, (41, 3)), np.array([1e10, 1, 1])
    plain, order = cp.Variable(3, nonneg=nonneg), cp.Variable(3, nonneg=nonneg)
    cost = losses.newsvendor(plain, sizes / 1e10, 9 * sizes / 1e10).expectation(wdro.Samples(demand))
    expected = optimum(cp.Problem(cp.Minimize(cost), [limit := CURVED[kind](plain)]))
    ball = wdro.WassersteinBall(demand * sizes, 0)
    result = wdro.Problem(losses.newsvendor(order, 1, 9), ball, [CURVED[kind](order / sizes)]).solve()
    plain.value = result[order] / sizes
    assert result.value / 1e10 == pytest.approx(expected, rel=1e-6)
    assert np.max(limit.violation()) <= 1e-5


@pytest.mark.parametrize("rows", [31, 5001])
@pytest.mark.parametrize("ball", [{"radius": 0}, {"radius": 0.5}, {"radius": 0.5, "support": wdro.Box(0)}])
def test_an_order_on_a_kink_is_that_demand(rows, ball):
    demand, order = np.random.default_rng(0).gamma(5, 3, (rows, 3)).round(2), cp.Variable(3)
    result = wdro.Problem(losses.newsvendor(order, 1, 3), wdro.WassersteinBall(demand, **ball)).solve()
    assert result[order].tolist() == np.sort(demand, axis=0)[3 * rows // 4].tolist()


def test_a_vertex_of_several_constraints_is_exact():
    order, demand = cp.Variable(3), [[16, 40, 40], [10, 50, 50], [30, 60, 60]]
    limits = [cp.sum(order) <= 46, order[1] == 2 * order[2]]
    loss = losses.newsvendor(order, [1, 1, 1], [2, 0.5, 0.5])
    found = wdro.Problem(loss, wdro.WassersteinBall(demand, 0.1), limits).solve()[order]
    np.testing.assert_array_max_ulp(found, [16.0, 20.0, 10.0], 2)


def test_a_line_through_two_rows_is_exact():
    coef, intercept = cp.Variable(1), cp.Variable()
    rows = [[0, 1], [1, 9], [2, -4], [3, 15], [4, 2], [5, 11]]
    result = wdro.Problem(losses.regression(coef, intercept), wdro.WassersteinBall(rows + rows[::5], 0)).solve()
    np.testing.assert_array_max_ulp(np.append(result[coef], result[intercept]), [2.0, 1.0], 8)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_a_penalty_that_removes_the_slopes_leaves_zeros(norm):
    rng, coef = np.random.default_rng(0), cp.Variable(3)
    rows = np.c_[rng.normal(size=(41, 3)), rng.choice([-1, 1], 41)]
    result = wdro.Problem(losses.hinge(coef, cp.Variable()), wdro.WassersteinBall(rows, 5, norm=norm)).solve()
    assert not result[coef].any()


@pytest.mark.parametrize("big", [1e6, 1e12, 1e16])
def test_a_huge_big_m(big):
    order, opened = cp.Variable(2, nonneg=True), cp.Variable(2, boolean=True)
    loss = losses.newsvendor(order, 1, 4) + np.array([5, 500]) @ opened
    result = wdro.Problem(
        loss, wdro.WassersteinBall([[10, 10], [20, 20], [30, 30]], 0), [order <= big * opened]
    ).solve()
    assert (result[order].tolist(), result.value) == ([30, 0], pytest.approx(10 + 5 + 80))


def test_a_huge_big_m_on_many_switches_is_refused_by_name():
    order, opened = cp.Variable(60, nonneg=True), cp.Variable(60, boolean=True)
    loss = losses.newsvendor(order, 1, 4) + np.tile([5, 500], 30) @ opened
    ball = wdro.WassersteinBall(np.outer([10, 20, 30], np.ones(60)), 0)
    with pytest.raises(wdro.SolverError, match="big-M"):
        wdro.Problem(loss, ball, [order <= 1e12 * opened]).solve()


@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1e12])
def test_an_exact_chance_constraint_in_extreme_units(unit):
    stock, ball = cp.Variable(), wdro.WassersteinBall(unit * np.arange(1.0, 11), 0.05 * unit)
    covered = wdro.chance_constraint(lambda z: z <= stock, ball, risk=0.2, exact=True)
    assert wdro.Problem(losses.newsvendor(stock, 1, 0.1), ball, covered).solve()[stock] == pytest.approx(9.5 * unit)


def test_the_worst_case_of_rows_far_from_the_margin():
    ball = wdro.WassersteinBall([[1e12, 1], [-2e12, -1]], 3)
    assert wdro.worst_case(losses.hinge([0.5]), ball).value == pytest.approx(1.5)
