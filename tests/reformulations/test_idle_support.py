"""Leaving out a support, wholly or for most rows, must give what the dual over all the rows gives."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import assert_in_ball, optimum
from tests.reformulations.test_grid import LOSSES
from wdro import losses
from wdro.reformulations import idle_support, row_multipliers

KINKED = list(LOSSES)[:8]


def support_around(rows, kind, slack, rng):
    if kind == "box":
        lower, upper = rows.min(axis=0) - slack, rows.max(axis=0) + slack
        return wdro.Box(lower, np.where(rng.random(len(upper)) < 0.3, np.inf, upper))
    if kind == "polyhedron":
        faces = rng.normal(size=(5, rows.shape[1]))
        return wdro.Polyhedron(faces, (rows @ faces.T).max(axis=0) + slack)
    shape = np.cov(rows.T)
    lengths = np.sqrt((rows @ np.linalg.inv(shape) * rows).sum(axis=1))
    return wdro.Ellipsoid(np.zeros(len(shape)), shape, lengths.max() + slack)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    loss, constraints, _ = LOSSES[KINKED[seed % len(KINKED)]]()
    rows = rng.normal(size=(rng.choice([12, 50]), 3)) @ (np.eye(3) + 0.3)
    rows = np.round(2 * rows) / 2 if rng.random() < 0.3 else rows
    metric = [np.eye(3), np.diag([0.7, np.inf, 1.5]), np.array([[1, 0.4, 0], [-0.2, 1.5, 0], [0, 0, 0.8]])]
    metric = metric[rng.integers(3)]
    if loss.labelled:
        rows[:, -1], metric[-1, -1] = np.where(rows[:, -1] > 0, 1, -1), np.inf
    kind, slack = rng.choice(["box", "polyhedron", "ellipsoid"]), rng.choice([0, 0.2, 3])
    support = support_around(rows[:, : 3 - loss.labelled], kind, slack, rng)
    order, norm = rng.choice([1, 2, np.inf], 2)
    samples, radius = wdro.Samples(rows, rng.integers(1, 4, len(rows))), rng.choice([0.01, 0.1, 0.3, 1])
    ball = wdro.WassersteinBall(samples, radius, order=order, norm=norm, metric=metric, support=support)
    return wdro.Problem(loss, ball, constraints)


@pytest.fixture
def rows_with_multipliers(monkeypatch):
    """The number of rows in each set of row multipliers that is built."""
    counts, build = [], row_multipliers.multipliers

    def counted(block, loss, ball, budget, center, *traced):
        counts.append(len(center))
        return build(block, loss, ball, budget, center, *traced)

    for module in (row_multipliers, idle_support):
        monkeypatch.setattr(module, "multipliers", counted)
    return counts


@pytest.mark.parametrize("seed", range(80))
def test_the_answer_is_that_of_the_whole_dual(seed):
    problem = random_problem(seed)
    result = problem.solve()
    assert result.value == pytest.approx(optimum(problem.to_cvxpy()), rel=2e-7, abs=2e-7)
    worst = result.worst_case_distribution()
    assert worst.value == pytest.approx(result.value, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(("order", "kind"), list(itertools.product([1, 2, np.inf], ["box", "polyhedron", "ellipsoid"])))
@pytest.mark.parametrize("slack", [0, 5])
def test_few_rows_get_multipliers_and_the_prices_stay(order, kind, slack, rows_with_multipliers, monkeypatch):
    rng, coef = np.random.default_rng(1), cp.Variable(2)
    rows = rng.normal(size=(200, 3)) @ (np.eye(3) + 0.3)
    shape = {"order": order, "support": support_around(rows, kind, slack, rng)}
    loss, budget = losses.regression(coef, kind="quantile", quantile=0.7), cp.sum(coef) <= 0.3
    problem = wdro.Problem(loss, wdro.WassersteinBall(rows, 0.2, **shape), [budget])
    result = problem.solve()
    assert max(rows_with_multipliers, default=0) <= (0 if slack or order == 1 else 30)
    worst = result.worst_case_distribution()
    assert_in_ball(worst, rows, 0.2, **shape)
    assert worst.value == pytest.approx(result.value, rel=1e-6)

    monkeypatch.setattr("wdro.problem.model.without_idle_support", lambda *_: None)
    whole = problem.solve()
    assert rows_with_multipliers[-1] == 200
    assert result.value == pytest.approx(whole.value, rel=1e-7)
    assert result.radius_price == pytest.approx(whole.radius_price, rel=1e-3)
    assert result.dual(budget) == pytest.approx(whole.dual(budget), rel=1e-3)


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_a_support_that_is_idle_only_at_the_decision_found_is_kept(order):
    """With no support it is best to hold nothing, and then nothing moves. But returns cannot fall below 1."""
    share = cp.Variable(bounds=[0, 1])
    ball = wdro.WassersteinBall([1.0, 2.0, 3.0], 5, order=order, support=wdro.Ellipsoid([50.5], radius=49.5))
    assert wdro.Problem(losses.linear(-share), ball).solve().value == pytest.approx(-1, rel=1e-6)


def test_integers_are_not_judged_by_their_neighbourhood():
    """The best whole order with no support is one at which the support is idle, but it makes another one cheaper."""
    side = cp.Variable(integer=True, bounds=[0, 1])
    loss = losses.linear(1 - 2 * side, 0.1 * side)
    ball = wdro.WassersteinBall([0.0], 1, support=wdro.Polyhedron([[-1.0]], [0.0]))
    assert wdro.Problem(loss, ball).solve().value == pytest.approx(0.1)


def test_an_idle_support_has_no_size_limit(monkeypatch):
    for module in (row_multipliers, idle_support):
        monkeypatch.setattr(module, "MAX_FORCES", 100)
    rows, coef = np.random.default_rng(0).normal(size=(100, 3)), cp.Variable(2)
    ball = wdro.WassersteinBall(rows, 0.1, support=wdro.Ellipsoid(np.zeros(3), radius=9))
    wide, free = (wdro.Problem(losses.regression(coef), each).solve() for each in (ball, ball.but(support=None)))
    assert wide.value == pytest.approx(free.value, rel=1e-9)
    touching = ball.but(support=support_around(rows, "ellipsoid", 0, None))
    result = wdro.Problem(losses.regression(coef), touching.but(radius=0.2)).solve()
    assert result.worst_case_distribution().value == pytest.approx(result.value, rel=1e-7)
    unreached = losses.max_affine(np.array([[0, 0, 0], [1.0, 0, 0]]), [0, -8]) + cp.sum_squares(coef)
    with pytest.raises(wdro.UnsupportedError, match="multiplier for each row"):
        wdro.Problem(unreached, ball).solve()


@pytest.mark.parametrize("kind", ["box", "polyhedron", "ellipsoid"])
@pytest.mark.parametrize(("norm", "dual"), [(1, np.inf), (2, 2), (np.inf, 1)])
def test_clearance_ends_inside_the_support(kind, norm, dual):
    rng = np.random.default_rng(0)
    rows, way, sway = rng.normal(size=(40, 3)), rng.normal(size=3), 0.5 * rng.normal(size=(3, 2))
    support = support_around(rows, kind, 0.1, rng)
    lengths = np.minimum(support.clearance(rows, np.arange(3), way, sway, dual), 1e3)[:, None]
    for v in rng.normal(size=(50, 2)):
        assert not support.breach(rows + (1 - 1e-9) * lengths * (way + sway @ v / np.linalg.norm(v, norm)))
    straight = support.clearance(rows, np.arange(3), way, 0 * sway, dual)
    assert all(support.breach(row[None] + 1.001 * t * way) for row, t in zip(rows, straight, strict=True) if t < np.inf)
