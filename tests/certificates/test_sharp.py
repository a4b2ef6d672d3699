"""The sharp bounds follow a loss's structure, hold against the truth, and are not much wider than they must be."""

import itertools
import math

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import Loss, losses
from wdro.certificates import rival_gains, rival_search
from wdro.problem.model import Model

RNG = np.random.default_rng(0)
DEMAND = RNG.gamma(5, 4, (20_000, 3))
FEATURES = RNG.normal(size=(20_000, 3))
RESPONSES = np.column_stack([FEATURES, FEATURES @ [1, 2, 3] + RNG.normal(size=20_000)])


def certified(loss, rows, constraints=(), radius=None):
    return wdro.Problem(loss, wdro.WassersteinBall(rows, radius), constraints).solve().certificate()


def bounds(certificate):
    return certificate.risk_bound, certificate.excess_risk


@pytest.mark.parametrize(("contamination", "risk", "excess"), [(0, 160, 8), (0.02, 190, 20), (0.1, 280, 130)])
def test_the_restaurant(contamination, risk, excess):
    data = wdro.w2project(wdro.data.restaurant(), contamination)
    certificate = certified(losses.newsvendor(cp.Variable(7, nonneg=True), 1, 9), data)
    assert certificate.mean_loss < certificate.risk_bound <= risk
    assert 0 < certificate.excess_risk <= excess


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, z: cp.sum(cp.pos(x - z)) + 4 * cp.sum(cp.pos(z - x)),
        lambda x, z: cp.sum(cp.maximum(x - z, 4 * (z - x))),
        lambda x, z: cp.sum(x) + 5 * cp.sum(cp.pos(z - x)) - cp.sum(z),
    ],
)
def test_a_users_own_form_of_a_loss_gets_the_same_proved_bounds(cost):
    data, x = wdro.w2project(DEMAND[:400], 0.02, scale=10), cp.Variable(3)
    own, named = (
        certified(Loss.from_function(lambda z: cost(x, z), 3), data),
        certified(losses.newsvendor(x, 1, 4), data),
    )
    assert bounds(own) == pytest.approx(bounds(named), rel=0.05)
    assert own.basis["risk_bound"] == own.basis["excess_risk"] == "proved"


def test_the_excess_of_a_sum_over_columns_needs_no_scale():
    loss = losses.newsvendor(cp.Variable(3), 1, 4)
    estimated, wide = (certified(loss, wdro.w2project(DEMAND[:400], 0.02, scale=scale)) for scale in (None, 1e3))
    assert estimated.excess_risk == pytest.approx(wide.excess_risk, rel=1e-4)
    assert (estimated.basis["risk_bound"], estimated.basis["excess_risk"]) == ("estimated", "proved")


def with_budget():
    x = cp.Variable(3, nonneg=True)
    return DEMAND, losses.newsvendor(x, 1, [2, 4, 9]), [cp.sum(x) <= 55]


def with_integers():
    x = cp.Variable(3, integer=True)
    return DEMAND, losses.newsvendor(x, 1, [2, 4, 9]), [x @ [1, 2, 3] <= 140]


def with_cone():
    x = cp.Variable(3, bounds=[0, 24])
    return DEMAND, losses.newsvendor(x, 1, [2, 4, 9]) + 0.01 * cp.sum_squares(x), [cp.norm(x) <= 36]


def lasso():
    coef = cp.Variable(3)
    return RESPONSES, losses.regression(coef, cp.Variable()) + 0.05 * cp.norm1(coef), [coef[2] <= 2.5]


def symmetric():
    coef = cp.Variable((2, 2), symmetric=True)
    return RESPONSES, losses.regression(coef), [cp.trace(coef) <= 1]


def many_numbers():
    rows = np.random.default_rng(1).normal(size=(20_000, 41))
    return rows, losses.regression(cp.Variable(40), cp.Variable()), []


