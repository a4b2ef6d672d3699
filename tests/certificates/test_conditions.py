"""Removed rows, weights, samples that show too little, and chance constraints."""

import math
import pickle
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wdro
from wdro import losses
from wdro.certificates import Error, observations, summed
from wdro.filtering.bounds import tail_allowance

STORED = Path(__file__).parents[1] / "data" / "stored-0.1.0"


def certified(loss, rows, constraints=(), radius=None):
    return wdro.Problem(loss, wdro.WassersteinBall(rows, radius), constraints).solve().certificate()


def order(backorder=9):
    return losses.newsvendor(cp.Variable(), 1, backorder)


def test_bulk_orders_that_were_removed_get_their_own_bound_and_costs():
    rng, loss = np.random.default_rng(0), order(30)
    rows = np.append(rng.normal(100, 10, 470), rng.normal(1000, 10, 30))
    unfiltered = wdro.Problem(loss, wdro.WassersteinBall(rows, 0)).solve().value
    certificate = certified(loss, wdro.w2project(rows, 0.1))
    own = loss.value(rows).mean()
    assert certificate.risk_bound < unfiltered < own < certificate.risk_bound_if_real < 4 * own
    assert (certificate.mean_loss_if_real, certificate.unfiltered_loss) == pytest.approx((own, unfiltered))
    assert str(certificate).startswith("If the removed rows were errors")
    assert f"against {unfiltered:.4g} with no filter ({own / unfiltered - 1:.0%} more)" in " ".join(
        str(certificate).split()
    )


def test_the_cvar_of_bonds_whose_defaults_were_removed():
    rng, weights = np.random.default_rng(0), cp.Variable(2, nonneg=True)
    rows = np.where(rng.uniform(size=(2000, 2)) < 0.01, -60, rng.normal(0.5, 0.2, (2000, 2)))
    certificate = certified(losses.mean_cvar(weights, 0.05, 1), wdro.w2project(rows, 0.05), [cp.sum(weights) == 1])
    lost = np.sort(-rows @ weights.value)
    assert certificate.mean_loss_if_real == pytest.approx(lost.mean() + lost[-100:].mean())
    assert certificate.risk_bound < 1 < certificate.mean_loss_if_real < certificate.risk_bound_if_real


def test_the_bound_for_real_rows_comes_first_where_a_long_tail_was_cut():
    rows = np.sort(np.random.default_rng(0).lognormal(0, 2, 1000))
    data = wdro.Filtered(wdro.Samples(rows), np.arange(1000) < 930, rows, 0.1)
    certificate = certified(order(), data)
    assert certificate.removed_looks_real
    assert str(certificate).startswith("The removed rows look like a real tail. If they were real")


@pytest.mark.parametrize("step", [13, 40, 100])
def test_tenfold_errors_do_not_pass_for_a_tail(step):
    rows = wdro.data.restaurant().to_numpy(float, copy=True)
    rows[::step] *= 10
    certificate = certified(losses.newsvendor(cp.Variable(7), 1, 9), wdro.w2project(rows, 0.1))
    assert str(certificate).startswith("If the removed rows were errors")


def test_with_no_row_removed_the_two_bounds_are_one():
    certificate = certified(order(), np.arange(100))
    assert (certificate.risk_bound_if_real, certificate.mean_loss_if_real) == (certificate.risk_bound, None)


def test_bounds_on_several_losses_add_up():
    data = wdro.w2project(np.append(np.arange(100), 1e4), 0.1)
    parts = [certified(order(backorder), data) for backorder in (1, 9)]
    total = summed(parts, 0.9)
    for name in ("risk_bound", "risk_bound_if_real", "excess_risk", "unfiltered_loss", "lipschitz_bound"):
        assert getattr(total, name) == pytest.approx(sum(getattr(part, name) for part in parts))


@pytest.mark.parametrize("weight", [1e-3, 2, 1000, 1234.5])
def test_equal_weights_add_no_evidence(weight):
    rows = np.random.default_rng(0).lognormal(size=80)
    plain, weighted = (certified(order(), wdro.Samples(rows, np.full(80, each))) for each in (1, weight))
    assert (weighted.tau, weighted.risk_bound) == pytest.approx((plain.tau, plain.risk_bound))


def test_survey_weights_count_by_their_effective_size_and_are_named():
    rng = np.random.default_rng(0)
    weights = np.append(1, rng.integers(1, 2000, 199))
    data = wdro.w2project(rng.normal(size=200), 0.05, sample_weight=weights)
    assert observations(data.source) == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert certified(order(), data).assumptions[0].startswith("bad rows hold at most 5% of the weight")


