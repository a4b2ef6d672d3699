"""Minimum distance estimation: the member of a family that is nearest to the data under W_p^ε.

Every model that covers the clean mass is about equally near, so a minimiser's scale may be too wide by 1/(1 − ε).
A second pass settles the tie: it drops the rows that the first fit shows to be foreign, and minimises again with
the contamination that remains.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from wdro import checks
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.labels import arranged, as_pandas, labels_of
from wdro.errors import SolverError
from wdro.transport.distance import Transport, checked_order, checked_pair, checked_sample, transport
from wdro.transport.masses import median_radius, weighted_median

NORMAL_ROWS = 512  # the points that stand for the standard normal distribution
FAR = 1e100  # standardised values are clipped here, so that their squares stay finite
RESTARTS = 4
TOLERANCE = 1e-4  # on the parameters, relative to the search's first step


@dataclass(frozen=True, eq=False)
class LocationScaleFit:
    """The model `location + scale * reference`, and for each column the transport from the data to the model."""

    location: Array
    scale: Array
    transports: tuple[Transport, ...] = field(repr=False)


@dataclass(frozen=True, eq=False)
class SamplerFit:
    """The fitted `parameters`, their distance `value` to the data, and the `transport` from the data."""

    parameters: Array
    value: float
    transport: Transport = field(repr=False)


def fit_location_scale(samples: Any, contamination: float, reference: Any = None, order: float = 1) -> LocationScaleFit:
    """Fit a location and a scale for each column by minimising W_p^ε. The minimum is local, from robust starts.

    Each column is fitted alone. That determines the model, and spares it the slow convergence of W_p in many
    dimensions, which would shrink the scales.

    Parameters
    ----------
    samples : array, data frame or Samples of shape (n, d)
    contamination : float
        An upper bound ε, below 1/2, on the share of outliers.
    reference : array, data frame or Samples of shape (m,) or (m, d), optional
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
    data = checked_sample(samples, "samples")
    base = checked_sample(_normal() if reference is None else reference, "reference")
    if base.dim > 1:
        base = checked_pair(data, base, ("samples", "reference"))[1]
    contamination, order = checks.number(contamination, "contamination", below=0.5), checked_order(order)
    location, scale, transports = np.empty(data.dim), np.empty(data.dim), []
    x, z = data.dense(), np.broadcast_to(base.dense(), (len(base), data.dim))
    for k in range(data.dim):
        column, shape = data.with_values(x[:, [k]]), base.with_values(z[:, [k]])
        if _bulk(shape, 1 - contamination)[1] == 0:
            raise ValueError(f"reference must vary, but most of its {base.column_name(k)} is one value")
        location[k], scale[k] = _fit_column(column, shape, contamination, order)
        transports.append(
            _between(column, shape.with_values(location[k] + scale[k] * shape.values), order, contamination)
        )
    return LocationScaleFit(location, scale, tuple(transports))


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

    In several dimensions, two samples of one distribution are far apart, and a model would gain by shrinking. There,
    half the distance between two samples of the model is subtracted. This works best when m is close to n.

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
    first, limits = _checked_start(start, bounds)
    main, second = np.random.default_rng(random_state), np.random.default_rng(random_state).spawn(1)[0]

    def model(parameters: Array, rng: np.random.Generator = main) -> Samples:
        names = "samples", f"the sampler's output at {parameters}"
        return checked_pair(data, sampler(parameters.copy(), copy.deepcopy(rng)), names)[1]

    def fitted(rows: Samples, share: float, guess: Array) -> Array:
        def distance(parameters: Array) -> float:
            drawn = model(parameters)
            own = _between(model(parameters, second), drawn, order, share).value if data.dim > 1 else 0.0
            return _between(rows, drawn, order, share).value - own / 2

        return _minimised(distance, guess, limits)

    best = fitted(data, contamination, first)
    rest, remaining = _without_foreign(data, model(best), contamination, order)
    if remaining < contamination:
        best = fitted(rest, remaining, best)
    result = _between(data, model(best), order, contamination)
    return SamplerFit(best, result.value, result)


def _between(data: Samples, model: Samples, order: float, contamination: float) -> Transport:
    return transport(data.dense(), model.dense(), data.weights, model.weights, order, contamination)


