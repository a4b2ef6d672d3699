"""Dask collections whose rows come in another order, and in other partitions, on every computation."""

import itertools

import cvxpy as cp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import wdro
from wdro.distribution import survey
from wdro.estimators import W2Filter, WassersteinClassifier, WassersteinRegressor

N, BAD, FEATURES = 3000, 150, ["a", "b"]
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": rng.normal(size=N), "b": rng.normal(size=N), "weight": rng.integers(0, 4, N)})
TABLE["y"] = 3 * TABLE["a"] + 0.3 * rng.normal(size=N)
TABLE["kind"], TABLE["vouched"] = np.where(TABLE["y"] > 0, "high", "low"), TABLE.index < 20
TABLE.loc[: BAD - 1, "a"] = 500 + rng.normal(size=BAD)


@pytest.fixture(autouse=True)
def small_driver(monkeypatch):
    monkeypatch.setattr(survey, "SUBSAMPLE", 800)
    with dask.config.set(scheduler="synchronous"):
        yield


class Shuffled:
    """`frame` deals the rows anew on each computation, and `passes` counts those."""

    def __init__(self, across=True):
        self.passes, self._across, seeds = 0, across, itertools.count()
        dealt = dask.delayed(lambda: self._deal(next(seeds)))()
        self.frame = dd.from_delayed([dealt[i] for i in range(3)], meta=TABLE[:0])

    def _deal(self, seed):
        self.passes, rng = self.passes + 1, np.random.default_rng(seed)
        if self._across:  # On every third pass, a partition is empty.
            parts = np.split(rng.permutation(N), [400 * (seed % 3), rng.integers(1000, 2000)])
        else:
            parts = map(rng.permutation, np.split(np.arange(N), 3))
        return [TABLE.iloc[part] for part in parts]


def steady():
    return dd.from_pandas(TABLE, npartitions=3)


def in_order(rows):
    return rows[np.lexsort(rows.T)]


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("options", [{}, {"targets": 1}, {"scale": [1.5, 1.5, 4]}])
@pytest.mark.filterwarnings("ignore::wdro.ContaminationWarning")
def test_verdicts_stay_with_their_rows(across, options):
    expected, found = (
        wdro.w2project(
            frame[[*FEATURES, "y"]], 0.1, sample_weight=1 + frame["weight"], keep=frame["vouched"], **options
        )
        for frame in (steady(), Shuffled(across).frame)
    )
    np.testing.assert_array_equal(in_order(found.samples.compute()), in_order(expected.samples.compute()))
    np.testing.assert_allclose(found.distribution.mean, expected.distribution.mean)
    assert found.removal.count == expected.removal.count == BAD - 20
    assert found.error_bound() == pytest.approx(expected.error_bound())
    first, kept, scores = dask.compute(found.source.map_rows(lambda rows: rows[:, 0]), found.kept, found.scores)
    np.testing.assert_array_equal(kept, (first < 100) | np.isin(first, TABLE["a"][:20]))
    assert scores[first > 100].min() > scores[first < 100].max()


