"""Search a sketch for the views in which a group of rows stands apart."""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Mask
from wdro.distribution.ranks import evenly_spaced, quantile
from wdro.filtering import gap
from wdro.filtering.sketch import Units
from wdro.filtering.views import View, core_view, lengths, moments, whitening

SEEDS = 24  # rows that start a search for a direction, beside the four farthest
STEPS = 4
EXCESS = 2.0  # a direction takes part in the projection if all the rows vary this many times as much as the core
CHARGE = 0.5  # evidence charged for the choice among views, and per column for fitting a view to the rows
MAX_CUTS = 20


def peel(rows: Array, weights: Array, units: Units, share: float) -> tuple[list[View], Mask]:
    """Cut off the group with the most evidence, again and again, up to a share of the weight.

    Returns the cuts, each of which removes the rows past distance 1, and the rows that are left.
    """
    cuts, kept = list[View](), np.ones(len(rows), bool)
    while len(cuts) < MAX_CUTS:
        cut = best_cut(rows[kept], weights[kept], units, share * weights.sum() - weights[~kept].sum())
        if cut is None:
            break
        kept &= cut.distances(rows) <= 1
        cuts.append(cut)
    return cuts, kept


def best_cut(rows: Array, weights: Array, units: Units, limit: float) -> View | None:
    """The view with the clearest gap, in units of the gap's distance; None if no view has one."""
    if not units.measured.any() or limit < weights.min():
        return None
    rows, grain = rows[:, units.measured], units.grain[units.measured]
    principal = np.linalg.eigh(moments(rows, weights)[1])[1].T[-2:]
    turned = np.concatenate([principal, _directions(rows, weights, grain)])
    lines, along = np.concatenate([np.eye(len(grain)), turned]), np.concatenate([rows.T, turned @ rows.T])
    middles = quantile(along, weights, 0.5)
    along -= middles[:, None]
    spaces = _subspaces(rows, weights, grain, limit / weights.sum())
    distances = np.vstack([np.abs(along, out=along), *(view.distances(rows) for view in spaces)])
    blurs = np.append(lengths(lines * grain), [view.blur(grain) for view in spaces])
    ranks = np.append(np.ones(len(lines)), [view.axes.shape[1] for view in spaces])
    fitted = 1.0 * (np.arange(len(distances)) >= len(grain) + len(principal))
    fitted[-1] = min(1, 5 * len(grain) / len(rows))  # the core's own rows look near only where rows are few
    charges = CHARGE * (len(grain) * fitted + np.log(len(grain)))
    if (found := gap.clearest(distances, weights, limit, blurs, ranks, charges)) is None:
        return None
    best, radius = found
    view = View(middles[best] * lines[best], lines[best, :, None]) if best < len(lines) else spaces[best - len(lines)]
    return view.over(radius).within(units.measured)


def _subspaces(rows: Array, weights: Array, grain: Array, share: float) -> list[View]:
    """W2PROJECT's directions, in which the covariance exceeds its bound (here the core's); then all directions."""
    core = core_view(rows, weights, grain, share)
    variances, axes = np.linalg.eigh(moments(core.coordinates(rows), weights)[1])
    return [View(core.centre, core.axes @ axes[:, -max(1, int((variances > EXCESS).sum())) :]), core]


def _directions(rows: Array, weights: Array, grain: Array) -> Array:
    """Unit vectors that point at single rows, and those that result from turning each towards the rows beyond it.

    In whitened coordinates, the mean of a group is the direction that best tells it from the other rows.
    """
    view = whitening(rows, weights, grain)
    white = view.coordinates(rows)
    order = np.argsort(-lengths(white))
    found = seeds = white[np.r_[order[:4], order[evenly_spaced(weights[order], SEEDS)]]]
    for _ in range(STEPS):
        along = found @ white.T
        along /= np.sqrt(along**2 @ weights / weights.sum())[:, None] + gap.TINY
        found = (np.clip(along - 1, 0, 0.5) * weights) @ white
    lines = np.r_[seeds, found] @ view.axes.T
    sizes = lengths(lines)
    return np.asarray(lines[sizes > 0] / sizes[sizes > 0, None])
