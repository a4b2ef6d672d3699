"""Bounds on a decision's true risk, and on the error of a mean."""

from wdro.certificates.certificate import Certificate, summed
from wdro.certificates.error import Error
from wdro.certificates.mean import RobustMean, robust_mean
from wdro.certificates.observations import Counted, observations

__all__ = ["Certificate", "Counted", "Error", "RobustMean", "observations", "robust_mean", "summed"]
