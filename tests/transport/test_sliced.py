import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from wdro.distribution import Samples
from wdro.transport import max_sliced, wasserstein


@pytest.mark.parametrize("rank", [1, 2])
def test_an_exact_shift_along_one_of_100_axes(rank):
    x = np.random.default_rng(0).normal(size=(150, 100))
    result = max_sliced(x, x + 3 * np.eye(100)[41], rank)
    assert (result.value, result.upper) == pytest.approx((3, 3), rel=1e-7)


@pytest.mark.parametrize("rows", [1000, 10_000])
def test_a_shift_hidden_between_independent_samples(rows):
    rng = np.random.default_rng(1)
    direction = np.linalg.qr(rng.normal(size=(100, 1)))[0][:, 0]
    result = max_sliced(rng.normal(size=(rows, 100)), rng.normal(size=(rows, 100)) + 3 * direction)
    assert result.value == pytest.approx(3, abs=0.15)
    assert abs(result.subspace[0] @ direction) > 0.97


@pytest.mark.parametrize("change", [lambda z: 2 * z, np.sign], ids=["spread", "shape"])
def test_differences_that_leave_the_mean_alone(change):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 3000, 20))
    y[:, 0] = change(y[:, 0])
    rotation = np.linalg.qr(rng.normal(size=(20, 20)))[0]
    assert max_sliced(x @ rotation, y @ rotation).value >= 0.999 * wasserstein_distance(x[:, 0], y[:, 0])


@pytest.mark.parametrize("seed", range(8))
def test_the_bounds_hold_a_search_over_all_angles(seed):
    rng = np.random.default_rng(seed)
    a, b = (Samples(rng.standard_t(3, (n, 2)), rng.random(n)) for n in (30, 41))
    order, angles = (1, 1.5, 2, 3)[seed % 4], np.linspace(0, np.pi, 360)
    best = max(
        wasserstein(Samples(a.values @ u, a.weights), Samples(b.values @ u, b.weights), order).value
        for u in np.column_stack([np.cos(angles), np.sin(angles)])
    )
    result = max_sliced(a, b, order=order)
    assert 0.995 * best <= result.value <= 1.005 * best
    assert best <= result.upper


@pytest.mark.parametrize("seed", range(6))
def test_rank_orders_the_distances(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(40, 4)), rng.exponential(size=(33, 4)) - 1
    results, full = [max_sliced(x, y, rank) for rank in (1, 2, 3, 4)], wasserstein(x, y).value
    for rank, result in enumerate(results, 1):
        basis = result.subspace
        assert basis @ basis.T == pytest.approx(np.eye(rank))
        assert result.value == pytest.approx(wasserstein(x @ basis.T, y @ basis.T).value, rel=1e-9)
        assert results[0].value <= result.value <= result.upper <= full * (1 + 1e-9)
    assert results[-1].value == pytest.approx(full)


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e15)])
def test_units_and_offsets(unit, offset):
    x = np.random.default_rng(3).integers(0, 50, (30, 3))
    assert max_sliced(x * unit + offset, (x + np.array([0, 3, 4])) * unit + offset).value / unit == pytest.approx(5)


@pytest.mark.parametrize("rank", [1, 2])
def test_degenerate_samples(rank):
    x = np.random.default_rng(4).normal(size=(5, 9))
    assert max_sliced(x, x, rank).upper == 0
    assert max_sliced(np.zeros((1, 9)), np.ones((4, 9)), rank).value == pytest.approx(3)


def test_one_far_row_among_many_is_found():
    x, y = np.random.default_rng(5).normal(size=(2, 10_000, 5))
    y[17], y[18] = 1e9, -1e9
    assert max_sliced(x, y).value == pytest.approx(2e5 * np.sqrt(5), rel=1e-4)


@pytest.mark.parametrize(("rank", "error"), [(0, ValueError), (3, ValueError), (1.5, TypeError)])
def test_bad_rank(rank, error):
    with pytest.raises(error, match="rank must be"):
        max_sliced([[0, 1]], [[1, 1]], rank)
