"""Remove outliers from a table."""

from wdro.filtering.budget import ContaminationWarning
from wdro.filtering.filtered import Filtered
from wdro.filtering.project import PRINTED, w2project

__all__ = ["PRINTED", "ContaminationWarning", "Filtered", "w2project"]
