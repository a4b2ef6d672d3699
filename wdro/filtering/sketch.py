"""A small stand-in for a table, free of its units and of the order of its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.distribution import Samples
from wdro.distribution.ranks import are_equal, evenly_spaced, histogram, quantile

ROWS = 3000
ROWS_PER_COLUMN = 4
FARTHEST = 1e60  # standardised cells are clipped here, so that their squares stay finite
WIDEST = 1e150  # a wider step is no grid or code; its variance would overflow
FINEST = 0.1  # no grain is finer than this share of a column's scale


@dataclass(frozen=True)
class Units:
    """A robust centre and scale for each column.

    `grain` is how far rounding and the stated perturbation may move a standardised cell. `measured` marks the columns
    that take more than two values; the others are codes, in which no value is an outlier.
    """

    centre: Array
    scale: Array
    grain: Array
    measured: Mask

    @staticmethod
    def of(rows: Array, weights: Array, perturbation: float, labels: bool = False) -> Units:
        with np.errstate(over="ignore"):
            centre, scale, step, measured = np.transpose([_describe(column, weights) for column in rows.T])
            grain = np.hypot(step / 2, perturbation) / scale
        measured[-1] *= not labels
        return Units(centre, scale, np.clip(grain, FINEST, 1e6), measured > 0)

    def or_else(self, other: Units) -> Units:
        """These units, but the other's in the columns that are constant here."""
        varying = np.isfinite(self.scale)
        return Units(*(np.where(varying, own, vars(other)[name]) for name, own in vars(self).items()))

    def standardise(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            standard = rows - self.centre
            standard /= self.scale
        return np.asarray(np.clip(standard, -FARTHEST, FARTHEST, out=standard))


def sketch(samples: Samples) -> tuple[Array, Array, bool]:
    """Return distinct rows, weights under which a typical one counts once, and whether no row was left out.

    A large table gives rows that are evenly spaced from its centre outwards.
    """
    size, remoteness = max(ROWS, ROWS_PER_COLUMN * samples.dim), _remoteness(samples)
    order = np.argsort(remoteness)
    weights = samples.weights[order]
    order, weights = order[weights > 0], weights[weights > 0]
    if whole := int(np.count_nonzero(np.diff(remoteness[order]))) < size:
        order, weights = _merged(samples, order, weights)
        whole = len(order) <= size
    if not whole:
        order, weights = _merged(samples, order[evenly_spaced(weights, size)], np.ones(size))
    return samples.dense(order), weights / _unit_weight(weights), bool(whole)


def tally(values: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values of positive weight, weighted as in a sketch."""
    distinct, mass = histogram(values[weights > 0], weights[weights > 0])
    return distinct, mass / _unit_weight(mass)


def is_stuck(rows: Array, weights: Array, contamination: float) -> bool:
    """Whether all but a few scattered rows are the same, and that row is neither zero nor the floor of many others."""
    top, total = weights.argmax(), weights.sum()
    scattered = total - weights[top] < 1.5 * (len(rows) - 1)
    inflated = not rows[top].any() or (len(rows) > 10 and (rows >= rows[top]).all())
    return bool(weights[top] >= (1 - contamination - 1e-9) * total and scattered and not inflated)


def _unit_weight(weights: Array) -> float:
    return float(weights[0] if are_equal(weights) else np.quantile(weights, 0.25))


def _remoteness(samples: Samples) -> Array:
    mean = samples.mean

    def deviations(block: Array) -> Array:
        centred = block - mean
        return np.abs(centred, out=centred)

    with np.errstate(over="ignore", invalid="ignore"):
        spread = samples.average(deviations)
        price = 1 / np.where(spread > 1e-13 * np.abs(mean), spread, np.inf)
        return np.nan_to_num(samples.map_rows(lambda block: np.einsum("ij,j->i", deviations(block), price)), copy=False)


def _merged(samples: Samples, order: Rows, weights: Array) -> tuple[Rows, Array]:
    """Keep the first of each set of equal rows, with their total weight. Rows are compared by a 64-bit hash."""
    odd = np.random.default_rng(0).integers(2**63, size=samples.dim, dtype=np.uint64) * 2 + 1

    def hashed(block: Array) -> Array:
        bits = (block + 0.0).view(np.uint64)
        bits = (bits ^ bits >> 32) * odd
        return np.asarray((bits ^ bits >> 29) @ odd)

    hashes = samples.take(order).map_rows(hashed)
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    ranks = np.argsort(first)
    return order[first[ranks]], np.bincount(which, weights)[ranks].astype(np.float64)


def _describe(column: Array, weights: Array) -> tuple[float, float, float, bool]:
    """A column's median, its scale, the step of the grid that it lies on, and whether it has more than two values."""
    values, mass = histogram(column, weights)
    centre = float(quantile(values, mass, 0.5))
    if len(values) < 3 and values[-1] - values[0] < WIDEST:
        step = float(values[-1] - values[0]) or np.inf
        return centre, step, step if len(values) == 2 else 0.0, False
    distance = np.minimum(np.abs(values - centre), 1e308)
    apart = distance > 0
    level = mass[~apart].sum() / mass.sum() / 2  # the more rows are tied, the coarser the column
    step = np.min(distance[apart & (mass > 2 - 1e-9)], initial=float(quantile(distance[apart], mass[apart], level)))
    heaps = np.sort(distance[mass >= max(3, mass.sum() / 100) - 1e-9])
    if len(heaps) > 2 and heaps[0] == 0:
        step = max(step, heaps[1])
    step = step if step < WIDEST else 1.0
    return centre, max(1.4826 * float(quantile(distance, mass, 0.5)), float(step)), float(step), True
