"""wdro and its peers, each with one setting for all the cases of a task."""

import numpy as np
from sklearn.linear_model import HuberRegressor
from sklearn.preprocessing import SplineTransformer

from benchmarks.census.tasks import LEVEL, TASKS, Failure, fitted, orders_from
from benchmarks.gauntlet.methods import lmrob_or_none, scaled, wdro_filter
from wdro.estimators import WassersteinClassifier, WassersteinRegressor


def huber(X, y):
    try:
        return scaled(HuberRegressor(max_iter=1000))(X, y)
    except ValueError as error:
        raise Failure from error


def lmrob(X, y):
    if (predict := lmrob_or_none(X, y)) is None:
        raise Failure
    return predict


def in_regression_tasks(learner):
    """A peer fits only the centre. For the quantile task, it is shifted by that quantile of its residuals."""

    def quantile(X, y):
        predict = learner(X, y)
        shift = np.quantile(y - predict(X), LEVEL)
        return lambda X: predict(X) + shift

    def splines(X, y):
        basis = SplineTransformer().fit(X)
        predict = learner(basis.transform(X), y)
        return lambda X: predict(basis.transform(X))

    return {"median": learner, "quantile": quantile, "mean": learner, "splines": splines}


METHODS = {
    "wdro": {
        "median": fitted(WassersteinRegressor),
        "quantile": fitted(lambda: WassersteinRegressor(loss="quantile", quantile=LEVEL)),
        "mean": fitted(lambda: WassersteinRegressor(loss="squared")),
        "splines": fitted(SplineTransformer, WassersteinRegressor),
        "classes": fitted(WassersteinClassifier, method="predict_proba"),
        "orders": orders_from(wdro_filter),
    },
    "plain": {name: task.plain for name, task in TASKS.items()},
    "huber": in_regression_tasks(huber),
    "lmrob": in_regression_tasks(lmrob),
}
