"""Minimum distance estimation: the member of a family that is nearest to the data under W_p^ε."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wdro import checks
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import SolverError
from wdro.transport.distance import Transport, checked_order, checked_pair, checked_sample, transport
from wdro.transport.masses import lengths, weighted_median

NORMAL_ROWS = 512  # the points that stand for the standard normal distribution
RESTARTS = 4
TOLERANCE = 1e-4  # on the parameters, relative to the search's first step


@dataclass(frozen=True, eq=False)
class LocationScaleFit:
    """The model `location + scale * reference`, its distance `value` to the data, and the `transport` from the data."""

    location: Array
    scale: Array
    value: float
    transport: Transport = field(repr=False)


@dataclass(frozen=True, eq=False)
class SamplerFit:
    """The fitted `parameters`, their distance `value` to the data, and the `transport` from the data."""

    parameters: Array
    value: float
    transport: Transport = field(repr=False)


def fit_location_scale(samples: Any, contamination: float, reference: Any = None, order: float = 1) -> LocationScaleFit:
    """Fit a location and a scale for each column by minimising W_p^ε. The minimum is local, from robust starts.

    Parameters
    ----------
    samples : array, data frame or Samples of shape (n, d)
    contamination : float
        An upper bound ε, below 1/2, on the share of outliers.
    reference : array, data frame or Samples of shape (m, d), optional
        Points that stand for the family's member with location 0 and scale 1. By default, the standard normal.
    order : float
        The power p of the distance.

    Examples
    --------
    >>> dirty = np.append(np.random.default_rng(0).normal(50, 4, 900), [1e9] * 100)
    >>> fit = fit_location_scale(dirty, contamination=0.1)
    >>> fit.location.round(), fit.scale.round()
    (array([50.]), array([4.]))
    """
    from scipy.optimize import minimize

    data = checked_sample(samples, "samples")
    _, base = checked_pair(data, _normal(data.dim) if reference is None else reference, ("samples", "reference"))
    contamination, order = checks.number(contamination, "contamination", below=0.5), checked_order(order)
    x, z = data.dense(), base.dense()
    (centre, spread), (base_centre, base_spread) = _bulk(data, 1 - contamination), _bulk(base, 1 - contamination)
    if not base_spread.all():
        raise ValueError(
            f"reference must vary, but most of its {base.column_name(int(np.argmin(base_spread)))} is one value"
        )
    offsets, shape = x - centre, (z - base_centre) / base_spread
    unit = float(spread.max()) or 1.0

    def distance(steps: Array) -> tuple[float, Array]:
        """The distance and its gradient, for a location and a scale in units of each column's spread."""
        model = spread * (steps[: data.dim] + steps[data.dim :] * shape)
        result = transport(offsets, model, data.weights, base.weights, order, contamination)
        plan = result.plan.tocoo()
        moves = (model[plan.col] - offsets[plan.row]) / (result.value or 1.0)
        pulls = moves * (plan.data * np.maximum(lengths(moves), 1e-12) ** (order - 2))[:, None] * (spread / unit)
        return result.value / unit, np.concatenate([pulls.sum(axis=0), (pulls * shape[plan.col]).sum(axis=0)])

    (middle, half), (base_middle, base_half) = _bulk(data, 0.5), _bulk(base, 0.5)
    units = np.where(spread > 0, spread, 1.0)
    narrow = np.divide(half / units, base_half / base_spread, out=np.ones(data.dim), where=base_half > 0)
    starts = [np.repeat([0.0, 1.0], data.dim)]
    starts.append(
        np.concatenate([(middle - centre) / units - narrow * (base_middle - base_centre) / base_spread, narrow])
    )
    bounds = [(None, None)] * data.dim + [(0, None)] * data.dim
    options = {"ftol": 1e-6, "maxls": 8, "maxfun": 200}
    runs = [minimize(distance, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options) for start in starts]
    shift, stretch = np.split(min(runs, key=lambda run: run.fun).x, 2)
    scale = stretch * spread / base_spread
    location = centre + shift * spread - scale * base_centre
    result = transport(x, location + scale * z, data.weights, base.weights, order, contamination)
    return LocationScaleFit(location, scale, result.value, result)


