import numpy as np
import pytest

from wdro.filtering import PRINTED, ContaminationWarning, w2project


def shifted(size, n=1000, d=5, seed=0):
    rows = np.random.default_rng(seed).normal(size=(n, d))
    rows[: n // 10] += size
    return rows


def excess(rows, sigma):
    return np.maximum(np.linalg.eigvalsh(np.cov(rows.T, bias=True)) - sigma**2, 0).sum()


@pytest.mark.parametrize("size", [3, 30, 1e9, 1e300])
@pytest.mark.parametrize("options", [{}, {"directions": 1}, {"randomized": True, "random_state": 0}])
def test_the_kept_rows_meet_the_stopping_rule(size, options):
    data = w2project(shifted(size), 0.1, scale=1, **options)
    assert excess(data.samples, 1 + np.sqrt(5 / 1000)) <= 0.1
    assert data.kept[100:].mean() > 0.93
    assert np.linalg.norm(data.samples.mean(axis=0)) < 0.2


def test_rows_within_the_bound_are_all_kept():
    assert w2project(shifted(0), 0.2, scale=1).kept.all()
    assert w2project(shifted(1e6), 0, scale=1).kept.all()


def test_a_scale_may_be_given_per_column_or_as_a_covariance():
    rows, mixing = shifted(4), np.random.default_rng(1).normal(size=(5, 5))
    units, kept = np.array([1e-6, 1, 1e9, 2, 3]), w2project(rows, 0.1, scale=1).kept
    assert (w2project(rows * units + 7, 0.1, scale=units).kept == kept).all()
    assert (w2project(rows @ mixing, 0.1, scale=mixing.T @ mixing).kept == kept).all()


def test_weights_equal_repeated_rows():
    rows, weights = shifted(4), np.random.default_rng(2).integers(0, 4, 1000)
    kept = w2project(rows, 0.15, scale=1, sample_weight=weights).kept
    assert (np.repeat(kept, weights) == w2project(np.repeat(rows, weights, axis=0), 0.15, scale=1).kept).all()


def test_the_perturbation_widens_the_rule_by_its_order():
    rows = shifted(3)  # an excess of about 4, between ρ² = 1 and ρ²/ε = 10
    assert w2project(rows, 0.1, 1.0, scale=1).kept.all()
    assert excess(w2project(rows, 0.1, 1.0, scale=1, order=2, sigma=1).samples, 1) <= 0.1 + 1


def test_the_printed_constants_remove_only_what_is_very_far():
    assert w2project(shifted(1e4), 0.1, scale=1, **PRINTED).kept.all()
    first, second = (w2project(shifted(1e7), 0.1, scale=1, random_state=3, **PRINTED).kept for _ in range(2))
    assert not first[:100].any()
    assert (first == second).all()


@pytest.mark.parametrize("contamination", [0.05, 0.49])
def test_a_scale_that_cannot_be_met_is_reported_and_leaves_a_finite_bound(contamination):
    with pytest.warns(ContaminationWarning, match="raise scale or contamination"):
        data = w2project(shifted(0), contamination, scale=0.01)
    assert data.removed_share + contamination < 1
    assert np.isfinite(data.error_bound())
