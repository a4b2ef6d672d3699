"""Draw the README's figure: python -m benchmarks.why_filter"""

import functools
from pathlib import Path

import wdro

table = wdro.studies.compare(
    functools.partial(wdro.models.newsvendor, holding=1, backorder=9),
    wdro.data.restaurant(),
    methods=["sample-average", "wdro", "filter+wdro"],
    contamination=0.2,
    injected=[0, 0.04, 0.08, 0.12, 0.16, 0.2],
    progress=False,
)
axes = wdro.plots.cost(table, "injected")
axes.set(
    title="Restaurant orders, on held-out days", xlabel="training days entered ten times too large", ylim=(0, None)
)
axes.figure.set_size_inches(6.4, 3.4)
axes.figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / "why-filter.png", dpi=110, bbox_inches="tight")
