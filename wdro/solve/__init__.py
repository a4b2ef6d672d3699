"""Scaling, the pilot, merged rows, the conic solve, and the check of its answer."""

from wdro.solve.backends import Solver
from wdro.solve.compiling import Span
from wdro.solve.engine import Minimizer, Solution, has_integers, minimize
from wdro.solve.extremes import Extremes
from wdro.solve.passes import minimize_in_passes
from wdro.solve.ranges import row_length_bounds
from wdro.solve.summary import Summary
from wdro.solve.trail import Trail

__all__ = [
    "Extremes",
    "Minimizer",
    "Solution",
    "Solver",
    "Span",
    "Summary",
    "Trail",
    "has_integers",
    "minimize",
    "minimize_in_passes",
    "row_length_bounds",
]
