"""Partial transport on a line, when a unit of mass may be left out on both sides at the price reach^order.

No best plan carries mass past a point that it leaves out. So a plan is fixed by its *shift* in each gap between
neighbouring points: the mass of x left out so far, less that of y. The flow across a gap is the *surplus* of x over
y so far, less the shift, and its cost is convex in the shift. The price is paid on the shift's total variation.

That is total-variation denoising on a chain. Which gaps have a shift above a given level is a problem with two
states, and the answers for different levels are nested. The shifts are therefore found bit by bit, all at once.
"""

from __future__ import annotations

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.transport.masses import Units, edges

TOO_FAR = 2.0  # in prices: any cost above one price has the same effect


class Chain:
    """Two sorted samples, merged along the line."""

    def __init__(self, x: Array, y: Array, supply: Units, demand: Units, order: float) -> None:
        self.order, self.supply, self.demand = order, supply, demand
        self.grain = int(np.gcd.reduce(np.concatenate([supply, demand])))
        self.points, units = np.concatenate([x, y]), np.concatenate([supply, demand]) // self.grain
        self.merged = np.argsort(self.points, kind="stable")
        self.places = self.points[self.merged]
        self.widths = np.diff(self.places)
        from_x = self.merged < len(x)
        self.x_passed = np.cumsum(units[self.merged] * from_x)[:-1]
        self.y_passed = np.cumsum(units[self.merged] * ~from_x)[:-1]
        self.surplus = self.x_passed - self.y_passed
        self.totals = edges(units)  # over x and then y
        self.point_of_unit = np.repeat(self.points, units) if self.totals[-1] <= 8 * len(units) else None

    def kept(self, reach: float) -> tuple[Units, Units]:
        """Return the units of each point that minimise Σ units · (distance^order − reach^order)."""
        lowest, highest = self.surplus.min(initial=0), self.surplus.max(initial=0)
        bits = int(highest - lowest).bit_length()
        shift = self._shift_by_width(lowest, bits, reach) if self.order == 1 else self._shift(lowest, bits, reach)
        left_out = np.empty(len(self.points), np.int64)
        left_out[self.merged] = np.abs(np.diff(shift, prepend=0, append=0)) * self.grain
        return self.supply - left_out[: len(self.supply)], self.demand - left_out[len(self.supply) :]

    def _shift(self, lowest: int, bits: int, reach: float) -> Units:
        shift = np.full(len(self.surplus), lowest)
        for bit in reversed(range(bits)):
            level = shift + (1 << bit)
            forward = self.surplus >= level
            starts = _run_starts(2 * level + forward)
            costs = np.add.reduceat(self._marginal_costs(level, forward, reach), starts)
            above = _above(level[starts], forward[starts], costs)
            shift += np.repeat(above << bit, np.diff(starts, append=len(shift)))
        return shift

    def _marginal_costs(self, level: Units, forward: Mask, reach: float) -> Array:
        """The cost, in prices, of one more unit across each gap: it takes the next partner on the far side."""
        unit = np.where(forward, self.x_passed - level + self.totals[len(self.supply)], self.y_passed + level - 1)
        if self.point_of_unit is not None:
            partner = self.point_of_unit.take(unit, mode="clip")
        else:
            partner = self.points[np.searchsorted(self.totals[1:-1], unit, side="right")]
        far, near = (np.minimum(np.abs(partner - end), reach) / reach for end in (self.places[:-1], self.places[1:]))
        return np.where(far < 1, np.abs(far**self.order - near**self.order), TOO_FAR)

    def _shift_by_width(self, lowest: int, bits: int, reach: float) -> Units:
        """At order 1 a gap costs its width, so gaps that no remaining level tells apart are joined for good."""
        costs = np.where(self.widths < reach, np.minimum(self.widths, reach) / reach, TOO_FAR)
        surplus, first, shift = self.surplus, np.arange(len(costs)), np.full(len(costs), lowest)
        for bit in reversed(range(bits)):
            level = shift + (1 << bit)
            forward = surplus >= level
            starts = _run_starts(2 * level + forward)
            above = _above(level[starts], forward[starts], np.add.reduceat(costs, starts))
            shift += np.repeat(above << bit, np.diff(starts, append=len(shift)))
            surplus = np.minimum(np.maximum(surplus, shift), shift + (1 << bit) - 1)
            starts = _run_starts(surplus)
            if len(starts) < 0.8 * len(first):
                surplus, first, shift, costs = (
                    surplus[starts],
                    first[starts],
                    shift[starts],
                    np.add.reduceat(costs, starts),
                )
        return np.repeat(shift, np.diff(first, append=len(self.widths)))


def _run_starts(keys: Units) -> Rows:
    return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))


def _above(level: Units, forward: Mask, costs: Array) -> Mask:
    """Decide whether the shift reaches its level, for runs of gaps with one level and one direction of flow.

    Reaching it saves a forward run its cost, and charges a backward run; each change costs half a price. The lead
    of "above" over "below" is thus held within ±1/2, and the first run ahead that presses on a limit decides.
    A change of level starts afresh, on the side that the levels imply. Beyond the ends, the shift is 0.
    """
    rise = np.diff(2 * level - 1, prepend=0, append=0)
    saved = np.concatenate([[0.0], np.cumsum(np.minimum(costs, TOO_FAR) * np.where(forward, 1, -1))])
    floor, ceiling = -0.5 - saved, 0.5 - saved  # limits on the lead less the savings so far
    lead = _running_clip(np.where(rise < 0, ceiling, floor)[:-1], np.where(rise > 0, floor, ceiling)[:-1])
    high, low = forward & (lead >= ceiling[1:]), ~forward & (lead <= floor[1:])
    above = high | (~low & (rise[1:] > 0))
    deciding = np.flatnonzero(high | low | (rise[1:] != 0))
    return np.repeat(above[deciding], np.diff(deciding, prepend=-1))


def _running_clip(lower: Array, upper: Array) -> Array:
    """Return z with z[0] = lower[0] and z[k] = clip(z[k − 1], lower[k], upper[k]). Two clips in a row are one clip."""
    result = lower.copy()
    if len(lower) > 1:
        floor, ceiling = lower[1::2], upper[1::2]
        pairs = (np.minimum(np.maximum(bound[:-1:2], floor), ceiling) for bound in (lower, upper))
        result[1::2] = _running_clip(*pairs)
        np.minimum(np.maximum(result[1:-1:2], lower[2::2]), upper[2::2], out=result[2::2])
    return result
