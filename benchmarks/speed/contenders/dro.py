"""The dro package's linear classifiers."""

import numpy as np
from dro.linear_model.wasserstein_dro import WassersteinDRO

from benchmarks.speed import specification as spec


def classify(rows, family):
    x, y, radius = rows[:, :-1], rows[:, -1], spec.radius_of(family)
    model = WassersteinDRO(x.shape[1], "svm" if family == "hinge" else family, solver="CLARABEL")
    model.update({"eps": radius, "p": 2})
    model.fit(x, y)
    margins = y * (x @ model.theta + model.b)
    losses = np.maximum(0, 1 - margins) if family == "hinge" else np.logaddexp(0, -margins)
    return losses.mean() + radius * np.linalg.norm(model.theta)
