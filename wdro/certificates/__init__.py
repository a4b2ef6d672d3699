"""Bounds on a decision's true risk, and on the error of a mean."""

from wdro.certificates.certificate import Certificate
from wdro.certificates.error import Error
from wdro.certificates.mean import RobustMean, robust_mean

__all__ = ["Certificate", "Error", "RobustMean", "robust_mean"]
