"""Dask collections against the same rows in memory."""

import pickle
import subprocess
import sys

import cvxpy as cp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import wdro
from wdro import losses
from wdro.certificates.tails import tail_mean
from wdro.distribution import survey
from wdro.errors import UnsupportedError
from wdro.estimators import W2Filter, WassersteinClassifier, WassersteinRegressor
from wdro.filtering import ContaminationWarning
from wdro.solve import digests, passes

N, BAD = 12_000, 1_200
rng = np.random.default_rng(0)
COEF = np.array([1.0, -2.0, 0.5])
X = rng.normal(size=(N, 3))
y = X @ COEF + 3 + rng.normal(size=N)
ROWS, LABELLED = np.c_[X, y], np.c_[X, np.sign(y - 3)]
DIRTY = ROWS.copy()
DIRTY[:BAD] += [12, 0, 0, -60]  # all in the first block
DEMAND = rng.poisson([5, 50, 500], (N, 3)).astype(float)
COUNTS = np.c_[np.round(X), np.round(X) @ [1, 2, 3] + rng.poisson(2, N)]
RARE = np.c_[np.arange(N) < 3, X[:, 1:], y + 40 * (np.arange(N) < 3)]


@pytest.fixture(autouse=True)
def small_driver(monkeypatch):
    """Make these tables many times larger than what the driver gets."""
    monkeypatch.setattr(survey, "SUBSAMPLE", 1500)
    monkeypatch.setattr(digests, "ROWS", 300)
    monkeypatch.setattr(digests, "ROWS_PER_COLUMN", 100)
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(values):
    return da.from_array(values, chunks=((2500, 0, 4000, 1, 5499), *[2] * (values.ndim - 1)))


def regression(kind="absolute", **options):
    return losses.regression(cp.Variable(3), cp.Variable(), kind=kind, **options), []


def classification(family):
    return family(cp.Variable(3), cp.Variable()), []


def newsvendor(integer=False):
    order = cp.Variable(3, integer=integer)
    return losses.newsvendor(order, 1, 9), [cp.sum(order) <= 570]


def portfolio():
    weights = cp.Variable(3, nonneg=True)
    return losses.mean_cvar(weights, 0.05, 2), [cp.sum(weights) == 1]


def test_moments_and_subsample_do_not_depend_on_the_blocks():
    weights = rng.integers(0, 4, N)
    rows, other = (wdro.Samples(table, weights) for table in (lazy(ROWS + 1e6), da.from_array(ROWS + 1e6, 700)))
    np.testing.assert_allclose(rows.mean, np.average(ROWS + 1e6, 0, weights), rtol=1e-13)
    np.testing.assert_allclose(rows.covariance, np.cov(ROWS.T, aweights=weights, bias=True), atol=1e-8)
    np.testing.assert_array_equal(rows.subsample.values, other.subsample.values)
    assert rows.size == weights.sum()
    assert 1300 < len(rows.subsample) < 1700


def test_the_subsample_follows_the_weights():
    weights = np.where(np.arange(N) < 5, 1e4, 1.0)
    drawn = wdro.Samples(lazy(np.arange(N) < 5), weights).subsample
    assert drawn.mean == pytest.approx(weights[:5].sum() / weights.sum(), abs=0.03)


def test_a_law_keeps_the_mean_and_bounds_the_tails():
    values, chances = wdro.Samples(lazy(ROWS)).law(lambda rows: rows.values[:, -1])
    assert values @ chances == pytest.approx(y.mean(), rel=1e-12)
    for count in (1, 600, 11_000):
        assert -1e-12 <= tail_mean(values, chances, count / N) - np.sort(y)[-count:].mean() < 3e-3


