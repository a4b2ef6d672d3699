"""Losses over plain cvxpy variables."""

from wdro.losses.families import cvar, hinge, linear, logistic, max_affine, mean_cvar, newsvendor, regression, separable
from wdro.losses.loss import Loss
from wdro.losses.two_stage import recourse

__all__ = [
    "Loss",
    "cvar",
    "hinge",
    "linear",
    "logistic",
    "max_affine",
    "mean_cvar",
    "newsvendor",
    "recourse",
    "regression",
    "separable",
]