@pytest.mark.parametrize(
    ("loss", "rows", "cause"),
    [
        (order(), np.zeros(30), "one value in column 0"),
        (order(), np.full(30, 0.1), "one value in column 0"),
        (losses.newsvendor(cp.Variable(2), 1, 9), pd.DataFrame({"rye": range(30), "spelt": 0}), "column 'spelt'"),
        (losses.regression(cp.Variable(1)), np.column_stack([range(30), np.zeros(30)]), "one value in column 1"),
        (losses.regression(cp.Variable(1)), np.outer(range(30), [1, 0.3]), "the same cost on every kept row"),
    ],
)
def test_rows_that_do_not_vary_support_no_bound_unless_a_scale_is_stated(loss, rows, cause):
    certificate = certified(loss, rows, radius=0)
    assert certificate.risk_bound == certificate.excess_risk == math.inf
    assert cause in certificate.assumptions[0]
    assert 1 < certified(loss, wdro.w2project(rows, 0, scale=20), radius=0).risk_bound < math.inf


@pytest.mark.parametrize("share", [0.05, 0.1, 0.2])
def test_the_allowance_restores_a_gaussian_whose_mean_overwrote_its_tails(share):
    values = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    left = np.where(np.abs(values) > stats.norm.isf(share / 2), 0, values)
    assert tail_allowance(share) * left.var() == pytest.approx(1, rel=1e-3)


def test_tau_covers_rare_jumps_along_random_axes():
    """A jump is seen in one sample in ten, and then moves the mean by three times the root of trace / n."""
    size, dim, chance = 100, 50, 0.001
    jump = math.sqrt(dim / chance)
    data = wdro.w2project(np.zeros((size, dim)), 0, scale=1)
    assert Error.measure(losses.linear(cp.Variable(dim)), wdro.WassersteinBall(data)).tau(0.95) >= jump / size


def capacity(rows):
    stock, ball = cp.Variable(), wdro.WassersteinBall(rows)
    chance = wdro.chance_constraint(lambda z: z <= stock, ball, 0.1)
    result = wdro.Problem(losses.linear([0], stock), ball, [stock >= 0, *chance]).solve()
    return float(result[stock]), chance, result


@pytest.mark.parametrize("contamination", [0, 0.03])
def test_a_chance_constraint_bounds_its_failures_and_the_truly_feasible_rivals(contamination):
    law = stats.lognorm(1, scale=50)
    for seed in range(4):
        rows = np.sort(law.rvs(500, random_state=seed))
        rows[500 - int(500 * contamination) :] = 1
        stock, chance, result = capacity(wdro.w2project(rows, contamination))
        certificate = pickle.loads(pickle.dumps(result)).certificate()
        assert law.sf(stock) <= certificate.chances[0].failure_bound == chance.failure_bound() < law.sf(stock) + 0.08
        assert certificate.chances[0].basis == "proved"
        assert stock - law.isf(0.1) <= certificate.excess_risk < stock - law.isf(0.25)
        assert certificate.basis["lipschitz_bound"] == "unproved"


def test_the_failures_of_a_decision_that_was_fitted_to_its_rows():
    rng, x = np.random.default_rng(0), cp.Variable(15, bounds=[0, 1])
    for rows in rng.normal(1, 0.5, (6, 100, 15)):
        chance = wdro.chance_constraint(lambda z: z @ x <= 5, wdro.WassersteinBall(rows, 0), 0.02)
        cp.Problem(cp.Maximize(cp.sum(x)), chance).solve(solver="CLARABEL")
        truth = stats.norm.sf(5, x.value.sum(), 0.5 * np.linalg.norm(x.value))
        assert 0.02 < truth < chance.failure_bound() < 0.35


def test_a_perturbation_widens_the_bound_on_failures():
    rows, stock = np.linspace(0, 100, 1000), cp.Variable(value=95)
    balls = (wdro.WassersteinBall(wdro.w2project(rows, 0, perturbation), 0) for perturbation in (0, 0.5))
    exact, moved = (wdro.chance_constraint(lambda z: z <= stock, ball, 0.1) for ball in balls)
    assert moved.failure_bound() == pytest.approx(exact.failure_bound() + 0.1, abs=0.03)  # 10% can move 5 on average


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["result", "regressor", "classifier"])
def test_what_the_first_release_stored_gives_a_whole_certificate(name):
    stored = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    certificate = stored.certificate() if name == "result" else stored.certificate_
    assert certificate.mean_loss < certificate.risk_bound <= certificate.risk_bound_if_real
    assert certificate.to_dict()["lipschitz_bound"] == 2 * certificate.lipschitz * certificate.tau
    assert f"at most {certificate.risk_bound:.4g}" in str(certificate)