def test_an_explanation_is_that_of_a_removed_row():
    data = wdro.w2project(Shuffled(across=False).frame[FEATURES], 0.1)
    values = pd.concat(data.explain(row)["value"] for row in range(25))
    assert len(values)
    assert (values > 100).all()


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (WassersteinRegressor(), "y"),
        (WassersteinRegressor(loss="huber"), ["y", "b"]),
        (WassersteinClassifier(), "kind"),
    ],
)
def test_features_and_targets_stay_together(estimator, target):
    expected, found = (
        estimator.fit(frame[FEATURES], frame[target], frame["weight"]).coef_ for frame in (steady(), Shuffled().frame)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert target == "kind" or found.flat[0] == pytest.approx(3, abs=0.05)


def test_the_detector_flags_the_rows_that_it_removed():
    frame = Shuffled().frame[FEATURES]
    detector = W2Filter(0.1).fit(frame)
    flags, kept = dask.compute(detector.predict(frame), detector.inlier_mask_)
    np.testing.assert_array_equal(flags > 0, kept)
    assert kept.sum() == N - BAD


def test_a_problem_on_shuffled_rows():
    order = cp.Variable(2)
    expected, found = (
        wdro.Problem(
            wdro.losses.newsvendor(order, 1, 9), wdro.WassersteinBall(wdro.Samples(t[FEATURES], t["weight"]), 1)
        )
        for t in (TABLE, Shuffled().frame)
    )
    assert found.solve().value == pytest.approx(expected.solve().value, rel=1e-6)


@pytest.mark.parametrize("shuffle", [lambda t: t.shuffle("key"), lambda t: t.groupby("key").mean(split_out=3)])
def test_real_shuffles_under_threads(shuffle):
    table = dd.from_pandas(TABLE[[*FEATURES, "y"]].assign(key=np.random.default_rng(1).permutation(N)), npartitions=4)
    frame = shuffle(table[["key", "a"]].merge(table[["key", "b", "y"]], on="key"))
    with dask.config.set(scheduler="threads", num_workers=2):
        model = WassersteinRegressor().fit(frame[FEATURES], frame["y"])
        np.testing.assert_allclose(model.coef_, [3, 0], atol=0.05)
        assert model.removal_.count == BAD


def test_an_array_whose_blocks_are_permuted():
    rows = da.from_array(TABLE[[*FEATURES, "y"]].to_numpy(), (1000, 3))
    rows = rows.map_blocks(np.random.default_rng(0).permutation, meta=rows)
    np.testing.assert_allclose(WassersteinRegressor().fit(rows[:, :2], rows[:, 2]).coef_, [3, 0], atol=0.05)


@pytest.mark.parametrize("across", [False, True])
def test_what_can_only_be_matched_by_position_is_refused(across):
    frame = Shuffled(across).frame
    attempts = [
        lambda: WassersteinRegressor().fit(frame[FEATURES], TABLE["y"].to_numpy()),
        lambda: WassersteinRegressor().fit(steady()[FEATURES], frame["y"]),
        lambda: wdro.w2project(frame[FEATURES], 0.1, sample_weight=TABLE["weight"].to_numpy()),
        lambda: wdro.w2project(frame[FEATURES], 0.1, keep=TABLE["vouched"].to_numpy()),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="change their order between passes"):
            attempt()


def test_a_pandas_series_is_matched_by_label():
    expected = np.average(TABLE[FEATURES], 0, TABLE["weight"])
    np.testing.assert_allclose(wdro.Samples(Shuffled().frame[FEATURES], TABLE["weight"][::-1]).mean, expected)
    with pytest.raises(ValueError, match="missing: 7"):
        wdro.Samples(steady()[FEATURES], TABLE["weight"].drop(7))


def test_a_masked_cell_is_missing():
    holed = da.ma.masked_equal(da.arange(9, chunks=4), 6)
    with pytest.raises(ValueError, match="row 6, column 0 is NaN"):
        wdro.w2project(holed, 0.1)
    with pytest.raises(ValueError, match=r"weights\[6\] is nan"):
        wdro.w2project(da.arange(9), 0.1, sample_weight=holed)


def test_equal_rows_are_drawn_in_proportion():
    rows = np.r_[np.zeros(2 * N), np.tile(TABLE["b"], 2)]
    drawn = wdro.Samples(da.from_array(rows, N)).subsample
    assert 400 <= len(drawn) <= 800
    assert drawn.probabilities @ (drawn.values[:, 0] == 0) == pytest.approx(0.5, abs=0.03)


def test_shuffled_rows_take_few_passes():
    shuffled = Shuffled()
    wdro.w2project(shuffled.frame[FEATURES], 0.1).error_bound()
    assert shuffled.passes <= 7  # One counts, two survey, three score, and one totals what was removed.
