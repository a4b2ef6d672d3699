import numpy as np
import pytest

from wdro.distribution import Samples
from wdro.transport import fit_location_scale, fit_sampler, wasserstein


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("share", "far"), [(0.1, 1e15), (0.1, 75), (0.35, 90)])
def test_recovers_a_normal_beside_outliers(order, share, far):
    x = np.random.default_rng(0).normal(50, 4, 2000)
    x[: round(2000 * share)] = far
    fit = fit_location_scale(x, share, order=order)
    assert (fit.location[0], fit.scale[0]) == pytest.approx((50, 4), abs=0.4)
    assert fit.transports[0].left_out[0][x == far].sum() == pytest.approx(share)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1.8e9)])
def test_recovers_an_exact_member_of_a_skewed_family(unit, offset):
    reference = np.random.default_rng(1).exponential(size=(90, 2))
    x = np.vstack([[5, -3] + [2, 0.5] * reference, np.full((10, 2), 400)])
    fit = fit_location_scale(x * unit + offset, 0.1, reference)
    assert (fit.location - offset) / unit == pytest.approx([5, -3], abs=1e-3)
    assert fit.scale / unit == pytest.approx([2, 0.5], abs=1e-3)


def test_columns_in_different_units():
    x = np.random.default_rng(2).normal(size=(400, 3))
    x[:40] = 30
    units = np.array([1e-6, 1, 1e9])
    fit = fit_location_scale(x * units, 0.1)
    assert fit.location / units == pytest.approx(np.zeros(3), abs=0.25)
    assert fit.scale / units == pytest.approx(np.ones(3), abs=0.25)


def test_scales_do_not_shrink_in_many_dimensions():
    x = np.random.default_rng(8).normal(size=(150, 12))
    x[:15] = 1e6
    assert fit_location_scale(x, 0.1).scale.mean() == pytest.approx(1, abs=0.05)
    fit = fit_sampler(x, lambda scale, rng: scale * rng.normal(size=(150, 12)), [3], 0.1, bounds=[(0, 10)])
    assert fit.parameters == pytest.approx([1], abs=0.1)


def test_without_contamination_order_two_is_regression_on_quantiles():
    rng = np.random.default_rng(3)
    x, reference = np.sort(rng.gamma(3, size=200)), np.sort(rng.normal(size=200))
    fit = fit_location_scale(x, 0, reference, order=2)
    assert [fit.scale[0], fit.location[0]] == pytest.approx(np.polyfit(reference, x, 1), rel=1e-3)


def test_a_tied_majority():
    x = np.vstack([np.tile([2, 5], (14, 1)), np.random.default_rng(4).normal(0, 30, (6, 2))])
    fit = fit_location_scale(x, 0.3)
    assert (fit.location.tolist(), fit.scale.tolist()) == ([2, 5], [0, 0])


def test_weights_are_repeated_rows():
    rng = np.random.default_rng(5)
    x, counts = rng.normal(size=60), rng.integers(1, 5, 60)
    weighted, repeated = fit_location_scale(Samples(x, counts), 0.1), fit_location_scale(np.repeat(x, counts), 0.1)
    assert [weighted.location, weighted.scale] == pytest.approx(np.array([repeated.location, repeated.scale]), abs=2e-3)


def weibull(parameters, rng):
    return parameters[1] * rng.weibull(parameters[0], 1000)


def test_fits_a_sampler_beside_outliers():
    x = np.append(30 * np.random.default_rng(6).weibull(2, 900), np.full(100, 1e9))
    fit = fit_sampler(x, weibull, [1, 10], 0.1, bounds=[(0.1, 20), (0, np.inf)])
    assert fit.parameters == pytest.approx([2, 30], rel=0.07)
    assert fit.value == wasserstein(x, weibull(fit.parameters, np.random.default_rng(0)), 1, 0.1).value


def test_fits_a_discrete_sampler_from_a_bound():
    x = np.append(np.random.default_rng(7).binomial(40, 0.3, 450), np.full(50, 999))
    fit = fit_sampler(x, lambda p, rng: (rng.random((500, 40)) < p).sum(axis=1), 1.0, 0.1, bounds=[(0, 1)])
    assert fit.parameters == pytest.approx([0.3], abs=0.015)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_location_scale([1, 2], 0.5), "contamination must be"),
        (lambda: fit_location_scale([1, 2], 0.1, [3, 3]), "reference must vary"),
        (lambda: fit_sampler([1, 2], lambda p, rng: [np.nan], [1], 0.1), r"sampler's output at \[1.\]: .* NaN"),
        (lambda: fit_sampler([1, 2], weibull, [1, 1], 0.1, bounds=[(0, 2), (3, 4)]), r"start\[1\] is 1, outside"),
        (lambda: fit_sampler([1, 2], weibull, [1, 1], 0.1, bounds=[(0, 2)]), "bounds must be 2 pairs"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
