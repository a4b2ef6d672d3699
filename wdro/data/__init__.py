"""Example data."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

RESTAURANT = Path(__file__).with_name("restaurant_demand.csv")


def restaurant() -> pd.DataFrame:
    """Daily demand for seven ingredients at the YAZ restaurant in Stuttgart, over 765 days, indexed by date.

    From the `ddop` package by Andreas Philippi and the ddop developers, under the BSD 3-Clause licence in
    `restaurant_demand.LICENSE`, beside the table.

    Examples
    --------
    >>> restaurant().shape
    (765, 7)
    """
    return pd.read_csv(RESTAURANT, index_col="date", parse_dates=True)
