"""Metrics in which a small radius does most for a decision on new rows. They go with the default radius."""

from __future__ import annotations

import math

import numpy as np

from wdro.ambiguity import WassersteinBall, mahalanobis
from wdro.ambiguity.metric import Metric
from wdro.checks import Array
from wdro.distribution import Samples
from wdro.problem.ridge import Ridge, variances

# These were chosen on development tables; `python -m benchmarks.radius` also scores others that played no part.
ROOM = 4.0  # The added room holds this many times √(freedom / rows) of the variance of a fit's residual.
MOST_ROOM = 2.0  # The limit for a feature that explains nothing, in its own variances, before that factor.
SHRINKAGE = 0.25  # The weight of the diagonal in a covariance of shares, in units of columns / rows.


def prediction_metric(rows: Samples, targets: int = 1, *, labelled: bool = False) -> Array:
    """Deviations of the rows, with more room along the features that matter less to the last columns.

    In plain deviations a radius multiplies the residuals' spread and shrinks no coefficient. Room along a feature is
    a ridge penalty on it. Each feature's is inverse to the posterior mean of its squared coefficient, which is one
    step of automatic relevance determination (MacKay, 1992). It vanishes as the rows grow in number.

    With more features than rows the residuals' spread is near zero, and a dense metric makes a slow solve. Each
    feature then keeps only its room, and each target the deviation of its noise.
    """
    spread, first_target = variances(rows), rows.dim - targets
    varying = np.flatnonzero(spread)
    features, rooms, noise = varying[varying < first_target], [], np.zeros(rows.dim)
    for target in varying[varying >= first_target]:
        columns = np.append(features, target)
        fit = Ridge.fit(rows.covariance[np.ix_(columns, columns)], rows.size, labelled)
        relevance = (fit.coef / fit.noise) ** 2 + np.square(fit.whiten).sum(axis=1) / rows.size
        limited = np.minimum(1 / (fit.freedom * relevance), MOST_ROOM * spread[features])
        rooms.append(ROOM * math.sqrt(fit.freedom / rows.size) * limited)
        noise[target] = 0 if labelled else fit.noise
    # Any room along a constant feature leaves its part to the intercept, as new rows in which it varies need.
    room = np.where(rows.mean == 0, 1, rows.mean**2) * (np.arange(rows.dim) < first_target)
    room[features] = np.min(rooms, axis=0) if rooms else spread[features]
    if len(features) > rows.size:
        with np.errstate(divide="ignore"):
            return np.diag(1 / np.sqrt(room + noise**2))
    pinned = [*np.flatnonzero(spread + room == 0), *[rows.dim - 1] * labelled]
    return np.asarray(mahalanobis(rows.covariance + np.diag(room), pinned))


def for_prediction(ball: WassersteinBall, targets: int = 1, *, labelled: bool = False) -> WassersteinBall:
    """The ball in the `prediction_metric`, if its radius is the default. A label keeps its price."""
    if ball.radius is not None:
        return ball
    metric = prediction_metric(ball.center, targets, labelled=labelled)
    if labelled:
        metric[-1, -1] = ball.metric.prices[-1]
    return _measured_in(ball, metric)


def for_allocation(ball: WassersteinBall) -> WassersteinBall:
    """The ball in deviations of the rows, if its radius is the default, which then penalises the spread of a mix.

    A plain norm would pull the shares toward equality, however unequal the columns' risks are. The covariance is
    shrunk toward its diagonal, and divided by its largest entry, so that the radius is in the data's units.
    """
    if ball.radius is not None or not (ball.support is None or ball.center.in_memory):
        return ball  # On Dask, a support has an exact form only in a diagonal metric.
    rows, spread = ball.center, variances(ball.center)
    covariance = rows.covariance + np.diag(spread) * SHRINKAGE * np.count_nonzero(spread) / rows.size
    return _measured_in(ball, mahalanobis(covariance / (spread.max() or 1.0), list(np.flatnonzero(spread == 0))))


def _measured_in(ball: WassersteinBall, metric: Array) -> WassersteinBall:
    return ball.but(metric=Metric.read(metric, 2, ball.center.dim), stated=ball)
