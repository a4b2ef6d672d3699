"""Remove outliers from a table."""

from wdro.filtering.filtered import Filtered

__all__ = ["Filtered"]
