"""A path against separate solves, and against cvxpy over all the rows."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import optimum
from tests.problems import random_problem
from wdro import losses
from wdro.solve import engine

GRIDS = [np.geomspace(1e-3, 0.3, 9), np.linspace(0, 0.1, 7), [0.3, 0.01, 0.010001, 0, 0.01, 3, 1e-9]]


def at(problem, radius):
    return wdro.Problem(problem.loss, problem.ball.but(radius=radius), problem.constraints)


def assert_as_if_solved_apart(problem, radii):
    for radius, result in zip(radii, problem.path(radii), strict=True):
        apart = at(problem, radius).solve()
        assert result.radius == radius
        assert result.value == pytest.approx(apart.value, rel=1e-7, abs=1e-8)
        assert result.worst_case(at(problem, radius).ball).value == pytest.approx(result.value, rel=1e-6, abs=1e-8)
        assert result.gap <= 1e-6 * max(1, abs(result.value))


@pytest.mark.parametrize("seed", range(30))
def test_it_matches_separate_solves(seed):
    assert_as_if_solved_apart(random_problem(seed, n=3000 if seed % 4 else 100), GRIDS[seed % 3])


@pytest.mark.parametrize("seed", [1, 3, 9, 12])
@pytest.mark.parametrize("ball", [{"order": 2}, {"order": np.inf}, {"norm": 1, "support": wdro.Box(-300, 300)}])
def test_it_matches_separate_solves_where_the_constraints_change_with_the_radius(seed, ball):
    assert_as_if_solved_apart(random_problem(seed, n=2000, **ball), GRIDS[0][::2])


@pytest.fixture
def compilations(monkeypatch):
    calls, compile = [], engine.Compiled
    monkeypatch.setattr(engine, "Compiled", lambda *task: calls.append(task) or compile(*task))
    return calls


def small_model(name):
    """A loss on four columns, and a limit that binds."""
    x = cp.Variable(4, nonneg=True) if name in ("newsvendor", "portfolio") else cp.Variable(3)
    if name == "newsvendor":
        return losses.newsvendor(x, [1, 2, 0.01, 1], [4, 3, 0.05, 9]), cp.sum(x) <= 3
    if name == "portfolio":
        return losses.mean_cvar(x, 0.1, 1), cp.sum(x) == 1
    return losses.regression(x, cp.Variable(), name), x[0] <= cp.Parameter(value=0.5)


BOX = wdro.Box(-9, 9)
MODELS = [
    *((name, {"order": order}) for name in ("newsvendor", "portfolio", "absolute") for order in (2, np.inf)),
    ("squared", {"order": 2}),
    ("huber", {"order": np.inf}),
    ("newsvendor", {"norm": 1, "support": BOX}),
    ("absolute", {"norm": 1, "support": BOX}),
    ("absolute", {"support": wdro.Ellipsoid(np.zeros(4), 1e4 * np.eye(4))}),
]


@pytest.mark.parametrize(("name", "ball"), MODELS)
def test_other_balls_are_compiled_once_too_and_keep_their_prices_and_duals(name, ball, compilations):
    rows, radii = np.random.default_rng(0).normal(size=(150, 4)) + 1, [1e-4, 1e-3, 0.01, 0.02, 0.03, 0.1, 0.3]
    rows[:, -1] += rows[:, 0]
    loss, limit = small_model(name)
    problem = wdro.Problem(loss, wdro.WassersteinBall(rows, 0, **ball), limit)
    results = problem.path(radii)
    assert len(compilations) == 1
    for radius, result in zip(radii, results, strict=True):
        apart = at(problem, radius).solve()
        assert result.value == pytest.approx(apart.value, rel=1e-7)
        assert result.radius_price == pytest.approx(apart.radius_price, rel=2e-3)
        assert result.dual(limit) == pytest.approx(apart.dual(limit), abs=1e-3)
    assert results[-1].value == pytest.approx(optimum(at(problem, radii[-1]).to_cvxpy()), rel=1e-6)


@pytest.mark.parametrize("ball", [{"order": np.inf, "norm": 1}, {"norm": 1, "support": BOX}])
@pytest.mark.parametrize("kind", ["integer", "boolean"])
def test_whole_numbers_follow_constraints_that_change(ball, kind):
    x, rows = cp.Variable(3, **{kind: True}), np.random.default_rng(1).normal(size=(40, 3)) + 0.8
    problem = wdro.Problem(losses.newsvendor(x, 1, [1, 2, 9]), wdro.WassersteinBall(rows, 0, **ball))
    assert_as_if_solved_apart(problem, [0.01, 0.3, 1, 4])


def test_once_the_radius_has_no_price_the_larger_ones_take_no_solve(monkeypatch):
    """Past the box's diameter, the best constant is its middle and the worst error is half its width."""
    rows, solves, solve = np.random.default_rng(0).uniform(-1, 1, (300, 3)), [], engine.Minimizer._solve
    monkeypatch.setattr(engine.Minimizer, "_solve", lambda *task, **how: solves.append(task) or solve(*task, **how))
    ball = wdro.WassersteinBall(rows, 0, norm=1, support=wdro.Box(-1, 1))
    results = wdro.Problem(losses.regression(cp.Variable(2), cp.Variable()), ball).path([7, 8, 9, 10, 20])
    assert [result.value for result in results] == pytest.approx([1] * 5, rel=1e-8)
    assert len(solves) == 1


