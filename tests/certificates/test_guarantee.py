"""Both bounds against the truth, where the population is a known table and so there is no sampling error."""

import itertools
import math

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses
from wdro.ambiguity.lipschitz import steepest_move
from wdro.certificates import Counted, Error
from wdro.problem.guarantee import Guarantee

SIZE, MANY = 60, 1e12
COUPLED = np.array([[2.0, 0.5, 0], [-1, 1, 0], [0, 0, 3]])
BALLS = {
    "plain": {},
    "certified": {"radius": "certified"},
    "radius 0": {"radius": 0.0},
    "wide": {"radius": 5.0},
    "norm 1": {"norm": 1},
    "norm inf": {"norm": "inf", "radius": 3.0},
    "order 2": {"order": 2},
    "order inf": {"order": "inf"},
    "priced": {"metric": [0.01, 30, 1]},
    "pinned": {"metric": [np.inf, 1, np.inf]},
    "coupled": {"metric": COUPLED},
    "support": {"support": wdro.Box(-60, 60), "norm": 1, "radius": 30.0},
}


def family(name):
    x, b = cp.Variable(3, nonneg=True), cp.Variable()
    return {
        "newsvendor": lambda: (losses.newsvendor(x, [1, 2, 1], [9, 1, 3]), [cp.sum(x) <= 20]),
        "portfolio": lambda: (losses.mean_cvar(x, 0.2, 1), [cp.sum(x) == 1]),
        "absolute": lambda: (losses.regression(cp.Variable(2), b), []),
        "two targets": lambda: (losses.regression(cp.Variable((1, 2)), cp.Variable(2), "l1"), []),
        "hinge": lambda: (losses.hinge(cp.Variable(2), b), []),
    }[name]()


def population(rng, labelled):
    rows = 5 + rng.standard_t(3, (SIZE, 3)) @ np.array([[1, 0.5, 1], [0, 1, -1], [0, 0, 0.5]])
    if labelled:
        rows[:, -1] = np.where(rows[:, -1] > 5, 1, -1)
    return rows


def flattering(clean, loss, rng, count, perturbation):
    """Swap the costliest rows for the cheapest, move the next costliest towards it, and remove two more."""
    order, rows = np.argsort(-loss.value(clean)), clean.copy()
    rows[order[:count]] = clean[order[-1]]
    step = (clean[order[-1]] - clean[order[count]]) * [1, 1, not loss.labelled]
    rows[order[count]] += step * (perturbation * SIZE / np.linalg.norm(step))
    kept = ~np.isin(np.arange(SIZE), order[count + 1 : count + 1 + 2 * rng.integers(2)])
    source, covariance = Counted(rows, np.full(SIZE, MANY)), wdro.Samples(clean).covariance
    return wdro.Filtered(source, kept, np.zeros(SIZE), count / SIZE, perturbation, covariance)


CASES = list(itertools.product(["newsvendor", "portfolio", "absolute", "two targets", "hinge"], BALLS))


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_both_bounds_hold_on_every_ball(name, shape):
    rng, (loss, constraints) = np.random.default_rng(CASES.index((name, shape))), family(name)
    clean = population(rng, loss.labelled)
    least = wdro.Problem(loss, wdro.WassersteinBall(clean, 0), constraints).solve().value
    best, data = loss.at({}), flattering(clean, loss, rng, rng.integers(1, 7), rng.choice([0, 0.05]))
    options = BALLS[shape] | ({"radius": 0.2} if name == "hinge" and shape in ("plain", "certified", "coupled") else {})
    problem = wdro.Problem(loss, wdro.WassersteinBall(data, **options), constraints)
    result, error = problem.solve(), Error.measure(loss, problem.ball)
    risk, steepness = loss.value(clean).mean(), steepest_move(best, error.metric)[0]
    certificate = result.certificate(lipschitz=steepness)
    assert risk <= certificate.risk_bound <= certificate.mean_loss + certificate.tau * certificate.fitted_lipschitz
    assert risk - least <= certificate.excess_risk
    assert abs(least - best.value(data.samples).mean()) <= certificate.tau * steepness
    if result.certificate().basis["lipschitz"] == "proved":
        assert steepness <= result.certificate().lipschitz * (1 + 1e-6)


