import numpy as np
import pandas as pd
import pytest

from wdro import w2project
from wdro.estimators import W2Filter, WassersteinRegressor

pytestmark = pytest.mark.filterwarnings("error")


def sales(dates, peak):
    return pd.DataFrame({"rolls": np.random.default_rng(0).poisson(np.where(peak, 500, 110))}, dates)


PATTERNS = {
    "sundays": ("D", 700, lambda dates: dates.day_of_week == 6),
    "weekends": ("D", 700, lambda dates: dates.day_of_week > 4),
    "month ends": ("D", 700, lambda dates: dates.is_month_end),
    "last working days": ("B", 700, lambda dates: dates.is_month_end),
    "advent": ("D", 760, lambda dates: (dates.month == 12) & (dates.day > 8) & (dates.day < 25)),
    "christmas eve": ("D", 1100, lambda dates: (dates.month == 12) & (dates.day == 24)),
    "decembers": ("MS", 72, lambda dates: dates.month == 12),
    "noon": ("h", 700, lambda dates: dates.hour == 12),
}


@pytest.mark.parametrize("contamination", [0.05, 0.2])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_group_that_the_calendar_explains_stays(pattern, contamination):
    step, count, is_peak = PATTERNS[pattern]
    dates = pd.date_range("2022-01-03", periods=count, freq=step)
    assert w2project(sales(dates, is_peak(dates)), contamination).kept.all()


DAYS = pd.date_range("2022-01-03", periods=700)
SUNDAYS = DAYS.day_of_week == 6


@pytest.mark.parametrize(
    "wrong", [np.random.default_rng(1).permutation(SUNDAYS), np.arange(700) < 70], ids=["scattered", "one long run"]
)
def test_the_same_values_go_where_they_do_not_recur(wrong):
    np.testing.assert_array_equal(w2project(sales(DAYS, wrong), 0.2).kept, ~wrong)


@pytest.mark.parametrize(
    "index", [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period()], ids=["dates", "zone", "periods"]
)
def test_errors_go_from_sundays_and_from_other_days_in_any_order(index):
    wrong, order = np.arange(700) % 11 == 0, np.random.default_rng(2).permutation(700)
    rolls = sales(index, SUNDAYS).mul(np.where(wrong, 10, 1), axis=0)
    np.testing.assert_array_equal(w2project(rolls.iloc[order], 0.2).kept, ~wrong[order])


def test_a_missing_date_is_no_place_in_the_calendar():
    kept = w2project(sales(DAYS.where(np.arange(700) > 6), SUNDAYS), 0.2).kept
    assert np.flatnonzero(~kept).tolist() == [6]


def test_the_estimators_read_the_calendar_in_new_rows_too():
    rolls = sales(DAYS, SUNDAYS)
    weather = pd.DataFrame({"rain": np.random.default_rng(3).random(700)}, DAYS)
    assert WassersteinRegressor().fit(weather, rolls["rolls"]).inlier_mask_.all()
    detector = W2Filter().fit(rolls)
    assert (detector.predict(rolls) == 1).all()
    new = pd.DataFrame({"rolls": [500, 500, 5000]}, pd.to_datetime(["2025-01-05", "2025-01-06", "2025-01-12"]))
    assert detector.predict(new).tolist() == [1, -1, -1]
