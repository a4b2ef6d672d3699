import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import wdro
from wdro import studies

NEWSVENDOR = functools.partial(wdro.models.newsvendor, holding=1, backorder=6)
DEMAND = np.random.default_rng(0).uniform(20, 80, (60, 2))


def test_the_sample_average_is_scored_as_by_hand():
    table = studies.trials(NEWSVENDOR, DEMAND, methods="sample-average", splits=KFold(3))
    losses = []
    for train, test in KFold(3).split(DEMAND):
        order = np.quantile(DEMAND[train], 6 / 7, axis=0, method="inverted_cdf")
        losses.append(np.maximum(order - DEMAND[test], 6 * (DEMAND[test] - order)).sum(axis=1))
    np.testing.assert_allclose(table["cost"], np.mean(losses, axis=1), rtol=1e-6)
    assert table["promise_held"].tolist() == (table["cost"] <= table["promised"]).tolist()
    (summary,) = studies.summarise(table).to_dict("records")
    error = max(np.sqrt(np.var(losses, axis=1, ddof=1).mean() / 60), table["cost"].sem())
    assert summary["cost_high"] - summary["cost"] == pytest.approx(1.96 * error, rel=1e-4)


def test_more_seeds_on_the_same_rows_do_not_narrow_the_interval():
    one, many = (studies.compare(NEWSVENDOR, DEMAND, methods="sample-average", seed=s) for s in (0, range(6)))
    assert (many["cost_high"] - many["cost_low"])[0] > 0.75 * (one["cost_high"] - one["cost_low"])[0]


def test_only_the_robust_methods_stand_up_to_corruption():
    design = {"methods": list(studies.METHODS), "contamination": 0.2, "injected": [0, 0.2], "radius": 0.5}
    table = studies.compare(NEWSVENDOR, DEMAND, **design, splits="holdout", folds=3)
    assert not table["failed"].any()
    cost = table.pivot_table("cost", "method", "injected")
    growth = cost[0.2] / cost[0.0]
    assert growth[["sample-average", "wdro"]].min() > 3
    assert growth[["filter", "filter+wdro", "outlier-robust"]].max() < 1.3


@pytest.mark.parametrize("splits", ["kfold", "rolling"])
def test_a_method_sees_its_training_rows_only(splits):
    seen = []

    def spy(data, radius=None):
        seen.append(data.source.dense()[:, 0])
        return NEWSVENDOR(data, radius)

    table = studies.trials(spy, np.arange(40.0), methods="filter", splits=splits, folds=3, sample_size=8)
    assert [len(rows) for rows in seen] == table["sample_size"].tolist() == [8, 8, 8]
    if splits == "rolling":
        np.testing.assert_array_equal(seen, [range(2, 10), range(12, 20), range(22, 30)])


def test_a_dirty_table_can_be_scored_on_its_kept_rows():
    dirty, _ = studies.corrupt(DEMAND, 0.1, random_state=0)
    kept, every = (studies.compare(NEWSVENDOR, dirty, methods="filter", score_kept=flag) for flag in (True, False))
    assert kept["cost_all_rows"][0] == pytest.approx(every["cost"][0])
    assert kept["cost"][0] < every["cost"][0] / 3


def test_cvar_is_that_of_the_held_out_rows():
    returns = np.random.default_rng(0).normal(size=(40, 1))
    model = functools.partial(wdro.models.portfolio, tail=0.25)
    table = studies.trials(model, returns, methods="sample-average", splits=KFold(2))
    losses = -returns.reshape(2, 20)
    np.testing.assert_allclose(table["cost"], losses.mean(axis=1) + np.sort(losses)[:, -5:].mean(axis=1), rtol=1e-6)


def test_a_failed_trial_is_recorded_and_loses_no_other():
    def fragile(data, radius=None):
        if radius == 2:
            raise RuntimeError("not at 2")
        return NEWSVENDOR(data, radius)

    table = studies.compare(fragile, DEMAND, methods="wdro", radius=[1, 2, 3], folds=2)
    assert table["failed"].tolist() == [0, 2, 0]
    assert table["error"].tolist() == ["", "RuntimeError: not at 2", ""]
    assert table["cost"].isna().tolist() == [False, True, False]


def test_the_rows_are_left_as_they_were():
    rows = pd.DataFrame(DEMAND.copy())
    studies.compare(NEWSVENDOR, rows, methods="filter", injected=0.2, shift=1, folds=2)
    np.testing.assert_array_equal(rows, DEMAND)


@pytest.mark.parametrize(
    "bad",
    [{"methods": "magic"}, {"contamination": 0.6}, {"injected": -1}, {"radius": -1}, {"sample_size": 999},
     {"splits": "odd"}, {"folds": 1}, {"corruption": "rust"}],
)  # fmt: skip
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        studies.compare(NEWSVENDOR, DEMAND, **bad)


@pytest.mark.parametrize("model", [wdro.models.portfolio, wdro.models.regression])
def test_a_path_through_the_radii_scores_as_separate_solves_do(model, monkeypatch):
    rows, paths, path = np.random.default_rng(0).normal(0.01, 0.05, (90, 3)), [], wdro.Problem.path
    monkeypatch.setattr(wdro.Problem, "path", lambda problem, radii: paths.append(radii) or path(problem, radii))
    design = {"methods": "filter+wdro", "radius": [0.01, None, 0, 0.001], "folds": 2}
    separate = studies.trials(lambda *arguments: model(*arguments), rows, **design)
    assert not paths
    pd.testing.assert_frame_equal(studies.trials(model, rows, **design), separate, rtol=1e-4)
    assert paths == [[0.01, 0, 0.001]] * 2
