"""Exact transport in one dimension, by sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wdro.checks import Array
from wdro.transport.masses import DUST, Flow, Solution, Units, edges, weighted_norm
from wdro.transport.shifts import Chain

PRICE_RATIO = 16  # a price far above the least that moves enough mass would round the costs away


@dataclass(frozen=True)
class _Choice:
    """The mass that is worth moving at the price reach^order, as running totals over the sorted points."""

    reach: float
    x_edges: Units
    y_edges: Units

    @property
    def moved(self) -> int:
        return int(self.x_edges[-1])


def solve_line(x: Array, y: Array, supply: Units, demand: Units, moved: int, order: float) -> Solution:
    """Move `moved` units between points on a line at the least cost."""
    x_order, y_order = np.argsort(x), np.argsort(y)
    x, y, supply, demand = x[x_order], y[y_order], supply[x_order], demand[y_order]
    if moved == supply.sum():
        flow = monotone_flow(edges(supply), edges(demand))
        unit = float(np.abs(x[flow.sources] - y[flow.targets]).max()) or 1.0
        f, g = _full_potentials(x, y, flow, order, unit)
    else:
        x_kept, y_kept, unit = _kept(x, y, supply, demand, moved, order)
        flow = monotone_flow(x_kept, y_kept)
        f, g = _partial_potentials(x, y, y[demand - np.diff(y_kept) >= DUST], flow, order, unit)
        f[supply < 4 * DUST] = g[demand < 4 * DUST] = -0.5  # too light to tell moved from left out; always feasible
    f[x_order], g[y_order] = f.copy(), g.copy()
    return Solution(Flow(x_order[flow.sources], y_order[flow.targets], flow.units), f, g, unit)


def monotone_flow(x_edges: Units, y_edges: Units) -> Flow:
    """Match equal quantiles of two sorted samples, given their running totals."""
    cuts = np.concatenate([x_edges[1:], y_edges[1:]])
    merged = np.argsort(cuts, kind="stable")
    units = np.diff(cuts[merged], prepend=0)
    places = np.flatnonzero(units >= DUST)
    sources = edges(merged < len(x_edges) - 1)[places]
    return Flow(sources, places - sources, units[places])


def _kept(x: Array, y: Array, supply: Units, demand: Units, moved: int, order: float) -> tuple[Units, Units, float]:
    """Return the running totals of the units that move, and the reach at which that is the best choice."""
    chain = Chain(x, y, supply, demand, order)

    def choice(reach: float, x_kept: Units, y_kept: Units) -> _Choice:
        return _Choice(reach, edges(x_kept), edges(y_kept))

    def distance(chosen: _Choice) -> float:
        flow = monotone_flow(chosen.x_edges, chosen.y_edges)
        return weighted_norm(np.abs(x[flow.sources] - y[flow.targets]), flow.units.astype(float), order)

    def best(reach: float) -> _Choice:
        return choice(reach, *chain.kept(reach))

    longest = 2 * float(chain.widths.sum()) or 1.0
    shortest = float(chain.widths.min(where=chain.widths > 0, initial=longest))
    in_place = choice(shortest, 0 * supply, 0 * demand) if chain.widths.all() else best(shortest)
    if in_place.moved > moved - DUST:
        low, high, reach = choice(0.0, 0 * supply, 0 * demand), in_place, 0.0
    else:
        spread = float(chain.places[3 * len(chain.places) // 4] - chain.places[len(chain.places) // 4])
        low, high = _bracket(best, in_place, choice(longest, supply, demand), max(spread, shortest), moved, order)
        low, high, reach = _search(best, distance, low, high, moved, order)
    share = min(1.0, (moved - low.moved) / (high.moved - low.moved))
    return _mixed(low.x_edges, high.x_edges, share), _mixed(low.y_edges, high.y_edges, share), reach


def _bracket(
    choose: Callable[[float], _Choice], low: _Choice, high: _Choice, reach: float, moved: int, order: float
) -> tuple[_Choice, _Choice]:
    """Close in on the price's magnitude, in growing strides from a first guess at the reach, and then by halving."""
    stride = math.log(PRICE_RATIO) / order / 3
    while order * (math.log(high.reach) - math.log(low.reach)) > math.log(PRICE_RATIO):
        low, high = _narrowed(low, high, choose(reach), moved)
        here, middle = math.log(reach), (math.log(low.reach) + math.log(high.reach)) / 2
        reach, stride = math.exp(np.clip(middle, here - stride, here + stride)), 2 * stride
    return low, high


