"""The bound on W_{1,k} against exact transport distances, for any choice of kept rows."""

import math

import numpy as np
import pytest

import wdro
from wdro import transport


def filtered(rows, kept, contamination, perturbation, covariance, weights=None):
    return wdro.Filtered(
        wdro.Samples(rows, weights), kept, np.zeros(len(rows)), contamination, perturbation, covariance
    )


def corrupted_sample(rng, dim, far):
    """A weighted heavy-tailed sample, and what a careless filter keeps of it after corruption."""
    clean = wdro.Samples(rng.standard_t(2, (40, dim)) @ rng.normal(size=(dim, dim)), rng.integers(1, 4, 40))
    bad = np.argsort(-clean.values[:, 0])[: rng.integers(1, 8)]
    moves = rng.choice([0, 0.5]) * rng.exponential(size=(40, 1)) * -np.eye(dim)[0]
    rows = clean.values + moves
    rows[bad] = -far * np.sqrt(clean.covariance.diagonal()) * rng.uniform(0.5, 2, (len(bad), dim))
    kept = rng.random(40) > rng.choice([0, 0.15])
    kept[bad] = rng.random(len(bad)) < rng.choice([0, 0.5, 1])
    good = np.delete(np.arange(40), bad)
    shares = clean.probabilities[bad].sum(), clean.probabilities[good] @ np.linalg.norm(moves[good], axis=1)
    return clean, bad, filtered(rows, kept, *shares, clean.covariance, clean.weights)


@pytest.mark.parametrize("seed", range(60))
def test_the_bound_holds_on_every_subspace(seed):
    rng = np.random.default_rng(seed)
    dim = 1 + seed % 3
    clean, _, data = corrupted_sample(rng, dim, far=rng.choice([1, 5, 100]))
    assert transport.wasserstein(data.distribution, clean).value <= data.error_bound(dim)
    for rank in range(1, dim):
        assert transport.max_sliced(data.distribution, clean, rank).value <= data.error_bound(rank)


@pytest.mark.parametrize("attack", ["planted", "erased", "moved"])
def test_each_term_is_attained(attack):
    spike, flat, everything = np.append(np.zeros(90), np.full(10, 7.0)), np.zeros(100), np.ones(100, bool)
    clean, rows, shares = {
        "planted": (flat, spike, (0.1, 0.0)),
        "erased": (spike, flat, (0.1, 0.0)),
        "moved": (flat, spike, (0.0, 0.7)),
    }[attack]
    data = filtered(rows, everything, *shares, np.array([[max(clean.var(), 1e-30)]]))
    assert data.error_bound(1) == pytest.approx(transport.wasserstein(rows, clean).value, rel=1e-12)


def test_the_bound_is_attained_at_a_higher_rank_as_the_contamination_shrinks():
    clean = np.zeros((3000, 3))
    clean[:6] = np.vstack([np.eye(3), -np.eye(3)])
    data = filtered(0 * clean, np.ones(3000, bool), 0.002, 0.0, wdro.Samples(clean).covariance)
    assert data.error_bound(3) == pytest.approx(transport.wasserstein(0 * clean[:1], clean).value, rel=2e-3)


@pytest.mark.parametrize("seed", range(100))
def test_no_more_rows_are_called_foreign_than_are_bad_and_removed(seed):
    rng = np.random.default_rng(seed)
    _, bad, data = corrupted_sample(rng, 1 + seed % 4, far=rng.choice([3, 20, 1e4]))
    assert data.foreign_share <= data.source.probabilities[bad] @ ~data.kept[bad] + 1e-12


@pytest.mark.parametrize("perturbation", [0.0, 5.0])
def test_a_removed_tail_that_the_scale_or_the_perturbation_explains_is_not_foreign(perturbation):
    rows = np.append(np.zeros(95), np.full(5, 100.0))
    variance = 1e-6 if perturbation else rows.var()
    assert filtered(rows, rows == 0, 0.1, perturbation, np.array([[variance]])).foreign_share < 1e-12


@pytest.mark.parametrize("far", [1e3, 1e300])
def test_foreign_rows_use_up_the_contamination(far):
    rows = np.random.default_rng(0).normal(size=(500, 4))
    rows[:50] = far
    data = filtered(rows, np.arange(500) >= 50, 0.1, 0.0, np.eye(4))
    assert data.foreign_share == pytest.approx(0.1, abs=1e-5)
    assert data.error_bound(1) == pytest.approx(math.sqrt(0.1 / 0.9), abs=2e-3)


def test_an_estimated_scale_proves_no_row_foreign():
    rows = np.append(np.linspace(-1, 1, 90), np.full(10, 1e6))
    assert filtered(rows, rows < 2, 0.1, 0.0, None).hidden_share == 0.1
