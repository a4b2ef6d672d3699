"""Time wdro against skfolio and RSOME on three decision models, from the data to the optimal value.

    python -m venv PEERS && PEERS/bin/pip install -r benchmarks/peers-requirements.txt
    python benchmarks/modelling.py PEERS/bin/python

The peers need an environment of their own, because skfolio replaces cvxpy. Imports are not timed. A peer runs once,
with its default solver; wdro's time is the median of five runs. RSOME's affine rules give upper bounds, so a
lower value is a better one.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import cvxpy as cp
import modelling_cases

import wdro
from wdro import losses


def portfolio(d):
    weights, ball = cp.Variable(10, nonneg=True), wdro.WassersteinBall(d.rows, d.radius, norm=1, support=wdro.Box(-1))
    return wdro.Problem(losses.mean_cvar(weights, d.tail, d.aversion), ball, [cp.sum(weights) == 1])


def newsvendor(d):
    order, ball = (
        cp.Variable(5, nonneg=True),
        wdro.WassersteinBall(d.rows, d.radius, norm=1, support=wdro.Box(0, d.top)),
    )
    return wdro.Problem(losses.newsvendor(order, d.holding, d.backorder), ball, [d.prices @ order <= d.budget])


def facility(d):
    opened, ship, short = cp.Variable(3, boolean=True), cp.Variable((3, 4), nonneg=True), cp.Variable(4, nonneg=True)
    loss = losses.recourse(
        [ship, short],
        d.fixed @ opened + cp.sum(cp.multiply(d.freight, ship)) + d.penalty * cp.sum(short),
        lambda z: [cp.sum(ship, axis=0) + short >= z, cp.sum(ship, axis=1) <= cp.multiply(d.capacity, opened)],
        dim=4,
    )
    return wdro.Problem(loss, wdro.WassersteinBall(d.rows, d.radius, norm=1, support=wdro.Box(0, d.top)))


TARGETS = {portfolio: 100, newsvendor: 100, facility: 10}


def timed(model, data):
    start = time.perf_counter()
    value = model(data).solve().value
    return time.perf_counter() - start, value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", help="the Python of the environment that holds skfolio and RSOME")
    command = [parser.parse_args().peers, Path(__file__).with_name("modelling_peers.py")]
    print(
        "| Model | Rows × columns | Peer | Peer's time | wdro's time | Ratio | Peer's value | wdro's value | Target |"
    )
    print("|---" * 9 + "|")
    for model, target in TARGETS.items():
        name = model.__name__
        data = getattr(modelling_cases, name)()
        peer = json.loads(subprocess.check_output([*command, name], text=True).splitlines()[-1])
        seconds, value = statistics.median(timed(model, data) for _ in range(5))
        ratio = peer["seconds"] / seconds
        met = ratio >= target and value <= peer["value"] + 1e-6 * abs(value)
        print(
            f"| {name} | {len(data.rows):,} × {data.rows.shape[1]} | {peer['peer']} | {peer['seconds']:.1f} s "
            f"| {seconds:.3f} s | {ratio:,.0f} | {peer['value']:.7g} | {value:.7g} "
            f"| {target}: {'met' if met else 'missed'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