def _without_foreign(data: Samples, model: Samples, contamination: float, order: float) -> tuple[Samples, float]:
    """Drop the rows that are left out whole and lie well clear of the model; return the contamination that remains."""
    from scipy.spatial import KDTree

    result, points = _between(data, model, order, contamination), model.dense(model.weights > 0)
    clearance = median_radius(model.dense(), model.weights) + result.value
    foreign = result.plan.sum(axis=1) == 0
    if clearance > 0:
        offsets = np.clip(data.dense(foreign) - points[0], -FAR * clearance, FAR * clearance) / clearance
        foreign[foreign] = KDTree((points - points[0]) / clearance).query(offsets)[0] > 1
    share = float(data.probabilities[foreign].sum())
    return data.take(~foreign), max(0.0, (contamination - share) / (1 - share))


def _fit_column(data: Samples, reference: Samples, contamination: float, order: float) -> tuple[float, float]:
    (centre, spread), (base_centre, base_spread) = _bulk(data, 1 - contamination), _bulk(reference, 1 - contamination)
    if spread == 0:
        return centre, 0.0
    standard = data.with_values(np.clip(data.values - centre, -FAR * spread, FAR * spread) / spread)
    shape = reference.with_values((reference.values - base_centre) / base_spread)
    shift, stretch = _shift_and_stretch(standard, shape, contamination, order)
    rest, remaining = _without_foreign(
        standard, shape.with_values(shift + stretch * shape.values), contamination, order
    )
    if remaining < contamination:
        shift, stretch = _shift_and_stretch(rest, shape, remaining, order)
    scale = stretch * spread / base_spread
    return centre + shift * spread - scale * base_centre, scale


def _shift_and_stretch(data: Samples, shape: Samples, contamination: float, order: float) -> Array:
    """Minimise the distance from a standardised column to shift + stretch · shape. The plan gives the gradient."""
    from scipy.optimize import minimize

    def distance(parameters: Array) -> tuple[float, Array]:
        model = parameters[0] + parameters[1] * shape.values
        result = _between(data, shape.with_values(model), order, contamination)
        plan = result.plan.tocoo()
        moves = (model[plan.col, 0] - data.values[plan.row, 0]) / (result.value or 1.0)
        pulls = plan.data * np.sign(moves) * np.abs(moves) ** (order - 1)
        return result.value, np.array([pulls.sum(), pulls @ shape.values[plan.col, 0]])

    def matching(share: float) -> list[float]:
        (centre, spread), (shape_centre, shape_spread) = _bulk(data, share), _bulk(shape, share)
        stretch = spread / shape_spread if shape_spread else 1.0
        return [centre - stretch * shape_centre, stretch]

    settings = {"method": "L-BFGS-B", "bounds": [(None, None), (0, None)], "options": {"ftol": 1e-7, "maxls": 8}}
    runs = [minimize(distance, matching(share), jac=True, **settings) for share in (1 - contamination, 0.5)]
    return np.asarray(min(runs, key=lambda run: run.fun).x)


def _checked_start(start: Any, bounds: Any) -> tuple[Array, Array]:
    bounds = arranged(bounds, labels_of(start), "bounds", axis=0)
    first = np.atleast_1d(checks.numbers(as_pandas(start), "start"))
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
        if previous - value <= 0.01 * abs(previous):
            return np.asarray(best)
    raise SolverError(f"the distance was still falling at the parameters {best}; start from there, or fit fewer")


def _normal() -> Array:
    return np.asarray(special.ndtri((np.arange(NORMAL_ROWS) + 0.5) / NORMAL_ROWS))


def _bulk(column: Samples, share: float) -> tuple[float, float]:
    """Return a column's median, and the mean distance from it of the nearest `share` of the mass."""
    centre = float(weighted_median(column.values[:, 0], column.weights))
    distances = np.abs(column.values[:, 0] - centre)
    nearest = np.argsort(distances)
    masses = np.diff(np.minimum(np.cumsum(column.probabilities[nearest]), share - 1e-9), prepend=0)
    return centre, float(distances[nearest] @ masses) / share
