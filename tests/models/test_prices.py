import numpy as np
import pandas as pd
import pytest

import wdro
from wdro.models import decisions, portfolio


def returns(seed, rows):
    return np.random.default_rng(seed).standard_t(4, (rows, 3)) * [0.005, 0.01, 0.02] + 5e-4


def walk(seed, rows):
    return (1 + returns(seed, rows)).cumprod(axis=0)


PRICES = {
    "shares": lambda *size: walk(*size) * [100, 20, 500],
    "cheap shares": lambda *size: walk(*size) * [4, 12, 9],
    "shuffled": lambda *size: np.random.default_rng(0).permutation(walk(*size) * [130, 20, 8]),
    "one among returns": lambda *size: np.c_[returns(*size), 40 * walk(*size)[:, 0]],
    "with bad ticks": lambda seed, rows: walk(seed, rows) * 25 * np.where(np.arange(rows) % 20 == 19, -40, 1)[:, None],
}
RETURNS = {
    "fractions": returns,
    "percent": lambda *size: 100 * returns(*size),
    "basis points": lambda *size: 1e4 * returns(*size),
    "gross": lambda *size: 1 + returns(*size),
    "good years": lambda seed, rows: np.random.default_rng(seed).uniform(1, 25, (rows, 3)),
    "with cash": lambda *size: np.c_[100 * returns(*size)[:, 2], 0.3 * walk(*size)[:, 0]],
}


@pytest.mark.parametrize("rows", [12, 60, 1500])
@pytest.mark.parametrize("table", PRICES.values(), ids=PRICES)
def test_prices_are_refused(table, rows):
    for seed in range(5):
        with pytest.raises(ValueError, match=r"looks like prices.*prices=True"):
            portfolio(table(seed, rows))


def test_prices_near_one_are_refused_after_the_filter_too():
    with pytest.raises(ValueError, match="looks like prices"):
        portfolio(wdro.w2project(walk(0, 60) * [1.1, 0.009, 0.7], 0.1))


@pytest.mark.parametrize("rows", [12, 60, 1500])
@pytest.mark.parametrize("table", RETURNS.values(), ids=RETURNS)
def test_returns_are_taken_as_they_are(table, rows):
    for seed in range(5):
        np.testing.assert_array_equal(portfolio(table(seed, rows), 0).ball.center.values, table(seed, rows))


def test_prices_are_converted_in_the_order_of_their_dates():
    prices = pd.DataFrame(100 * walk(0, 60), pd.date_range("2024-01-01", periods=60), list("ABC"))
    converted, direct = portfolio(prices[::-1], 0, prices=True), portfolio(prices.pct_change().dropna(), 0)
    weights = (decisions(problem, problem.solve())["weight"] for problem in (converted, direct))
    pd.testing.assert_series_equal(*weights, atol=1e-6)
    with pytest.raises(ValueError, match="one row for each date"):
        portfolio(pd.concat([prices, prices[:1]]), prices=True)
    with pytest.raises(ValueError, match="convert the prices first"):
        portfolio(wdro.w2project(prices, 0.1), prices=True)
