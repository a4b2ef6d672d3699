"""scikit-learn estimators that filter the rows, hedge against a Wasserstein ball and certify the fit."""

from wdro.estimators.classifier import WassersteinClassifier
from wdro.estimators.detector import W2Filter
from wdro.estimators.regressor import WassersteinRegressor

__all__ = ["W2Filter", "WassersteinClassifier", "WassersteinRegressor"]
