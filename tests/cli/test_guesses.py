"""What the commands guess about a file must neither misread an ordinary column nor drop it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from wdro.cli import cells

SOLVE = "solve newsvendor --holding 1 --backorder 9 --radius 0 --contamination 0 --json"
ROWS = 55
SALES = np.random.default_rng(0).integers(900, 1200, ROWS)
ORDER = np.sort(SALES)[49]  # The 90% quantile of 55 rows is the 50th.
SWAP = str.maketrans(",.", ".,")


def orders(outcome):
    return outcome.json["decision"]["order"]


@pytest.mark.parametrize("mark", [".", ","])
def test_a_column_is_read_as_its_cells_are_one_by_one(mark):
    random = np.random.default_rng(1)
    pieces = [*"0123456789" * 2, *".,.,-+e%$() '", "000", "USD ", " kr", "R$", "５", "_"]
    words = ["".join(random.choice(pieces, random.integers(1, 7))) for _ in range(4000)]
    expected = np.array([cells.number(word, mark) for word in words])
    assert 1000 < np.isfinite(expected).sum() < 3000
    np.testing.assert_array_equal(cells.numbers(pd.Series([*words, None]), mark), [*expected, np.nan])
    np.testing.assert_array_equal([cells.numbers(pd.Series([word]), mark)[0] for word in words[:500]], expected[:500])


@pytest.mark.parametrize(
    ("amounts", "others"),
    [
        ([f"${each:,}" for each in SALES], "2,5"),
        ([f"{each:,.2f} €".translate(SWAP) for each in SALES], "2.5"),
        ([f"{each:,} €".translate(SWAP) for each in SALES], "2,5"),
        ([f"{100 * each},0 %" for each in SALES], "2.5"),
    ],
)
def test_amounts_have_their_own_decimal_mark(amounts, others, wdro_command, save):
    found = orders(wdro_command(SOLVE, save("t.csv", {"sales": amounts, "b": others, "c": others})))
    assert found == pytest.approx({"sales": ORDER, "b": 2.5, "c": 2.5})


def test_a_point_before_three_digits_of_money_may_set_thousands_apart(wdro_command, save):
    path = save("t.csv", {"sales": [f"{each:,} €".translate(SWAP) for each in SALES], "b": 1})
    assert "give --decimal" in wdro_command(SOLVE, path).err
    assert orders(wdro_command(SOLVE, path, "--decimal", "comma"))["sales"] == pytest.approx(ORDER)


def test_an_open_band_is_no_number(wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", {"sales": [*SALES, "1200+"], "b": 1}))
    assert outcome.code == 2
    assert "'1200+' is not a finite number" in outcome.err


def test_an_amount_may_name_a_column_but_a_first_row_of_amounts_is_no_header(wdro_command, save):
    assert list(orders(wdro_command(SOLVE, save("t.csv", {"5%": SALES, "$10": SALES})))) == ["5%", "$10"]
    assert "--header-row 0" in wdro_command(SOLVE, save("t.csv", "5%,$10\n" * ROWS)).err


def test_a_code_that_looks_like_a_power_of_ten_is_copied_as_text(wdro_command, save):
    codes = [f"{row}E5" for row in range(1, ROWS + 1)]
    assert (
        wdro_command("filter --columns sales -o out.parquet", save("t.csv", {"sales": SALES, "lot": codes})).code == 0
    )
    assert list(pd.read_parquet("out.parquet")["lot"]) == codes


def test_a_number_may_stand_for_an_empty_cell(wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", {"sales": [*SALES, *[-999.0] * 20], "b": 1}), "--missing", "-999")
    assert outcome.json["rows"] == ROWS
    assert orders(outcome)["sales"] == pytest.approx(ORDER)


def test_a_signed_currency_is_no_reference_to_a_cell_and_is_read_back(wdro_command, save):
    path = save("t.csv", {"sales": [f"R${each}" for each in SALES], "refund": [f"-R${each}" for each in SALES]})
    assert wdro_command("filter -o out.csv", path).code == 0
    assert list(pd.read_csv("out.csv")["refund"]) == [f"'-R${each}" for each in SALES]
    flags = pd.DataFrame(wdro_command("filter out.csv --json --columns sales refund").json["scores"])
    assert list(flags["score"]) == pytest.approx(list(pd.read_csv("out.csv")["score"]))


def test_quantities_that_resemble_labels_are_data(wdro_command, save):
    table = dict.fromkeys(["paid", "humid", "GRID", "amountPaid"], SALES)
    table |= {"pipe_ID": SALES / 8, "revenue": 20_240_000 + SALES}
    labels = {"shop_id": SALES, "sold": [0, *pd.date_range("2024-01-01", periods=ROWS - 1).strftime("%Y%m%d")]}
    assert list(orders(wdro_command(SOLVE, save("t.csv", table | labels)))) == list(table)


@pytest.mark.parametrize("shops", [["a", "b", "c"], [7, 3, 5]])
def test_an_id_with_few_values_is_a_group_to_fit(shops, wdro_command, save):
    group = np.arange(ROWS) % 3
    table = {"y": SALES + 40 * (group == 1), "x": SALES, "shop_id": np.array(shops)[group], "sale_id": range(ROWS)}
    fit = wdro_command("fit --target y --radius 0 --contamination 0 --json --predict t.csv", save("t.csv", table)).json
    assert fit["coef"] == pytest.approx({"x": 1, f"shop_id={shops[1]}": 40, f"shop_id={shops[2]}": 0}, abs=1e-4)
    assert fit["predictions"] == pytest.approx(table["y"], abs=1e-3)


@pytest.mark.parametrize(
    "others", [{"month": np.sort(np.resize(["April", "May"], ROWS)), "soup": 3}, {"day": SALES % 5}]
)
def test_days_that_share_a_month_and_differ_in_weather_are_no_long_table(others, wdro_command, save):
    path = save("t.csv", {"sales": SALES, "weather": np.resize(["sun", "rain"], ROWS)} | others)
    assert orders(wdro_command(SOLVE, path))["sales"] == pytest.approx(ORDER)


def test_sales_listed_one_by_one_are_not_pooled_unasked(wdro_command, save):
    table = {"week": np.arange(ROWS) // 11, "shop": np.resize(["north", "south"], ROWS), "sales": SALES}
    assert "--by 'shop'" in wdro_command(SOLVE, save("t.csv", table)).err


@pytest.mark.parametrize(
    ("name", "table"),
    [("time", {"time": SALES / 7, "product": np.resize(["a", "b"], ROWS)}), ("variable", {"variable": SALES % 2})],
)
def test_a_quantity_named_like_a_period_or_an_item_is_filtered(name, table, wdro_command, save):
    table = pd.DataFrame(table | {"cost": SALES[::-1]})
    table.loc[8, name] = 10**6
    assert [each["row"] for each in wdro_command("filter --json", save("t.csv", table)).json["removed"]] == [9]


def test_filtering_numbers_loads_no_solver_and_no_currencies(save):
    path = save("t.csv", {"x1": SALES, "x2": SALES[::-1]})
    script = "import sys, wdro.cli; wdro.cli.main(sys.argv[1:]); print({'cvxpy', 'price_parser'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script, "filter", path], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")
    assert "rows" in done.stdout
