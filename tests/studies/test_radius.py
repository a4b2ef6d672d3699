import functools

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import studies


def test_a_radius_is_chosen_that_beats_the_sample_average_on_new_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2030, 18))
    rows = np.column_stack([X, X[:, 0] + rng.normal(size=2030)])
    coef = cp.Variable(18)
    loss = wdro.losses.regression(coef)
    wdro.Problem(loss, wdro.WassersteinBall(rows[:30], 0)).solve()
    plain = loss.value(rows[30:]).mean()
    choice = studies.select_radius(wdro.Problem(loss, wdro.WassersteinBall(rows[:30])))
    assert choice.radius == choice.table.loc[choice.table["cost"].idxmin(), "radius"] == choice.result.radius
    np.testing.assert_array_equal(coef.value, choice.result[coef])
    assert loss.value(rows[30:]).mean() < 0.9 * plain


def test_a_tie_goes_to_the_widest_radius_and_constraints_stay():
    order, demand = cp.Variable(), np.append(np.random.default_rng(0).uniform(10, 20, 40), 9000)
    ball = wdro.WassersteinBall(wdro.w2project(demand, 0.1), "certified")
    problem = wdro.Problem(wdro.losses.newsvendor(order, 1, 9), ball, [order <= 15])
    choice = studies.select_radius(problem, folds=2)
    assert (choice.radius, choice.result[order]) == (problem.ball.size, pytest.approx(15))
    assert choice.table["cost"].max() < 20


def test_a_chance_constraint_has_to_hold_on_held_out_rows():
    weights = np.random.default_rng(0).uniform(1, 9, (24, 12))
    model = functools.partial(wdro.models.knapsack, value=1, capacity=25, risk=0.1, fractional=True)
    with pytest.raises(ValueError, match="model="):
        studies.select_radius(model(weights))
    choice = studies.select_radius(model(weights), [0, 0.5, 3], model=model, folds=3)
    assert choice.table["violation"].tolist()[0] > 0.1
    assert choice.radius == choice.problem.chance_constraints[0].radius == 0.5
