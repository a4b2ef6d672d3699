"""The peers' side of modelling.py, run in their own environment. It prints one model's time and value as JSON."""

import json
import sys
import time
from importlib.metadata import version

import modelling_cases
import numpy as np
import rsome as rso
from rsome import E, dro
from skfolio.optimization import DistributionallyRobustCVaR


def portfolio(d):
    """skfolio's ball has order 1, norm 1 and returns of at least -1."""
    model = DistributionallyRobustCVaR(
        risk_aversion=d.aversion, cvar_beta=1 - d.tail, wasserstein_ball_radius=d.radius
    ).fit(d.rows)
    return model.problem_values_["objective"]


def lifted_ball(d):
    """RSOME's documented Wasserstein ball: a scenario for each row, and a random variable u for the distance."""
    model = dro.Model(len(d.rows))
    z, u, ball = model.rvar(d.rows.shape[1]), model.rvar(), model.ambiguity()
    for i, row in enumerate(d.rows):
        ball[i].suppset(z >= 0, z <= d.top, rso.norm(z - row, 1) <= u)
    ball.exptset(E(u) <= d.radius)
    ball.probset(model.p == 1 / len(d.rows))

    def adaptive(shape):
        rule = model.dvar(shape)
        rule.adapt(z)
        rule.adapt(u)
        for i in range(len(d.rows)):
            rule.adapt(i)
        return rule

    return model, z, ball, adaptive


def newsvendor(d):
    model, z, ball, adaptive = lifted_ball(d)
    order, cost = model.dvar(5), adaptive(5)
    model.minsup(E(cost.sum()), ball)
    model.st(cost >= d.holding * (order - z), cost >= d.backorder * (z - order))
    model.st(order >= 0, d.prices @ order <= d.budget)
    model.solve(display=False)
    return model.get()


def facility(d):
    model, z, ball, adaptive = lifted_ball(d)
    opened, ship, short = model.dvar(3, vtype="B"), adaptive((3, 4)), adaptive(4)
    model.minsup(d.fixed @ opened + E((d.freight * ship).sum() + d.penalty * short.sum()), ball)
    model.st(ship.sum(axis=0) + short >= z, ship.sum(axis=1) <= d.capacity * opened, ship >= 0, short >= 0)
    model.solve(display=False)
    return model.get()


if __name__ == "__main__":
    peer, solve = {
        "portfolio": ("skfolio", portfolio),
        "newsvendor": ("rsome", newsvendor),
        "facility": ("rsome", facility),
    }[sys.argv[1]]
    data, start = getattr(modelling_cases, sys.argv[1])(), time.perf_counter()
    value = np.asarray(solve(data)).item()
    print(json.dumps({"peer": f"{peer} {version(peer)}", "seconds": time.perf_counter() - start, "value": value}))
