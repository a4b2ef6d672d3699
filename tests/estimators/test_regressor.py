import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, QuantileRegressor, RidgeCV
from sklearn.preprocessing import SplineTransformer

import wdro
from wdro.estimators import WassersteinRegressor

COEF = np.array([3, -2, 1])
STEPS = np.arange(20.0)


def plane(n=300, seed=0, bad=0.15):
    rng = np.random.default_rng(seed)
    X = rng.normal(5, 1, size=(n, 3))
    y = X @ COEF + 7 + rng.normal(size=n)
    X[: int(bad * n), 0] *= 100
    return X, y


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, QuantileRegressor(alpha=0)),
        ({"loss": "quantile", "quantile": 0.83}, QuantileRegressor(quantile=0.83, alpha=0)),
        ({"loss": "squared"}, LinearRegression()),
        ({"loss": "huber", "threshold": 50}, LinearRegression()),
    ],
)
def test_at_radius_zero_it_is_the_classical_fit_to_the_clean_rows(options, peer):
    X, y = plane()
    model = WassersteinRegressor(radius=0, **options).fit(X, y)
    assert model.inlier_mask_.tolist() == [False] * 45 + [True] * 255
    np.testing.assert_allclose(model.coef_, peer.fit(X[45:], y[45:]).coef_, atol=1e-4)


@pytest.mark.parametrize("radius", ["auto", "certified", "cv", 0.05])
def test_the_certificate_holds_for_every_radius(radius):
    model, (X, y) = WassersteinRegressor(radius=radius).fit(*plane()), plane(20_000, seed=1, bad=0)
    risk, best = np.abs(model.predict(X) - y).mean(), np.sqrt(2 / np.pi)
    assert risk < 1.1 * best
    assert risk <= model.certificate_.risk_bound < 5 * best
    assert risk - best <= model.certificate_.excess_risk
    assert (model.radius_ == pytest.approx(model.certificate_.tau)) == (radius == "certified")


@pytest.mark.parametrize("loss", ["absolute", "huber", "squared"])
def test_units_offsets_and_order_do_not_matter(loss):
    (X, y), order = plane(), np.random.default_rng(1).permutation(300)
    moved = ((X + 1e3) * [1e-9, -1e9, 1])[:, ::-1]
    first = WassersteinRegressor(loss=loss).fit(X, y)
    second = WassersteinRegressor(loss=loss).fit(moved[order], 1e6 * y[order] + 5)
    np.testing.assert_allclose((second.predict(moved[45:]) - 5) / 1e6, first.predict(X[45:]), atol=1e-3)


def test_several_targets_are_fitted_and_certified_together():
    X, y = plane()
    model, single = WassersteinRegressor().fit(X, np.c_[y, -1000 * y]), WassersteinRegressor().fit(X, y)
    np.testing.assert_allclose(model.coef_, np.outer([1, -1000], single.coef_), rtol=1e-4)
    assert model.certificate_.mean_loss == pytest.approx(1001 * single.certificate_.mean_loss, rel=1e-4)


@pytest.mark.parametrize(
    ("x", "y", "slope", "intercept"),
    [
        (1.8e9 + 60 * STEPS, 20 + 0.6 * STEPS, 0.01, 20 - 1.8e7),
        *((STEPS, np.where(STEPS == 7, huge, 2 * STEPS + 1), 2, 1) for huge in (1e9, 1e15, 1e300)),
        (STEPS, np.select([STEPS == 3, STEPS == 9], [50, -7], 4.2), 0, 4.2),
        (STEPS, 0 * STEPS, 0, 0),
        (np.arange(4, dtype=np.uint8), np.array([30, 27, 24, 21], np.uint8), -3, 30),
    ],
)
def test_hostile_numbers(x, y, slope, intercept):
    model = WassersteinRegressor().fit(x[:, None], y)
    assert (model.coef_[0], model.intercept_) == pytest.approx((slope, intercept), rel=1e-6, abs=1e-6)


def test_weights_equal_repeated_rows():
    x, weights = np.r_[STEPS[:12], STEPS[:5]][:, None], np.repeat([1, 10], [12, 5])
    y = x[:, 0] * np.repeat([1, -3], [12, 5])
    assert WassersteinRegressor().fit(x, y, weights).coef_ == pytest.approx([-3])
    assert WassersteinRegressor().fit(np.repeat(x, weights, axis=0), np.repeat(y, weights)).coef_ == pytest.approx([-3])


def test_collinear_codes_give_the_medians_and_a_rare_level_keeps_its_rows():
    groups = np.repeat([0, 1, 2], [31, 31, 3])
    X = np.c_[np.ones(65), np.eye(3)[groups]]
    y = np.array([1, 5, 20])[groups] + np.random.default_rng(0).normal(0, 0.3, 65)
    model = WassersteinRegressor().fit(X, y)
    assert model.inlier_mask_[groups == 2].all()
    np.testing.assert_allclose(model.predict(X[[0, 31, 62]]), [np.median(y[groups == g]) for g in range(3)], atol=0.05)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(540, 3)) @ rng.normal(size=(3, 80)) + 0.3 * rng.normal(size=(540, 80))
    y = X.mean(axis=1) + rng.normal(0, 0.01, 540)
    assert WassersteinRegressor().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.9


def test_a_large_sparse_table_is_never_made_dense():
    rng = np.random.default_rng(0)
    X, coef = sparse.random_array((200_000, 100), density=0.02, rng=rng, format="csr"), rng.normal(size=100)
    y = X @ coef + rng.normal(0, 0.1, 200_000)
    y[:10_000] = -9999
    tracemalloc.start()
    model = WassersteinRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 8 * np.prod(X.shape)
    assert model.inlier_mask_[10_000:].mean() > 0.995
    np.testing.assert_allclose(model.coef_, coef, atol=0.03)


def test_a_curve_that_splines_fit_exactly_is_solved():
    age = np.random.default_rng(0).integers(15, 50, (900, 1)).astype(float)
    basis = SplineTransformer().fit_transform(age)
    np.testing.assert_allclose(WassersteinRegressor().fit(basis, age[:, 0] ** 2).predict(basis), age[:, 0] ** 2)


def test_collinear_spectra_are_fitted_as_well_as_by_a_tuned_ridge():
    rng, waves = np.random.default_rng(0), np.linspace(0, 1, 60)
    amounts = rng.normal(size=(600, 8)) * np.geomspace(1, 1e-3, 8)
    X = amounts @ np.cos(np.pi * np.outer(np.arange(8), waves)) + rng.normal(0, 1e-5, (600, 60))
    y = 300 * amounts[:, 6] + rng.normal(0, 0.1, 600)
    peers = WassersteinRegressor(), RidgeCV(np.geomspace(1e-10, 100, 50))
    ours, ridge = (np.abs(peer.fit(X[:100], y[:100]).predict(X[100:]) - y[100:]).mean() for peer in peers)
    assert ours < 1.1 * ridge


def test_the_default_is_that_of_the_regression_model():
    X, y = plane(60, bad=0)
    model, result = WassersteinRegressor(contamination=0).fit(X, y), wdro.models.regression(np.c_[X, y]).solve()
    assert model.radius_ == pytest.approx(result.radius)
    assert np.abs(model.predict(X) - y).mean() == pytest.approx(result.certificate().mean_loss, rel=1e-5)