def _narrowed(low: _Choice, high: _Choice, new: _Choice, moved: int) -> tuple[_Choice, _Choice]:
    return (low, new) if new.moved > moved - DUST else (new, high)


def _search(
    choose: Callable[[float], _Choice],
    distance: Callable[[_Choice], float],
    low: _Choice,
    high: _Choice,
    moved: int,
    order: float,
) -> tuple[_Choice, _Choice, float]:
    """Find a reach at which two choices are both best, one that moves too little and one that moves enough."""
    interpolate, previous = True, (low, high)
    while high.moved >= moved + DUST:
        reach = _secant_reach(*previous, moved) if interpolate else math.nan
        if not (interpolate := low.reach < reach < high.reach):
            reach = _tying_reach(low, high, distance, order)
        new = choose(reach)
        progress = low.moved < new.moved < high.moved
        if not (progress or interpolate):
            return low, high, reach
        low, high = _narrowed(low, high, new, moved)
        interpolate, previous = progress, (previous[1], new)
    return low, high, high.reach


def _secant_reach(first: _Choice, second: _Choice, moved: int) -> float:
    if first.moved == second.moved:
        return math.nan
    return first.reach + (second.reach - first.reach) * ((moved - first.moved) / (second.moved - first.moved))


def _tying_reach(low: _Choice, high: _Choice, distance: Callable[[_Choice], float], order: float) -> float:
    """The reach at which two choices are equally good. If no third is better there, every mix of them is optimal."""
    extra_cost = (distance(high) / high.reach) ** order - (distance(low) / high.reach) ** order
    return max(low.reach, high.reach * float(np.clip(extra_cost / (high.moved - low.moved), 0, 1) ** (1 / order)))


def _mixed(low: Units, high: Units, share: float) -> Units:
    return np.asarray(low + np.rint(share * (high - low)).astype(np.int64))


def _full_potentials(x: Array, y: Array, flow: Flow, order: float, unit: float) -> tuple[Array, Array]:
    """Walk along the plan, changing f as little as the neighbouring pairs allow."""
    xs, ys = x[flow.sources], y[flow.targets]
    with np.errstate(over="ignore"):
        costs, least, most = _steps(xs, ys, lambda gaps: np.abs(gaps / unit) ** order)
    walk = np.concatenate([[0.0], np.cumsum(np.clip(0.0, least, most))])
    f, g = np.full(len(x), -(costs - walk).max()), np.full(len(y), -walk.max())
    f[flow.sources], g[flow.targets] = walk, costs - walk
    return f, g


def _partial_potentials(
    x: Array, y: Array, spare: Array, flow: Flow, order: float, reach: float
) -> tuple[Array, Array]:
    """Take the greatest f that the neighbouring pairs and the `spare` points of y, where g = 1/2, allow."""
    f, g = np.full(len(x), 0.5), np.full(len(y), 0.5)
    if reach == 0 or len(flow.units) == 0:
        return f, g

    def cost(gaps: Array) -> Array:
        return np.asarray((np.minimum(np.abs(gaps), reach) / reach) ** order)

    xs, ys = x[flow.sources], y[flow.targets]
    costs, least, most = _steps(xs, ys, cost)
    spare = np.concatenate([[-np.inf], spare, [np.inf]])
    right = np.searchsorted(spare, xs)
    bound = cost(np.minimum(spare[right] - xs, xs - spare[right - 1])) - 0.5
    walk = np.minimum(_closure(bound, most), _closure(bound[::-1], -least[::-1])[::-1])
    f[flow.sources], g[flow.targets] = walk, costs - walk
    return f, g


def _steps(xs: Array, ys: Array, cost: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
    """Return the cost of each matched pair, and the least and most that f may grow from one pair to the next."""
    costs = cost(xs - ys)
    return costs, costs[1:] - cost(xs[:-1] - ys[1:]), cost(xs[1:] - ys[:-1]) - costs[:-1]


def _closure(bound: Array, growth: Array) -> Array:
    """Return the greatest z ≤ bound with z[k + 1] − z[k] ≤ growth[k]."""
    running = np.concatenate([[0.0], np.cumsum(growth, dtype=np.longdouble)])
    return np.asarray(running + np.minimum.accumulate(bound - running), dtype=np.float64)
