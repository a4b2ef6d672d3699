"""Find the outliers of a regression on a couple of dozen rows, which have no tail to test and are too few to compare.

This is the forward search of Hadi and Simonoff (1993). Least squares is fitted to a growing subset, always to the rows
that the last fit predicted best. The rows outside a subset are outliers if even the nearest of them fails a t-test.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from wdro.checks import Array, Mask
from wdro.filtering.constants import DEVIATIONS
from wdro.filtering.cuts import Cut
from wdro.filtering.projection_pursuit import inverse_root
from wdro.filtering.regression import Regression, with_intercept

SMALL_SAMPLE = 30  # The search assumes Gaussian errors, and is for fewer rows than this, the textbooks' small sample.
SIGNIFICANCE = 0.05  # The level of the t-test, which is divided among the rows.


def outlier_cut(rows: Array, distances: Array, features: int, target: int, step: float, most: int) -> Cut | None:
    """The cut that removes the most significant set of at most `most` outliers, if chance would give no such set.

    One search starts from the rows at the least `distances`, and one from those with the most ordinary targets.
    """
    starts = (distances, np.abs(rows[:, target]))
    found = [each for start in starts for each in _stops(rows, start, features, target, step, most)]
    by_chance, cut = min(found, key=lambda each: each[0], default=(1.0, None))
    return cut if by_chance < 1 else None


def _stops(
    rows: Array, distances: Array, features: int, target: int, step: float, most: int
) -> Iterator[tuple[float, Cut]]:
    """Yield each stop of one search, with the number of sets as outlying that chance would give, by the F-test."""
    count, half = len(rows), (len(rows) + features + 2) // 2
    whole = _least_squares(rows, np.ones(count, bool), features, target, step)
    for size in [half, half, *range(half, count)]:  # The first steps only concentrate the starting subset.
        inside = distances.round(9) <= np.sort(distances.round(9))[size - 1]
        fit = _least_squares(rows, inside, features, target, step)
        residuals = fit.residuals(rows)
        distances = np.where(inside, np.abs(residuals), fit.misfit(rows))
        outside, freedom = count - int(inside.sum()), int(inside.sum()) - features - 1
        if not 0 < outside <= most:
            continue
        critical = -float(special.stdtrit(freedom, SIGNIFICANCE / 2 / (size + 1)))
        # Skewed errors fail the t-test too. They leave no gap, or they are the one-sided tail of the target itself.
        is_apart = np.abs(residuals[~inside]).min() > 2 * np.abs(residuals[inside]).max()
        is_a_tail = np.ptp(np.sign(residuals[~inside])) == 0 and np.abs(rows[~inside, target]).max() > DEVIATIONS
        if distances[~inside].min() > critical > distances[inside].max() and is_apart and not is_a_tail:
            gain = (whole.deviation / fit.deviation) ** 2 * (freedom + outside) - freedom
            chance = special.fdtrc(outside, freedom, max(gain, 0) / outside)
            yield float(chance * special.comb(count, outside)), Cut(fit.misfit, 0, critical)


def _least_squares(rows: Array, inside: Mask, features: int, target: int, step: float) -> Regression:
    design, values = with_intercept(rows[inside, :features]), rows[inside, target]
    root = inverse_root(design.T @ design + 1e-6 * np.eye(features + 1))
    coef = root @ (values @ design @ root)
    deviation = float(np.linalg.norm(values - design @ coef)) / np.sqrt(len(values) - features - 1)
    return Regression(target, coef, root, max(deviation, step / 2), float(np.median(values)))
