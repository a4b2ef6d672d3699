"""A model of your own: the restaurant's four meats share one emergency delivery, which is paid for the worst shortage.

Run this file for a study, or use it as a model on the command line:

    wdro solve examples/own_loss.py example:restaurant --columns chicken koefte lamb steak --fridge 150
"""

import cvxpy as cp

import wdro
from wdro.models import columns, indexed


def kitchen(demand, radius=None, *, fridge=250, waste=1, emergency=12):
    """Stock a fridge before the day's demand is known.

    Parameters
    ----------
    fridge : number
        The most units that can be stocked.
    waste : number
        The cost of a unit left over.
    emergency : number
        The cost of each unit of the largest shortage.
    """
    items = columns(demand)
    stock = indexed("stock", items, nonneg=True)

    def cost(z):
        return waste * cp.sum(cp.pos(stock - z)) + emergency * cp.max(cp.hstack([z - stock, 0]))

    loss = wdro.Loss.from_function(cost, dim=len(items))
    return wdro.Problem(loss, wdro.WassersteinBall(demand, radius), [cp.sum(stock) <= fridge])


if __name__ == "__main__":
    meats = wdro.data.restaurant()[["chicken", "koefte", "lamb", "steak"]]
    table = wdro.studies.compare(kitchen, meats, contamination=0.15, injected=[0, 0.15], radius=1, splits="holdout")
    print(table[["injected", "method", "cost", "cost_low", "cost_high", "promised"]].round(2).to_string(index=False))
