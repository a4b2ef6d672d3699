"""The support vector machine of Shafieezadeh-Abadeh, Kuhn and Mohajerin Esfahani (2019)."""

import math
from typing import Any

import wdro
from wdro.models._names import columns, indexed
from wdro.problem.default_metric import for_prediction


def svm(rows: Any, radius: float | str | None = None, *, flip_cost: float = math.inf) -> wdro.Problem:
    """Separate two classes by a plane.

        minimise  worst E max(0, 1 − y (x · coef + intercept))

    Each row is (x, y), with a label y of -1 or 1. Moves are measured in deviations of the features. The default radius
    also leaves room along each feature, which shrinks the coefficients that the rows support least.

    Parameters
    ----------
    flip_cost : number
        How many deviations a change of label counts as.
    """
    *features, _ = columns(rows)
    if not features:
        raise ValueError("the rows need at least one feature before the label")

    coef = indexed("coef", features)
    intercept = indexed("intercept")

    deviations = wdro.mahalanobis(wdro.WassersteinBall(rows).center.covariance, pinned=[-1])
    deviations[-1, -1] = flip_cost
    ball = wdro.WassersteinBall(rows, radius, metric=deviations)
    return wdro.Problem(wdro.losses.hinge(coef, intercept), for_prediction(ball, labelled=True))
