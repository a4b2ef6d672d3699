"""Capacitated facility location, in two stages."""

from typing import Any

import cvxpy as cp

import wdro
from wdro.models._names import columns, indexed, names_of, one_each, one_row_each


def facility_location(
    demand: Any,
    radius: float | str | None = None,
    *,
    shipping: Any,
    opening: Any,
    capacity: Any,
    penalty: Any,
    ceiling: Any = None,
) -> wdro.Problem:
    """Open sites now, and ship from them once demand is known.

        minimise  opening · open + worst E Q(open, z),  open ∈ {0, 1}

        Q(open, z) = min  Σ_ij shipping_ij ship_ij + penalty · unmet
                     s.t. Σ_i ship_ij + unmet_j ≥ z_j,  Σ_j ship_ij ≤ capacity_i open_i,  ship, unmet ≥ 0

    Each column is a customer, and each row z is the demand of one period. Moves are measured in the 1-norm.

    Parameters
    ----------
    shipping : a row for each site, with a number for each customer
        The cost of shipping a unit, as in [[4,2,5],[3,6,1]]. The rows of a frame name the sites.
    opening : one number, or one for each site
        The cost of an open site, per period.
    capacity : one number, or one for each site
        The most that a site can ship in a period.
    penalty : one number, or one for each customer
        The cost of a unit of demand that is not met.
    ceiling : one number, or one for each customer
        The highest possible demand.
    """
    customers = columns(demand)
    sites, shipping = one_row_each(shipping, customers, "shipping")
    sites = sites or names_of(opening) or names_of(capacity) or [f"site {i + 1}" for i in range(len(shipping))]
    opening, capacity = one_each(opening, sites, "opening"), one_each(capacity, sites, "capacity")

    opened = indexed("open", sites, boolean=True)
    ship = indexed("ship", sites, customers, nonneg=True)
    unmet = indexed("unmet", customers, nonneg=True)

    operating = wdro.losses.recourse(
        [ship, unmet],
        cp.sum(cp.multiply(shipping, ship)) + one_each(penalty, customers, "penalty") @ unmet,
        lambda z: [cp.sum(ship, axis=0) + unmet >= z, cp.sum(ship, axis=1) <= cp.multiply(capacity, opened)],
        dim=len(customers),
    )
    ball = wdro.WassersteinBall(demand, radius, norm=1, support=None if ceiling is None else wdro.Box(0, ceiling))
    return wdro.Problem(operating + opening @ opened, ball)
