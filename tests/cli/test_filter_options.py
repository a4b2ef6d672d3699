"""The commands take vouched rows and dates, and say what was removed."""

import numpy as np
import pandas as pd
import pytest

COMMANDS = [
    "filter t.csv",
    "fit t.csv --target rolls",
    "solve newsvendor t.csv --holding 1 --backorder 9 --contamination 0.2",
    "study newsvendor t.csv --holding 1 --backorder 9 --contamination 0.2 --radius 1 --folds 2 --injected 0",
]
DAYS = pd.date_range("2022-01-03", periods=210)


def bakery(peak):
    rng = np.random.default_rng(0)
    return {"rain": rng.random(210).round(3), "rolls": rng.poisson(np.where(peak, 900, 110))}


def removed(outcome):
    return [row["row"] for row in outcome.json["removed"]]


@pytest.mark.parametrize("command", COMMANDS)
def test_rows_are_vouched_for_by_number_or_by_a_column(wdro_command, save, command):
    save("t.csv", bakery(np.arange(210) < 12) | {"Checked": ["Yes", "x", "1", "no", *[""] * 206]})
    assert removed(wdro_command(f"{command} --json --ignore checked --keep 2,4-10 12")) == [1, 3, 11]
    assert removed(wdro_command(f"{command} --json --keep checked")) == list(range(4, 13))


def test_a_numeric_column_of_marks_is_no_demand(wdro_command, save):
    save("t.csv", bakery(np.arange(210) < 12) | {"real": 1.0 * (np.arange(210) < 12)})
    found = wdro_command(f"{COMMANDS[2]} --json --keep real").json
    assert (list(found["decision"]["order"]), found["removed"], found["removal"]) == (["rain", "rolls"], [], None)


@pytest.mark.parametrize(
    ("word", "message"),
    [("0", "run from 1 to 210"), ("9-3", "run from 1"), ("ok", "no column 'ok'"), ("rain", "row 1")],
)
def test_a_bad_keep_is_named(wdro_command, save, word, message):
    save("t.csv", bakery(np.arange(210) < 12))
    outcome = wdro_command(f"filter t.csv --keep {word}")
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize("command", COMMANDS)
def test_the_shares_are_printed(wdro_command, save, command):
    rolls = (table := bakery(np.arange(210) < 12))["rolls"]
    save("t.csv", table)
    share, text = rolls[:12].sum() / rolls.sum(), wdro_command(command).out
    assert text.count("Removed 12 of 210 rows (5.7%)") == 1
    assert f"rolls {share:.0%}" in text
    assert wdro_command(f"{command} --json").json["removal"]["totals"]["rolls"] == pytest.approx(share)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_keeps_the_sundays(wdro_command, save, command):
    save("t.csv", {"day": DAYS, **bakery(DAYS.day_of_week == 6)})
    assert removed(wdro_command(f"{command} --json")) == []
    assert len(removed(wdro_command(f"{command} --json --ignore day"))) == 30


@pytest.mark.parametrize(
    "form",
    ["%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:30:00+09:00"],
)
def test_dates_may_be_spelled_in_any_usual_way(wdro_command, save, form):
    save("t.csv", {"Date": DAYS.strftime(form), **bakery(DAYS.day_of_week == 6)})
    assert removed(wdro_command("filter t.csv --json")) == []


def test_a_mistyped_date_or_a_footnote_does_not_cost_the_calendar(wdro_command, save):
    text = pd.DataFrame({"date": DAYS.strftime("%d/%m/%Y"), **bakery(DAYS.day_of_week == 6)}).to_csv(index=False)
    outcome = wdro_command("filter --json", save("t.csv", text.replace("05/01/2022", "35/01/2022") + "Source: till"))
    assert (removed(outcome), outcome.json["rows"]) == ([], 210)
    assert "data row 3 (row 4 of the file), column 'date': '35/01/2022' is not a date" in outcome.err


def test_dates_that_can_be_read_in_two_ways_are_not_guessed(wdro_command, save):
    save(
        "t.csv",
        {"date": pd.date_range("2000-01-01", periods=210, freq="MS").strftime("%d/%m/%Y"), **bakery(DAYS.day < 0)},
    )
    assert "either the day or the month may come first" in wdro_command("filter t.csv").err


def test_a_spreadsheet_s_day_numbers_are_dates_and_other_numbers_are_not(wdro_command, save):
    save("t.csv", {"date": (DAYS - pd.Timestamp("1899-12-30")).days, **bakery(DAYS.day_of_week == 6)})
    assert removed(wdro_command("filter t.csv --json")) == []
    save("t.csv", {"date": range(210), **bakery(DAYS.day_of_week == 6)})
    assert "'date' does not hold dates" in wdro_command("filter t.csv").err


def test_the_commands_share_a_default_that_resists_gross_errors(wdro_command, save):
    save("t.csv", bakery(np.arange(210) < 25))
    found = [wdro_command(f"{command.replace(' --contamination 0.2', '')} --json") for command in COMMANDS]
    assert [outcome.json["contamination"] for outcome in found] == [0.2] * 4
    assert all(removed(outcome) == list(range(1, 26)) for outcome in found)
    assert found[2].json["decision"]["order"]["rolls"] < 140
