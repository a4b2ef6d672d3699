"""wdro and its peers, each with one setting for all cases."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import HuberRegressor, RANSACRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.gauntlet.suites import logistic_regression, median_regression

PATIENCE = 60  # Seconds for one fit in R.
LMROB = """
d <- read.csv(commandArgs(TRUE)[1], header = FALSE)
set.seed(0)
b <- coef(robustbase::lmrob(V1 ~ ., d, setting = "KS2011"))
cat(format(ifelse(is.na(b), 0, b), digits = 17))
"""


def wdro_regressor(X, y):
    from wdro.estimators import WassersteinRegressor

    return WassersteinRegressor().fit(X, y).predict


def wdro_classifier(X, y):
    from wdro.estimators import WassersteinClassifier

    return WassersteinClassifier().fit(X, y).predict


def wdro_filter(Z):
    from wdro.filtering import w2project

    return w2project(Z, contamination=0.2).kept


def scaled(estimator):
    return lambda X, y: make_pipeline(StandardScaler(), estimator).fit(X, y).predict


def lmrob_or_none(X, y):
    """R's robustbase, or None where it gives up or runs out of time."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        np.savetxt(path, np.c_[y, X], delimiter=",")
        try:
            answer = subprocess.run(["Rscript", "-e", LMROB, path], capture_output=True, text=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return None
    if "no package called" in answer.stderr:
        raise RuntimeError(answer.stderr)
    if answer.returncode:
        return None
    intercept, *coef = map(float, answer.stdout.split())
    return lambda X: X @ coef + intercept


def lmrob(X, y):
    """Where lmrob fails, the case is scored by median regression."""
    return lmrob_or_none(X, y) or median_regression(X, y)


def isolation_forest(Z):
    return IsolationForest(contamination=0.2, random_state=0).fit_predict(Z) == 1


def forest_then_logistic(X, y):
    kept = np.zeros(len(y), bool)
    for label in np.unique(y):
        kept[y == label] = isolation_forest(X[y == label])
    return logistic_regression(X[kept], y[kept])


def elliptic_envelope(Z):
    """Where it refuses a table with too many ties, every row is kept."""
    try:
        return EllipticEnvelope(contamination=0.2, random_state=0).fit_predict(Z) == 1
    except ValueError:
        return slice(None)


METHODS = {
    "regression": {
        "wdro": wdro_regressor,
        "lmrob": lmrob,
        "huber": scaled(HuberRegressor(max_iter=1000)),
        "ransac": scaled(RANSACRegressor(random_state=0)),
        "median": median_regression,
    },
    "classification": {"wdro": wdro_classifier, "forest": forest_then_logistic, "logistic": logistic_regression},
    "decisions": {
        "wdro": wdro_filter,
        "envelope": elliptic_envelope,
        "forest": isolation_forest,
        "none": lambda Z: slice(None),
    },
}
