import math

import numpy as np
import pandas as pd
import pytest

import wdro
from wdro.certificates import Counted


@pytest.mark.parametrize("scale", [None, 1.0])
@pytest.mark.parametrize("distance", [2, 4, 30, 1e12])
def test_the_error_is_bounded_and_free_of_the_dimension(scale, distance):
    rows = np.random.default_rng(0).normal(size=(2000, 30)) + 0.1 / math.sqrt(30)
    rows[:200] = distance / math.sqrt(30)
    estimate = wdro.robust_mean(rows, 0.1, 0.1, scale=scale)
    assert np.linalg.norm(estimate.value) <= min(estimate.error, 0.7)
    assert estimate.error < 2


def test_the_bound_is_attained_when_the_tail_is_erased():
    clean = np.append(np.zeros(90), np.full(10, 7.0))
    estimate = wdro.robust_mean(Counted(0 * clean, np.full(100, 1e16)), 0.1, scale=clean.std())
    assert estimate.error == pytest.approx(clean.mean() - estimate.value[0])


def test_a_data_frame_gives_a_series_and_clean_rows_their_mean():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    pd.testing.assert_series_equal(wdro.robust_mean(table, 0.0).value, table.mean())


def test_lighter_tails_tighten_the_bound():
    rows = np.random.default_rng(0).normal(size=5000)
    plain, sharp = (wdro.robust_mean(rows, 0.02, scale=1, tails=tails).error for tails in (None, "sub-gaussian"))
    assert abs(rows.mean()) < sharp < 0.6 * plain


@pytest.mark.parametrize("count", [1, 30])
def test_rows_that_do_not_vary_have_no_bound(count):
    assert wdro.robust_mean([[0.1, 2.0]] * count, 0.0).error == math.inf
