import math

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses

ROWS = np.random.default_rng(0).normal(size=(40, 3))


def test_at_order_one_it_is_the_radius_times_the_lipschitz_constant():
    ball = wdro.WassersteinBall(ROWS, 0.3)
    assert wdro.wasserstein_regularizer(losses.regression([2.0, -2.0]), ball) == pytest.approx(0.3 * 3)


def test_for_a_square_it_has_a_closed_form():
    loss, ball = losses.regression([2.0, -2.0], kind="squared"), wdro.WassersteinBall(ROWS, 0.3, order=2)
    error = math.sqrt(loss.value(ROWS).mean())
    assert wdro.wasserstein_regularizer(loss, ball) == pytest.approx((error + 0.9) ** 2 - error**2)


def test_a_cvar_chooses_its_threshold_on_each_side():
    loss = losses.cvar(losses.linear([3.0, 0, 4]), tail=0.25)
    assert wdro.wasserstein_regularizer(loss, wdro.WassersteinBall(ROWS, 0.1)) == pytest.approx(0.1 * 5 / 0.25, 1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_twice_it_bounds_the_excess_of_a_squared_loss_when_the_ball_holds_the_truth(seed):
    rows = ROWS + 0.3 * np.random.default_rng(seed).standard_t(3, ROWS.shape)
    ball = wdro.WassersteinBall(rows, wdro.transport.wasserstein(rows, ROWS, order=2).value, order=2)
    loss = losses.regression(cp.Variable(2), cp.Variable(), "squared")
    least = wdro.Problem(loss, wdro.WassersteinBall(ROWS, 0)).solve().value
    regularizer = wdro.wasserstein_regularizer(loss, ball)
    value = wdro.Problem(loss, ball).solve().value
    assert loss.value(ROWS).mean() <= value <= least + 2 * regularizer
