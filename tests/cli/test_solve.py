import os
import signal
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

import wdro

RESTAURANT = "solve newsvendor example:restaurant --holding 1 --backorder 9 --contamination 0.1"
OWN = '''
import cvxpy as cp
import wdro

def depot(demand, radius=None, *, most, rounded=False):
    """Stock one item.

    Parameters
    ----------
    most : number
        At most 100% of the shelf.
    """
    stock = cp.Variable(name="stock", integer=rounded)
    return wdro.Problem(wdro.losses.newsvendor(stock, 1, 9), wdro.WassersteinBall(demand, radius), [stock <= most])
'''


def test_the_command_gives_what_python_gives(wdro_command):
    demand, order = wdro.data.restaurant(), cp.Variable(7, nonneg=True)
    data = wdro.w2project(demand, 0.1, random_state=0)
    result = wdro.Problem(wdro.losses.newsvendor(order, 1, 9), wdro.WassersteinBall(data)).solve()
    outcome = wdro_command(f"{RESTAURANT} --json")
    assert outcome.json["format_version"] == 1
    assert outcome.json["decision"]["order"] == pytest.approx(dict(zip(demand, result[order], strict=True)))
    assert outcome.json["certificate"]["excess_risk"] == pytest.approx(result.certificate().excess_risk)
    assert [row["row"] - 1 for row in outcome.json["removed"]] == np.flatnonzero(~data.kept).tolist()
    assert outcome.err == ""
    assert wdro_command(f"{RESTAURANT} --json").out == outcome.out


@pytest.mark.parametrize("command", [RESTAURANT, "fit example:restaurant --target steak"])
def test_the_certified_radius_is_tau_and_the_default_is_smaller(wdro_command, command):
    default, certified = (
        wdro_command(f"{command} --json{more}").json["certificate"] for more in ("", " --radius certified")
    )
    assert 0 < default["radius"] < 0.1 * certified["radius"]
    assert certified["radius"] == pytest.approx(certified["tau"])


def test_the_text_names_the_orders_the_removed_rows_and_the_guarantee(wdro_command, save):
    demand = wdro.data.restaurant().reset_index()
    demand.loc[99, "lamb"] = 4000
    text = wdro_command(RESTAURANT.replace("example:restaurant", save("t.csv", demand).name)).out
    assert all(name in text for name in demand.columns[1:])
    assert f"100  {demand['date'][99]:%Y-%m-%d}  lamb is 4,000" in text
    assert "at most 10% of the rows are bad" in text
    assert "Certificate:\n  If the removed rows were errors" in text
    assert "If they were real" in text


def test_a_model_file_runs_like_a_model_of_the_library(wdro_command, save):
    save("mine.py", OWN), save("t.csv", {"a": range(1, 22)})
    assert wdro_command("solve mine.py t.csv --most 7.5 --json").json["decision"] == {"stock": pytest.approx(7.5)}
    assert wdro_command("solve mine.py:depot t.csv --most 7.5 --rounded --json").json["decision"] == {"stock": 7}
    assert "At most 100% of the shelf" in wdro_command("solve mine.py --help").out


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("stock <= most", "stok <= most", "mine.py, line 14: NameError"),
        ("import cvxpy as cp", "import cvxpy as", "SyntaxError"),
        ("return wdro", "wdro", "must return a wdro.Problem"),
        ("radius=None, ", "", "starts with two parameters"),
        ("rounded=False", "rounded=False, seed=1", "parameter seed"),
        (
            "wdro.losses.newsvendor(stock, 1, 9)",
            "wdro.Loss.from_function(lambda z: cp.sqrt(z[0] + stock), 1)",
            "line 14",
        ),
    ],
)
def test_a_fault_in_a_model_file_is_named(old, new, cause, wdro_command, save):
    save("mine.py", OWN.replace(old, new)), save("t.csv", {"a": range(1, 22)})
    outcome = wdro_command("solve mine.py t.csv --most 7")
    assert outcome.code == 2
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (f"{RESTAURANT} --budget=-1", 1, "infeasible"),
        (f"{RESTAURANT} --contamination 0.5", 2, "contamination"),
        (f"{RESTAURANT} --radius=-1", 2, "radius"),
        (f"{RESTAURANT} --holding 1,2", 2, "holding must be one number or 7"),
        (f"{RESTAURANT} --holding cheap", 2, "--holding"),
        (f"{RESTAURANT} --time-limit=-1", 2, "time_limit"),
        (f"{RESTAURANT} --solver nope", 2, "not installed"),
        ("solve newsvendor example:restaurant", 2, "required: --holding, --backorder"),
        ("solve newsvendor absent.csv --holding 1 --backorder 1", 2, "absent.csv: No such file"),
        ("solve bakery example:restaurant", 2, "newsvendor"),
    ],
)
def test_exit_codes(line, code, cause, wdro_command):
    outcome = wdro_command(line)
    assert (outcome.code, outcome.out) == (code, "")
    assert cause in outcome.err


def test_a_chance_constraint_is_labelled(wdro_command):
    line = "solve knapsack example:restaurant --value 1,2,3,4,5,6,7 --capacity 100 --radius 0.1"
    (chance,) = wdro_command(f"{line} --json").json["chance_constraints"]
    assert not chance["exact"]
    assert chance["violation"] <= chance["risk"]
    assert chance["violation"] < chance["failure_bound"] < 1
    assert "CVaR approximation" in wdro_command(line).out


def test_cells_cannot_drive_the_terminal(wdro_command, save):
    outcome = wdro_command("solve newsvendor --holding 1 --backorder 1", save("t.csv", {"a\x1b[2J": [1, 2, 3]}))
    assert "a\\x1b[2J" in outcome.out


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "wdro", "--help"], capture_output=True, text=True)
    assert "solve" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "pandas", "cvxpy", "pyarrow"))


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_native_code_without_a_traceback(save, tmp_path):
    save("slow.py", "def slow(data, radius=None):\n    print('started', flush=True)\n    sum(range(10**13))\n")
    command = [sys.executable, "-m", "wdro", "solve", "slow.py", "example:restaurant"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == -signal.SIGINT
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()


def test_the_default_contamination_is_named_as_a_cause_of_wide_bounds(wdro_command):
    hint = "a smaller --contamination"
    assert hint in wdro_command(RESTAURANT.removesuffix(" --contamination 0.1")).out
    assert hint not in wdro_command(RESTAURANT).out
