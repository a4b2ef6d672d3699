"""The knapsack with uncertain weights, under a chance constraint."""

from typing import Any

import numpy as np

import wdro
from wdro.models._names import columns, indexed, one_each


def knapsack(
    weights: Any,
    radius: float | str | None = None,
    *,
    value: Any,
    capacity: float,
    risk: float = 0.1,
    exact: bool = False,
    fractional: bool = False,
) -> wdro.Problem:
    """Take the most valuable items that will very probably fit.

        minimise    −value · take,  take ∈ {0, 1}
        subject to  worst P[z · take > capacity] ≤ risk

    Each column is an item, and each row z holds the weights seen on one occasion. Moves are measured in the 1-norm.
    The default radius is the least at which the load should fit on new occasions as often as is asked.

    Parameters
    ----------
    value : one number, or one for each item
        What an item is worth.
    capacity : number
        The weight that fits.
    risk : share
        The highest acceptable probability of an overload.
    exact : flag
        Use the exact form, with a binary variable for each row, in place of the safe CVaR approximation.
    fractional : flag
        Allow parts of items.
    """
    items = columns(weights)
    take = indexed("take", items, bounds=[0, 1]) if fractional else indexed("take", items, boolean=True)

    ball = wdro.WassersteinBall(weights, radius, norm=1)
    fits = wdro.chance_constraint(lambda z: z @ take <= capacity, ball, risk, exact=exact)
    lost_value = wdro.losses.linear(np.zeros(len(items)), -one_each(value, items, "value") @ take)
    return wdro.Problem(lost_value, wdro.WassersteinBall(weights, fits.radius, norm=1), [fits])
