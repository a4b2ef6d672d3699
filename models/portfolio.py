"""The mean-CVaR portfolio of Mohajerin Esfahani and Kuhn (2018)."""

from typing import Any

import cvxpy as cp

import wdro
from wdro.models._names import columns, indexed, one_each
from wdro.models._prices import as_returns
from wdro.problem.default_metric import for_allocation


def portfolio(
    returns: Any,
    radius: float | str | None = None,
    *,
    tail: float = 0.05,
    risk_aversion: float = 1,
    cap: Any = 1,
    floor: float | None = None,
    prices: bool | None = None,
) -> wdro.Problem:
    """Spread wealth over assets, trading the mean return against the worst periods.

        minimise    worst  E[−z · weight] + risk_aversion · CVaR_tail[−z · weight]
        subject to  Σ weight = 1,  0 ≤ weight ≤ cap

    Each column is an asset, and each row z holds the returns of one period. Moves are measured in the 1-norm.
    The default radius measures them in deviations of the returns instead, and so favours mixes of low variance.

    Parameters
    ----------
    tail : share
        CVaR is the mean loss over this share of the periods, the worst ones.
    risk_aversion : number
        The weight of CVaR beside the mean.
    cap : one number, or one for each asset
        The largest share of an asset.
    floor : number
        The lowest possible return, such as -1.
    prices : yes or no
        Whether the table holds prices, which are then turned into returns, by their dates or else from the first row
        on. If this is not said, a table that looks like prices is refused.
    """
    returns = as_returns(returns, prices)
    assets = columns(returns)
    weight = indexed("weight", assets, nonneg=True)

    loss = wdro.losses.mean_cvar(weight, tail, risk_aversion)
    ball = wdro.WassersteinBall(returns, radius, norm=1, support=None if floor is None else wdro.Box(lower=floor))
    return wdro.Problem(loss, for_allocation(ball), [cp.sum(weight) == 1, weight <= one_each(cap, assets, "cap")])
