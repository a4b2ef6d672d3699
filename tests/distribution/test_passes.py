import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from wdro import Samples, w2project
from wdro.distribution import passes

ROWS = np.random.default_rng(0).normal(size=(9000, 6))
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(ROWS))


@pytest.fixture(autouse=True)
def small_blocks_and_two_threads(monkeypatch):
    monkeypatch.setattr(passes, "BLOCK_CELLS", 1)
    with threadpool_limits(2):
        yield


def test_passes_in_threads_agree_with_numpy():
    samples = Samples(ROWS, WEIGHTS)
    np.testing.assert_array_equal(samples.values, ROWS)
    np.testing.assert_array_equal(samples.map_rows(lambda block: block.argmax(axis=1)), ROWS.argmax(axis=1))
    np.testing.assert_array_equal(samples.take(WEIGHTS > 1).values, ROWS[WEIGHTS > 1])
    np.testing.assert_allclose(samples.mean, np.average(ROWS, 0, WEIGHTS), atol=1e-15)
    np.testing.assert_allclose(samples.covariance, np.cov(ROWS.T, fweights=WEIGHTS, ddof=0), atol=1e-14)
    assert samples.take(WEIGHTS > 9).values.shape == (0, 6)


def test_no_digit_depends_on_the_number_of_threads():
    shared = w2project(ROWS, 0.1, targets=1)
    covariance = shared.distribution.covariance
    with threadpool_limits(1):
        alone = w2project(ROWS, 0.1, targets=1)
        np.testing.assert_array_equal(alone.scores, shared.scores)
        np.testing.assert_array_equal(alone.distribution.covariance, covariance)


def test_a_pass_keeps_the_callers_errstate():
    with warnings.catch_warnings(action="error"), np.errstate(over="ignore"):
        assert np.isinf(Samples(ROWS).map_rows(lambda block: np.exp(block + 1000))).all()


def test_blas_gets_its_threads_back_after_nested_concurrent_and_failed_passes():
    before, samples = threadpool_info(), Samples(ROWS)

    def nested(_):
        return samples.map_rows(lambda block: block - samples.average(np.abs))

    with ThreadPoolExecutor(3) as pool:
        for centred in pool.map(nested, range(3)):
            np.testing.assert_allclose(centred, ROWS - np.abs(ROWS).mean(axis=0), atol=1e-14)
    with pytest.raises(ZeroDivisionError):
        samples.map_rows(lambda block: block / (1 / (len(block) - len(ROWS) % 256)))
    assert threadpool_info() == before


def test_a_bad_cell_in_a_late_block_is_named():
    rows = ROWS.copy()
    rows[8765, 4] = np.inf
    with pytest.raises(ValueError, match="row 8765, column 4 is infinite"):
        Samples(rows)


@pytest.mark.parametrize("order", "CF")
def test_joined_tables_act_as_one_without_a_copy(order):
    left, right, whole = (
        Samples(np.array(ROWS[:, :5], order=order), copy=False),
        Samples(ROWS[:, 5]),
        Samples(ROWS, WEIGHTS),
    )
    tracemalloc.start()
    joined = left.joined(right).reweighted(whole.weights)
    covariance, peak = joined.covariance, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ROWS.nbytes
    np.testing.assert_allclose(covariance, whole.covariance, atol=1e-14)
    np.testing.assert_array_equal(joined.take(WEIGHTS > 1).values, ROWS[WEIGHTS > 1])
    np.testing.assert_array_equal(joined.with_values(ROWS[:, :2]).weights, WEIGHTS)
    np.testing.assert_array_equal(joined.values, ROWS)
