"""A group of rows beyond a gap, the view in which it shows, and what the features alone say of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from wdro.checks import Array, Mask
from wdro.filtering.coherence import Comparison
from wdro.filtering.constants import CLEAR_DROP, GROSS_GAP, WIDE_GAP
from wdro.filtering.cuts import Both, Cut, Distance, Statistic
from wdro.filtering.gap_test import LEAST_WIDTH, Gap


class View(NamedTuple):
    """A statistic to test for gaps, the step that rounding causes in it, and the column that it judges, if just one.

    `charge` is the further evidence that a gap needs because the statistic was fitted to the rows, or is one of many.
    `values` stands for the statistic on the sketch, if that must be corrected for the fit.
    """

    statistic: Statistic
    step: float
    column: int | None = None
    charge: float = 0.0
    values: Array | None = None

    @property
    def is_distance(self) -> bool:
        return isinstance(self.statistic, Distance)


@dataclass(frozen=True)
class Group:
    """The rows of the sketch that lie beyond a gap in a view, and how they compare with the other rows."""

    view: View
    gap: Gap
    members: Mask
    comparison: Comparison
    is_clump: bool

    @property
    def cut(self) -> Cut:
        return Cut(self.view.statistic, self.gap.centre, self.gap.radius, self.gap.side)

    def cut_where(self, misfit: Cut) -> Both:
        """The cut for the rows that a fit speaks against too. The others stay, so it can begin where the gap does."""
        return Both(replace(self.cut, radius=self.gap.start), misfit)

    @property
    def is_wide(self) -> bool:
        return self.gap.width > WIDE_GAP

    @property
    def is_clear(self) -> bool:
        return self.is_wide or (self.gap.drop >= CLEAR_DROP and self.gap.width > 2 * LEAST_WIDTH)

    @property
    def is_gross(self) -> bool:
        """Whether the gap is gross, and it is plain which cells are wrong: one or two, or all of them."""
        return self.gap.width > GROSS_GAP and (self.comparison.differing <= 1 or self.comparison.is_far)

    def is_error(self) -> bool:
        """The verdict of the features alone. A clump or a copy needs only a gap, and any other group a clear one."""
        if not (self.is_clear or self.is_clump or self.comparison.is_copy):
            return False
        return self.is_clump or not self.comparison.is_explained(self.is_wide)
