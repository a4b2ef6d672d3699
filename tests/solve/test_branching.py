"""Branch and bound against trying every whole value."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import optimum
from wdro import losses
from wdro.solve import backends, tree_search


def model(family, coef, seed, n=120):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4)) @ (np.eye(4) + 0.6)
    y = x @ rng.uniform(-1, 1, 4) + rng.logistic(size=n)
    if family in ("hinge", "logistic"):
        return getattr(losses, family)(coef, cp.Variable()), wdro.WassersteinBall(np.c_[x, np.sign(y)], 0.01)
    ball = wdro.WassersteinBall(np.c_[x, y], 0.01, order=2 if family == "squared" else 1)
    return losses.regression(coef, cp.Variable(), family), ball


@pytest.fixture
def no_general_solver(monkeypatch):
    monkeypatch.delattr(backends, "_branch")


@pytest.mark.usefixtures("no_general_solver")
@pytest.mark.parametrize("family", ["logistic", "huber", "squared", "hinge", "absolute"])
@pytest.mark.parametrize(("seed", "big"), [(0, 3), (1, 1e5), (2, 1e7)])
def test_the_best_subset_is_found(family, seed, big):
    coef, used = cp.Variable(4), cp.Variable(4, boolean=True)
    loss, ball = model(family, coef, seed)
    result = wdro.Problem(loss, ball, [cp.abs(coef) <= big * used, cp.sum(used) <= 2]).solve()
    subsets = map(list, itertools.combinations(range(4), 2))
    best = min(optimum(wdro.Problem(loss, ball, [coef[out] == 0]).to_cvxpy()) for out in subsets)
    assert result.value == pytest.approx(best, rel=1e-7)
    assert result.exact
    assert sorted(result[used]) == [0, 0, 1, 1]


@pytest.mark.usefixtures("no_general_solver")
@pytest.mark.parametrize("family", ["logistic", "hinge"])
def test_a_points_score_on_many_rows(family):
    points = cp.Variable(4, integer=True)
    loss, ball = model(family, points / 2, seed=0, n=9000)
    result = wdro.Problem(loss, ball, [cp.sum(points) == 1, points[:2] >= 0, cp.abs(points) <= 2]).solve()
    fixed = (np.array(p) for p in itertools.product(range(3), range(3), range(-2, 3), range(-2, 3)) if sum(p) == 1)
    best = min(wdro.Problem(model(family, p / 2, 0, 9000)[0], ball).solve().value for p in fixed)
    assert result.value == pytest.approx(best, rel=1e-7)


def test_a_general_solver_takes_over_a_large_tree(monkeypatch):
    loss, ball = model("huber", cp.Variable(4, integer=True) / 2, seed=0, n=25)
    own = wdro.Problem(loss, ball).solve()
    monkeypatch.setattr(tree_search, "NODES", 0)
    assert wdro.Problem(loss, ball).solve().value == pytest.approx(own.value, rel=1e-6)


@pytest.mark.parametrize("family", ["huber", "logistic"])
def test_constraints_that_only_fractions_meet_are_named(family):
    points = cp.Variable(4, integer=True)
    with pytest.raises(wdro.InfeasibleError, match=r"constraints\[0\]"):
        wdro.Problem(*model(family, points, seed=0, n=25), [2 * points[0] == 1]).solve()


@pytest.mark.usefixtures("no_general_solver")
def test_a_time_limit_returns_a_whole_decision_between_honest_bounds():
    points = cp.Variable(4, integer=True)
    problem = wdro.Problem(*model("logistic", points, seed=1))
    hasty, best = problem.solve(time_limit=0), problem.solve()
    assert not hasty.exact
    assert hasty.lower_bound - 1e-9 <= best.value <= hasty.value + 1e-9
    np.testing.assert_array_equal(hasty[points], np.round(hasty[points]))
