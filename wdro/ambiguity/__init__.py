"""Sets of distributions, and the geometry that they are built from."""

from wdro.ambiguity.ball import WassersteinBall
from wdro.ambiguity.metric import mahalanobis
from wdro.ambiguity.outlier_robust import OutlierRobustBall
from wdro.ambiguity.supports import Box, Ellipsoid, Polyhedron

__all__ = ["Box", "Ellipsoid", "OutlierRobustBall", "Polyhedron", "WassersteinBall", "mahalanobis"]
