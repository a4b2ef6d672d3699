"""Ready-made models.

A model is a function ``model(data, radius=None, *, options) -> wdro.Problem``, where `data` is a table or the
result of `w2project`. Any function of that form runs under `wdro solve`, `wdro study` and `wdro.studies`.

Examples
--------
>>> import wdro.data
>>> problem = newsvendor(wdro.data.restaurant(), holding=1, backorder=9)
>>> decisions(problem, problem.solve())["order"].round()["steak"]
np.float64(34.0)
"""

from wdro.models._names import columns, decisions, indexed, one_each
from wdro.models.facility_location import facility_location
from wdro.models.knapsack import knapsack
from wdro.models.newsvendor import newsvendor
from wdro.models.portfolio import portfolio
from wdro.models.production import production
from wdro.models.regression import regression
from wdro.models.svm import svm

MODELS = (newsvendor, portfolio, facility_location, production, knapsack, regression, svm)

__all__ = [
    "MODELS",
    "columns",
    "decisions",
    "facility_location",
    "indexed",
    "knapsack",
    "newsvendor",
    "one_each",
    "portfolio",
    "production",
    "regression",
    "svm",
]
