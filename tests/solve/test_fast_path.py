"""The fast path against one conic program over all the rows."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import wdro
from tests.oracles import assert_in_ball, optimum, primal
from tests.problems import random_problem
from wdro import losses
from wdro.losses.outer import Softplus
from wdro.reformulations import cutting_planes
from wdro.solve import route
from wdro.solve.conic import Conic, Guess
from wdro.solve.newton import Model
from wdro.solve.parts import Part


@pytest.mark.parametrize("seed", range(60))
def test_it_matches_the_plain_program(seed):
    problem = random_problem(seed, 2500 if seed % 3 == 0 else 600)
    result = problem.solve()
    assert 0 <= result.gap <= 1e-7 * max(1, abs(result.value))
    assert all(np.max(constraint.violation()) <= 1e-8 for constraint in problem.constraints)
    assert wdro.worst_case(problem.loss, problem.ball).value == pytest.approx(result.value, rel=1e-7, abs=1e-9)
    assert result.value == pytest.approx(optimum(problem.to_cvxpy()), rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 6, 9, 12, 27])
def test_a_useless_pilot_costs_no_accuracy(seed, monkeypatch):
    problem = random_problem(seed)
    expected = problem.solve().value
    monkeypatch.setattr(route, "pilot", lambda conic, *_: Guess(np.random.default_rng(0).normal(size=len(conic.cost))))
    assert problem.solve().value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_a_path_matches_separate_solves_and_grows(seed):
    problem, radii = random_problem(seed), [0.3, 1e-3, 0.02, 2.0]
    values = [result.value for result in problem.path(radii)]
    for radius, value in zip(radii, values, strict=True):
        alone = wdro.Problem(problem.loss, problem.ball.but(radius=radius), problem.constraints)
        assert value == pytest.approx(alone.solve().value, rel=1e-7)
    assert np.diff(np.array(values)[np.argsort(radii)]).min() >= -1e-8


@pytest.mark.parametrize("family", [losses.regression, losses.hinge, losses.logistic])
def test_sparse_rows_give_the_dense_answer(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 12)) * (rng.random((1500, 12)) < 0.2)
    rows, loss = (
        np.column_stack([x, np.sign(x.sum(axis=1) + rng.normal(size=1500))]),
        family(cp.Variable(12), cp.Variable()),
    )
    dense, thin = (wdro.Problem(loss, wdro.WassersteinBall(t, 0.01)).solve() for t in (rows, sparse.csr_array(rows)))
    assert thin.value == pytest.approx(dense.value, rel=1e-8)


@pytest.mark.parametrize("order", [1, 2, np.inf])
@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("whole", [False, True])
def test_cutting_planes_match_the_dual(order, norm, whole, monkeypatch):
    rows, x = np.random.default_rng(0).uniform(0, 9, (20, 2)), cp.Variable(2, integer=whole)
    loss = losses.newsvendor(x, 1, [2, 5]) if whole else losses.mean_cvar(x, 0.2, 1)
    shape = {"order": order, "norm": norm, "support": wdro.Box([0, -np.inf], [10, 10])}
    if whole and (order == 2 or norm == 2):
        pytest.importorskip("pyscipopt")
    arguments = loss, wdro.WassersteinBall(rows, 1.5, **shape), [cp.sum(x) == (13 if whole else 1), x >= 0]
    expected = wdro.Problem(*arguments).solve().value
    monkeypatch.setattr(cutting_planes, "MANY_FORCES", 0)
    result = wdro.Problem(*arguments).solve()
    assert result.reformulation == "best responses"
    assert result.value == pytest.approx(expected, rel=2e-7)
    assert_in_ball(result.worst_case_distribution(), rows, 1.5, **shape)


def test_labelled_rows_in_a_box_share_their_multipliers():
    rng, coef, intercept = np.random.default_rng(0), cp.Variable(2), cp.Variable()
    x = rng.uniform([0, 3], [1, 7], (15, 2))
    rows, box = np.column_stack([x, np.sign(x[:, 0] - 0.5)]), wdro.Box([0, 2], [1, 7])
    result = wdro.Problem(losses.hinge(coef, intercept), wdro.WassersteinBall(rows, 0.1, norm=1, support=box)).solve()

    def pieces(row):
        return np.array([[*(-row[-1] * coef.value), 0], [0, 0, 0]]), np.array([1 - row[-1] * intercept.value, 0])

    assert result.reformulation == "box faces"
    assert result.value == pytest.approx(primal(pieces, rows, 0.1, 1, 1, np.diag([1, 1, np.inf]), box), rel=1e-6)
    assert result.worst_case_distribution().value == pytest.approx(result.value, rel=1e-6)


@pytest.mark.parametrize(("targets", "noisy", "radius"), list(itertools.product([1, 2], [0, 600], [0, 0.02])))
def test_most_rows_on_the_fit_itself(targets, noisy, radius):
    rng = np.random.default_rng(0)
    x, truth, coef = rng.normal(size=(3000, 4)), rng.normal(size=(4, targets)), cp.Variable((4, targets))
    y = x @ truth + rng.normal(size=(3000, targets)) * (np.arange(3000) < noisy)[:, None]
    result = wdro.Problem(losses.regression(coef), wdro.WassersteinBall(np.hstack([x, y]), radius)).solve()
    np.testing.assert_allclose(result[coef], truth, atol=1e-7)


def test_a_line_search_does_not_leap_onto_a_gentle_upward_slope():
    """Far out, a logistic loss on a rare class rises so slowly that its slope alone looks like a minimum's."""
    rows = wdro.Samples([[1.0], [-1.0]], [0.99, 0.01])
    part = Part(Softplus(), rows, np.array([[1.0], [0.0]]), np.zeros(2), np.array([0]))
    conic = Conic(np.zeros(1), None, sparse.csc_array((0, 1)), np.zeros(0), (), np.zeros(1))
    x, step = np.array([5.0]), np.array([-1e4])
    share = Model([part], [part.features(x)], [1e-9], 1).line(step).search(conic, x)
    assert part.value(x + share * step) < part.value(x)


def test_whole_demands_are_counted_with_their_weights():
    rng, order = np.random.default_rng(0), cp.Variable(2)
    rows, weights = rng.poisson([3, 40], (5000, 2)), rng.uniform(0, 2, 5000)
    result = wdro.Problem(losses.newsvendor(order, 1, 4), wdro.WassersteinBall(wdro.Samples(rows, weights), 0)).solve()
    quantiles = np.quantile(rows, 0.8, axis=0, weights=weights, method="inverted_cdf")
    np.testing.assert_allclose(result[order], quantiles, atol=1e-7)
    assert result.value == pytest.approx(
        np.maximum(quantiles - rows, 4 * (rows - quantiles)).sum(1) @ weights / weights.sum()
    )
