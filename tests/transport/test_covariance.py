import cvxpy as cp
import numpy as np
import pytest

from wdro.distribution import Samples
from wdro.transport import distance_to_bounded_covariance


@pytest.mark.parametrize("seed", range(6))
def test_matches_the_best_way_to_move_the_rows(seed):
    rng = np.random.default_rng(seed)
    samples, scale = Samples(rng.normal(size=(8, 3)) @ rng.normal(size=(3, 3)), rng.random(8)), rng.uniform(0.2, 1)
    moved, roots = cp.Variable((8, 3)), np.diag(np.sqrt(samples.probabilities))
    bounded = cp.sigma_max(roots @ (np.eye(8) - samples.probabilities) @ moved) <= scale
    nearest = cp.Problem(cp.Minimize(cp.norm(roots @ (moved - samples.values), "fro")), [bounded]).solve("CLARABEL")
    result = distance_to_bounded_covariance(samples, scale)
    variances = np.linalg.eigvalsh(samples.covariance)
    assert result.value == pytest.approx(nearest, abs=1e-6)
    assert result.lower**2 == pytest.approx(np.maximum(variances - 2 * scale**2, 0).sum() / 2)
    assert result.upper**2 == pytest.approx(np.maximum(variances - scale**2, 0).sum())
    assert result.lower <= nearest <= result.upper


def test_both_constants_are_sharp():
    touching, far = distance_to_bounded_covariance([-2, 2]), distance_to_bounded_covariance([-1e200, 1e200])
    assert touching.lower == pytest.approx(touching.value)
    assert far.upper == pytest.approx(far.value)


def test_a_large_offset_and_a_member_of_the_class():
    assert distance_to_bounded_covariance(1e15 + np.array([0, 0, 7, 7]), 1).value == pytest.approx(2.5)
    assert distance_to_bounded_covariance([-1, 1], 2).upper == 0
