"""Scaling, the pilot, merged rows, the conic solve, and the check of its answer."""

from wdro.solve.engine import Solution, minimize
from wdro.solve.ranges import row_length_bounds

__all__ = ["Solution", "minimize", "row_length_bounds"]
