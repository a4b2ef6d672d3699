import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import wdro
from wdro.studies.splits import split

DAYS = pd.date_range("2024-01-01", periods=40)
NEWSVENDOR = functools.partial(wdro.models.newsvendor, holding=1, backorder=8)


def test_rolling_splits_follow_the_dates():
    demand = pd.DataFrame({"units": np.arange(40.0)}, DAYS)

    def costs(rows):
        design = {"splits": "rolling", "folds": 3, "sample_size": 5}
        choice = wdro.studies.select_radius(NEWSVENDOR(rows), [0], **design)
        return [
            wdro.studies.compare(NEWSVENDOR, rows, methods="sample-average", **design).cost[0],
            choice.table.cost[0],
        ]

    for rows in (demand, demand[::-1], demand.sample(frac=1, random_state=0).to_period("D")):
        assert costs(rows) == pytest.approx([8 * 5.5] * 2)  # The last demand seen is 1 to 10 short of the next ten.


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.to_period(),
        pd.Index(DAYS.date),
        pd.MultiIndex.from_arrays([list("ab") * 20, DAYS]),
        pd.date_range("2024-10-27", periods=40, freq="7min", tz="UTC").tz_convert("Europe/Berlin"),
    ],
)
@pytest.mark.parametrize("splits", ["rolling", TimeSeriesSplit(3, gap=1)])
def test_every_training_row_is_earlier_than_every_held_out_row(times, splits):
    steps = np.random.default_rng(0).integers(0, 40, 150)
    parts = split(wdro.Samples(pd.Series(1.0, times[steps])), splits, 3, 0)
    assert len(parts) == 3
    for train, test in parts:
        assert steps[train].max() < steps[test].min()
        assert len(train) == (steps <= steps[train].max()).sum()


def test_a_missing_date_is_named():
    with pytest.raises(ValueError, match="row 3 has none"):
        split(wdro.Samples(pd.Series(1.0, DAYS.insert(3, pd.NaT))), "rolling", 3, 0)
