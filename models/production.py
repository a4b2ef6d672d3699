"""Production planning over several periods, with stock, backlog and set-up costs."""

from typing import Any

import cvxpy as cp
import numpy as np

import wdro
from wdro.models._names import columns, indexed, one_each


def production(
    demand: Any,
    radius: float | str | None = None,
    *,
    capacity: Any,
    holding: Any,
    backorder: Any,
    unit_cost: Any = 0,
    setup: Any = 0,
    stock: float = 0,
) -> wdro.Problem:
    """Fix the output of each period before any demand is known.

        minimise    unit_cost · make + setup · run + worst E Σ_t max(holding · level_t, −backorder · level_t)
        where       level_t = stock + Σ_{s ≤ t} (make_s − z_s)
        subject to  0 ≤ make_t ≤ capacity_t run_t,  run ∈ {0, 1}

    Each column is a period, and each row z is the demand over one horizon. Moves are measured in the 1-norm.

    Parameters
    ----------
    capacity : one number, or one for each period
        The most that can be made.
    holding : one number, or one for each period
        The cost of a unit in stock at the end of a period.
    backorder : one number, or one for each period
        The cost of a unit owed at the end of a period.
    unit_cost : one number, or one for each period
        The cost of making a unit.
    setup : one number, or one for each period
        The cost of making anything at all.
    stock : number
        The stock at the start.
    """
    periods = columns(demand)
    capacity, setup = one_each(capacity, periods, "capacity"), one_each(setup, periods, "setup")
    holding, backorder = one_each(holding, periods, "holding"), one_each(backorder, periods, "backorder")
    so_far = np.tri(len(periods))

    make = indexed("make", periods, nonneg=True)
    run = indexed("run", periods, boolean=True) if setup.any() else np.ones(len(periods))

    def carrying(z: cp.Expression) -> cp.Expression:
        level = stock + so_far @ (make - z)
        return cp.sum(cp.maximum(cp.multiply(holding, level), cp.multiply(-backorder, level)))

    cost = wdro.Loss.from_function(carrying, len(periods)) + one_each(unit_cost, periods, "unit_cost") @ make
    ball = wdro.WassersteinBall(demand, radius, norm=1)
    return wdro.Problem(cost + setup @ run, ball, [make <= cp.multiply(capacity, run)])
