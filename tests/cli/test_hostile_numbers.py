"""Inputs that break similar tools, through the command line."""

import duckdb
import numpy as np
import pandas as pd
import pytest

NEWSVENDOR = "solve newsvendor --holding 1 --backorder 3 --json"
FITS = {"fit": "fit --target y --json", "model": "solve regression --contamination 0.2 --radius 0 --json"}
DEMAND = np.random.default_rng(0).uniform(50, 150, 101)


@pytest.fixture(params=FITS)
def line_of(request, wdro_command, save):
    """The slope and the intercept of y on x."""

    def fit(x, y):
        found = wdro_command(FITS[request.param], save("t.csv", {"x": x, "y": y})).json
        if request.param == "fit":
            return found["coef"]["x"], found["intercept"]
        return found["decision"]["coef"]["x"]["y"], found["decision"]["intercept"]["y"]

    return fit


def removed(outcome):
    return [row["row"] for row in outcome.json["removed"]]


def test_large_offset(line_of):
    k = np.arange(48)
    assert line_of(1.8e9 + 60 * k, 20 + 0.6 * k)[0] == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize("huge", [1e9, 1e15, 1e300])
def test_one_huge_target(huge, line_of):
    x = np.arange(20.0)
    assert line_of(x, np.where(x == 7, huge, 2 * x + 1)) == pytest.approx((2, 1), abs=1e-4)


def test_exact_fit(line_of):
    assert line_of(np.arange(20), [4.2] * 18 + [9, -3]) == pytest.approx((0, 4.2), abs=1e-5)


@pytest.mark.parametrize("huge", [1e9, 1e12])
def test_one_huge_demand_without_a_filter(huge, wdro_command, save):
    demand = np.append(DEMAND[1:], huge)
    order = wdro_command(f"{NEWSVENDOR} --contamination 0", save("t.csv", {"a": demand})).json["decision"]["order"]["a"]
    assert order == pytest.approx(np.sort(demand)[75])


@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1e9, 1e12])
def test_units(unit, wdro_command, save):
    order = wdro_command(NEWSVENDOR, save("t.csv", {"a": DEMAND * unit})).json["decision"]["order"]["a"]
    assert order / unit == pytest.approx(np.sort(DEMAND)[75])


def test_a_slack_bound(wdro_command, save):
    order = wdro_command(f"{NEWSVENDOR} --budget 1e12", save("t.csv", {"a": DEMAND})).json["decision"]["order"]["a"]
    assert order == pytest.approx(np.sort(DEMAND)[75])


def test_mixed_units(wdro_command, save):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    rows[:3, 0] = 50
    path = save("t.csv", pd.DataFrame(rows * [1e-6, 1e9], columns=["a", "b"]))
    assert removed(wdro_command("filter --json --contamination 0.1", path)) == [1, 2, 3]


def test_tied_majority(wdro_command, save):
    rows = np.vstack([[[2, 5]] * 14, np.random.default_rng(0).normal(0, 20, (6, 2))])
    outcome = wdro_command("filter --json --contamination 0.3", save("t.csv", pd.DataFrame(rows, columns=["a", "b"])))
    assert removed(outcome) == [15, 16, 17, 18, 19, 20]


def test_more_columns_than_rows(wdro_command, save):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 10)), columns=[*"abcdefghi", "y"])
    assert len(wdro_command(FITS["fit"], save("t.csv", rows)).json["coef"]) == 9


def test_collinear_codes_and_a_rare_level(wdro_command, save):
    level = np.repeat([0, 1, 2], [31, 31, 3])
    y = np.array([10, 20, 50])[level] + np.concatenate([np.linspace(-1, 1, count) for count in (31, 31, 3)])
    rows = {"one": 1, **{f"is{k}": 1 * (level == k) for k in range(3)}, "y": y}
    outcome = wdro_command(f"{FITS['fit']} --predict t.csv", save("t.csv", rows))
    assert outcome.json["predictions"] == pytest.approx(np.array([10, 20, 50])[level], abs=0.2)
    assert removed(outcome) == []


def test_unsigned_integers(wdro_command, tmp_path):
    rows = pd.DataFrame({"x": [0, 1, 2, 3], "y": [30, 27, 24, 21]}, dtype=np.uint8)
    duckdb.from_df(rows).write_parquet(str(tmp_path / "t.parquet"))
    assert wdro_command(FITS["fit"], "t.parquet").json["coef"]["x"] == pytest.approx(-3, abs=1e-4)


def test_a_row_outside_the_support_is_named(wdro_command, save):
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (30, 2)), columns=["a", "b"])
    returns.loc[6, "b"] = -9999
    outcome = wdro_command("solve portfolio --floor=-1 --contamination 0", save("t.csv", returns))
    assert outcome.code == 2
    assert "data row 7, column 'b'" in outcome.err


def test_a_cone_is_not_dropped_for_a_linear_solver(wdro_command, save):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "y"])
    outcome = wdro_command("solve regression --solver highs", save("t.csv", rows))
    assert outcome.code == 2
    assert "HIGHS" in outcome.err
