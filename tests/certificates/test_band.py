"""The band and the worst mean within it, against simulation and against a linear program."""

import numpy as np
import pytest
from scipy import optimize

from wdro.certificates.band import Band, ranks_for
from wdro.certificates.marginal import Marginal
from wdro.certificates.piecewise import Piecewise
from wdro.certificates.reweighting import largest_mean


@pytest.mark.parametrize("size", [5, 40, 800, 50_000])
def test_the_ranks_fail_about_as_often_as_allowed(size):
    shares, levels = ranks_for(size, 0.0, 0.05)
    gaps = np.diff(np.concatenate([[0], np.round(shares * size), [size + 1]]))
    sums = np.random.default_rng(0).gamma(gaps, size=(20_000, len(gaps))).cumsum(axis=1)  # uniform order statistics
    assert 0.02 < (sums[:, :-1] / sums[:, -1:] < levels).any(axis=1).mean() < 0.053


@pytest.mark.parametrize("deleted", [0, 6])
def test_the_band_holds_the_quantiles_whatever_replaces_the_largest_values(deleted):
    rng, ranks, held = np.random.default_rng(0), ranks_for(100, 0.1, 0.025), []
    for values in np.sort(rng.uniform(size=(500, 100))):
        seen = np.append(values[:90], np.zeros(10 - deleted))
        band = Band.of(seen, ranks, (10 - deleted) / 100, deleted / 100)
        ends = np.cumsum(band.mass)
        held.append((band.low <= ends - band.mass + 1e-12).all() and (ends <= band.high + 1e-12).all())
    assert 0.95 <= np.mean(held) < 1


def worst_mean(band, function):
    """The largest mean over the populations on a grid that fit the band and have a variance of at most one."""
    grid = np.union1d(np.linspace(-12, 12, 241), np.clip([band.low, band.high], -12, 12))
    cells, points = np.nonzero((band.low[:, None] <= grid) & (grid <= band.high[:, None]))
    sums, values = cells == np.arange(len(band.mass))[:, None], grid[points]
    programs = (
        optimize.linprog(-function(values), [(values - mean) ** 2], [1], sums, band.mass)
        for mean in np.linspace(-0.6, 0.6, 7)
    )
    return max(-program.fun for program in programs if program.success)


@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_are_those_of_the_worst_population(seed):
    rng = np.random.default_rng(seed)
    band = Band.of(0.8 * rng.normal(size=200), ranks_for(200, 0.1, 0.025), 0.1).coarsened(8)
    function, marginal = Piecewise(0.3, -1.0, rng.normal(0.5, 0.3, 2), rng.uniform(2, 5, 2)), Marginal(band)
    risk = worst_mean(band, function)
    assert risk <= marginal.risk(function, None) <= 1.03 * risk
    slopes, intercepts = marginal.gain(function, priced=True)
    for shift in (-3, -0.7, 0.2, 1.3, 9):
        gain = worst_mean(band, lambda v, shift=shift: function(v) - function(v + shift))
        assert gain <= (intercepts + slopes * shift).min() + 1e-9


@pytest.mark.parametrize("radius", [0.05, 0.5, 2.0])
def test_the_reweighted_mean_is_the_least_of_its_dual(radius):
    values = -np.random.default_rng(0).lognormal(0, 2, 200)
    kept, worst = np.sort(values)[20:], largest_mean(values, 0.1, radius)

    def dual(level):
        return level + np.sqrt((1 + radius**2) * np.mean(np.maximum(kept - level, 0) ** 2))

    assert worst.mean == pytest.approx(optimize.minimize_scalar(dual, bounds=(-1e3, 0), options={"xatol": 1e-9}).fun)
    assert worst.weights(values) @ values == pytest.approx(worst.mean)
