"""Results as Markdown."""

import math
import os
import platform
import re
import subprocess
from pathlib import Path

from benchmarks.speed.targets import MEGABYTE, difference, ratio, targets, verdict

COLUMNS = ("Case", "wdro, s", "MB", "Fastest peer", "s", "MB", "Ratio", "Objective", "Other peers")
VERSIONS = """
import importlib.metadata, numpy, threadpoolctl
names = "wdro numpy cvxpy clarabel highspy scikit-learn pot rsome skfolio dro skwdro".split()
found = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
blas = [f"{b['internal_api']} ({b.get('architecture')} kernel, threads: {b['num_threads']})"
        for b in threadpoolctl.threadpool_info()]
print(", ".join([f"{name} {found[name]}" for name in names if name in found] + blas))
"""


def row(*cells):
    return f"| {' | '.join(str(cell).replace('|', '/') for cell in cells)} |"


def heading(title, columns=COLUMNS):
    return f"\n### {title}\n\n{row(*columns)}\n|{'---|' * len(columns)}"


def digits(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def shown(figure):
    number = "" if figure.number is None else f"{'> ' * figure.at_least}{digits(figure.number)}"
    return f"{number} ({figure.remark})" if number and figure.remark else number or figure.remark


def seconds(run):
    return f"timed out at {run['limit']:g}" if "limit" in run else run.get("failure") or digits(run["seconds"])


def megabytes(run):
    return "" if run.get("memory") is None else f"{run['memory'] / MEGABYTE:,.0f}"


def agreement(ours, peer):
    return "" if (excess := difference(ours, peer)) is None else f"{excess:+.0e}"


def case_row(name, result):
    ours = result["wdro"]
    peers = [(label + " †" * bool(run["differs"]), run) for label, run in result["peers"].items()]
    peers.sort(key=lambda peer: peer[1].get("seconds", peer[1].get("limit", math.inf)))
    fastest = [""] * 5
    for label, run in peers[:1]:
        speed = "" if (figure := ratio(ours, run)).number is None else shown(figure)
        fastest = [label, seconds(run), megabytes(run), speed, agreement(ours, run)]
    others = (f"{label} {seconds(run)} ({agreement(ours, run)})".removesuffix(" ()") for label, run in peers[1:])
    return row(f"`{name}`", seconds(ours), megabytes(ours), *fastest, "; ".join(others))


def environment(*pythons):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"
    versions = (subprocess.check_output([python, "-Pc", VERSIONS], text=True).strip() for python in pythons if python)
    return f"{machine}, Python {platform.python_version()}, {'. Peers: '.join(versions)}."


def summary(results):
    """The targets, the cases where a peer is faster, and how the marked peers differ."""
    lines = [heading("Targets", ("Work", "Target", "Measured", "Verdict"))]
    for work, sense, goal, figure in targets(results):
        lines.append(row(work, f"{sense} {goal:g}", shown(figure), verdict(sense, goal, figure)))
    peers = [(name, label, run) for name, result in results.items() for label, run in result["peers"].items()]
    slower = {}
    for name, label, run in peers:
        if "seconds" in run and (speed := ratio(results[name]["wdro"], run).number or 0) < 1:
            slower.setdefault(label + " †" * bool(run["differs"]), []).append(f"`{name}` {speed:.2f}")
    if slower:
        lines.append(heading("Where a peer is faster", ("Peer", "Cases, with the ratio")))
        lines += [row(label, ", ".join(cases)) for label, cases in slower.items()]
    if notes := dict.fromkeys(f"{label} {run['differs']}" for _, label, run in peers if run["differs"]):
        lines.append(f"\n† Not the same problem: {'; '.join(notes)}.")
    return "\n".join(lines)
