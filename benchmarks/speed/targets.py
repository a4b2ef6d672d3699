"""The speed targets, each as a figure computed from the results. A figure is None where its cases were not run."""

import re
from dataclasses import dataclass

from benchmarks.speed.cases import BOXES, BY_HAND, KINKED, SMOOTH

AGREEMENT = 1e-6
MEGABYTE = 1e6


@dataclass(frozen=True)
class Figure:
    """A measured number, or a lower bound on it; with no number, `remark` says why."""

    number: float | None
    at_least: bool = False
    remark: str = ""
    void: bool = False  # wdro failed, or its objective was worse


def difference(ours, peer):
    """How far wdro's objective is above the peer's, relative to it."""
    if ours.get("value") is None or peer.get("value") is None:
        return None
    return (ours["value"] - peer["value"]) / abs(peer["value"])


def ratio(ours, peer):
    """The peer's time over wdro's."""
    if "failure" in ours:
        return Figure(None, remark="wdro failed", void=True)
    if "limit" in peer:
        return Figure(peer["limit"] / ours["seconds"], at_least=True)
    if "failure" in peer:
        return Figure(None, remark=peer["failure"])
    return Figure(peer["seconds"] / ours["seconds"])


def speedup(results, name, peer):
    if not (result := results.get(name)) or peer not in result["peers"]:
        return None
    pair = result["wdro"], result["peers"][peer]
    if (excess := difference(*pair) or 0) > AGREEMENT:
        return Figure(ratio(*pair).number, remark=f"objective {excess:.0e} higher", void=True)
    return ratio(*pair)


def measured(results, formula, *names):
    """A formula in wdro's own measurements on some cases."""
    if not all(name in results for name in names):
        return None
    runs = [results[name]["wdro"] for name in names]
    return Figure(None, remark="wdro failed", void=True) if any("failure" in run for run in runs) else formula(*runs)


def time_growth(results, *names):
    return measured(results, lambda a, b: Figure(b["seconds"] / a["seconds"]), *names)


def memory_growth(results, *names):
    return measured(results, lambda a, b: Figure(b["memory"] / max(a["memory"], MEGABYTE)), *names)


def memory(results, name, unit):
    return measured(results, lambda run: Figure(run["memory"] / unit), name)


def speedups(results):
    wanted = [(KINKED, "100000x50", 200), (KINKED, "10000x100", 50), (KINKED, "2000x20", 5), (SMOOTH, "20000x20", 50)]
    for name, peer, goal in [
        *((f"{family}/plain/{size}", BY_HAND, goal) for families, size, goal in wanted for family in families),
        ("absolute/constraints/100000x50", BY_HAND, 100),
        ("regressor/1000000x50", "HuberRegressor", 2),
        ("regressor/100000x50", "HuberRegressor", 1),
        ("regressor/100000x50", "lmrob", 20),
        ("w2project/100000x50", "MinCovDet", 20),
        ("portfolio/box/2000x10", "skfolio", 100),
        ("newsvendor/box/200x5", "RSOME", 100),
        ("facility-location/200x4", "RSOME", 10),
    ]:
        yield f"`{name}`: speed over {peer}", "≥", goal, speedup(results, f"{name}/gaussian", peer)


def small_problems(results):
    figures = {name: speedup(results, name, BY_HAND) for name, result in results.items() if result["n"] <= 200}
    times = {name: 1 / each.number for name, each in figures.items() if each and each.number}
    failed = [name for name, each in figures.items() if each and each.void]
    if times:
        worst, over = max(times, key=times.get), sum(time > 1.5 for time in times.values())
        remark = ", ".join([f"`{worst}`; {over} of {len(times)} are above", *(f"`{name}` failed" for name in failed)])
        yield f"200 rows: time over {BY_HAND}, at worst", "≤", 1.5, Figure(times[worst], False, remark, bool(failed))


def memories(results):
    for name, n, goal in (("absolute/constraints", 100_000, 4), ("regressor", 1_000_000, 3)):
        figure = memory(results, f"{name}/{n}x50/gaussian", 8 * n * 51)
        yield f"`{name}/{n}x50`: memory over the data's", "≤", goal, figure
    for name in (f"{family}/{box}/100000x10" for family in ("newsvendor", "portfolio") for box in BOXES):
        yield f"`{name}`: memory, MB", "≤", 1000, memory(results, f"{name}/correlated", MEGABYTE)


def paths(results):
    for name in results:
        if found := re.fullmatch(r"(path(?:-([\w-]+))?/(\w+)/(.*))/gaussian", name):
            one = f"{found[3]}/{found[2] or 'plain'}/{found[4]}/gaussian"
            yield f"`{found[1]}`: 20 radii over one", "≤", 4, time_growth(results, one, name)


def tenfold_rows(results):
    larger = {name: name.replace(f"/{each['n']}x", f"/{10 * each['n']}x") for name, each in results.items()}
    for what, growth in (("time", time_growth), ("memory", memory_growth)):
        figures = {name: figure for name in results if (figure := growth(results, name, larger[name]))}
        if figures:
            worst = max(figures, key=lambda name: figures[name].number or float("inf"))
            over = sum(each.void or each.number > 12 for each in figures.values())
            remark = f"from `{worst}`; {over} of {len(figures)} are above"
            figure = Figure(figures[worst].number, False, remark, figures[worst].void)
            yield f"Ten times the rows: growth in {what}, at worst", "≤", 12, figure


def verdict(sense, goal, figure):
    if figure.void:
        return "**missed**"
    if figure.number is None or (figure.at_least and figure.number < goal):
        return "not shown"
    return "met" if (figure.number >= goal if sense == "≥" else figure.number <= goal) else "**missed**"


def targets(results):
    """(work, "≥" or "≤", goal, figure) for each target whose cases were run."""
    groups = (speedups, small_problems, memories, paths, tenfold_rows)
    return [target for group in groups for target in group(results) if target[-1]]
