"""The constants for lighter tails against the quantiles of distributions that have them."""

import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

import wdro
from wdro import losses
from wdro.certificates import Counted
from wdro.certificates.tails import Tails, tail_mean

GRID = (np.arange(200_000) + 0.5) / 200_000
SHARES = (0.001, 0.01, 0.1, 0.4, 0.8)


def standardised(law, order=2):
    values = law.ppf(GRID) - law.ppf(GRID).mean()
    return values / np.mean(np.abs(values) ** order) ** (1 / order)


def largest_gap(values, share):
    """How far the mean of some convex 1-Lipschitz function on a part of the values can be from its mean on all."""
    count, gaps = round(share * len(values)), []
    for loss in (values, np.abs(values), np.abs(values - values[-count]), np.maximum(values, values[-count])):
        ranked = np.sort(loss) - loss.mean()
        gaps += [ranked[-count:].mean(), -ranked[:count].mean()]
    return max(gaps)


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        *(("sub-gaussian", law) for law in (stats.norm(), stats.uniform(), stats.bernoulli(0.5))),
        *(("log-concave", law) for law in (stats.expon(), stats.laplace(), stats.gamma(3), stats.logistic())),
        *((4.0, law) for law in (stats.t(5), stats.pareto(5), stats.bernoulli(0.01))),
    ],
)
def test_the_constants_hold(kind, law):
    values = standardised(law, kind if kind == 4 else 2)
    for share in SHARES:
        assert largest_gap(values, share) <= Tails(kind).reach(share, 1)
        assert np.quantile(values, 1 - share) <= Tails(kind).quantile(share)


@pytest.mark.parametrize("dim", [1, 3, 30])
def test_the_sub_gaussian_constant_is_near_that_of_a_gaussians_length(dim):
    lengths = stats.chi(dim).ppf(GRID[::20]) / math.sqrt(dim)
    for share in (0.01, 0.1):
        exact = tail_mean(lengths, np.full(len(lengths), 1 / len(lengths)), share)
        assert exact <= Tails("sub-gaussian").reach(share, dim) <= 1.4 * exact


def test_the_moment_constant_is_nearly_attained_by_a_spike():
    assert Tails(4.0).reach(0.001, 1) <= 1.02 * largest_gap(standardised(stats.bernoulli(0.001), 4), 0.001)


@pytest.mark.parametrize(("tails", "scale"), [("sub-Gaussian", 1.0), ("log-concave", 1.0), (8, 105 ** (1 / 8))])
def test_lighter_tails_sharpen_bounds_that_still_hold_when_the_tail_is_erased(tails, scale):
    clean = stats.norm.ppf(GRID[5::10])
    rows = np.append(clean[:-100], clean[:100])
    loss = losses.newsvendor(cp.Variable(), holding=1, backorder=500)
    data = wdro.w2project(Counted(rows, np.full(len(rows), 1e6)), 0.005, scale=scale)
    result = wdro.Problem(loss, wdro.WassersteinBall(data)).solve()
    plain, sharp = result.certificate(), result.certificate(tails=tails)
    assert wdro.transport.wasserstein(rows, clean).value <= sharp.tau < 0.5 * plain.tau
    assert loss.value(clean).mean() <= sharp.risk_bound <= plain.risk_bound * (1 + 1e-12)
    assert sharp.lipschitz_bound < 0.5 * plain.lipschitz_bound
    if tails != "log-concave":  # Such tails may reach farther than the variance that the rows leave over does.
        assert sharp.risk_bound < 0.8 * plain.risk_bound
    assert ", and is " in sharp.assumptions[1]


def test_a_second_moment_states_nothing_new():
    data = wdro.w2project(stats.norm.ppf(GRID[::1000]), 0.1, scale=1.0)
    result = wdro.Problem(losses.newsvendor(cp.Variable(), 1, 3), wdro.WassersteinBall(data)).solve()
    assert result.certificate(tails=2).terms["lost_rows"] == result.certificate().terms["lost_rows"]


def test_tails_are_refused_for_rows_with_a_label():
    data = wdro.w2project([[0, 1], [1, -1], [2, 1]], 0.0, scale=2.0)
    with pytest.raises(ValueError, match="hold a label"):
        wdro.Problem(losses.hinge(cp.Variable(1)), wdro.WassersteinBall(data)).solve().certificate(tails=4)
