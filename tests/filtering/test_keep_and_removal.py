import functools
import json

import numpy as np
import pandas as pd
import pytest

import wdro
from wdro import w2project
from wdro.estimators import W2Filter, WassersteinClassifier, WassersteinRegressor

pytestmark = pytest.mark.filterwarnings("error")

BULK, TYPOS = np.arange(400) < 40, np.arange(400) >= 380


@pytest.fixture
def demand():
    rows = pd.DataFrame(np.random.default_rng(0).gamma(25, 1, (400, 2)), columns=["bread", "milk"])
    rows.loc[BULK | TYPOS, "bread"] *= 20
    return rows


@pytest.mark.parametrize("keep", [BULK, BULK.tolist(), BULK.astype(int), pd.Series(BULK)[::-1]])
def test_vouched_rows_stay_and_their_like_still_go(demand, keep):
    np.testing.assert_array_equal(w2project(demand, 0.2, keep=keep).kept, ~TYPOS)


def test_vouched_rows_leave_the_contamination_to_the_errors(demand):
    np.testing.assert_array_equal(w2project(demand, 0.05, keep=BULK).kept, ~TYPOS)


def test_with_a_stated_scale_no_row_goes_in_their_place(demand):
    with pytest.warns(wdro.ContaminationWarning, match="and keep allow"):
        kept = w2project(demand, 0.2, scale=6, keep=BULK).kept
    np.testing.assert_array_equal(kept, ~TYPOS)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ([3, 4], "for each of 400 rows"),
        (np.arange(400), "not row numbers"),
        (np.where(BULK, np.nan, 0), "missing values"),
        (pd.Series(BULK, range(1, 401)), "missing: 0; extra: 400"),
    ],
)
def test_a_bad_mask_is_named(demand, keep, message):
    with pytest.raises(ValueError, match=f"keep must .*{message}"):
        w2project(demand, 0.2, keep=keep)


def test_the_estimators_take_it(demand):
    for model, y in ((WassersteinRegressor(), demand["milk"]), (WassersteinClassifier(), demand["milk"] > 25)):
        np.testing.assert_array_equal(model.fit(demand[["bread"]] ** 2, y, keep=BULK).inlier_mask_, ~TYPOS)
    np.testing.assert_array_equal(W2Filter().fit_predict(demand, keep=BULK) < 0, TYPOS)


def test_dask_takes_it_and_reports_the_same_shares(demand):
    da = pytest.importorskip("dask.array")
    rows = da.from_array(demand.to_numpy(), chunks=(150, 2))
    lazy, eager = (w2project(each, 0.2, keep=BULK) for each in (rows, demand.to_numpy()))
    np.testing.assert_array_equal(lazy.kept.compute(), ~TYPOS)
    assert lazy.removal.totals == pytest.approx(eager.removal.totals)
    np.testing.assert_array_equal(W2Filter().fit(rows, keep=BULK).predict(rows).compute() < 0, TYPOS)


def test_choosing_a_radius_keeps_them_in_every_split(demand):
    model = functools.partial(wdro.models.newsvendor, holding=1, backorder=9)
    choice = wdro.studies.select_radius(model(w2project(demand, 0.2, keep=BULK)), [0, 1], folds=2)
    assert choice.table["removed"].tolist() == pytest.approx([0.05, 0.05])


def test_the_shares_are_those_of_the_weighted_totals(demand):
    weights = np.random.default_rng(1).integers(1, 4, 400)
    data = w2project(demand, 0.2, sample_weight=weights)
    weighted, gone = demand.mul(weights, axis=0), BULK | TYPOS
    assert (data.removal.count, data.removal.rows) == (60, 400)
    assert data.removal.share == pytest.approx(weights[gone].sum() / weights.sum())
    assert data.removal.totals == pytest.approx((weighted[gone].sum() / weighted.sum()).to_dict())
    assert w2project(demand[~gone], 0.2).removal is None


def test_the_estimators_report_targets_and_classes_by_name(demand):
    gone, size = BULK | TYPOS, np.where(demand["milk"] > 25, "large", "small")
    regressor = WassersteinRegressor().fit(demand[["milk"]], demand["bread"])
    assert regressor.removal_.totals == pytest.approx({"bread": demand["bread"][gone].sum() / demand["bread"].sum()})
    classifier = WassersteinClassifier().fit(demand[["bread"]] ** 2, size)
    assert classifier.removal_.classes == pytest.approx({name: gone[size == name].mean() for name in set(size)})
    assert "each class removed: '" in str(classifier.certificate_)


def test_whatever_prints_a_result_says_what_was_removed(demand):
    data = w2project(demand, 0.2)
    result = wdro.models.newsvendor(data, holding=1, backorder=9).solve()
    words = f"bread {demand['bread'][BULK | TYPOS].sum() / demand['bread'].sum():.0%}"
    for item in (data, result, result.certificate()):
        assert "Removed 60 of 400 rows (15%)" in repr(item)
        assert words in repr(item)
        assert words in item._repr_html_()
    assert words in repr(wdro.robust_mean(demand, 0.2))
    assert json.loads(json.dumps(result.certificate().to_dict()))["removal"]["count"] == 60
