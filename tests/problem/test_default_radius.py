"""The default radius: what it must not depend on, how it scales, and what it does for new rows."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import sparse, stats

import wdro
from wdro import Loss, Problem, WassersteinBall, losses

COEF = np.array([1.0, -0.5, 0.25, 0, 0])


def table(size=80, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 5)) + 0.5 * rng.normal(size=(size, 1))
    return np.column_stack([X, 3 + X @ COEF + noise * rng.normal(size=size)])


def labelled(rows):
    return np.column_stack([rows[:, :-1], np.where(rows[:, -1] > 3, 1, -1)])


def regression(kind="absolute", **options):
    return losses.regression(cp.Variable(5), cp.Variable(), kind, **options)


def second_stage():
    stock, bought = cp.Variable(6), cp.Variable(6, nonneg=True)
    return losses.recourse([bought], 3 * cp.sum(bought), lambda z: [stock + bought >= z], dim=6) + cp.sum(stock)


def radius(loss, rows, setting=None, **ball):
    return Problem(loss, WassersteinBall(rows, setting, **ball)).ball.size


CASES = {
    "orders": (losses.newsvendor(cp.Variable(6), 1, 9), {}),
    "orders at order 2": (losses.newsvendor(cp.Variable(6), 1, 9), {"order": 2}),
    "absolute": (regression(), {}),
    "absolute, norm inf": (regression(), {"norm": np.inf}),
    "squared, pinned": (regression("squared"), {"order": 2, "metric": [1, 1, 1, 1, 1, np.inf]}),
    "no intercept": (losses.regression(cp.Variable(5)), {}),
    "two targets": (losses.regression(cp.Variable((4, 2)), cp.Variable(2)), {}),
    "portfolio": (losses.mean_cvar(cp.Variable(6), 0.1, 1), {"norm": 1}),
    "second stage": (second_stage(), {"norm": 1}),
    "hinge": (losses.hinge(cp.Variable(5), cp.Variable()), {}),
    "logistic, order inf": (losses.logistic(cp.Variable(5), cp.Variable()), {"order": np.inf}),
}


@pytest.fixture(params=CASES)
def of(request):
    """The radius of one case, for rows that get labels if it needs them, and may then be changed."""
    loss, ball = CASES[request.param]

    def of(rows, setting=None, change=lambda rows: rows, **more):
        return radius(loss, change(labelled(rows) if loss.labelled else rows), setting, **ball | more)

    of.loss, of.ball = loss, ball
    return of


def test_it_is_positive_shrinks_and_stays_below_tau(of):
    radii = [of(table(size)) for size in (20, 200, 2000)]
    assert radii[0] > 2 * radii[1] > 4 * radii[2] > 0
    for size in (2, 5, 200):
        assert of(table(size, seed=1)) <= of(table(size, seed=1), "certified")


def test_it_ignores_the_order_and_the_form_of_the_rows(of):
    rows, counts = table(), np.random.default_rng(1).integers(0, 4, 80)
    assert of(rows[::-1]) == pytest.approx(of(rows), rel=1e-9)
    assert of(rows, change=sparse.csr_array) == pytest.approx(of(rows), rel=1e-9)
    weighted = of(rows, change=lambda rows: wdro.Samples(rows, counts))
    assert weighted == pytest.approx(of(np.repeat(rows, counts, axis=0)), rel=1e-9)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_it_follows_the_units_and_the_metric(of, unit):
    rows, units = table(), np.append(np.full(5, unit), 1 if of.loss.labelled else unit)
    assert of(rows, change=lambda rows: rows * units) == pytest.approx(unit * of(rows), rel=1e-6, abs=0)
    prices = np.multiply(of.ball.get("metric", [1, 1, 1, 1, 1, np.inf if of.loss.labelled else 1]), unit)
    assert of(rows, metric=prices) == pytest.approx(unit * of(rows), rel=1e-6, abs=0)


def test_it_adds_a_stated_perturbation(of):
    def moved(rows):
        return wdro.w2project(rows, 0.0, perturbation=0.3)

    assert of(table(), change=moved) == pytest.approx(of(table()) + 0.3)


def test_it_is_the_same_on_dask():
    rows = table(3000)
    assert radius(regression(), da.from_array(rows, (700, 6))) == pytest.approx(radius(regression(), rows), rel=1e-6)


def test_a_portfolio_with_a_floor_is_solved_on_dask():
    returns = table(600) / 100
    found = wdro.models.portfolio(da.from_array(returns, (200, 6)), floor=-1).solve()
    assert found.value == pytest.approx(wdro.models.portfolio(returns, found.radius, floor=-1).solve().value, rel=1e-4)


def test_it_does_not_depend_on_how_a_loss_is_written_or_on_its_values():
    rows, coef, intercept, threshold = table(), cp.Variable(5), cp.Variable(), cp.Variable()

    def pinball(z):
        residual = z[5] - z[:5] @ coef - intercept
        return 9 * cp.pos(residual) + cp.neg(residual)

    def tail(z):
        return threshold + 10 * cp.pos(-z[:5] @ coef - threshold)

    assert radius(Loss.from_function(pinball, 6), rows) == pytest.approx(
        radius(regression("quantile", quantile=0.9), rows)
    )
    expected = radius(losses.cvar(losses.linear(-coef), 0.1), rows[:, :5])
    coef.value = 1e6 * np.arange(5.0)
    assert radius(Loss.from_function(tail, 5), rows[:, :5]) == pytest.approx(expected)


def test_an_embedded_term_gets_the_same_radius():
    result = Problem(loss := regression(), WassersteinBall(table())).solve()
    embedded = cp.Problem(cp.Minimize(wdro.worst_case_expectation(loss, WassersteinBall(table()))))
    assert embedded.solve(solver="CLARABEL") == pytest.approx(result.value, rel=1e-6)


def test_the_worst_case_of_least_squares_estimates_the_error_on_new_rows():
    """Over samples, the fit's own error is too low by Akaike's optimism, and the radius makes up half of the gap."""
    loss, metric, figures = regression("squared"), wdro.mahalanobis(np.cov(table(5000).T)), []
    for seed in range(30):
        rows = table(60, seed)
        figures.append(
            [Problem(loss, WassersteinBall(rows, r, order=2, metric=metric)).solve().value for r in (0, None)]
        )
    fitted, worst = np.mean(figures, axis=0)
    assert fitted < 0.95 < worst < 1.15


def new_cost(loss, rows, fresh, setting, **ball):
    Problem(loss, WassersteinBall(rows, setting, **ball)).solve()
    return loss.value(fresh).mean()


@pytest.mark.parametrize(("name", "gain"), [("absolute", 0.95), ("squared, pinned", 0.95), ("hinge", 0.7)])
def test_on_few_rows_it_beats_the_sample_average(name, gain):
    loss, ball = CASES[name]
    draw = (lambda *options: labelled(table(*options))) if loss.labelled else table
    costs = [[new_cost(loss, draw(15, seed), draw(2000, 99), r, **ball) for r in (None, 0)] for seed in range(12)]
    default, plain = np.mean(costs, axis=0)
    assert default < gain * plain


@pytest.mark.parametrize("name", ["orders at order 2", "absolute", "squared, pinned"])
@pytest.mark.parametrize("column", [0, 5])
def test_a_column_in_large_units_spoils_nothing(name, column):
    (loss, ball), units = CASES[name], np.where(np.arange(6) == column, 1e5, 1)
    if name.startswith("orders"):
        loss = losses.newsvendor(cp.Variable(6), 1 / units, 9 / units)
    default, plain = (new_cost(loss, table(200) * units, table(2000, 99) * units, r, **ball) for r in (None, 0))
    assert default < 1.015 * plain


@pytest.mark.parametrize("name", ["absolute", "squared, pinned"])
def test_a_target_without_noise_is_fitted_exactly(name):
    loss, ball = CASES[name]
    assert new_cost(loss, table(30, noise=0), table(100, 99, noise=0), None, **ball) < 1e-6


@pytest.mark.parametrize("model", [wdro.models.regression, wdro.models.svm])
def test_a_feature_that_never_varied_gets_no_coefficient(model):
    rows = np.column_stack([np.ones(30), np.full(30, -1e6), table(30)])
    problem = model(labelled(rows) if model is wdro.models.svm else rows)
    coef = np.ravel(wdro.models.decisions(problem, problem.solve())["coef"])
    np.testing.assert_allclose(coef[:2] * rows[0, :2], 0, atol=1e-3)


def test_a_column_of_ones_keeps_its_part_as_the_intercept():
    def with_ones(rows):
        return np.column_stack([np.ones(len(rows)), 1e3 * rows + 1e5])

    loss = losses.regression(cp.Variable(6))
    default, plain = (new_cost(loss, with_ones(table()), with_ones(table(2000, 99)), r) for r in (None, 0))
    assert default < 1.015 * plain


@pytest.mark.parametrize("rows", [np.full((9, 6), 0.1), table(1)], ids=["constant", "one row"])
def test_rows_that_do_not_vary_need_no_radius(rows):
    assert radius(regression(), rows) == radius(CASES["orders"][0], rows) == 0


@pytest.mark.parametrize("model", [wdro.models.regression, wdro.models.svm, wdro.models.portfolio])
def test_a_models_default_metric_does_not_reach_a_stated_radius(model):
    rows = labelled(table()) if model is wdro.models.svm else table() - 0.5
    stated = model(rows, 0.05).solve().value
    assert model(rows).path([0.05])[0].value == pytest.approx(stated, rel=1e-6)
    chosen = wdro.studies.select_radius(model(rows), [0.05], folds=2, progress=False)
    assert chosen.result.value == pytest.approx(stated, rel=1e-6)
    assert model(rows).ball.size < model(rows, "certified").ball.size


@pytest.mark.parametrize("options", [{}, {"order": 2}, {"exact": True}], ids=str)
def test_a_chance_constraint_holds_on_new_rows(options):
    size, held, order = cp.Variable(), [], options.get("order", 1)
    for seed in range(30):
        ball = WassersteinBall(np.random.default_rng(seed).gamma(4, size=40), order=order)
        covered = wdro.chance_constraint(lambda z: z <= size, ball, 0.1, exact=options.get("exact", False))
        Problem(losses.linear([0.0], size), ball, [covered]).solve()
        held.append(stats.gamma.sf(size.value, 4) <= 0.1)
    assert np.mean(held) >= 0.9


def test_with_many_rows_a_chance_constraint_costs_little_more_than_at_radius_zero():
    rows = 20 + table(400)
    default, plain = (wdro.models.knapsack(rows, r, value=1, capacity=70, fractional=True).solve() for r in (None, 0))
    assert plain.value < default.value < 0.99 * plain.value


def test_an_item_that_can_never_fit_does_not_empty_the_knapsack():
    rows = (20 + table(30)) * [1, 1, 1, 1, 1, 1e4]
    default, plain = (wdro.models.knapsack(rows, r, value=1, capacity=70, fractional=True).solve() for r in (None, 0))
    assert default.value < 0.8 * plain.value


def test_separate_conditions_keep_their_own_units():
    size, rows, units = cp.Variable(2), table(30)[:, :2], np.array([1, 1e6])

    def least(rows):
        covered = wdro.chance_constraint(lambda z: z <= size, WassersteinBall(rows), 0.1, joint=False)
        found = Problem(losses.linear([0, 0], size @ (1 / rows.std(axis=0))), WassersteinBall(rows), [covered]).solve()
        assert covered.violation_bound() <= 0.1
        return found[size]

    np.testing.assert_allclose(least(rows * units), least(rows) * units, rtol=1e-5)
