"""The robust distance against the contamination level, and the level that the curve suggests."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wdro import checks
from wdro.checks import Array
from wdro.transport.distance import checked_order, checked_pair, transport
from wdro.transport.masses import median_radius

FALL = 1.5  # a fall of the marginal distance by this factor, within one step, ends a group of outliers


@dataclass(frozen=True, eq=False)
class ContaminationCurve:
    """The distance `values[k]` at each of the `levels`, and the suggested contamination `elbow`."""

    elbow: float
    levels: Array
    values: Array


def contamination_curve(a: Any, b: Any, order: float = 1, levels: Any = None) -> ContaminationCurve:
    """Compute W_p^ε over a range of ε, and find where the outliers run out.

    The slope of the cost tells how far the mass that is left out next had to travel. The elbow is the last level
    at which that distance falls sharply from above the samples' own spread; without one, it is the first level.
    It is a suggestion: outliers that lie within the bulk, or that the two samples share, leave no elbow.

    Parameters
    ----------
    a, b, order
        As in `wasserstein`.
    levels : increasing array in [0, 1), optional
        By default 0 to 0.3 in steps of 0.01, and on to 0.5 in steps of 0.02. Each takes one exact solve.

    Examples
    --------
    >>> clean = np.linspace(0, 1, 50)
    >>> contamination_curve(np.append(clean[:45], [30] * 5), clean + 0.01).elbow
    0.1
    """
    (first, second), order = checked_pair(a, b), checked_order(order)
    grid = np.r_[0:30, 30:51:2] / 100 if levels is None else checks.numbers(levels, "levels", nonnegative=True)
    if grid.ndim != 1 or len(grid) < 3 or (np.diff(grid) <= 0).any() or grid[-1] >= 1:
        raise ValueError(f"levels must be three or more increasing numbers below 1, not {levels}")
    x, y = first.dense(), second.dense()
    values = np.array([transport(x, y, first.weights, second.weights, order, level).value for level in grid])

    remaining = np.divide(values[1:], values[:-1], out=np.ones(len(grid) - 1), where=values[:-1] > 0) ** order
    marginal = values[:-1] * (np.maximum(1 - remaining, 0) / np.diff(grid)) ** (1 / order)
    spread = min(median_radius(x, first.weights), median_radius(y, second.weights))
    falls = np.flatnonzero(marginal[:-1] > np.maximum(FALL * marginal[1:], 2 * spread))
    return ContaminationCurve(float(grid[falls[-1] + 1 if len(falls) else 0]), grid, values)
