"""Exact and outlier-robust optimal transport, and estimation by it."""

from wdro.transport.covariance import CovarianceDistance, distance_to_bounded_covariance
from wdro.transport.curve import ContaminationCurve, contamination_curve
from wdro.transport.distance import Transport, wasserstein
from wdro.transport.estimation import LocationScaleFit, SamplerFit, fit_location_scale, fit_sampler
from wdro.transport.gan import robust_gan_objective
from wdro.transport.sliced import MaxSliced, max_sliced

__all__ = [
    "ContaminationCurve",
    "CovarianceDistance",
    "LocationScaleFit",
    "MaxSliced",
    "SamplerFit",
    "Transport",
    "contamination_curve",
    "distance_to_bounded_covariance",
    "fit_location_scale",
    "fit_sampler",
    "max_sliced",
    "robust_gan_objective",
    "wasserstein",
]
