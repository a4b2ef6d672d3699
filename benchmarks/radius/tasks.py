"""The seven models and a chance constraint, set up for any table, and their scores on one split."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import wdro
from benchmarks.gauntlet import corruptions
from benchmarks.radius import tables
from wdro import models

CONTAMINATION = 0.2  # What the filter is told, as in the estimators.
CORRUPTED_SHARE = 0.1
LEAST_HELD_OUT = 200
MOST_HELD_OUT = 3000


class Task(NamedTuple):
    """`model` takes the whole table, whose means set costs and capacities, and returns the model for its splits."""

    tables: Callable
    model: Callable
    corruptions: list = corruptions.DECISIONS["standard"]
    filter: tuple = ()
    most_rows: int = 2000


def newsvendor(table):
    return partial(models.newsvendor, holding=1, backorder=9, budget=3 * table.mean(axis=0).sum())


def production(table):
    return partial(models.production, capacity=1.5 * table.mean(), holding=1, backorder=9)


def facility_location(table):
    total, shipping = table.mean(axis=0).sum(), np.random.default_rng(0).integers(1, 6, (3, table.shape[1]))
    return partial(models.facility_location, shipping=shipping, opening=total, capacity=0.6 * total, penalty=12)


def knapsack(table):
    means = table.mean(axis=0)
    value = means * np.linspace(0.9, 1.1, len(means))
    return partial(models.knapsack, value=value, capacity=0.6 * means.sum(), fractional=True)


def capacity(rows, radius=None):
    """The least capacities that cover every column at once, with probability 0.95."""
    ball = wdro.WassersteinBall(rows, radius)
    size = cp.Variable(ball.center.dim)
    return least(cp.sum(size), ball, wdro.chance_constraint(lambda z: z <= size, ball, 0.05))


def exact_capacity(rows, radius=None):
    """The least capacity that covers the total of the columns with probability 0.9, in the mixed-integer form."""
    ball, size = wdro.WassersteinBall(rows, radius), cp.Variable()
    return least(size, ball, wdro.chance_constraint(lambda z: cp.sum(z) <= size, ball, 0.1, exact=True))


def least(cost, ball, chance):
    return wdro.Problem(wdro.losses.linear(np.zeros(ball.center.dim), cost), ball, [chance])


TASKS = {
    "newsvendor": Task(tables.demands, newsvendor),
    "production": Task(tables.demands, production),
    "facility_location": Task(tables.customers, facility_location),
    "portfolio": Task(tables.returns, lambda _: models.portfolio),
    "regression": Task(tables.targets, lambda _: models.regression, corruptions.TYPING_ERRORS, (("targets", 1),)),
    "svm": Task(tables.labels, lambda _: models.svm, corruptions.TYPING_ERRORS[:3], (("labels", True),)),
    "knapsack": Task(tables.demands, knapsack),
    "capacity": Task(tables.demands, lambda _: capacity),
    "exact_capacity": Task(tables.demands, lambda _: exact_capacity, most_rows=200),
}


def split(table, size, rng):
    """A table that is too short is taken as the population: rows are drawn from it, and scored on all of it."""
    if len(table) < size + LEAST_HELD_OUT:
        return table[rng.integers(len(table), size=size)], table
    shuffled = rng.permutation(table)
    return shuffled[:size], shuffled[size : size + MOST_HELD_OUT]


def corrupted(task, rows, rng):
    rows, spoil = rows.copy(), task.corruptions[rng.integers(len(task.corruptions))]
    parts = (rows[:, :-1], rows[:, -1]) if task.filter else (rows, None)
    spoil(*parts, rng.choice(len(rows), int(CORRUPTED_SHARE * len(rows)), replace=False), rng)
    return rows


def scores(task, table, size, seed):
    """Yield each method's name, its cost on the held-out rows, and whether its chance constraint held on them."""
    rng, model = np.random.default_rng([seed, size]), task.model(table)
    training, held_out = split(table, size, rng)
    dirty, kept = (
        corrupted(task, training, rng),
        partial(wdro.w2project, contamination=CONTAMINATION, **dict(task.filter)),
    )
    problems = {
        "plain": model(training, 0),
        "clean": model(training),
        "filtered": model(kept(training)),
        "corrupted": model(kept(dirty)),
        "plain corrupted": model(dirty, 0),
    }
    for name, problem in problems.items():
        problem.solve()
        held = [chance.holds(held_out).mean() >= 1 - chance.risk for chance in problem.chance_constraints]
        cost = wdro.worst_case(problem.loss, wdro.WassersteinBall(held_out, 0)).value
        yield name, cost, float(all(held)) if held else np.nan
