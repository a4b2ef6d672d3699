"""Whether removed values look like the rest of a long tail, and so may well be real.

A row's distance is that of its farthest cell from the kept mean, in deviations. Distances are counted in bins of
equal ratio. In a real tail the counts fall steadily, and leave no bin empty. Errors leave a gap, or make a hump.
"""

from __future__ import annotations

import math

import numpy as np

from wdro.certificates.evidence import Evidence
from wdro.certificates.obstacles import varying
from wdro.checks import Array, Rows

# These were set on film votes, medical costs and the restaurant's demand with tenfold errors. They change no bound.
RATIO = 3.0  # of a bin's two ends; narrower bins hold too few rows to compare
LONG = 3.5  # Kept distances with a lower kurtosis have no long tail to continue. A Gaussian's is 3.
LEEWAY = 3.0  # Later counts may fall so many times more slowly than the first, give or take so many standard errors.
MATERIAL = 0.5  # The tail counts if it holds this share of the far rows, and adds this share to the variance.


def is_tail_removed(evidence: Evidence, columns: Rows) -> bool:
    """Whether that is so in some columns. A stated scale says itself how far real values go."""
    data = evidence.error.data
    if not data.removed_share or data.stated_covariance is not None:
        return False
    rows = data.distribution
    columns = columns[varying(rows.covariance, rows.mean)[columns]]
    mean, deviations = rows.mean[columns], np.sqrt(rows.covariance.diagonal()[columns])
    kept, whole = (
        (np.abs(draw.rows[:, columns] - mean) / deviations).max(axis=1, initial=0)
        for draw in (evidence.kept, evidence.drawn)
    )
    return bool(kept.any()) and _continues(kept / kept.max(), whole / kept.max())


def _continues(kept: Array, whole: Array) -> bool:
    """Compare the distances of the kept rows, of which the largest is 1, with those of all the rows."""
    beyond, variance = whole[(whole > 1) & np.isfinite(whole)], np.mean(kept**2)
    if not len(beyond) or np.mean(kept**4) < LONG * variance**2:
        return False
    bins = np.ceil(np.log(beyond) / math.log(RATIO)).astype(np.intp)
    counts = np.append(np.count_nonzero(kept > 1 / RATIO), np.bincount(bins)[1:])
    expected = counts[:-1] * min(1, LEEWAY * counts[1] / counts[0])
    falls = (counts[1:] > 0) & (counts[1:] <= expected + LEEWAY * np.sqrt(expected + 1))
    tail = beyond[bins <= np.logical_and.accumulate(falls).sum()]
    return bool(len(tail) >= MATERIAL * len(beyond) and tail @ tail > MATERIAL * variance * len(whole))
