"""Judge the rows of a table that has targets or labels by a robust fit to those that no gap sets apart."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wdro.checks import Array, Mask
from wdro.filtering import forward_search
from wdro.filtering.constants import CONTRADICTION, DEVIATIONS, EVIDENCE, LEAST_SHARE, LOG_ODDS
from wdro.filtering.cuts import Both, Cut, Largest, Statistic
from wdro.filtering.discriminant import Discriminant
from wdro.filtering.projection_pursuit import robust_mahalanobis
from wdro.filtering.regression import Regression
from wdro.filtering.scales import order_statistic
from wdro.filtering.search import ROUNDS, Group, Search, View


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
            # A row that the fit predicts stays, so this cut can begin where the gap does.
            cuts += [Both(replace(group.cut, radius=group.gap.start), misfit), *[group.cut] * group.is_gross]
    search.active = usable & (Largest(tuple(cuts))(rows) <= 1)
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
        return (group.is_gross or is_harmful) and not _is_a_class(rows[:, -1], group.members)

    cuts: list[Statistic] = [group.cut for group in suspects if is_error(group)]
    search.active = usable & (Largest(tuple(cuts))(rows) <= 1)
    # Classes overlap, so rows that contradict the fit are real unless they also spread twice as wide as the table.
    cut = Cut(pilot.misfit, 0, LOG_ODDS)
    is_fault = not _is_a_class(rows[:, -1], cut(rows) > 1) and _is_a_fault(search, cut, least_spread=math.log(2))
    return cuts + (search.set_aside(cut) if is_fault else [])


def _has_wrong_cells(group: Group) -> bool:
    """Whether a far group is ordinary but for a cell or two, or grossly wrong in all. Any other is left to the fit."""
    comparison, is_joint = group.comparison, group.view.column is None
    if group.members.sum() < EVIDENCE / 2:  # So few rows cannot show an explanation, so any difference speaks for them.
        return group.is_clear and (comparison.differing == 0 or comparison.is_far)
    if comparison.has_code:
        return group.is_gross
    if is_joint and comparison.differing <= 2:  # Two cells that break their relation, as swapped ones do.
        return group.is_clear or comparison.measured > 3
    return group.is_clear and (comparison.differing <= group.is_wide or (comparison.is_far and group.is_wide))


def _levels_off(search: Search, group: Group, pilot: Regression) -> bool:
    """Whether a far group's targets continue the trend, if less steeply.

    Centred features in the wrong unit seem to do so too, but they scatter to both sides, or form a copy of the table.
    """
    is_scattered = (
        not group.gap.side or group.comparison.is_copy or (group.view.is_distance and group.comparison.is_centred)
    )
    if group.is_gross or is_scattered:
        return False
    return pilot.follows_trend(search.rows[group.members], search.rows[search.active])


def _residual_cuts(search: Search, pilot: Regression) -> list[Statistic]:
    """Cut off the unexplained groups beyond a gap in the residuals, or else the rows that contradict the fit."""

    def is_error(group: Group) -> bool:
        if group.is_clump or group.comparison.is_explained(group.is_wide):
            return group.is_clump
        return not _levels_off(search, group, pilot)

    view = View(pilot.studentised, search.scales.step[pilot.target] / pilot.deviation, pilot.target)
    if groups := search.peel([view], is_error):
        return [group.cut for group in groups]
    plain, misfit = Cut(pilot.contradiction, 0, CONTRADICTION), Cut(pilot.misfit, 0, DEVIATIONS)
    if not _is_a_fault(search, Both(plain, misfit)):
        return []
    return search.set_aside(Both(replace(plain, radius=1.0), misfit))  # Once it is known, its milder cases go too.


def _is_a_fault(search: Search, contradicts: Statistic, least_spread: float = -math.inf) -> bool:
    """Whether the rows that contradict the fit are too many for chance, and are a clump or no code explains them."""
    members = search.active & (contradicts(search.rows) > 1)
    if not max(LEAST_SHARE * len(members), 3) <= np.count_nonzero(members) < np.count_nonzero(search.active) / 3:
        return False
    comparison = search.compare(members, None)
    is_clump = comparison.is_tight or search.is_clump(members, search.active)
    return is_clump or (not comparison.has_code and comparison.log_spread >= least_spread)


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


def _is_a_class(labels: Array, members: Mask) -> bool:
    """Whether most of a group belongs to classes of which it holds three quarters."""
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    held = np.bincount(own, members)
    return bool(2 * held @ (held > 0.75 * sizes) > held.sum())


def _distances(search: Search) -> Array:
    """Each row's robust distance from the centre of the features. A column's unit is its ninth decile, for skew."""
    features, step = search.rows[:, search.columns], search.scales.step[search.columns]
    spread = order_statistic(np.abs(features[search.active].T), 0.9) + step
    return robust_mahalanobis(features[search.active] / spread, step / spread)(features / spread)


def _leverage(search: Search) -> Array:
    """Each row's distance over that of a usual row, and at least 1."""
    distances = _distances(search)
    return np.maximum(1, distances / max(float(order_statistic(distances[search.active], 0.6)), 0.5))
