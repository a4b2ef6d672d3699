"""Compare methods on held-out rows, choose a radius, and report."""

from wdro.studies.comparison import compare, summarise, trials
from wdro.studies.corruption import CORRUPTIONS, corrupt
from wdro.studies.methods import METHODS
from wdro.studies.radius import RadiusChoice, select_radius
from wdro.studies.removals import removed_rows
from wdro.studies.reporting import report

__all__ = [
    "CORRUPTIONS",
    "METHODS",
    "RadiusChoice",
    "compare",
    "corrupt",
    "removed_rows",
    "report",
    "select_radius",
    "summarise",
    "trials",
]
