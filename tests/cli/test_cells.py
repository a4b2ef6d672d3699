"""Money, percentages, a spreadsheet's errors, and rows with gaps."""

import math

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from wdro.cli import cells

SOLVE = "solve newsvendor --holding 1 --backorder 9 --radius 0 --contamination 0 --json"
WITH_A_POINT = {
    "$1,234.50": 1234.5,
    "-$5": -5,
    "$-5.25": -5.25,
    "($1,200.00)": -1200,
    "$ (7.50)": -7.5,
    "(12.5)": -12.5,
    "12.5-": -12.5,
    "−3.10 €": -3.1,
    "+£.75": 0.75,
    " $ -   ": 0,
    "US$ 4": 4,
    "USD 100": 100,
    "USD12.50": 12.5,
    "CHF 1'234.05": 1234.05,
    "Rs.500": 500,
    "₹1,23,456.50": 123456.5,
    "100zł": 100,
    "5%": 0.05,
    "-0.7 %": -0.007,
    "(1.1%)": -0.011,
    "５％": 0.05,
}
WITH_A_COMMA = {
    "1.234,50 €": 1234.5,
    "-1\u202f234,5\u00a0€": -1234.5,
    "R$ 1.000": 1000,
    "(3,5 kr)": -3.5,
    "2,5 %": 0.025,
}
NO_NUMBERS = [
    *(
        "A12",
        "R12",
        "RM101",
        "EUR-12",
        "USD 007",
        "TOP 10",
        "SKU 12",
        "3 kg of flour",
        "3 kg",
        "12 ft",
        "free",
        "$",
        "%",
    ),
    *(
        "50% off",
        "$5 each",
        "$5-$7",
        "5-7",
        "$5k",
        "$1.2M",
        "--5",
        "(-5)",
        "(5",
        "5)",
        "$5%",
        "$1,23",
        "1.2.3",
        "35€99",
    ),
    *("2024-01-31", "(555) 123", "#5", "<5", "5*", "-", "5 €uro", "1e5%"),
]


@pytest.mark.parametrize(("mark", "amounts"), [(".", WITH_A_POINT), (",", WITH_A_COMMA)])
def test_amounts_are_numbers(mark, amounts):
    assert {cell: cells.number(cell, mark) for cell in amounts} == amounts


def test_codes_and_phrases_are_no_numbers():
    assert [cell for cell in NO_NUMBERS if not math.isnan(cells.number(cell, "."))] == []


@pytest.mark.parametrize(
    ("spell", "unit"),
    [
        ("${:,.2f}".format, 1),
        ("{:.2f}%".format, 0.01),
        ("{:.2f} €".format, 1),
        (lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", "."), 1),
    ],
)
def test_a_column_of_amounts_gets_its_order(spell, unit, wdro_command, save):
    demand = np.random.default_rng(0).gamma(5, 200, 31).round(2)
    found = wdro_command(SOLVE, save("t.csv", {"code": [f"A{row}" for row in range(31)], "b": map(spell, demand)})).json
    assert found["decision"]["order"] == {"b": pytest.approx(unit * np.sort(demand)[27])}


def test_whole_dollars_need_no_decimal_option(wdro_command, save):
    found = wdro_command(SOLVE, save("t.csv", {"a": 1, "b": ["$1,200", "$900", "$1,500"]})).json
    assert found["decision"]["order"]["b"] == pytest.approx(1500)


@pytest.mark.parametrize("column", [["$4", "$5", "6 €"], ["4%", "5%", "6"]])
def test_two_units_in_a_column_are_refused(column, wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", {"a": 1, "b": column}))
    assert outcome.code == 2
    assert f"data row 3 (row 4 of the file), column 'b': {column[2]!r} has another unit" in outcome.err


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#NAME?", "#VALUE!", "#NUM!", "#NULL!"])
@pytest.mark.parametrize("count", [1, 9])
def test_an_error_cell_is_named_with_its_place(error, count, wdro_command):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["a", *range(9)]), sheet.write_column("C2", ["b", *range(9)])
        for row in range(count):
            sheet.write_formula(2 + row, 2, "=1/0", None, error)
    outcome = wdro_command(SOLVE, "t.xlsx")
    assert outcome.code == 2
    assert f"column 'b': {error!r} is an Excel error, in cell C3" in outcome.err
    if count == 1:
        assert wdro_command(SOLVE, "t.xlsx", "--missing", error).json["rows"] == 8


def test_an_error_is_no_class(wdro_command, save):
    outcome = wdro_command("fit --target y", save("t.csv", {"x": range(8), "y": [*"ababab", "#N/A", "a"]}))
    assert outcome.code == 2
    assert "column 'y': '#N/A' is an Excel error" in outcome.err


@pytest.mark.parametrize(
    "command", [SOLVE, "study newsvendor --holding 1 --backorder 9 --radius 1 --folds 2", "filter", "fit --target a"]
)
def test_no_command_answers_from_a_remnant(command, wdro_command, save):
    table = pd.DataFrame(np.random.default_rng(0).gamma(5, 2, (250, 4)), columns=["a", "b", "new", "late"])
    table.loc[4:, "new"] = table.loc[100:, "late"] = table.loc[249:, "b"] = np.nan
    outcome = wdro_command(command, save("t.csv", table))
    assert (outcome.code, outcome.out) == (2, "")
    assert "only 4 of 250 rows have no empty cell, because of 'new' (246 empty), 'late' (150 empty);" in outcome.err
    assert "--ignore 'new' 'late' to use 249 rows" in outcome.err


def test_named_rows_without_values_are_gaps_and_no_footnotes(wdro_command, save):
    assert "only 1 of 3 rows" in wdro_command("filter", save("t.csv", "shop,a\nnorth,1\nsouth,\nwest,\n")).err


def test_the_ways_out_of_a_remnant_work(wdro_command, save):
    save("t.csv", {"a": range(250), "new": [1, 2, 3, 4, *[None] * 246]})
    assert wdro_command(f"{SOLVE} t.csv --ignore new").json["rows"] == 250
    assert wdro_command(f"{SOLVE} t.csv --min-rows 4").json["rows"] == 4
    assert wdro_command(f"{SOLVE} t.csv --min-rows 5").code == 2
