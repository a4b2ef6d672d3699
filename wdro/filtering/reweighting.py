"""Judge the rows of a table that has targets or labels by a robust fit to those that no gap sets apart."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wdro.checks import Array, Mask
from wdro.filtering import forward_search
from wdro.filtering.constants import (
    CLEAR_DROP,
    CONTRADICTION,
    COPY_SCATTER,
    DEVIATIONS,
    EVIDENCE,
    LEAST_SHARE,
    LOG_ODDS,
)
from wdro.filtering.cuts import Both, Cut, Largest, Statistic
from wdro.filtering.discriminant import Discriminant
from wdro.filtering.groups import Group, View
from wdro.filtering.projection_pursuit import robust_mahalanobis
from wdro.filtering.regression import Regression
from wdro.filtering.scales import order_statistic
from wdro.filtering.search import ROUNDS, Search

SMALL_CLASS = 1 / 8  # A class with a smaller share of the rows may be far out or widely spread as a whole.


def cuts_for_targets(search: Search) -> list[Statistic]:
    """Remove the rows with a wrong feature that the fit cannot predict, and then those with a wrong residual."""
    rows, usable = search.rows, search.active
    suspects = search.far_groups(_has_wrong_cells, pursue=False)
    discounts = search.discounts(search.active)

    def fit() -> list[Regression]:
        active = search.active
        data = (rows[active], discounts[active], _leverage(search)[active], search.scales, search.features)
        return [Regression.fit(*data, target) for target in search.targets]

    pilots, fitted_on, cuts = fit(), search.active, list[Statistic]()
    misfit = Cut(Largest(tuple(pilot.misfit for pilot in pilots)), 0, DEVIATIONS)
    for group in suspects:
        if not all(_levels_off(search, group, pilot) for pilot in pilots):
            cuts += [group.cut_where(misfit), *[group.cut] * group.is_gross]
    search.restart(usable, cuts)
    for _ in range(ROUNDS):
        if (fitted_on != search.active).any():
            pilots, fitted_on = fit(), search.active
        if not (found := [cut for pilot in pilots for cut in _residual_cuts(search, pilot)]):
            break
        cuts += found
    return cuts + (_small_sample_cuts(search) if len(rows) < forward_search.SMALL_SAMPLE else [])


def cuts_for_labels(search: Search) -> list[Statistic]:
    """Remove the unexplained far groups whose labels go against the fit, and then the rows that contradict it."""
    rows, usable = search.rows, search.active
    suspects = search.far_groups(Group.is_error)
    # A suspect has a trace of weight, so that a class of nothing but suspects still has a mean.
    weights = search.discounts(search.active) / _leverage(search) ** 2 * np.where(search.active, 1, 1e-6)
    pilot = Discriminant.fit(rows, weights * usable, search.scales.measured)

    def is_error(group: Group) -> bool:
        members = rows[group.members]
        is_harmful = bool((pilot.misfit(members) > 0).any()) and not pilot.follows_trend(members)
        return (group.is_gross or is_harmful) and not _is_a_class(rows[:, -1], group.members, group.is_clump)

    errors, against = list(filter(is_error, suspects)), Cut(pilot.misfit, -1, 1)
    cuts: list[Statistic] = [group.cut for group in errors]
    cuts += [group.cut_where(against) for group in errors]
    search.restart(usable, cuts)
    # Classes overlap, so rows that contradict the fit are real unless they also spread twice as wide as the table.
    cut = Cut(pilot.misfit, 0, LOG_ODDS)
    members = search.active & (cut(rows) > 1)
    is_fault = not _is_a_class(rows[:, -1], members) and _is_a_fault(search, members, least_spread=math.log(2))
    return cuts + (search.set_aside(cut) if is_fault else [])


def _has_wrong_cells(group: Group) -> bool:
    """Whether a far group is ordinary but for a cell or two, a clump, a copy, or grossly wrong in every cell.

    The pilot is fitted without such a group. Any other stays in it, and is judged by its residuals.
    """
    comparison, is_joint = group.comparison, group.view.column is None
    if group.members.sum() < EVIDENCE / 2:  # So few rows cannot show an explanation, so any difference speaks for them.
        return group.is_clear and (comparison.differing == 0 or comparison.is_far)
    if comparison.is_tight:
        return True
    if comparison.is_marked:
        return group.is_gross
    if comparison.is_copy and is_joint:
        return group.is_clear or comparison.is_scattered
    if is_joint and comparison.differing <= 2:  # Two cells that break their relation, as swapped ones do.
        return group.is_clear or (comparison.measured > 3 and group.gap.drop >= CLEAR_DROP / 2)
    return group.is_clear and (comparison.differing <= group.is_wide or (comparison.is_far and group.is_wide))


def _levels_off(search: Search, group: Group, pilot: Regression) -> bool:
    """Whether a far group's targets continue the trend: as predicted, or else less steeply.

    Features in the wrong unit can seem to do the latter too. But they lie on both sides, or spread far too widely.
    A clump is one observation, and shows no trend.
    """
    comparison, members = group.comparison, search.rows[group.members]
    is_two_sided = not group.gap.side and group.view.column not in search.targets
    is_rescaled = (
        group.is_gross
        or comparison.is_tight
        or is_two_sided
        or comparison.is_scattered
        or comparison.log_spread > math.log(5)
    )
    if is_rescaled and np.median(pilot.misfit(members)) > DEVIATIONS:
        return False
    return pilot.follows_trend(members, search.rows[search.active])


def _residual_cuts(search: Search, pilot: Regression) -> list[Statistic]:
    """Cut off the unexplained groups beyond a gap in the residuals, or else the rows that contradict the fit."""

    def is_error(group: Group) -> bool:
        comparison = group.comparison
        # A feature that differs, alone and as no real group's would, is the wrong cell and no explanation.
        has_wrong_cell = comparison.differing == 1 and not comparison.explaining and not comparison.is_marked
        is_explained = comparison.is_explained(group.is_wide) and not has_wrong_cell
        return group.is_clump or not (is_explained or _levels_off(search, group, pilot))

    view = View(pilot.studentised, search.scales.step[pilot.target] / pilot.deviation, pilot.target)
    if groups := search.peel([view], is_error):
        return [group.cut for group in groups]
    contradiction, misfit = Cut(pilot.contradiction, 0, CONTRADICTION), Cut(pilot.misfit, 0, DEVIATIONS)
    members = search.active & (Both(contradiction, misfit)(search.rows) > 1)
    if not _is_a_fault(search, members) or search.is_zeros(members, pilot.target):
        return []
    return search.set_aside(Both(replace(contradiction, radius=1.0), misfit))  # A known fault's milder cases go too.


def _is_a_fault(search: Search, members: Mask, least_spread: float = -math.inf) -> bool:
    """Whether the rows that contradict the fit are too many for chance, and are a clump or have no explanation."""
    if not max(LEAST_SHARE * len(members), 3) <= np.count_nonzero(members) < np.count_nonzero(search.active) / 3:
        return False
    comparison = search.compare(members, None)
    if comparison.is_tight or search.is_clump(members, search.active):
        return True
    is_explained = comparison.is_marked or (comparison.explaining > 0 and not comparison.is_copy)
    # A real group is set apart in a few columns. One that is more spread in most of them has been rescaled.
    return (not is_explained or comparison.log_spread > COPY_SCATTER) and comparison.log_spread >= least_spread


def _small_sample_cuts(search: Search) -> list[Statistic]:
    cuts = list[Statistic]()
    for target in search.targets:
        rows, room = search.rows[search.active], int(search.room - np.count_nonzero(~search.active))
        if len(rows) < 2 * (search.features + 2):
            break
        distances, step = _distances(search)[search.active], search.scales.step[target]
        cut = forward_search.outlier_cut(rows, distances, search.features, target, step, room)
        if cut is not None and not search.is_zeros(search.active & (cut(search.rows) > 1), target):
            cuts += search.set_aside(cut)
    return cuts


def _is_a_class(labels: Array, members: Mask, is_clump: bool = False) -> bool:
    """Whether most of a group belongs to classes that it all but makes up or, unless it is a clump, to small ones."""
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    held = np.bincount(own, members)
    is_small = (sizes <= SMALL_CLASS * len(labels)) & (not is_clump)
    return bool(2 * held @ (is_small | (held > 0.75 * sizes)) > held.sum())


def _distances(search: Search) -> Array:
    """Each row's robust distance from the centre of the features. A column's unit is its ninth decile, for skew."""
    features, step = search.rows[:, search.columns], search.scales.step[search.columns]
    spread = order_statistic(np.abs(features[search.active].T), 0.9) + step
    distance, own = robust_mahalanobis(features[search.active] / spread, step / spread)
    distances = distance(features / spread)
    distances[search.active] = own
    return distances


def _leverage(search: Search) -> Array:
    """Each row's distance over that of a usual row, and at least 1."""
    distances = _distances(search)
    return np.maximum(1, distances / max(float(order_statistic(distances[search.active], 0.6)), 0.5))
