"""Whether removed values look like the rest of a long tail, and so may well be real.

Distances from the kept mean are counted in bins of equal ratio. In a real tail the counts fall from bin to bin, and
leave none empty. Errors tend to leave a gap, or to be spread so widely that the counts rise.
"""

from __future__ import annotations

import math

import numpy as np

from wdro.certificates.evidence import Evidence
from wdro.checks import Array, Rows

# These were set on the tables of `python -m benchmarks.coverage real`. They change no bound, only which is put first.
RATIO = 3.0  # of a bin's two ends; narrower bins hold too few rows to compare
LONG = 3.5  # Kept values with a lower kurtosis have no long tail to continue. A Gaussian's is 3.
NOISE = 2.0  # A count has risen if it exceeds the last by so many of their standard errors.
MATERIAL = 0.5  # The tail counts if it adds this share to a column's variance.


def is_tail_removed(evidence: Evidence, columns: Rows) -> bool:
    """Whether that is so in any of some columns. A stated scale says itself how far real values go."""
    data = evidence.error.data
    if not data.removed_share or data.stated_covariance is not None:
        return False
    mean = data.distribution.mean[columns]
    kept, whole = (np.abs(draw.rows[:, columns] - mean).T for draw in (evidence.kept, evidence.drawn))
    return any(map(_continues, kept, whole))


def _continues(kept: Array, whole: Array) -> bool:
    if not (edge := kept.max()):
        return False
    kept, beyond = kept / edge, whole[whole > edge] / edge
    beyond, variance = beyond[np.isfinite(beyond)], np.mean(kept**2)
    if not len(beyond) or np.mean(kept**4) < LONG * variance**2:
        return False
    bins = np.ceil(np.log(beyond) / math.log(RATIO)).astype(np.intp)
    counts = np.append(np.count_nonzero(kept > 1 / RATIO), np.bincount(bins)[1:])
    rises = np.diff(counts) > NOISE * np.sqrt(counts[1:] + counts[:-1])
    reach = np.logical_and.accumulate((counts[1:] > 0) & ~rises).sum()
    return bool(np.square(beyond[bins <= reach]).sum() > MATERIAL * variance * len(whole))
