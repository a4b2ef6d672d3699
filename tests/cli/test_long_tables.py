"""A table with a row for each period and item gives what the same table gives with a column for each item."""

import numpy as np
import pandas as pd
import pytest

COSTS = "newsvendor t.csv --holding 1 --backorder 9 --json"
SOLVE = f"solve {COSTS} --radius 0"
DAYS = pd.date_range("2024-01-01", periods=41, name="date")
WIDE = pd.DataFrame(np.random.default_rng(0).gamma(20, 1, (41, 2)) * [1, 50], DAYS, ["bread", "milk"]).round(2)
LONG = WIDE.melt(ignore_index=False, var_name="item", value_name="units").reset_index()
NUMBERED = LONG.assign(date=LONG["date"].dt.day_of_year).set_axis(["t", "Ware", "Menge"], axis=1)
ORDERS = {name: np.sort(column)[36] for name, column in WIDE.items()}


def orders(outcome):
    return outcome.json["decision"]["order"]


SAME = {
    "by item": LONG,
    "shuffled": LONG.sample(frac=1, random_state=0),
    "other names": LONG.set_axis(["Tag", "Ware", "Menge"], axis=1),
    "day first": LONG.assign(date=LONG["date"].dt.strftime("%d.%m.%Y")),
    "numbered weeks": LONG.assign(date=LONG["date"].dt.day_of_year).rename(columns={"date": "week"}),
    "another case": LONG.assign(item=LONG["item"].mask(LONG.index == 7, "BREAD ")),
    "more labels": LONG.assign(weekday=LONG["date"].dt.day_name(), shop="main", aisle=LONG["item"].str[0]),
}


@pytest.mark.parametrize("table", SAME.values(), ids=SAME)
def test_each_item_gets_its_order(table, wdro_command, save):
    save("t.csv", table)
    assert orders(wdro_command(SOLVE)) == pytest.approx(ORDERS)


def test_a_study_is_that_of_the_wide_table(wdro_command, save):
    line = f"study {COSTS} --radius 1 --folds 2 --injected 0 --splits rolling"
    save("t.csv", WIDE.reset_index())
    wide = wdro_command(line).json
    save("t.csv", LONG)
    assert wdro_command(line).json == wide


@pytest.mark.parametrize(
    ("table", "hint", "option"),
    [
        (LONG.assign(price=2.5), "--by 'item' --columns NAME", "--by item --columns units"),
        (LONG.drop(columns="date"), "--by 'item'", "--by item"),
        (pd.concat([LONG, LONG]).assign(units=lambda table: table["units"] / 2), "--by 'item'", "--by item"),
        (NUMBERED, "--by 'Ware'", "--by Ware"),
        (NUMBERED.assign(sku=NUMBERED["Ware"]), "--by 'sku'", "--by sku --period t"),
    ],
)
def test_a_doubtful_layout_names_the_option(table, hint, option, wdro_command, save):
    save("t.csv", table)
    refusal = wdro_command(SOLVE)
    assert refusal.code == 2
    assert hint in refusal.err
    assert orders(wdro_command(f"{SOLVE} {option}")) == pytest.approx(ORDERS)


def test_items_may_be_numbers_or_pairs(wdro_command, save):
    save("t.csv", LONG.assign(item=np.repeat([101, 102], 41)).rename(columns={"item": "code"}))
    assert "--by 'code'" in wdro_command(SOLVE).err
    assert orders(wdro_command(f"{SOLVE} --by code")) == pytest.approx({"101": ORDERS["bread"], "102": ORDERS["milk"]})
    save("t.csv", pd.concat([LONG.assign(shop="A"), LONG.assign(shop="B", units=2 * LONG["units"])]))
    assert "--by 'item' 'shop'" in wdro_command(SOLVE).err
    assert orders(wdro_command(f"{SOLVE} --by shop item"))["B / milk"] == pytest.approx(2 * ORDERS["milk"])
    assert orders(wdro_command(f"{SOLVE} --by item"))["milk"] == pytest.approx(3 * ORDERS["milk"])


def test_a_period_without_a_row_is_not_guessed(wdro_command, save):
    save("t.csv", LONG[10:])
    assert "'bread' has no row in 10 of 41 periods; give --absent zero" in wdro_command(SOLVE).err
    zero, skip = (wdro_command(f"{SOLVE} --contamination 0 --absent {rule}") for rule in ("zero", "skip"))
    assert orders(zero)["bread"] == pytest.approx(np.sort(WIDE["bread"][10:])[26])
    assert (zero.json["rows"], skip.json["rows"]) == (41, 31)


def test_an_empty_cell_is_no_zero(wdro_command, save):
    save("t.csv", LONG.assign(units=LONG["units"].mask(LONG.index == 50)))
    assert wdro_command(f"{SOLVE} --absent zero").json["rows"] == 40
    save("t.csv", LONG.assign(item=LONG["item"].mask(LONG.index == 50)))
    assert "data row 51 (row 52 of the file), column 'item' is empty" in wdro_command(f"{SOLVE} --by item").err


def test_rows_are_pooled_on_request_and_for_a_regression(wdro_command, save):
    save("t.csv", LONG)
    assert orders(wdro_command(f"{SOLVE} --ignore item --contamination 0")) == pytest.approx(
        {"units": np.sort(LONG["units"])[73]}
    )
    save("t.csv", LONG.assign(y=2 * LONG["units"]))
    assert wdro_command("solve regression t.csv --json").json["rows"] == 82


def test_one_series_with_labels_is_not_long(wdro_command, save):
    save("t.csv", {"date": DAYS, "weather": np.resize(["sun", "rain"], 41), "bread": WIDE["bread"].to_numpy()})
    assert orders(wdro_command(SOLVE)) == pytest.approx({"bread": ORDERS["bread"]})


def test_the_filter_judges_each_item_by_its_own_rows(wdro_command, save):
    save("t.csv", LONG.assign(units=LONG["units"].mask(LONG.index == 4, 900)))  # This much milk would be usual.
    (removed,) = wdro_command("filter t.csv --json -o out.csv").json["removed"]
    assert (removed["row"], removed["reason"][:21]) == (5, "units of bread is 900")
    assert pd.read_csv("out.csv")["kept"].tolist() == [row != 4 for row in range(82)]
    assert wdro_command("filter t.csv --json --keep 5").json["removed"] == []


def test_a_vouched_row_keeps_its_period(wdro_command, save):
    save("t.csv", LONG.assign(units=LONG["units"].mask(LONG.index == 45, 1e5)))
    assert [row["row"] for row in wdro_command(SOLVE).json["removed"]] == [5]
    assert wdro_command(f"{SOLVE} --keep 46").json["removed"] == []
