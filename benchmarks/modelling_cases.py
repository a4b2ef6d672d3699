"""The data of the modelling benchmarks, shared by wdro's side and the peers'. It needs numpy alone."""

from types import SimpleNamespace

import numpy as np


def portfolio():
    rng = np.random.default_rng(0)
    ranks = np.arange(1, 11)
    returns = 0.003 * ranks + rng.normal(0, 0.02, (2000, 1)) + rng.normal(0, 0.0025 * ranks, (2000, 10))
    return SimpleNamespace(rows=returns, radius=0.002, tail=0.05, aversion=1.0)


def newsvendor():
    rng = np.random.default_rng(1)
    top = rng.uniform(25, 40, 5)
    return SimpleNamespace(
        rows=top * rng.beta(3, 3, (200, 5)),
        top=top,
        holding=rng.uniform(1, 2, 5),
        backorder=rng.uniform(3, 6, 5),
        prices=rng.uniform(1, 2, 5),
        budget=120.0,
        radius=8.0,
    )


def facility():
    rng = np.random.default_rng(2)
    return SimpleNamespace(
        rows=rng.uniform(3, 21, (200, 4)),
        top=25.0,
        fixed=np.array([40.0, 55.0, 35.0]),
        capacity=np.array([30.0, 45.0, 20.0]),
        freight=rng.uniform(1, 6, (3, 4)),
        penalty=12.0,
        radius=5.0,
    )
