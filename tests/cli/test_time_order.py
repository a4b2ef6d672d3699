"""Prices and rolling splits follow the file's dates."""

import numpy as np
import pandas as pd
import pytest

DAYS = pd.bdate_range("2023-01-02", periods=120, name="date")
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(5e-4, [0.01, 0.02, 0.015], (120, 3)), DAYS, list("ABC"))
PRICES = (1 + RETURNS).cumprod() * [100, 20, 500]
SOLVE = "solve portfolio t.csv --radius 0 --json"
ROLLING = "study newsvendor t.csv --holding 1 --backorder 9 --radius 0 --splits rolling --folds 3 --injected 0 --json"


@pytest.mark.parametrize("command", ["solve", "study"])
def test_prices_are_not_taken_for_returns(command, wdro_command, save):
    outcome = wdro_command(f"{command} portfolio", save("t.csv", PRICES))
    assert (outcome.code, outcome.out) == (2, "")
    assert all(words in outcome.err for words in ("looks like prices", "--prices", "--no-prices"))


def test_the_user_has_the_last_word(wdro_command, save):
    save("t.csv", PRICES)
    assert wdro_command(f"{SOLVE} --no-prices").json["decision"]["weight"]["C"] == pytest.approx(1)


@pytest.mark.parametrize(
    "table",
    [
        PRICES,
        PRICES.reset_index()[::-1],
        PRICES.map("${:,.8f}".format).set_axis(DAYS.strftime("%m/%d/%Y")).reset_index().sample(frac=1, random_state=0),
        PRICES.melt(ignore_index=False, var_name="ticker", value_name="close").reset_index(),
    ],
    ids=["no dates", "newest first", "shuffled dollars", "long"],
)
def test_prices_give_what_their_returns_give(table, wdro_command, save):
    save("t.csv", RETURNS[1:])
    weights = wdro_command(SOLVE).json["decision"]["weight"]
    save("t.csv", table)
    assert wdro_command(f"{SOLVE} --prices").json["decision"]["weight"] == pytest.approx(weights, abs=1e-5)


def test_a_bad_tick_is_filtered_as_two_returns(wdro_command, save):
    save("t.csv", PRICES.assign(B=PRICES["B"].mask(np.arange(120) == 50, 2000)))
    assert [row["row"] for row in wdro_command(f"{SOLVE} --prices").json["removed"]] == [51, 52]
    save("t.csv", PRICES.assign(B=PRICES["B"].mask(np.arange(120) == 50, 0)))
    assert "data row 51, column 'B'" in wdro_command(f"{SOLVE} --prices").err


@pytest.mark.parametrize("contamination", [0, 0.2])
def test_rolling_splits_follow_the_dates(contamination, wdro_command, save):
    table, costs = pd.DataFrame({"day": DAYS.strftime("%Y%m%d"), "units": np.arange(120.0)}), []
    for rows in (table[["units"]], table[::-1], table.sample(frac=1, random_state=0)):
        save("t.csv", rows)
        found = wdro_command(f"{ROLLING} --methods sample-average --contamination {contamination}").json
        costs.append(found["comparison"][0]["cost"])
    assert costs == pytest.approx([costs[0]] * 3)


def test_an_order_in_doubt_is_refused(wdro_command, save):
    months = pd.date_range("2000-01-01", periods=120, freq="MS")
    save("t.csv", RETURNS[1:])
    weights = wdro_command(SOLVE).json["decision"]["weight"]
    save("t.csv", PRICES.set_axis(months.strftime("%d/%m/%Y")).reset_index(names="date")[::-1])
    for line in (ROLLING, f"{SOLVE} --prices"):
        refusal = wdro_command(line)
        assert refusal.code == 2
        assert "--date-order" in refusal.err
    found = wdro_command(f"{SOLVE} --prices --date-order day-first").json
    assert found["decision"]["weight"] == pytest.approx(weights, abs=1e-5)
