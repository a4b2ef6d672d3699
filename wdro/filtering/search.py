"""Find the groups of a sketch that lie beyond a gap, and set aside those that the rest of their rows do not explain."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from wdro.checks import Array, Mask
from wdro.filtering.coherence import PLAINLY_LARGER, Comparison
from wdro.filtering.constants import CLEAR_DROP, EVIDENCE, OVERDRAFT, WIDE_GAP
from wdro.filtering.cuts import Cut, Extent, Largest, Projection, Statistic, lengths
from wdro.filtering.gap_test import Gap, find_gaps, least_evidence
from wdro.filtering.groups import Group, View
from wdro.filtering.near_duplicates import discounts
from wdro.filtering.projection_pursuit import directions, robust_mahalanobis
from wdro.filtering.scales import FARTHEST, Scales

ROUNDS = 6  # Removing one group can uncover another, so each search is repeated this often at most.
MANY_COLUMNS = 16  # The census's tables have no more measurements. A wider one pays Bonferroni's correction.


class Search:
    """The standardised rows of a sketch, of which the first `features` columns are no targets or labels.

    `active` marks the rows that are not set aside, and `room` is the most rows that a group of errors may have.
    Without targets, a larger group stays whole even if it looks like errors, and its cut goes to `oversized`.
    A group may exceed that by the share `vouched`, since the rows that the user vouches for will be put back.
    """

    def __init__(self, raw: Array, scales: Scales, features: int, contamination: float, vouched: float = 0) -> None:
        self.scales, self.features, self.rows = scales, features, scales.standardise(raw)
        self.active, self.columns = np.ones(len(raw), bool), np.flatnonzero(scales.measured[:features])
        self.targets = range(features, raw.shape[1])
        self.oversized: list[Cut] = []
        self.room = OVERDRAFT * contamination * len(raw) + 1
        self._raw, self._contamination, self._vouched = raw, contamination, vouched * len(raw)
        self._discounts: tuple[Mask, Array] | None = None

    def overflowing(self) -> list[Statistic]:
        """Set aside the rows with a cell so large that no arithmetic can be done with it."""
        return self.set_aside(Cut(Extent(), 0, FARTHEST / 2))

    def off_a_constant_row(self) -> list[Statistic]:
        """Set aside the scattered rows of a table that is otherwise one repeated row, which leaves no tail to test.

        The table is zero-inflated instead if that row is zero, or if the others are many and do not lie all around it.
        """
        others = self.rows[self.rows.any(axis=1)]
        if not len(self.columns) or len(others) > self._contamination * len(self.rows) + 1e-9:
            return []
        distinct = len(np.unique(others, axis=0))
        is_all_around = others.shape[1] > 1 and others.all() and (others < 0).any() and (others > 0).any()
        is_inflated = not self.scales.centre.any() or (distinct >= EVIDENCE and not is_all_around)
        if is_inflated or 1.5 * distinct <= len(others):
            return []
        return self.set_aside(Cut(Extent(), 0, float(Extent()(others).min()) / 2))

    def cuts_without_targets(self) -> list[Cut]:
        def is_error(group: Group) -> bool:
            if self.rows.shape[1] == 1:  # No other column can explain a group, or confirm that it is a copy.
                return True
            # Skewed columns that rise together give a distance a shelf, on which the rows look like a larger copy.
            is_shelf = group.view.is_distance and not group.is_clear and not group.comparison.is_scattered
            return not is_shelf and group.is_error()

        return [group.cut for group in self.far_groups(is_error)]

    def far_groups(self, is_error: Callable[[Group], bool], pursue: bool = True) -> list[Group]:
        """Set aside the errors that single features show, or their Mahalanobis distance, or pursued directions.

        Without targets the clearest view cuts first. With them single columns do, so that the wrong cell is known.
        """
        found, charge = list[Group](), float(np.log(max(1, len(self.columns) / MANY_COLUMNS)))
        single = [View(Projection.on(j), self.scales.step[j], j, charge) for j in self.columns.tolist()]
        for _ in range(ROUNDS):
            if self.targets:
                groups = self.peel(single, is_error) or self.peel(self._joint_views(pursue), is_error)
            else:
                groups = self.peel(single + self._joint_views(pursue), is_error)
            if not groups:
                break
            found += groups
        return found

    def peel(self, views: Sequence[View], is_error: Callable[[Group], bool]) -> list[Group]:
        """Judge the group beyond each gap in these views, the clearest first, and set aside the errors."""
        if not views:
            return []
        values = np.array([view.statistic(self.rows) if view.values is None else view.values for view in views])
        before, found = self.active, []
        for gap in find_gaps(values[:, before], np.array([view.step for view in views])):
            group = self._group(views[gap.view], gap, values[gap.view], before)
            if group is None or not is_error(group):
                continue
            if np.count_nonzero(group.members) > self.room + self._vouched and not self.targets:
                self.oversized.append(group.cut)
            else:
                self.active = self.active & ~group.members
                found.append(group)
        return found

    def compare(self, members: Mask, column: int | None) -> Comparison:
        """Compare some rows with the other active ones, in the features other than `column`."""
        others, scales = self.rows[self.active & ~members], self.scales
        return Comparison.of(self.rows[members], others, scales.measured, scales.step, self.features, column)

    def discounts(self, ordinary: Mask) -> Array:
        """The weights under which a clump counts as a few rows, with distances in the spread of these rows."""
        if self._discounts is None or (self._discounts[0] != ordinary).any():
            self._discounts = ordinary, discounts(self.rows[:, self.scales.measured], ordinary)
        return self._discounts[1]

    def is_clump(self, members: Mask, ordinary: Mask) -> bool:
        return bool(np.mean(self.discounts(ordinary)[members] < 1) > 0.5)

    def _group(self, view: View, gap: Gap, values: Array, before: Mask) -> Group | None:
        """The group beyond a gap that was found among the rows `before`, or None if it is not to be judged."""
        if gap.evidence < least_evidence(len(values)) + view.charge or (view.is_distance and gap.side < 1):
            return None
        if view.is_distance:  # A distance has a true zero, from which the width of its gap is taken.
            ends = gap.centre + gap.start * np.exp([0, gap.width])
            gap = gap._replace(width=float(np.log(ends[1] / ends[0])))
        if view.column in self.targets:  # A real tail of targets sets means and quantiles, so it is spared.
            gap = gap._replace(radius=gap.outer)
        beyond = before & (Cut(view.statistic, gap.centre, gap.radius, gap.side).scores(values) > 1)
        members = beyond & self.active
        if 2 * np.count_nonzero(members) <= np.count_nonzero(beyond):
            # Most of these rows went with an earlier group. The rest are its stragglers only if an empty space, with
            # its far end twice as far out as its near one, sets them apart too.
            if not members.any() or gap.width < np.log(2) or gap.radius != gap.outer:
                return None
            members = beyond
        # A group that is too large is likely to be real. It needs a wide gap, or a clear one and witnesses.
        is_striking = gap.width > WIDE_GAP or (gap.drop >= CLEAR_DROP and not self.targets and len(self.columns) > 1)
        if (np.count_nonzero(members) > self.room and not is_striking) or self.is_zeros(members, view.column):
            return None
        if 2 * np.count_nonzero(self.active & ~members) < len(members):
            return None
        comparison = self.compare(members, view.column)
        if comparison.differing and self._is_too_large(members, gap, comparison):
            return None
        is_clump = (comparison.is_tight or self.is_clump(members, before)) if self.targets else comparison.is_repeated
        return Group(view, gap, members, comparison, is_clump)

    def _is_too_large(self, members: Mask, gap: Gap, comparison: Comparison) -> bool:
        """Whether a group that differs in other columns is so large that it looks real, and is not even reported.

        Without targets, that is a group that is only moved, not far, and more than the contamination has left.
        """
        if self.targets:
            return bool(np.count_nonzero(members) > self.room)
        is_only_moved = gap.width <= WIDE_GAP and comparison.log_spread < PLAINLY_LARGER
        return is_only_moved and bool(np.count_nonzero(members | ~self.active) > self.room + self._vouched)

    def is_zeros(self, members: Mask, column: int | None) -> bool:
        """Whether the group stands out by an outcome of zero, as days without a sale do."""
        if column is None:
            column = self.columns[np.abs(self.rows[members][:, self.columns]).mean(axis=0).argmax()]
        is_outcome = not self.targets or column in self.targets
        return bool(is_outcome and np.mean(self._raw[members, column] == 0) > 0.5)

    def _joint_views(self, pursue: bool) -> list[View]:
        if len(self.columns) < 2:
            return []
        rows, step = self.rows[self.active][:, self.columns], self.scales.step[self.columns]
        values = np.zeros(len(self.rows))
        distance, values[self.active] = robust_mahalanobis(rows, step)
        blur = float(np.linalg.norm(step[:, None] * distance.axes)) / 2
        views = [View(distance.within(self.columns, self.rows.shape[1]), blur, values=values)]
        for axis in directions(rows, step) if pursue else ():
            # Fitting a direction gains half a unit of evidence for each column, on average, by Wilks's theorem.
            views.append(View(Projection(self.columns, axis), float(lengths(axis * step)), charge=len(step) / 2))
        return views

    def restart(self, usable: Mask, cuts: Sequence[Statistic]) -> None:
        """Put back the usable rows that were set aside as suspects, apart from those that these cuts take."""
        self.active = usable & (Largest(tuple(cuts))(self.rows) <= 1)

    def set_aside(self, cut: Statistic) -> list[Statistic]:
        """Apply a cut, unless it takes no row or half of them. Return it if it was applied."""
        beyond = self.active & (cut(self.rows) > 1)
        if not beyond.any() or 2 * np.count_nonzero(beyond) >= len(beyond):
            return []
        self.active = self.active & ~beyond
        return [cut]