@pytest.mark.parametrize("model", [with_budget, with_integers, with_cone, lasso, symmetric, many_numbers])
def test_the_excess_covers_the_best_feasible_decision_when_the_costliest_rows_are_erased(model):
    population, loss, constraints = model()
    least = wdro.Problem(loss, wdro.WassersteinBall(population, 0), constraints).solve().value
    rows = population[:2000].copy()
    by_cost = np.argsort(loss.value(rows))
    rows[by_cost[-40:]] = rows[by_cost[:40]]
    certificate = certified(loss, wdro.w2project(rows, 0.02), constraints)
    risk = loss.value(population).mean()
    assert risk <= certificate.risk_bound <= 1.4 * risk
    assert risk - least <= certificate.excess_risk <= 0.25 * risk
    assert certificate.rivals == "the best possible decision"


def test_a_decision_that_a_wide_ball_has_spoilt_is_not_certified_as_good():
    loss = losses.regression(cp.Variable(3), cp.Variable())
    certificate = certified(loss, RESPONSES[:2000], radius=0.95)
    excess = loss.value(RESPONSES).mean() - math.sqrt(2 / math.pi)
    assert 1 < excess <= certificate.excess_risk <= 1.3 * excess


@pytest.mark.parametrize("family", [losses.regression, losses.hinge])
def test_the_search_finds_as_much_as_a_grid(family, monkeypatch):
    rows, seen, search = RESPONSES[:300, 2:].copy(), [], rival_search._climbed
    rows[:, 1] = np.sign(rows[:, 1]) if family is losses.hinge else rows[:, 1]
    monkeypatch.setattr(rival_search, "_climbed", lambda *task: seen.append(task[:2]) or search(*task))
    certificate = certified(family(cp.Variable(1), cp.Variable()), wdro.w2project(rows, 0.02), radius=0)
    (gains, doubts), axis = seen[-1], np.sinh(np.linspace(-3.5, 3.5, 61)) / 8
    on_grid = gains.unit * gains(np.array(list(itertools.product(axis, axis))), doubts)[0].max()
    assert certificate.excess_risk == pytest.approx(on_grid, rel=0.05)


@pytest.mark.parametrize("change", [lambda rows: rows + 1e7, lambda rows: rows * [1e-8, 1, 1e8, 1]])
def test_offsets_units_and_slack_constraints_change_no_bound(change):
    coef = cp.Variable(3)
    loss, rows = losses.regression(coef, cp.Variable()), RESPONSES[:400]
    assert bounds(certified(loss, change(rows), [coef >= 0], 0)) == pytest.approx(
        bounds(certified(loss, rows, [], 0)), rel=0.1
    )


def test_the_size_of_a_gross_error_changes_no_bound():
    loss = losses.newsvendor(cp.Variable(3), 1, 4)
    near, far = (wdro.w2project(np.vstack([DEMAND[:400], np.full((8, 3), size)]), 0.05) for size in (1e4, 1e200))
    assert bounds(certified(loss, far)) == pytest.approx(bounds(certified(loss, near)), rel=1e-3)


@pytest.mark.parametrize(
    "loss",
    [
        losses.newsvendor(cp.Variable(4), 1, 9),
        losses.regression(cp.Variable(3), cp.Variable(), "huber"),
        Loss.from_function(lambda z: cp.maximum(0.8 * (e := z[3] - z[:3] @ cp.Variable(3)), -0.2 * e), 4),
    ],
)
def test_the_excess_of_a_loss_that_is_never_negative_is_at_most_its_risk(loss):
    certificate = certified(loss, wdro.w2project(RESPONSES[:25], 0.3))
    assert certificate.excess_risk <= certificate.risk_bound < math.inf


def test_a_certificate_solves_no_problem_again_unless_rows_were_removed(monkeypatch):
    result = wdro.Problem(losses.regression(cp.Variable(3)), wdro.WassersteinBall(RESPONSES[:400], 0.1)).solve()
    monkeypatch.delattr(Model, "optimize")
    assert result.certificate().lipschitz == pytest.approx(math.sqrt(15), rel=0.05)


def test_a_decision_too_large_for_the_search_keeps_the_bound_from_tau(monkeypatch):
    monkeypatch.setattr(rival_gains, "MOST_NUMBERS", 2)
    loss = losses.regression(cp.Variable(3))
    certificate = certified(loss, RESPONSES, radius=0.99)
    assert certificate.lipschitz == pytest.approx(math.sqrt(15), rel=0.01)
    assert loss.value(RESPONSES).mean() - math.sqrt(2 / math.pi) <= certificate.excess_risk
