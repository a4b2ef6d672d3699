"""Weighted samples, and the passes over their rows: in memory, or on the workers of a Dask cluster."""

from wdro.distribution.passes import BLOCK_CELLS
from wdro.distribution.samples import Samples, as_samples, is_dask

__all__ = ["BLOCK_CELLS", "Samples", "as_samples", "is_dask"]