PROBLEMS = {
    "absolute": (ROWS, regression, {}),
    "far from zero": (ROWS * 1e4 + 1e9, regression, {}),
    "tied": (COUNTS, regression, {}),
    "rare column": (RARE, regression, {"radius": 0}),
    "order 2": (ROWS, regression, {"order": 2}),
    "quantile": (ROWS, lambda: regression("quantile", quantile=0.99), {}),
    "huber": (ROWS, lambda: regression("huber"), {}),
    "huber, rare column": (RARE, lambda: regression("huber"), {"radius": 0}),
    "huber, far rare column": (RARE + np.outer(RARE[:, 0], [0, 0, 0, 300]), lambda: regression("huber"), {"radius": 0}),
    "squared": (ROWS, lambda: regression("squared"), {"order": 2}),
    "two targets": (ROWS, lambda: (losses.regression(cp.Variable((2, 2)), cp.Variable(2)), []), {}),
    "hinge": (LABELLED, lambda: classification(losses.hinge), {"radius": None}),
    "logistic with flips": (LABELLED, lambda: classification(losses.logistic), {"metric": [1, 1, 1, 1]}),
    "integers": (DEMAND + 0.3, lambda: newsvendor(integer=True), {}),
    "box": (DEMAND, newsvendor, {"norm": 1, "support": wdro.Box(0, 700), "radius": 3}),
    "portfolio": (0.02 * X + 0.001 * COEF, portfolio, {"radius": 1e-4}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_problems_agree(name):
    rows, model, options = PROBLEMS[name]
    (loss, constraints), options = model(), {"radius": 0.01} | options
    expected, found = (
        wdro.Problem(loss, wdro.WassersteinBall(table, **options), constraints).solve() for table in (rows, lazy(rows))
    )
    assert found.exact
    assert found.value == pytest.approx(expected.value, rel=1e-6)
    assert found.lower_bound <= expected.value + 1e-7 * abs(expected.value)
    drawn, whole = found.certificate(), expected.certificate()
    assert (drawn.tau, drawn.mean_loss) == pytest.approx((whole.tau, whole.mean_loss), rel=2e-3)
    # On Dask the sharp bounds read the subsample, so they are wider, but never wider than those from τ.
    assert 0.99 * whole.risk_bound <= drawn.risk_bound <= drawn.mean_loss + drawn.tau * drawn.fitted_lipschitz
    assert 0 < drawn.excess_risk <= drawn.lipschitz_bound


def test_paths_agree():
    loss, _ = regression()
    expected, found = (wdro.Problem(loss, wdro.WassersteinBall(t, 0)).path([0, 0.01, 0.5]) for t in (ROWS, lazy(ROWS)))
    assert [each.value for each in found] == pytest.approx([each.value for each in expected], rel=1e-6)


def test_a_gap_that_is_left_open_is_reported(monkeypatch):
    monkeypatch.setattr(passes, "PASSES", 1)
    loss, _ = regression()
    expected, found = (wdro.Problem(loss, wdro.WassersteinBall(table, 0.01)).solve() for table in (ROWS, lazy(ROWS)))
    assert not found.exact
    assert found.lower_bound < expected.value < found.value


@pytest.mark.parametrize("options", [{}, {"targets": 1}, {"scale": [1, 1, 1, 3]}])
def test_filters_agree(options):
    expected, found = (wdro.w2project(table, 0.1, **options) for table in (DIRTY, lazy(DIRTY)))
    assert isinstance(found.kept, da.Array)
    assert isinstance(found.scores, da.Array)
    kept = found.kept.compute()
    assert not kept[:BAD].any()
    assert (kept != expected.kept).mean() < 2e-3
    np.testing.assert_array_equal(found.samples.compute(), DIRTY[kept])
    assert found.error_bound() == pytest.approx(expected.error_bound(), rel=0.02)
    assert found.explain(700).index.tolist() == expected.explain(700).index.tolist()
    assert found.explain(700)["value"].tolist() == expected.explain(700)["value"].tolist()
    assert f"{kept.sum():,} of 12,000" in repr(found)


def test_the_budget_holds_over_all_the_blocks():
    with pytest.warns(ContaminationWarning):
        data = wdro.w2project(lazy(DIRTY), 0.03, targets=1)
    assert 0.04 < data.removed_share <= 0.045 + 1 / N


def test_stated_tails_agree():
    loss, _ = regression()
    expected, found = (
        wdro.Problem(loss, wdro.WassersteinBall(wdro.w2project(table, 0.12, scale=4), 0.01))
        .solve()
        .certificate(tails="sub-gaussian")
        for table in (DIRTY, lazy(DIRTY))
    )
    assert found.terms == pytest.approx(expected.terms, rel=5e-3)
    assert 0.99 * expected.risk_bound <= found.risk_bound <= found.mean_loss + found.tau * found.fitted_lipschitz


@pytest.mark.parametrize("loss", ["absolute", "huber", "squared"])
def test_regressors_agree(loss):
    weights = np.arange(N) % 3
    expected = WassersteinRegressor(loss=loss).fit(DIRTY[:, :3], DIRTY[:, 3], weights)
    found = WassersteinRegressor(loss=loss).fit(lazy(DIRTY[:, :3]), da.from_array(DIRTY[:, 3], 5000), lazy(weights))
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=5e-3)
    np.testing.assert_allclose(found.predict(lazy(X)).compute(), X @ found.coef_ + found.intercept_)


def test_several_targets():
    model = WassersteinRegressor().fit(lazy(DIRTY[:, :2]), lazy(DIRTY[:, 2:]))
    np.testing.assert_allclose(model.coef_, [[0, 0], COEF[:2]], atol=0.1)


def test_classifiers_agree_on_data_frames():
    frame = pd.DataFrame(DIRTY[:, :3], columns=list("abc")).assign(
        kind=np.array(["x", "y", "z"])[np.digitize(y, [2, 4])]
    )
    parts = dd.from_pandas(frame, npartitions=3)
    expected, found = (WassersteinClassifier().fit(table[list("abc")], table["kind"]) for table in (frame, parts))
    assert (found.classes_.tolist(), found.feature_names_in_.tolist()) == (["x", "y", "z"], ["a", "b", "c"])
    clean, lazily = frame[list("abc")][BAD:], dd.from_pandas(frame[list("abc")][BAD:], npartitions=2)
    assert (found.predict(lazily).compute() == expected.predict(clean)).mean() > 0.97
    np.testing.assert_allclose(found.predict_proba(lazily).compute(), found.predict_proba(clean))


def test_a_class_that_the_subsample_misses_survives():
    labels = np.where(np.arange(N) < 2, 2, y > 3)
    data = wdro.w2project(lazy(np.c_[X, labels]), 0.1, labels=True)
    assert 2 not in data.source.subsample.values[:, -1]
    assert data.kept[:2].any()


def test_detector():
    detector = W2Filter(0.1).fit(lazy(DIRTY))
    np.testing.assert_array_equal(detector.predict(lazy(DIRTY)).compute() > 0, detector.inlier_mask_.compute())
    np.testing.assert_allclose(detector.location_, ROWS[BAD:].mean(axis=0), atol=5e-3)


def ball(**options):
    return wdro.WassersteinBall(lazy(ROWS), 0.1, **options)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: wdro.Problem(regression()[0], ball(support=wdro.Ellipsoid(np.zeros(4), radius=99))),
        lambda: wdro.Problem(regression()[0], ball()).to_cvxpy(),
        lambda: wdro.Problem(regression()[0], ball()).solve().worst_case_distribution(),
        lambda: wdro.Problem(losses.regression(cp.Variable(3, integer=True)), ball()).solve(),
        lambda: wdro.Problem(regression()[0], wdro.OutlierRobustBall(lazy(ROWS), 0.1, 0.1, 9.0)),
        lambda: wdro.worst_case_expectation(regression()[0], ball()),
        lambda: wdro.chance_constraint(lambda z: z[0] <= cp.Variable(), ball(), 0.1),
        lambda: wdro.transport.wasserstein(lazy(ROWS), ROWS),
    ],
)
def test_what_needs_every_row_is_refused(attempt):
    with pytest.raises(UnsupportedError, match="Dask collection"):
        attempt()


