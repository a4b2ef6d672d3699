"""scikit-learn's estimators, with their default settings."""

import numpy as np
from sklearn.covariance import MinCovDet
from sklearn.linear_model import HuberRegressor, LogisticRegression, QuantileRegressor, RANSACRegressor
from sklearn.svm import LinearSVC

ESTIMATORS = {each.__name__: each for each in (HuberRegressor, RANSACRegressor, LinearSVC, LogisticRegression)}


def fit(rows, estimator):
    np.random.seed(0)  # noqa: NPY002
    ESTIMATORS[estimator]().fit(rows[:, :-1], rows[:, -1])


def median_regression(rows, solver):
    x, y = rows[:, :-1], rows[:, -1]
    return np.abs(y - QuantileRegressor(alpha=0, solver=solver).fit(x, y).predict(x)).mean()


def min_cov_det(rows):
    MinCovDet(random_state=0).fit(rows)
