"""Regression with several targets."""

from typing import Any

import wdro
from wdro.models._names import columns, indexed
from wdro.problem.default_metric import for_prediction


def regression(
    rows: Any, radius: float | str | None = None, *, targets: int = 1, kind: str = "absolute"
) -> wdro.Problem:
    """Predict the last columns from the others.

        minimise  worst E ‖y − x @ coef − intercept‖

    Each row is (x, y). Moves are measured in deviations of the rows, so the radius is free of units.
    The default radius also leaves room along the features, which shrinks the coefficients that the rows support least.

    Parameters
    ----------
    targets : whole number
        How many of the last columns are targets.
    kind : absolute, l1 or linf
        The norm of the residual: Euclidean, the sum, or the largest entry.
    """
    names = columns(rows)
    if targets not in range(1, len(names)):
        raise ValueError(f"targets must be at least 1 and leave a feature among {len(names)} columns, not {targets}")
    features, outcomes = names[:-targets], names[-targets:]

    coef = indexed("coef", features, outcomes)
    intercept = indexed("intercept", outcomes)

    deviations = wdro.mahalanobis(wdro.WassersteinBall(rows).center.covariance)
    ball = wdro.WassersteinBall(rows, radius, metric=deviations)
    return wdro.Problem(wdro.losses.regression(coef, intercept, kind), for_prediction(ball, targets))
