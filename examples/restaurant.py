"""Order seven ingredients for a restaurant, from records in which one day in ten was entered ten times too large.

The data is the daily demand at the YAZ restaurant in Stuttgart; see `wdro.data.restaurant`.
"""

import cvxpy as cp
import pandas as pd

import wdro

demand = wdro.data.restaurant()
past, future = demand[:535], demand[535:]
dirty, spoiled = wdro.studies.corrupt(past, 0.1, "tenfold", random_state=0)
filtered = wdro.w2project(dirty, contamination=0.1)

order = cp.Variable(7, nonneg=True)
loss = wdro.losses.newsvendor(order, holding=1, backorder=9)
balls = {
    "clean rows": wdro.WassersteinBall(past, radius=0),
    "sample average": wdro.WassersteinBall(dirty, radius=0),
    "plain WDRO": wdro.WassersteinBall(dirty),
    "filter + WDRO": wdro.WassersteinBall(filtered),
}
table = pd.DataFrame(columns=[*demand.columns, "held-out cost"])
for method, ball in balls.items():
    result = wdro.Problem(loss, ball).solve()
    table.loc[method] = [*result[order], loss.value(future).mean()]
table["excess %"] = 100 * (table["held-out cost"] / table.loc["clean rows", "held-out cost"] - 1)

caught, lost = (~filtered.kept & spoiled).sum(), (~filtered.kept & ~spoiled).sum()
print(f"The filter removed {caught} of {spoiled.sum()} bad days and {lost} good ones.\n")
print(table.round(1).to_string(), result.certificate(), sep="\n\n")
