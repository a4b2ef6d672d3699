"""A balanced transport problem, solved by POT's network simplex on few of its arcs.

An optimal plan uses fewer than n + m of the n·m arcs. A little Sinkhorn scaling shows roughly which. The simplex
solves the problem on those, its potentials price all the others, and any that would lower the cost join in.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse

from wdro.checks import Array, Rows
from wdro.distribution import BLOCK_CELLS
from wdro.errors import SolverError
from wdro.transport.masses import BITS, DUST, Flow, Units, edges

ALL_ARCS = 200_000  # up to this many, choosing among the arcs takes longer than it saves
ARCS_PER_POINT = 8
STAGES, SWEEPS, COOLING = 5, 12, 3.0
ROUNDS = 16  # after which every arc is handed over
SLACK = 1e-13  # for costs of at most 1, a smaller saving is rounding error
TIGHT = 1e-9  # well above the rounding on the arcs of the current plan, which must stay
BACKENDS_OFF = {f"POT_BACKEND_DISABLE_{name}": "1" for name in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW")}


def solve_balanced(costs: Array, supply: Units, demand: Units) -> tuple[Flow, Array, Array]:
    """Return an optimal plan and its potentials, for costs in [0, 1]."""
    if costs.size > ALL_ARCS and min(costs.shape) > 8 * ARCS_PER_POINT:
        arcs = np.union1d(_promising(costs, supply, demand), _staircase(supply, demand))
        for _ in range(ROUNDS):
            chosen = sparse.coo_array((costs.take(arcs), np.divmod(arcs, len(demand))), shape=costs.shape)
            flow, u, v = _simplex(chosen, supply, demand)
            better = np.setdiff1d(_underpriced(costs, u, v), arcs, assume_unique=True)
            if len(better) == 0:
                return flow, u, v
            if len(better) < sum(costs.shape):  # the potentials are nearly right, so arcs far from tight can go
                slack = chosen.data - u[chosen.row] - v[chosen.col]
                share = min(1, ARCS_PER_POINT / 2 * sum(costs.shape) / len(arcs))
                arcs = arcs[slack <= max(TIGHT, np.quantile(slack, share))]
            arcs = np.concatenate([arcs, better])
    return _simplex(costs, supply, demand)


def _staircase(supply: Units, demand: Units) -> Rows:
    """Return the arcs of some feasible plan: the one that matches the points in their order."""
    a, b = edges(supply), edges(demand)
    cuts = np.union1d(a[:-1], b[:-1])
    return (np.searchsorted(a, cuts, side="right") - 1) * len(demand) + np.searchsorted(b, cuts, side="right") - 1


@np.errstate(all="ignore")  # a spoilt guess costs rounds, never correctness
def _promising(costs: Array, supply: Units, demand: Units) -> Rows:
    """Return the arcs that carry most in a plan smoothed by entropy, which is cooled in stages."""
    a, b = (supply / 2**BITS).astype(np.float32), (demand / 2**BITS).astype(np.float32)
    reduced, kernel = costs.astype(np.float32), np.empty(costs.shape, np.float32)
    reduced -= reduced.min(axis=1, keepdims=True)
    reduced -= reduced.min(axis=0)
    heat = np.float32(np.median(reduced[::13, ::7]) / 8 + 1e-12)
    for _ in range(STAGES):
        np.clip(reduced, -30 * heat, 30 * heat, out=kernel)
        kernel *= -1 / heat
        np.exp(kernel, out=kernel)
        v = np.ones_like(b)
        for _ in range(SWEEPS):
            u = 1 / (kernel @ (b * v))
            v = 1 / ((a * u) @ kernel)
        reduced -= (heat * np.log(u))[:, None]
        reduced -= heat * np.log(v)
        heat /= COOLING
    return _cheapest(reduced)


def _cheapest(reduced: Any) -> Rows:
    """Return a few cheap arcs for each row and each column: the best of every so many."""
    rows, columns = np.arange(reduced.shape[0]), np.arange(reduced.shape[1])
    found = []
    for first in range(ARCS_PER_POINT):
        some = slice(first, None, ARCS_PER_POINT)
        found.append(rows * len(columns) + columns[some][reduced[:, some].argmin(axis=1)])
        found.append(rows[some][reduced[some].argmin(axis=0)] * len(columns) + columns)
    return np.unique(np.concatenate(found))


def _underpriced(costs: Array, u: Array, v: Array) -> Rows:
    """Return the arcs that would lower the cost; if they are many, a few for each point."""
    saving = np.empty(costs.shape, bool)
    for start in range(0, len(u), step := 1 + BLOCK_CELLS // (2 * len(v))):
        rows = slice(start, start + step)
        np.less(costs[rows] - v, u[rows, None] - SLACK, out=saving[rows])
    if np.count_nonzero(saving) <= ARCS_PER_POINT * sum(costs.shape):
        return np.flatnonzero(saving)
    return _cheapest(costs - v - u[:, None])


def _simplex(costs: Any, supply: Units, demand: Units) -> tuple[Flow, Array, Array]:
    plan, log = _pot().emd(supply / 2**BITS, demand / 2**BITS, costs, numItermax=2**62, log=True)
    if log["warning"] is not None:
        raise SolverError(f"the network simplex failed: {log['warning']}")
    plan = sparse.coo_array(plan)
    units = np.rint(plan.data * 2**BITS).astype(np.int64)
    real = units >= DUST
    return Flow(plan.row[real].astype(np.intp), plan.col[real].astype(np.intp), units[real]), log["u"], log["v"]


@functools.cache
def _pot() -> Any:
    """Import POT without the deep-learning libraries that it would load; a later `import ot` gets a whole copy."""
    if "ot" in sys.modules:
        return sys.modules["ot"]
    with mock.patch.dict(os.environ, BACKENDS_OFF):
        pot = importlib.import_module("ot")
    for name in [name for name in sys.modules if name.partition(".")[0] == "ot"]:
        del sys.modules[name]
    return pot
