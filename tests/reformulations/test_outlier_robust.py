"""The outlier-robust ball against the adversary's own program."""

import re

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses
from wdro.problem import merged_means

SLOPES, INTERCEPTS = np.array([[1.0, -2], [-1, 0.5], [0.3, 1]]), np.array([0.0, 0.4, -0.2])
ROWS = np.vstack([np.random.default_rng(0).normal(size=(7, 2)), [[9, -12]]])
WEIGHTS, ORIGIN, PRICES = np.array([1.0, 2, 1, 1, 3, 1, 1, 1]), np.array([0.1, -0.2]), np.array([1.0, 2])


def adversary(ball, slopes=SLOPES, intercepts=INTERCEPTS):
    """Each row and piece has a mass, and that mass times its point. Returns the loss, σ² and the constraints."""
    row, piece = np.divmod(np.arange(len(ROWS) * len(slopes)), len(slopes))
    mass, at = cp.Variable(len(row), nonneg=True), cp.Variable((len(row), 2))
    moves = cp.norm((at - cp.multiply(mass[:, None], ROWS[row])) @ np.diag(PRICES), ball.metric.norm, axis=1)
    caps = WEIGHTS / WEIGHTS.sum() / (1 - ball.contamination)
    rules = [cp.sum(mass) == 1, (row == np.arange(len(ROWS))[:, None]) @ mass <= caps]
    if ball.order == 2:
        rules.append(sum(cp.quad_over_lin(moves[k], mass[k]) for k in range(len(row))) <= ball.radius**2)
    else:
        rules.append(cp.sum(moves) <= ball.radius if ball.order == 1 else moves <= ball.radius * mass)
    if ball.support is not None:
        rules.append(at <= cp.outer(mass, ball.support.upper))
    centred, moments, variance = (
        at - cp.outer(mass, ORIGIN),
        [cp.Variable((3, 3), PSD=True) for _ in row],
        cp.Variable(),
    )
    rules += [m[2] == cp.hstack([centred[k], mass[k]]) for k, m in enumerate(moments)]
    total = sum(moments)[:2, :2]
    rules.append(cp.trace(total) <= variance if ball.moment == "second" else total << variance * np.eye(2))
    return cp.sum(cp.multiply(slopes[piece], at)) + intercepts[piece] @ mass, variance, rules


def make(radius=0.4, sigma=1.2, **options):
    return wdro.OutlierRobustBall(
        wdro.Samples(ROWS, WEIGHTS), radius, 0.2, sigma, origin=ORIGIN, metric=PRICES, **options
    )


@pytest.mark.parametrize("moment", ["second", "covariance"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"radius": 0, "sigma": 2},
        {"norm": 1, "support": wdro.Box(upper=[9, 1.1])},
        {"order": 2},
        {"order": np.inf, "norm": np.inf},
    ],
    ids=str,
)
def test_the_dual_matches_the_primal_and_its_distribution_is_in_the_set(moment, options):
    ball, loss = make(moment=moment, **options), losses.max_affine(SLOPES, INTERCEPTS)
    value, variance, rules = adversary(ball)
    expected = cp.Problem(cp.Maximize(value), [*rules, variance <= ball.sigma**2]).solve(solver="CLARABEL")
    assert wdro.Problem(loss, ball).solve().value == pytest.approx(expected, rel=1e-5)
    worst = wdro.worst_case(loss, ball)
    assert worst.value == pytest.approx(expected, rel=1e-5)
    assert (np.bincount(worst.origins, worst.weights, 8) <= WEIGHTS / WEIGHTS.sum() / 0.8 + 1e-6).all()
    moves = np.linalg.norm((worst.samples - ROWS[worst.origins]) * PRICES, ball.metric.norm, axis=1)
    spent = moves.max() if ball.order == np.inf else (worst.weights @ moves**ball.order) ** (1 / ball.order)
    assert spent <= ball.radius * (1 + 1e-5)
    spread = np.linalg.eigvalsh((worst.samples - ORIGIN).T * worst.weights @ (worst.samples - ORIGIN))
    assert (spread.sum() if moment == "second" else spread.max()) <= ball.sigma**2 * (1 + 1e-5)
    assert ball.support is None or (worst.samples <= ball.support.upper + 1e-6).all()


@pytest.mark.parametrize("moment", ["second", "covariance"])
def test_an_empty_set_names_the_smallest_sigma(moment):
    loss, ball = losses.max_affine(SLOPES, INTERCEPTS), make(sigma=0.01, moment=moment)
    with pytest.raises(wdro.InfeasibleError, match="ball is empty") as error:
        wdro.worst_case_expectation(loss, ball)
    named = float(re.search(r"works is ([\d.]+);", str(error.value))[1])
    _, variance, rules = adversary(ball, SLOPES[:1], INTERCEPTS[:1])
    least = np.sqrt(cp.Problem(cp.Minimize(variance), rules).solve(solver="CLARABEL"))
    assert least <= named <= least * 1.002
    assert np.isfinite(wdro.Problem(loss, make(sigma=named, moment=moment)).solve().value)