@pytest.mark.parametrize("family", ["hinge", "logistic"])
@pytest.mark.parametrize("flip", [np.inf, 2.0])
def test_many_rows_are_compiled_once_and_give_the_same_decisions_prices_and_duals(family, flip, compilations):
    rng, coef, radii = np.random.default_rng(0), cp.Variable(12), np.geomspace(1e-3, 0.1, 10)
    x = rng.lognormal(size=(12_000, 12))
    rows = np.column_stack(
        [x, np.where(x[:, :6].sum(axis=1) - x[:, 6:].sum(axis=1) > rng.logistic(size=12_000), 1, -1)]
    )
    ball, limit = wdro.WassersteinBall(rows, 0, metric=[1] * 12 + [flip]), coef[0] <= 0.1
    problem = wdro.Problem(getattr(losses, family)(coef), ball, limit)
    results = problem.path(radii)
    assert len(compilations) == 1
    np.testing.assert_array_equal(coef.value, results[-1][coef])
    for radius, result in list(zip(radii, results, strict=True))[::3]:
        apart = at(problem, radius).solve()
        np.testing.assert_allclose(result[coef], apart[coef], atol=2e-5)
        assert result.radius_price == pytest.approx(apart.radius_price, rel=1e-4)
        assert result.dual(limit) == pytest.approx(apart.dual(limit), abs=1e-4)


@pytest.mark.parametrize("seed", [1, 4, 5])
def test_its_end_matches_the_plain_program(seed):
    problem = random_problem(seed, n=2500, radius=0.05)
    result = problem.path(np.linspace(0.01, 0.05, 8))[-1]
    assert result.value == pytest.approx(optimum(problem.to_cvxpy()), rel=1e-7)
    assert pickle.loads(pickle.dumps(result)).certificate().risk_bound == result.certificate().risk_bound


def test_integers_and_a_far_row_come_along():
    rng, steps = np.random.default_rng(0), cp.Variable(3, integer=True)
    x = rng.normal(size=(300, 3))
    rows = np.column_stack([x, np.sign(x @ [2, -1, 0.5] + rng.normal(size=300))])
    rows[0] = [1e9, 0, 0, 1]
    assert_as_if_solved_apart(wdro.Problem(losses.hinge(steps / 4), wdro.WassersteinBall(rows, 0)), [0.01, 0.05, 0.2])


def test_it_names_a_conflict():
    x = cp.Variable()
    problem = wdro.Problem(losses.newsvendor(x, 1, 2), wdro.WassersteinBall([1, 2], 0), [x >= 1, x <= 0])
    with pytest.raises(wdro.InfeasibleError, match=r"constraints\[0\].*constraints\[1\]"):
        problem.path([0.1, 0.2])


def test_each_result_has_the_certificate_of_its_own_radius():
    problem, radii = random_problem(1), [0, 0.01, 0.3]
    for radius, result in list(zip(radii, problem.path(radii), strict=True))[::-1]:
        apart = at(problem, radius).solve().certificate()
        assert result.certificate().excess_risk == pytest.approx(apart.excess_risk, rel=1e-5)


def test_a_frame_that_was_drawn_around_tied_rows_is_not_followed():
    """At radius zero most of these rows end on a kink, so the last frame is 1e-14 wide."""
    assert_as_if_solved_apart(random_problem(8, n=100), [0, 1e-9, 0.01, 0.3, 3])