def test_options_that_need_every_row_are_refused():
    with pytest.raises(ValueError, match="radius='cv'"):
        WassersteinRegressor(radius="cv").fit(lazy(X), lazy(y))
    with pytest.raises(ValueError, match="randomized"):
        wdro.w2project(lazy(X), 0.1, scale=1, randomized=True)
    with pytest.raises(TypeError, match="score would load"):
        WassersteinRegressor().fit(X[:50], y[:50]).score(lazy(X), lazy(y))
    with pytest.raises(TypeError, match="X is not"):
        WassersteinRegressor().fit(X, lazy(y))


def test_bad_input_is_named_by_its_place_in_the_whole_table():
    rows = LABELLED.copy()
    rows[7000, 3] = 0
    with pytest.raises(ValueError, match="row 7000, column 3 is 0"):
        wdro.Problem(classification(losses.hinge)[0], wdro.WassersteinBall(lazy(rows), 0.1)).solve()
    rows[7001, 1] = 99
    with pytest.raises(ValueError, match="row 7001, column 1 is 99, outside"):
        wdro.WassersteinBall(lazy(rows), support=wdro.Box(-9, 9))
    rows[9000, 2] = np.nan
    with pytest.raises(ValueError, match="row 9000, column 2 is NaN"):
        wdro.w2project(lazy(rows), 0.1)
    with pytest.raises(ValueError, match=r"weights\[8000\] is -1"):
        wdro.w2project(lazy(X), 0.1, sample_weight=lazy(np.where(np.arange(N) == 8000, -1, 1)))
    with pytest.raises(TypeError, match="column 'name'"):
        wdro.w2project(dd.from_pandas(pd.DataFrame({"size": [1.0], "name": ["a"]})), 0.1)


def test_parquet_files_on_a_cluster(tmp_path):
    dd.from_pandas(pd.DataFrame(DIRTY, columns=list("abcy")), npartitions=4).to_parquet(tmp_path)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster):
        table = dd.read_parquet(tmp_path)
        model = WassersteinRegressor().fit(table[list("abc")], table["y"])
        assert not model.inlier_mask_[:BAD].any()
        stored = pickle.dumps(model)
    np.testing.assert_allclose(pickle.loads(stored).coef_, COEF, atol=0.08)


def test_arrays_do_not_import_dask():
    code = (
        "import sys, wdro; wdro.estimators.WassersteinRegressor().fit([[1], [2], [4]], [1, 2, 3]); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "wdro.distribution" in loaded
    assert "dask" not in loaded
