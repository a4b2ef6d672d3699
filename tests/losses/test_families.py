import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse, special

import wdro
from wdro import losses
from wdro.losses.outer import ABSOLUTE, Euclidean, Huber, Max, Softplus

RNG = np.random.default_rng(0)
ROWS, COEF, INTERCEPT = RNG.normal(size=(30, 5)), RNG.normal(size=(3, 2)), RNG.normal(size=2)
OUTERS = [
    (ABSOLUTE, 1),
    (Max(RNG.normal(size=(4, 3))), 3),
    (Euclidean(), 3),
    (Huber(threshold=0.7), 1),
    (Huber(), 1),
    (Softplus(), 1),
]


@pytest.mark.parametrize(("outer", "size"), OUTERS)
def test_the_conic_and_numeric_forms_of_an_outer_function_agree(outer, size):
    rng, step, outer = np.random.default_rng(1), 1e-6, outer.scaled(2.5)
    features, direction = rng.normal(size=(2, size, 40))
    np.testing.assert_allclose(outer.conic(cp.Constant(features)).value, outer.value(features))
    above, below = features + step * direction, features - step * direction
    slope = (outer.value(above) - outer.value(below)) / (2 * step)
    np.testing.assert_allclose((outer.gradient(features, 1e-9) * direction).sum(axis=0), slope, atol=1e-7)
    factors = outer.curvature(features, 0.8)
    bend = (outer.gradient(above, 0.8) - outer.gradient(below, 0.8)) / (2 * step)
    np.testing.assert_allclose(np.einsum("rmn,rkn,kn->mn", factors, factors, direction), bend, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("absolute", lambda e: np.linalg.norm(e, axis=1)),
        ("l1", lambda e: np.abs(e).sum(axis=1)),
        ("linf", lambda e: np.abs(e).max(axis=1)),
        ("quantile", lambda e: np.maximum(0.9 * e, -0.1 * e).sum(axis=1)),
        ("huber", lambda e: special.huber(0.5, e).sum(axis=1)),
        ("squared", lambda e: (e**2).sum(axis=1)),
    ],
)
def test_regression(kind, formula):
    loss = losses.regression(COEF, INTERCEPT, kind, quantile=0.9, threshold=0.5)
    np.testing.assert_allclose(loss.value(ROWS), formula(ROWS[:, 3:] - ROWS[:, :3] @ COEF - INTERCEPT))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_classification(form):
    rows = np.column_stack([ROWS[:, :3], np.sign(ROWS[:, 3])])
    margins = rows[:, 3] * (rows[:, :3] @ COEF[:, 0] + 0.3)
    np.testing.assert_allclose(losses.hinge(COEF[:, 0], 0.3).value(form(rows)), np.maximum(0, 1 - margins))
    np.testing.assert_allclose(losses.logistic(COEF[:, 0], 0.3).value(form(rows)), np.log1p(np.exp(-margins)))


def test_mean_cvar_is_the_mean_plus_the_mean_of_the_tail():
    weights = np.full(5, 0.2)
    costs = np.sort(-ROWS @ weights)
    worst = wdro.worst_case(losses.mean_cvar(weights, 0.2, 3), wdro.WassersteinBall(ROWS, 0))
    assert worst.value == pytest.approx(costs.mean() + 3 * costs[-6:].mean())


def test_sums_and_multiples():
    a, b, x = losses.regression(COEF), losses.newsvendor(np.ones(5), 1, 2), cp.Variable(value=3.0)
    total = sum([np.float64(2) * a, b / 4, 0 * a]) + cp.square(x) - x
    np.testing.assert_allclose(total.value(ROWS), 2 * a.value(ROWS) + b.value(ROWS) / 4 + 6)


def test_an_expression_before_a_loss_says_what_to_do():
    with pytest.raises(TypeError, match="write the loss first"):
        cp.Variable() + losses.regression(COEF)


def test_rank():
    assert losses.regression(cp.Variable((6, 3))).rank == losses.regression(cp.Variable((6, 3)), kind="l1").rank == 3
    assert losses.hinge(cp.Variable(6), cp.Variable()).rank == losses.mean_cvar(cp.Variable(6), 0.1, 1).rank == 1
    assert losses.newsvendor(cp.Variable(6), 1, 2).rank == 6


