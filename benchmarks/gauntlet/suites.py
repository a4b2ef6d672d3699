"""Split each table, corrupt its training part, and score a method on the clean test part."""

import zlib

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.gauntlet import corruptions, tables

SHARES = (0.1, 0.2)
CAP = 200.0
BACKORDER = 9.0  # per unit short; holding costs 1 per unit left
TAIL = 0.1  # CVaR averages this share of the worst days


def trials(name, X, y, kinds, seed, held_out_loss, method, reference, relative=True):
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    train, test = np.split(rng.permutation(len(X)), [int(0.7 * len(X))])
    best = held_out_loss(reference, X[train], y[train], X[test], y[test])

    def score(X_seen, y_seen):
        excess = held_out_loss(method, X_seen, y_seen, X[test], y[test]) - best
        return float(np.fmin(CAP, 100 * (excess / best if relative else excess)))

    yield name, "clean", 0.0, score(X[train], y[train])
    for corrupt in kinds:
        for share in SHARES:
            X_seen, y_seen = X[train], y[train]
            corrupt(X_seen, y_seen, rng.choice(len(train), int(share * len(train)), replace=False), rng)
            yield name, corrupt.__name__, share, score(X_seen, y_seen)


def median_regression(X, y):
    return make_pipeline(StandardScaler(), QuantileRegressor(alpha=0, solver="highs-ipm")).fit(X, y).predict


def logistic_regression(X, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y).predict


def absolute_error(learner, X, y, X_test, y_test):
    return float(np.abs(learner(X, y)(X_test) - y_test).mean())


def sample_order(demands):
    return np.quantile(demands, BACKORDER / (BACKORDER + 1), axis=0)


def order_cost(order, demands):
    return float(np.maximum(order - demands, BACKORDER * (demands - order)).sum(axis=1).mean())


def sample_portfolio(gains):
    n, d = gains.shape
    return optimize.linprog(
        np.r_[np.zeros(d), 1, np.full(n, 1 / (TAIL * n))],
        A_ub=-sparse.hstack([gains, np.ones((n, 1)), sparse.eye(n)]),
        b_ub=np.zeros(n),
        A_eq=[np.r_[np.ones(d), np.zeros(n + 1)]],
        b_eq=[1],
        bounds=[(0, 1)] * d + [(None, None)] + [(0, None)] * n,
    ).x[:d]


def portfolio_cvar(weights, gains):
    return float(np.sort(-gains @ weights)[int((1 - TAIL) * len(gains)) :].mean())


def kinds_for(collection, kinds):
    """The standard corruptions, then those that the collection adds."""
    return kinds["standard"] + (kinds[collection] if collection != "standard" else [])


def regression(learner, collection, seed):
    kinds = kinds_for(collection, corruptions.REGRESSION)
    for table in tables.REGRESSION[collection]:
        yield from trials(table[1], *tables.load(table), kinds, seed, absolute_error, learner, median_regression)


def classification(learner, collection, seed):
    kinds = kinds_for(collection, corruptions.CLASSIFICATION)
    for table in tables.CLASSIFICATION[collection]:
        X, y = tables.load(table)
        yield from trials(table[1], X, y, kinds, seed, absolute_error, learner, logistic_regression, relative=False)


def decisions(keep, collection, seed):
    """Score a row filter by the orders and portfolios chosen on the rows that it keeps."""
    kinds = kinds_for(collection, corruptions.DECISIONS)
    for named, decide, cost in (
        (tables.demands(collection), sample_order, order_cost),
        (tables.returns(collection), sample_portfolio, portfolio_cvar),
    ):

        def held_out_loss(choose_rows, Z, _, Z_test, __, decide=decide, cost=cost):
            return cost(decide(Z[choose_rows(Z)]), Z_test)

        for name, Z in named.items():
            yield from trials(name, Z, np.zeros(len(Z)), kinds, seed, held_out_loss, keep, lambda Z: slice(None))


SUITES = {"regression": regression, "classification": classification, "decisions": decisions}


def run(suite, method, collection="standard", seeds=(0,)):
    scores = [(seed, *score) for seed in seeds for score in SUITES[suite](method, collection, seed)]
    return pd.DataFrame(scores, columns=["seed", "table", "corruption", "share", "score"])


def headline(scores: pd.DataFrame):
    clean = scores.corruption == "clean"
    return {
        "clean": round(float(scores.score[clean].mean()), 2),
        "corrupted": round(float(scores.score[~clean].mean()), 2),
        "over_25": int((scores.score > 25).sum()),
        "cases": len(scores),
    }
