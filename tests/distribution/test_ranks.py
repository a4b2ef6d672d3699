import numpy as np
import pytest

from wdro.distribution.ranks import histogram, quantile

RNG = np.random.default_rng(0)
LISTS = RNG.integers(0, 30, (4, 40)).astype(float)
WEIGHTS = pytest.mark.parametrize("weights", [np.ones(40, int), np.full(40, 3), RNG.integers(1, 4, 40)])


@WEIGHTS
@pytest.mark.parametrize("levels", [0.5, [0.1, 0.25, 0.5]])
def test_quantiles_are_those_of_repeated_values(weights, levels):
    expected = np.quantile(LISTS.repeat(weights, axis=1), levels, axis=1, method="averaged_inverted_cdf").T
    np.testing.assert_array_equal(quantile(LISTS, weights / 7, levels), expected)
    np.testing.assert_array_equal(quantile(LISTS[0], weights / 7, levels), expected[0])


@WEIGHTS
def test_weights_follow_their_values(weights):
    repeated = np.sort(LISTS.repeat(weights, axis=1))
    np.testing.assert_array_equal(histogram(LISTS[0], weights), np.unique(repeated[0], return_counts=True))