X = cp.Variable(3, value=[0.5, -1, 2])
FUNCTIONS = [
    lambda z: cp.sum(cp.maximum(X - z[:3], 9 * (z[:3] - X))),
    lambda z: np.array([1, 2, 3]) @ cp.pos(z[:3] - X) + 2 * cp.sum(cp.neg(z[2:] - X)) + cp.sum(X) - z[0],
    lambda z: cp.abs(z[-1] - z[:3] @ X) / 2 + cp.norm(X),
    lambda z: -4 * cp.sum(cp.minimum(z[:3], X)) - cp.min(cp.multiply(z[:3], X)),
    lambda z: cp.norm1(z[:3] - X) + cp.norm_inf(z[2:] + X),
    lambda z: cp.norm(z[3:] - z[:2] * X[0]),
    lambda z: cp.huber(z[4] - X @ z[:3], 0.4) + cp.logistic(z[3] * X[1]),
    lambda z: cp.square(z[4] - X @ z[:3]) + cp.sum_squares(z[:2] - 1),
    lambda z: cp.pos(cp.sum(cp.abs(z[:2] - X[:2])) - 1.5),
    lambda z: cp.mean(cp.max(cp.vstack([z[:3], X, -z[2:]]), axis=0)),
    lambda z: cp.maximum(z[0], X[0], 0) + cp.sum(cp.abs(cp.hstack([z[1], X[1]]))),
    lambda z: 1e15 + (1e15 + 1e-3 * z[0] * X[0]) - 2e15,
]


@pytest.mark.parametrize("function", FUNCTIONS[:-1])
def test_a_traced_function_has_its_own_values(function):
    expected = [function(cp.Constant(row)).value for row in ROWS]
    np.testing.assert_allclose(wdro.Loss.from_function(function, 5).value(ROWS), expected, atol=1e-12)


def test_tracing_keeps_a_small_slope_beside_a_large_constant():
    assert wdro.Loss.from_function(FUNCTIONS[-1], 5).terms[0].slope.value == pytest.approx(5e-4, rel=1e-12)


def test_a_traced_newsvendor_stays_separable():
    order, demand = cp.Variable(30), RNG.uniform(size=(20, 30))
    traced = wdro.Loss.from_function(lambda z: cp.sum(order - z) + 4 * cp.sum(cp.pos(z - order)), 30)
    ball = wdro.WassersteinBall(demand, 0.3, order=2)
    named = losses.newsvendor(order, 1, 3)
    assert wdro.Problem(traced, ball).solve().value == pytest.approx(wdro.Problem(named, ball).solve().value)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda z: z @ z, "product"),
        (lambda z: X[0] * X[1] * z[0], "product"),
        (lambda z: X[0] * cp.pos(z[0]), "product"),
        (lambda z: X[0] / z[0], "product"),
        (lambda z: -cp.abs(z[0] - X[0]), "concave"),
        (lambda z: cp.minimum(z[0], X[0]), "concave"),
        (lambda z: z[0] + cp.sqrt(X[0]), "not convex"),
        (lambda z: cp.exp(z[0] - X[0]), "no known worst case"),
        (lambda z: cp.norm(z - X[0], 3), "no known worst case"),
        (lambda z: cp.abs(z[0] - cp.square(X[0])), "not affine"),
        (lambda z: cp.maximum(cp.square(z[0]), 1), "not piecewise linear"),
    ],
)
def test_a_loss_outside_the_class_is_named(function, fault):
    with pytest.raises(wdro.UnsupportedError, match=f"the term .*{fault}.*The rule"):
        wdro.Loss.from_function(function, 5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: losses.newsvendor(X, [1, -2, 3], 1), r"holding\[1\] is -2"),
        (lambda: losses.newsvendor(X, 1, [1, 2]), "backorder must be one number or 3"),
        (lambda: losses.newsvendor(X, np.nan, 1), "holding is nan"),
        (lambda: losses.newsvendor(cp.square(X), 1, 1), "order must be affine"),
        (lambda: losses.regression(X, kind="cubic"), "kind must be one of"),
        (lambda: losses.regression(X, cp.Variable(2)), "intercept must have 1"),
        (lambda: losses.mean_cvar(X, 1.5, 1), "tail must lie"),
        (lambda: -1 * losses.hinge(X), "multiplier must be at least 0"),
        (lambda: losses.hinge(X) + losses.regression(X), "label"),
        (lambda: losses.hinge(X) - cp.norm(X), "convex"),
        (lambda: losses.hinge(X).value([[1, 2, 3, 1], [1, 2, 3, 0]]), "row 1, column 3 is 0"),
        (lambda: wdro.Loss.from_function(lambda z: z, 2), "one scalar"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()