def regression_rows(far):
    x = np.random.default_rng(1).normal(size=(30, 2))
    rows = np.column_stack([x, x @ [1.0, -0.5]])
    rows[:3] *= [far, far, -far]
    return rows


@pytest.mark.parametrize("far", [30, 1e4, 1e9])
@pytest.mark.parametrize(("unit", "moment"), [(1e-6, "second"), (1e6, "second"), (1, "covariance")])
def test_far_rows_do_not_move_the_fit_in_any_units(far, unit, moment):
    coef = cp.Variable(2)
    ball = wdro.OutlierRobustBall(unit * regression_rows(far), 0.02 * unit, 0.1, 1.6 * unit, moment=moment)
    result = wdro.Problem(losses.regression(coef), ball).solve()
    assert result[coef] == pytest.approx([1, -0.5], abs=1e-3)
    assert 0.03 * (1 - 1e-6) <= result.value / unit <= 0.2  # 0.03 is the radius times the slope's length
    assert result.gap <= unit * (1e-7 if result.exact else 30 / far + 1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"order": 2, "moment": "covariance"}, {"order": np.inf, "norm": np.inf}], ids=str
)
def test_leaving_far_rows_out_brackets_the_optimum(monkeypatch, options):
    ball = wdro.OutlierRobustBall(regression_rows(60), 0.05, 0.1, 2, **options)
    problem = wdro.Problem(losses.regression(cp.Variable(2), cp.Variable()), ball)
    optimum = problem.to_cvxpy().solve(solver="CLARABEL")
    minimize = merged_means.minimize

    def failing_on_all_rows(loss, constraints, *arguments, **settings):
        if any(constraint.shape == (60, 3) for constraint in constraints):
            raise wdro.SolverError
        return minimize(loss, constraints, *arguments, **settings)

    monkeypatch.setattr(merged_means, "minimize", failing_on_all_rows)
    result = problem.solve()
    assert not result.exact
    assert result.lower_bound < optimum < result.value < optimum + 0.5


def test_the_price_the_embedded_term_and_the_missing_certificate():
    loss = losses.regression(cp.Variable(2), cp.Variable(), "quantile", quantile=0.7)
    balls = [wdro.OutlierRobustBall(regression_rows(10), radius, 0.15, 1.8) for radius in (0.1, 0.1001)]
    result, wider = (wdro.Problem(loss, ball).solve() for ball in balls)
    assert result.radius_price == pytest.approx((wider.value - result.value) / 1e-4, rel=1e-2)
    embedded = cp.Problem(cp.Minimize(wdro.worst_case_expectation(loss, balls[0])))
    assert embedded.solve(solver="CLARABEL") == pytest.approx(result.value, rel=1e-5)
    assert result.certificate().risk_bound == np.inf
    assert "outlier-robust ball has no certificate" in result.certificate().assumptions[0]


def test_with_no_outliers_and_a_loose_bound_it_is_the_plain_ball():
    x, rows = cp.Variable(2, nonneg=True), np.random.default_rng(2).uniform(0, 9, (12, 2))
    options, loss = {"order": 2, "metric": [1, np.inf], "support": wdro.Box(0, 10)}, losses.newsvendor(x, 1, 3)
    plain, robust = wdro.WassersteinBall(rows, 1, **options), wdro.OutlierRobustBall(rows, 1, 0, 50, **options)
    assert wdro.Problem(loss, robust).solve().value == pytest.approx(wdro.Problem(loss, plain).solve().value, rel=1e-6)


def test_bad_input_is_named():
    with pytest.raises(wdro.UnsupportedError, match="piecewise-linear loss"):
        wdro.Problem(losses.regression(cp.Variable(1), kind="huber"), make())
    with pytest.raises(ValueError, match="origin must be"):
        wdro.Problem(losses.linear([1, 1]), wdro.OutlierRobustBall(ROWS, 1, 0.1, 5, origin=[0, 0, 0]))
    with pytest.raises(wdro.UnsupportedError, match="work allowed"):
        wdro.Problem(losses.linear(np.ones(60)), wdro.OutlierRobustBall(np.eye(60), 1, 0.1, 5, moment="covariance"))
    for name, value in [("sigma", 0), ("contamination", 1), ("moment", "third"), ("radius", -1)]:
        with pytest.raises(ValueError, match=name):
            wdro.OutlierRobustBall(ROWS, **{"radius": 1, "contamination": 0.1, "sigma": 1, name: value})
