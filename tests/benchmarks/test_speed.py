import json
import sys

import pytest

import wdro
from benchmarks.speed import __main__ as command
from benchmarks.speed import cases, tables, targets
from benchmarks.speed.contenders import by_hand, ours
from benchmarks.speed.harness import Contender, Harness

linux = pytest.mark.skipif(sys.platform != "linux", reason="the harness forks, and reads /proc")
PROBLEMS = sorted({tuple(case.task.split("/")) for case in (*cases.grid(), *cases.balls()) if case.peers})


@pytest.mark.parametrize(("family", "setting"), PROBLEMS)
def test_every_formulation_by_hand_reaches_our_objective(family, setting):
    if setting == "integers" and family in cases.CURVED:
        pytest.importorskip("pyscipopt")
    rows = getattr(tables, cases.TABLES[family])(20, 4, "skewed")
    value = ours.solve(rows, family=family, setting=setting)
    for form, solver in cases.formulations(family, setting):
        assert by_hand.solve(rows, family, setting, form=form, solver=solver) == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize("case", [c for c in cases.balls() if "binds" in c.task and c.n <= 4000], ids=lambda c: c.name)
def test_the_boxes_that_are_said_to_bind_do(case):
    problem = ours.problem(getattr(tables, case.table)(case.n, case.d, case.shape), **case.ours.options)
    free = wdro.Problem(problem.loss, problem.ball.but(support=None), problem.constraints)
    assert problem.solve().value < 0.9 * free.solve().value


@linux
def test_the_command_runs_a_case_and_rewrites_the_page(tmp_path, monkeypatch):
    name, page, saved = "absolute/plain/200x5/skewed", tmp_path / "page.md", tmp_path / "results.json"
    page.write_text(f"before\n{command.START}\nstale\n{command.END}\nafter\n")
    monkeypatch.setattr(command, "PAGE", page)
    monkeypatch.setattr(sys, "argv", ["speed", "--only", name, "--json", str(saved), "--write"])
    command.main()
    result, text = json.loads(saved.read_text())[name], page.read_text()
    assert result["wdro"]["value"] == pytest.approx(result["peers"]["cvxpy"]["value"], rel=1e-6)
    assert text.startswith("before\n")
    assert text.endswith("\nafter\n")
    assert f"| `{name}` |" in text
    assert "stale" not in text


@linux
def test_a_peer_without_an_answer_is_reported_as_that():
    case = cases.against(
        cases.by_hand("absolute", "plain", 200, 5),
        Contender("absent", "absent.solve"),
        Contender("broken", "by_hand.solve", {"family": "unknown"}),
        limit=1e-5,
    )
    with Harness(sys.executable) as harness:
        failures = {name: run["failure"] for name, run in harness.run(case)["peers"].items()}
    assert failures == {"cvxpy": "timed out", "absent": "not installed", "broken": "KeyError: 'unknown'"}


@pytest.mark.parametrize(
    ("peer", "verdict"),
    [
        ({"seconds": 6, "value": 1}, "met"),
        ({"seconds": 4, "value": 1}, "**missed**"),
        ({"seconds": 6, "value": 0.99999}, "**missed**"),
        ({"failure": "timed out", "limit": 6}, "met"),
        ({"failure": "timed out", "limit": 4}, "not shown"),
        ({"failure": "not installed"}, "not shown"),
    ],
)
def test_a_target_is_met_only_when_the_figures_show_it(peer, verdict):
    result = {"n": 2000, "wdro": {"seconds": 1, "value": 1}, "peers": {"cvxpy": peer}}
    [(_, *target)] = targets.targets({"hinge/plain/2000x20/gaussian": result})
    assert targets.verdict(*target) == verdict
