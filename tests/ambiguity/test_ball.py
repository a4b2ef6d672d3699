import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import wdro
from wdro import losses

ROWS = np.random.default_rng(0).uniform(size=(12, 2))


def with_cell(value):
    rows = ROWS.astype(type(value) if isinstance(value, float) else object)
    rows[7, 1] = value
    return rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"center": with_cell(np.nan)}, "row 7, column 1 is NaN"),
        ({"center": with_cell(-np.inf)}, "row 7, column 1 is infinite"),
        ({"center": with_cell("n/a")}, "row 7, column 1 is 'n/a'"),
        ({"center": pd.DataFrame(with_cell(np.nan), columns=["fish", "lamb"])}, "row 7, column 'lamb' is NaN"),
        ({"center": np.zeros((0, 2))}, "at least one row"),
        ({"center": np.zeros((2, 2, 2))}, "shape"),
        ({"center": [[1, 2], [3]]}, "differ in length"),
        ({"radius": -1}, "radius must be at least 0"),
        ({"radius": np.nan}, "radius"),
        ({"radius": "auto"}, "radius must be a number, 'certified' or None"),
        ({"order": 3}, "order must be 1, 2 or inf"),
        ({"norm": 0}, "norm must be 1, 2 or inf"),
        ({"metric": [1, 0]}, r"metric\[1\] is 0"),
        ({"metric": [1, 1, 1]}, "metric must be one number or 2"),
        ({"metric": np.ones((2, 2))}, "singular"),
        ({"center": with_cell(-9999.0), "support": wdro.Box(-1)}, "row 7, column 1 is -9999, outside the support"),
        ({"center": with_cell(5.0), "support": wdro.Polyhedron([[1, 1]], 3)}, "row 7 is outside.*inequality 0"),
        ({"center": with_cell(5.0), "support": wdro.Ellipsoid([0, 0], radius=2)}, "row 7 is outside"),
        ({"support": wdro.Box([0, 0, 0])}, "support has 3 columns"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        wdro.WassersteinBall(**{"center": ROWS, "radius": 1} | arguments)


def test_negative_weights_and_an_empty_box():
    with pytest.raises(ValueError, match=r"weights\[1\] is -1"):
        wdro.Samples([[1], [2]], [1, -1])
    with pytest.raises(ValueError, match="empty: in column 1"):
        wdro.Box([0, 2], 1)


def test_a_filtered_row_may_lie_outside_the_support():
    data = wdro.w2project(with_cell(-9999.0), 0.1)
    assert len(wdro.WassersteinBall(data, support=wdro.Box(0)).center) == 11


def test_the_certified_radius_is_the_certificates_tau():
    ball = wdro.WassersteinBall(wdro.w2project(ROWS, 0.1), "certified")
    result = wdro.Problem(losses.newsvendor(cp.Variable(2), 1, 4), ball).solve()
    assert result.radius == pytest.approx(result.certificate().tau)


def test_a_mahalanobis_ball_is_a_plain_ball_on_whitened_rows():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3)) * [1e-6, 1, 1e3]
    covariance = np.cov(rows[:, :2].T)
    whitened = np.column_stack([np.linalg.solve(np.linalg.cholesky(covariance), rows[:, :2].T).T, rows[:, 2]])
    loss = losses.regression(cp.Variable(2), cp.Variable())
    values = [
        wdro.Problem(loss, wdro.WassersteinBall(table, 0.1, metric=metric)).solve().value
        for table, metric in ((rows, wdro.mahalanobis(np.cov(rows.T), pinned=[2])), (whitened, [1, 1, np.inf]))
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-8)


@pytest.mark.parametrize("family", [losses.hinge, losses.logistic])
@pytest.mark.parametrize("radius", [0.02, 0.3])
def test_label_flips_against_the_adversarys_own_program(family, radius):
    from scipy import optimize

    from tests.oracles import assert_in_ball

    rows = np.column_stack([4 * ROWS - 2, np.where(ROWS[:, 0] > 0.45, 1, -1)])
    coef = cp.Variable(2)
    loss = family(coef, cp.Variable())
    result = wdro.Problem(loss, wdro.WassersteinBall(rows, radius, metric=[1, 1, 0.9])).solve()
    gains = loss.value(rows * [1, 1, -1]) - loss.value(rows)
    shares = [(0, 1 / len(rows))] * len(rows) + [(0, None)]
    spent = optimize.linprog(
        -np.append(gains, np.linalg.norm(coef.value)), [[0.9] * len(rows) + [1]], [radius], bounds=shares
    )
    assert result.value == pytest.approx(loss.value(rows).mean() - spent.fun, rel=1e-7)
    worst = result.worst_case_distribution()
    assert_in_ball(worst, rows, radius, flip_cost=0.9)
    assert worst.value == pytest.approx(result.value, rel=1e-6)
