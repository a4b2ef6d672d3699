"""The newsvendor with many items and a budget."""

from typing import Any

import wdro
from wdro.models._names import columns, indexed, one_each


def newsvendor(
    demand: Any,
    radius: float | str | None = None,
    *,
    holding: Any,
    backorder: Any,
    budget: float | None = None,
    price: Any = 1,
) -> wdro.Problem:
    """Order each item before its demand is known.

        minimise    worst E Σ_j max(holding_j (order_j − z_j), backorder_j (z_j − order_j))
        subject to  price · order ≤ budget,  order ≥ 0

    Each column is an item, and each row z is the demand of one period.

    Parameters
    ----------
    holding : one number, or one for each item
        The cost of a unit left over.
    backorder : one number, or one for each item
        The cost of a unit short.
    budget : number
        The most that the orders may cost.
    price : one number, or one for each item
        What a unit takes from the budget.
    """
    items = columns(demand)
    order = indexed("order", items, nonneg=True)

    cost = wdro.losses.newsvendor(order, one_each(holding, items, "holding"), one_each(backorder, items, "backorder"))
    affordable = [] if budget is None else [one_each(price, items, "price") @ order <= budget]
    return wdro.Problem(cost, wdro.WassersteinBall(demand, radius), affordable)
