"""Decisions from dirty data: filter the rows, hedge against a Wasserstein ball, and get a guarantee."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import wdro.data as data
    import wdro.estimators as estimators
    import wdro.losses as losses
    import wdro.models as models
    import wdro.plots as plots
    import wdro.studies as studies
    import wdro.transport as transport
    from wdro.ambiguity import Box, Ellipsoid, OutlierRobustBall, Polyhedron, WassersteinBall, mahalanobis
    from wdro.certificates import Certificate, RobustMean, robust_mean
    from wdro.distribution import Samples
    from wdro.errors import InfeasibleError, SolverError, UnboundedError, UnsupportedError, WdroError
    from wdro.filtering import ContaminationWarning, Filtered, Removal, w2project
    from wdro.losses import Loss
    from wdro.problem import (
        ChanceConstraint,
        Problem,
        Result,
        WorstCase,
        chance_constraint,
        wasserstein_regularizer,
        worst_case,
        worst_case_cvar,
        worst_case_expectation,
    )

__version__ = "0.1.0"

__all__ = [
    "Box",
    "Certificate",
    "ChanceConstraint",
    "ContaminationWarning",
    "Ellipsoid",
    "Filtered",
    "InfeasibleError",
    "Loss",
    "OutlierRobustBall",
    "Polyhedron",
    "Problem",
    "Removal",
    "Result",
    "RobustMean",
    "Samples",
    "SolverError",
    "UnboundedError",
    "UnsupportedError",
    "WassersteinBall",
    "WdroError",
    "WorstCase",
    "chance_constraint",
    "data",
    "estimators",
    "losses",
    "mahalanobis",
    "models",
    "plots",
    "robust_mean",
    "studies",
    "transport",
    "w2project",
    "wasserstein_regularizer",
    "worst_case",
    "worst_case_cvar",
    "worst_case_expectation",
]

_MODULES = ("data", "estimators", "losses", "models", "plots", "studies", "transport")
_HOMES = ("errors", "distribution", "filtering", "losses", "ambiguity", "certificates", "problem")  # cheapest first


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import wdro` and `wdro --help` do not wait for cvxpy or scikit-learn."""
    if name in _MODULES:
        return importlib.import_module(f"wdro.{name}")
    if name in __all__:
        homes = (importlib.import_module(f"wdro.{home}") for home in _HOMES)
        globals()[name] = next(getattr(home, name) for home in homes if hasattr(home, name))
        return globals()[name]
    raise AttributeError(f"module 'wdro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
