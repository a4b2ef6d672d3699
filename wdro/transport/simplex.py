"""Exact transport in any dimension: the network simplex on capped costs, checked by the duality gap.

The simplex rounds relative to its largest cost, so one far outlier would hide all the others. Distances are
therefore capped at a `reach`. A plan that is optimal for the capped costs and uses none of them is optimal.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from wdro.checks import Array
from wdro.distribution.passes import borrowed_threads
from wdro.errors import SolverError
from wdro.transport.masses import BITS, Flow, Solution, Units, lengths
from wdro.transport.pricing import solve_balanced

GAP = 1e-9  # relative to the cost
ROUNDING = 1e-12  # relative to the cap; allowed only where no lower cap will do


def solve_simplex(x: Array, y: Array, supply: Units, demand: Units, moved: int, order: float) -> Solution:
    """Move `moved` units at the least cost, searching for a reach that is neither too short nor too long."""
    too_short, too_long, reach = 0.0, math.inf, _first_reach(x, y, order)
    margin, fallback = 4 ** (1 / order), None
    while too_long > too_short * margin:
        with borrowed_threads(len(x) * len(y)):
            solution, dual = _solve_capped(x, y, supply, demand, moved, order, reach)
        flow = solution.flow
        distances = lengths(x[flow.sources] - y[flow.targets])
        longest = float(distances.max(initial=0.0))
        if longest == 0:
            return Solution(flow, np.zeros(len(x)), np.zeros(len(y)), 1.0)
        if longest > reach:
            too_short = reach
        else:
            cost = float(flow.units @ (distances / reach) ** order) / 2**BITS
            gap, allowed = cost - dual, GAP * cost
            if abs(gap) < allowed:
                return solution
            too_long, fallback = reach, solution if gap <= allowed + ROUNDING else None
        reach = longest * margin
        if not too_short * margin**0.5 < reach < too_long / margin**0.5:
            reach = math.sqrt(too_short) * math.sqrt(too_long) if too_short else too_long / margin**2
    if fallback is None:
        raise SolverError("the transport plan could not be shown to be optimal: its duality gap stays open")
    return fallback


def _first_reach(x: Array, y: Array, order: float) -> float:
    """Guess a few times the usual distance between the two samples."""
    picks = np.linspace(0, 1, 64, endpoint=False)
    distances = lengths(x[(picks * len(x)).astype(int)] - y[(picks[::-1] * len(y)).astype(int)])
    return float(np.median(distances[distances > 0])) * 32 ** (1 / order) if distances.any() else 1.0


def _solve_capped(
    x: Array, y: Array, supply: Units, demand: Units, moved: int, order: float, reach: float
) -> tuple[Solution, float]:
    """Solve with one spare point on each side, which takes the mass left out for free. Add the dual value."""
    left_out = int(supply.sum()) - moved
    spare = int(left_out > 0)
    costs = np.zeros((len(x) + spare, len(y) + spare))
    real = costs[: len(x), : len(y)]
    _fill_costs(real, x, y, order, reach)
    costs[len(x) :, len(y) :] = 1.0
    flow, u, v = solve_balanced(costs, *(np.append(units, np.full(spare, left_out)) for units in (supply, demand)))
    between = (flow.sources < len(x)) & (flow.targets < len(y))
    flow = Flow(flow.sources[between], flow.targets[between], flow.units[between])

    f, bound = u[: len(x)], math.inf
    if spare:
        bound = max(0.0, -(u[-1] + v[-1]) / 2)
        f = np.clip(f + v[-1] + bound, -bound, bound)
    real -= f[:, None]
    g = np.minimum(real.min(axis=0), bound)
    dual = supply @ f + demand @ g - (2 * left_out * bound if spare else 0.0)
    return Solution(flow, f, g, reach), float(dual) / 2**BITS


def _fill_costs(costs: Array, x: Array, y: Array, order: float, reach: float) -> None:
    """Write min(distance / reach, 1)^order. Scaling by a power of two keeps the differences of large numbers exact."""
    fraction, exponent = math.frexp(reach)
    with np.errstate(over="ignore"):
        np.fmin(cdist(np.ldexp(x, -exponent), np.ldexp(y, -exponent)), fraction, out=costs)
    costs /= fraction
    if order != 1:
        costs **= order