@pytest.mark.parametrize("metric", [None, [np.inf, 2, np.inf], [1, 1, 0.3], COUPLED])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_tau_covers_every_classifier_when_labels_are_corrupted(metric, offset):
    rng = np.random.default_rng(0)
    clean = population(rng, labelled=True) + np.array([offset, 0, 0])
    for _ in range(25):
        coef = rng.normal(size=2) * rng.choice([0, 1, 10])
        loss = losses.hinge(coef, rng.normal() * rng.choice([1, 30]) - coef @ clean[:, :2].mean(axis=0))
        data = flattering(clean, loss, rng, 6, 0.0)
        error = Error.measure(loss, wdro.WassersteinBall(data, metric=metric).for_loss(loss))
        gap = loss.value(clean).mean() - loss.value(data.samples).mean()
        assert abs(gap) <= error.tau(0.95) * steepest_move(loss, error.metric)[0]


@pytest.mark.parametrize("options", [{"norm": "inf"}, {"metric": [1, 1, 0.01]}, {"order": "inf"}])
def test_the_excess_allows_for_all_that_a_rival_can_gain_in_the_ball(options, monkeypatch):
    """With the decision as its own rival, the bound from τ must allow for all of its worst case over its mean."""
    monkeypatch.setattr(Guarantee, "_alternatives", None)
    rows, coef = population(np.random.default_rng(1), labelled=True), cp.Variable(2)
    loss, ball = losses.hinge(coef), wdro.WassersteinBall(Counted(rows, np.full(SIZE, MANY)), 0.3, **options)
    problem = wdro.Problem(loss, ball, [coef >= 0.1])
    result = problem.solve()
    certificate = result.certificate(lipschitz=result.certificate().fitted_lipschitz)
    allowed = certificate.excess_risk + result.value - certificate.risk_bound
    assert result.value - loss.value(rows).mean() <= allowed + 1e-6


def test_the_risk_bound_is_attained_when_the_tail_is_erased():
    clean, order = np.append(np.zeros(90), np.full(10, 7.0)), cp.Variable()
    data = wdro.w2project(Counted(0 * clean, np.full(100, MANY)), 0.1, scale=clean.std())
    loss = losses.newsvendor(order, holding=1, backorder=20)
    certificate = wdro.Problem(loss, wdro.WassersteinBall(data)).solve().certificate()
    assert certificate.risk_bound == pytest.approx(loss.value(clean).mean(), rel=1e-5)


def test_a_perturbation_reaches_a_pinned_column_that_looks_constant():
    rows = np.column_stack([np.linspace(0, 1e-3, 50), np.full(50, 0.1)])
    loss, data = losses.newsvendor(cp.Variable(2), 1, 1), wdro.w2project(rows, 0.0, perturbation=2.0)
    certificate = wdro.Problem(loss, wdro.WassersteinBall(data, metric=[1, np.inf])).solve().certificate()
    assert loss.value(rows + np.array([0, 2])).mean() <= certificate.risk_bound < 4


@pytest.mark.parametrize("seed", range(8))
def test_a_stated_scale_bounds_the_risk_of_a_squared_loss(seed):
    rng, loss = np.random.default_rng(seed), losses.regression(cp.Variable(2), cp.Variable(), "squared")
    clean = population(rng, labelled=False)
    wdro.Problem(loss, wdro.WassersteinBall(clean, 0)).solve()
    ball = wdro.WassersteinBall(flattering(clean, loss, rng, 6, 0.02), 0.1, order=2)
    certificate = wdro.Problem(loss, ball).solve().certificate()
    assert loss.value(clean).mean() <= certificate.risk_bound <= 3 * loss.value(clean).mean()
    assert (certificate.excess_risk, certificate.lipschitz_bound) == (certificate.risk_bound, math.inf)


@pytest.mark.parametrize(("size", "dim"), [(5, 9), (14, 9), (50, 40)])
def test_a_fit_to_few_rows_does_not_certify_its_own_overfitting(size, dim):
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        rows, fresh = np.split(rng.normal(size=(size + 2000, dim + 1)), [size])
        loss = losses.regression(cp.Variable(dim), cp.Variable())
        ball = wdro.WassersteinBall(rows, 0.0, metric=wdro.mahalanobis(np.cov(rows.T)))
        held.append(wdro.Problem(loss, ball).solve().certificate().risk_bound >= loss.value(fresh).mean())
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize("far", [1e9, 3e10, 1e12])
def test_remote_rows_on_the_fit_do_not_round_the_residual_away(far):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=98), [far, -far])
    loss = losses.regression([1 / 3], cp.Variable())
    ball = wdro.WassersteinBall(np.column_stack([x, x / 3 + rng.normal(size=100)]), 0.0)
    certificate = wdro.Problem(loss, ball).solve().certificate()
    assert certificate.risk_bound >= certificate.mean_loss + 0.3
