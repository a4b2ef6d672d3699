"""Remove outliers from a table."""

from wdro.filtering import stored
from wdro.filtering.api import PRINTED, w2project
from wdro.filtering.budget import ContaminationWarning
from wdro.filtering.removal import Removal
from wdro.filtering.result import Filtered

stored.register()

__all__ = ["PRINTED", "ContaminationWarning", "Filtered", "Removal", "w2project"]
