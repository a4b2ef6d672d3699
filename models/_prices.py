"""Tell prices from returns, and turn them into returns."""

from __future__ import annotations

from typing import Any

import numpy as np

import wdro
from wdro.checks import Array, Mask
from wdro.distribution import Samples, as_samples

JUDGED_ROWS = 1000  # Successive rows, enough to measure each figure below to a few percent.
POSITIVE_SHARE = 0.9  # A price is positive, but a dirty table may have some zeros and negative codes.
LARGEST_RETURN = 50  # No asset's typical return is this high, even in percent.
LARGEST_GROSS_RETURN = 2  # Returns that are written as 1.02 are steady too, and lead to the right weights.
STEADY_STEP = 0.1  # A price mostly moves by less than this share from one row to the next, and a return by far more.
PERSISTENT = 0.5  # Successive prices have a rank correlation near 1, and successive returns one near 0.
OUT_OF_SCALE = 10  # The return of a safe asset is never this many times the typical size of the risky ones.


def as_returns(data: Any, prices: bool | None) -> Any:
    """The data of a model of returns, where `prices` says whether they are prices, or is None if nobody has said."""
    if prices:
        if isinstance(data, wdro.Filtered) or not (rows := as_samples(data)).in_memory:
            raise ValueError(
                "prices=True needs the whole table in memory; for the filter, a study or Dask, convert the prices "
                "first, as in prices.sort_index().pct_change().dropna()"
            )
        return returns_of(rows)
    data = wdro.WassersteinBall(data).filtered
    if prices is None and (doubt := why_prices(data.source)):
        raise ValueError(f"{doubt}; pass prices=True to turn prices into returns, or prices=False if these are returns")
    return data


def returns_of(prices: Samples) -> Samples:
    """The simple return from each row to the next in time, under the label and the date of the later one."""
    if len(prices) < 2:
        raise ValueError("a return needs the prices of two periods, but there is only one row")
    for row, column in np.argwhere(prices.dense() <= 0):
        raise ValueError(f"a price must be positive, but {prices.cell_name(row, column)} is not")
    if prices.dates is not None:
        for row in np.flatnonzero(prices.dates.isna() | prices.dates.duplicated()):
            fault = "no date" if prices.dates.isna()[row] else "the date of an earlier row"
            raise ValueError(f"prices need one row for each date, but {prices.cell_name(int(row), 0)} has {fault}")
    order = _in_time(prices)
    returns, values = prices.take(order[1:]), prices.dense(order)
    returns.values = np.diff(values, axis=0) / values[:-1]
    return returns


def why_prices(rows: Samples) -> str | None:
    """What makes a table look like prices, if anything does.

    The return of cash is positive and persistent too. So one such column beside columns that take both signs is a
    price only if it dwarfs them.
    """
    rows = rows.subsample
    values = rows.dense(_in_time(rows)[:JUDGED_ROWS])
    is_positive = (values > 0).sum(axis=0) >= POSITIVE_SHARE * np.maximum((values != 0).sum(axis=0), 1)
    if not is_positive.any():
        return None
    size = np.median(np.abs(values), axis=0)
    is_price = is_positive & ((size > LARGEST_RETURN) | _is_steady(values, size) | _is_persistent(values))
    is_signed = ~is_positive & (size > 0)
    if is_signed.any() or 2 * is_price.sum() <= is_positive.sum():
        usual = size[is_signed].max() if is_signed.any() else np.median(size[~is_price])
        is_price &= size > min(LARGEST_RETURN, OUT_OF_SCALE * usual)
    if not is_price.any():
        return None
    column = int(np.where(is_price, size, -1).argmax())
    evidence = f"{rows.column_name(column)} stays positive, at about {size[column]:.4g}"
    return f"the table looks like prices, not returns: {evidence}"


def _in_time(rows: Samples) -> Any:
    return np.arange(len(rows)) if rows.dates is None else np.argsort(rows.dates.to_numpy(), kind="stable")


def _is_steady(values: Array, size: Array) -> Mask:
    step = np.median(np.abs(np.diff(values, axis=0)), axis=0) if len(values) > 2 else np.inf
    return np.asarray((size > LARGEST_GROSS_RETURN) & (step < STEADY_STEP * size))


def _is_persistent(values: Array) -> Mask:
    """Whether the rank correlation of successive rows is high, and three standard errors above 0."""
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in values.T], dtype=float)
    ranks -= ranks.mean(axis=1, keepdims=True)
    least = max(PERSISTENT, 3 / np.sqrt(len(values)))
    return np.asarray((np.diff(ranks) ** 2).sum(axis=1) < 2 * (1 - least) * (ranks**2).sum(axis=1))
