import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from wdro.estimators import W2Filter, WassersteinClassifier, WassersteinRegressor


def expected_failures(estimator):
    false_alarms = ("check_outliers_fit_predict", "check_outliers_train") if isinstance(estimator, W2Filter) else ()
    return dict.fromkeys(false_alarms, "it demands that a detector flag some rows of clean Gaussian blobs")


@parametrize_with_checks(
    [W2Filter(), WassersteinRegressor(), WassersteinClassifier()], expected_failed_checks=expected_failures
)
@pytest.mark.filterwarnings("ignore::wdro.filtering.ContaminationWarning")
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.fixture
def homes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([100, 30], [20, 8], size=(200, 2)), columns=["area", "age"])
    price = (3 * X.area - X.age + rng.normal(0, 5, 200)).rename("price")
    X.loc[5, "area"] *= 100
    price[9] = -9999
    return X, price


def test_removals_are_explained_by_name_after_pickling(homes):
    model = pickle.loads(pickle.dumps(WassersteinRegressor().fit(*homes)))
    assert model.feature_names_in_.tolist() == ["area", "age"]
    assert [model.explain(row).index.tolist() for row in (5, 9, 0)] == [["area"], ["price"], []]
    assert model.explain(5).expected["area"] == pytest.approx(homes[0].area[5] / 100, abs=6)


def test_weights_are_routed_through_a_search_and_a_pipeline(homes):
    X, y = homes
    weights = np.where(X.index < 150, 0, 1)
    y = y.where(weights > 0, -y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = WassersteinRegressor().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        scorer = make_scorer(r2_score).set_score_request(sample_weight=False)
        folds = [(np.arange(175), np.arange(175, 200))]
        search = GridSearchCV(pipeline, {"wassersteinregressor__radius": [50.0, 0.01]}, scoring=scorer, cv=folds)
        search.fit(X, y, sample_weight=weights)
    assert search.best_score_ > 0.98
    assert r2_score(y[150:], search.predict(X[150:])) > 0.98


@pytest.mark.parametrize("estimator", [W2Filter, WassersteinRegressor, WassersteinClassifier])
def test_a_bad_cell_is_named(estimator, homes):
    X, y = homes
    with pytest.raises(TypeError, match="'sold' holds dates"):
        estimator().fit(X.assign(sold=pd.NaT), y > 250)
    X.loc[7, "age"] = np.nan
    with pytest.raises(ValueError, match="row 7, column 'age' is NaN"):
        estimator().fit(X, y > 250)


@pytest.mark.parametrize("cell", [None, "high", np.inf])
def test_a_bad_target_is_named(cell):
    with pytest.raises(ValueError, match=r"in y, .* row 2"):
        WassersteinRegressor().fit(np.eye(4), np.array([1, 2, cell, 4], object))


@pytest.mark.parametrize("setting", [{"radius": "large"}, {"radius": -1}, {"loss": "cubic"}, {"contamination": 0.5}])
@pytest.mark.parametrize("estimator", [WassersteinRegressor, WassersteinClassifier])
def test_a_bad_setting_is_named(estimator, setting, homes):
    with pytest.raises(ValueError, match=next(iter(setting))):
        estimator(**setting).fit(homes[0], homes[1] > 250)


@pytest.mark.parametrize("kind", [WassersteinRegressor, WassersteinClassifier])
@pytest.mark.parametrize("masked", ["X", "y", "sample_weight"])
def test_a_masked_cell_is_missing(kind, masked):
    given = {"X": np.arange(40.0).reshape(20, 2), "y": np.arange(20) % 2, "sample_weight": np.ones(20)}
    given[masked] = np.ma.array(given[masked])
    given[masked][3] = np.ma.masked
    with pytest.raises(ValueError, match=r"(?i)nan"):
        kind().fit(**given)


def test_reordered_columns_are_refused_and_reordered_weights_go_by_label(homes):
    X, price = homes
    weights = pd.Series(np.arange(200) % 3, X.index)
    model = WassersteinRegressor().fit(X, price, weights)
    np.testing.assert_allclose(WassersteinRegressor().fit(X, price, weights[::-1]).coef_, model.coef_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["age", "area"]])