def fit_sampler(
    samples: Any,
    sampler: Callable[[Array, np.random.Generator], Any],
    start: Any,
    contamination: float,
    order: float = 1,
    *,
    bounds: Any = None,
    random_state: Any = 0,
) -> SamplerFit:
    """Fit a few parameters of a simulator by minimising W_p^ε. The minimum is local, found without derivatives.

    Parameters
    ----------
    samples, contamination, order
        As in `fit_location_scale`.
    sampler : callable
        ``sampler(parameters, rng)`` returns a sample of the model, of shape (m, d). Every call gets a generator in
        the same state, so the distance is a fixed function of the parameters.
    start : array of shape (k,)
        A first guess, of about the right magnitude.
    bounds : k pairs (lower, upper), optional
        Limits on the parameters, which may be infinite.
    random_state : int or numpy.random.Generator
        The state that the sampler gets.

    Examples
    --------
    >>> dirty = np.append(np.random.default_rng(1).exponential(5, 900), [1e6] * 100)
    >>> fit = fit_sampler(dirty, lambda mean, rng: rng.exponential(mean, 2000), [1], 0.1, bounds=[(0, np.inf)])
    >>> fit.parameters.round()
    array([5.])
    """
    data = checked_sample(samples, "samples")
    contamination, order = checks.number(contamination, "contamination", below=0.5), checked_order(order)
    if not callable(sampler):
        raise TypeError(f"sampler must be a function of (parameters, rng), not {type(sampler).__name__}")
    rng = np.random.default_rng(random_state)

    def fitted(parameters: Array) -> Transport:
        name = f"the sampler's output at {parameters}"
        _, model = checked_pair(data, sampler(parameters.copy(), copy.deepcopy(rng)), ("samples", name))
        return transport(data.dense(), model.dense(), data.weights, model.weights, order, contamination)

    parameters = _minimised(lambda parameters: fitted(parameters).value, *_checked_start(start, bounds))
    result = fitted(parameters)
    return SamplerFit(parameters, result.value, result)


def _checked_start(start: Any, bounds: Any) -> tuple[Array, Array]:
    first = np.atleast_1d(checks.numbers(start, "start"))
    if first.ndim != 1 or first.size == 0:
        raise ValueError(f"start must be a vector of parameters, not an array of shape {first.shape}")
    limits = checks.numbers([(-np.inf, np.inf)] * len(first) if bounds is None else bounds, "bounds", infinite=True)
    if limits.shape != (len(first), 2):
        raise ValueError(f"bounds must be {len(first)} pairs (lower, upper), not an array of shape {limits.shape}")
    for k in np.flatnonzero((first < limits[:, 0]) | (first > limits[:, 1])):
        raise ValueError(f"start[{k}] is {first[k]:g}, outside its bounds {limits[k].tolist()}")
    return first, limits


def _minimised(distance: Callable[[Array], float], start: Array, limits: Array) -> Array:
    """Run Nelder–Mead until a fresh, wide simplex gains nothing: one run may collapse early on a kink."""
    from scipy.optimize import minimize

    best, value = start, distance(start)
    for _ in range(RESTARTS):
        steps = np.where(best == 0, 1.0, np.maximum(np.abs(best), np.abs(start))) / 4
        steps *= np.where(limits[:, 1] - best < np.minimum(steps, best - limits[:, 0]), -1, 1)
        simplex = np.clip(best + np.vstack([0 * steps, np.diag(steps)]), *limits.T) / np.abs(steps)
        options = {"initial_simplex": simplex, "xatol": TOLERANCE, "fatol": np.inf, "adaptive": len(best) > 2}
        run = minimize(
            lambda point, units: distance(np.clip(point * units, *limits.T)),
            simplex[0],
            args=(np.abs(steps),),
            method="Nelder-Mead",
            options=options,
        )
        best, value, previous = np.clip(run.x * np.abs(steps), *limits.T), run.fun, value
        if value >= previous * 0.99:
            return np.asarray(best)
    raise SolverError(f"the distance was still falling at the parameters {best}; start from there, or fit fewer")


def _normal(dim: int) -> Array:
    """Evenly spread points whose every column has the standard normal quantiles."""
    from scipy import stats

    ranks = stats.qmc.Sobol(dim, seed=0).random(NORMAL_ROWS).argsort(axis=0).argsort(axis=0)
    return np.asarray(stats.norm.ppf((ranks + 0.5) / NORMAL_ROWS))


def _bulk(samples: Samples, share: float) -> tuple[Array, Array]:
    """Return each column's median, and the mean distance from it of the nearest `share` of the mass."""
    centre = weighted_median(samples.dense(), samples.weights)
    distances = np.abs(samples.dense() - centre)
    nearest = np.argsort(distances, axis=0)
    masses = samples.probabilities[nearest]
    inside = np.cumsum(masses, axis=0) <= share + 1e-9
    return centre, (np.take_along_axis(distances, nearest, axis=0) * masses * inside).sum(axis=0) / share
