"""A checkpoint gives what a run without it would give, and solves nothing twice."""

import functools
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import wdro
from wdro import losses, models, studies

STORED = Path(__file__).parents[1] / "data" / "stored-0.1.0"
DEMAND = pd.DataFrame(np.random.default_rng(0).gamma(5, 2, (40, 2)), columns=["a", "b"])
DEMAND.iloc[::15] *= 50
PRICE = cp.Parameter(nonneg=True)


class Shop:
    """Settings that the model reads from outside its own code."""

    short, price, integer, bound, radius, order, ceiling, risk, threshold = 2, 1.0, False, 30, 1.0, 1, None, 0.5, 900


def shop(data, radius=None):
    order, PRICE.value = cp.Variable(2, integer=Shop.integer, bounds=[0, Shop.bound]), Shop.price
    radius = Shop.radius if radius is None else radius
    ball = wdro.WassersteinBall(data, radius, order=Shop.order, norm=1, support=wdro.Box(None, Shop.ceiling))
    served = wdro.chance_constraint(lambda z: z[0] <= order[0] + 900, wdro.WassersteinBall(data, 0), Shop.risk)
    shortage = wdro.worst_case_expectation(losses.newsvendor(order, 0, 1), wdro.WassersteinBall(data, 0))
    loss = losses.newsvendor(order, 1, Shop.short) + PRICE * cp.sum(order)
    return wdro.Problem(loss, ball, [served, shortage <= Shop.threshold])


def two_stages(data, radius=None):
    stock, rush = cp.Variable(2, nonneg=True), cp.Variable(2, nonneg=True)
    loss = losses.recourse(rush, cp.sum(stock) + 3 * cp.sum(rush), lambda z: stock + rush >= z, 2)
    return wdro.Problem(losses.cvar(loss, 0.5), wdro.WassersteinBall(data, radius, norm=1))


def by_score(data, radius=None):
    return models.newsvendor(wdro.Samples(data.source.table(), 1 / (1 + data.scores)), radius, holding=1, backorder=3)


NEWSVENDOR = functools.partial(models.newsvendor, holding=1, backorder=9)


@pytest.fixture
def study(tmp_path):
    design = {"methods": "filter+wdro", "splits": "holdout", "checkpoint": tmp_path / "study.db"}
    return functools.partial(studies.trials, rows=DEMAND, **design)


def count_calls(monkeypatch, owner, *names):
    calls = []
    for name in names:
        own = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, own=own, **options: calls.append(args) or own(*args, **options))
    return calls


def test_every_change_to_the_problem_is_noticed(study, monkeypatch):
    solves = count_calls(monkeypatch, wdro.Problem, "solve")
    first = study(shop)
    changes = {"short": 9, "price": 0.5, "integer": True, "bound": 5, "radius": 2.0, "order": np.inf, "ceiling": 2000}
    for count, (name, value) in enumerate((changes | {"risk": 0.4, "threshold": 800}).items(), 2):
        with monkeypatch.context() as edited:
            edited.setattr(Shop, name, value)
            changed = study(shop)
            assert (len(solves), changed["error"][0]) == (count, ""), name
            if name == "short":
                pd.testing.assert_frame_equal(changed, study(shop, checkpoint=None))
                solves.pop()
    pd.testing.assert_frame_equal(study(shop), first)
    assert len(solves) == count


def test_other_held_out_rows_and_other_verdicts_are_noticed(study):
    held_out = studies.splits.split(wdro.Samples(DEMAND), "holdout", 5, 0)[0][1]
    moved = DEMAND.copy()
    moved.iloc[held_out] += 1
    study(NEWSVENDOR)
    for change in ({"rows": moved}, {"keep": np.ones(40, bool)}, {"scale": {"b": 900, "a": 800}}, {"shift": 2}):
        pd.testing.assert_frame_equal(study(NEWSVENDOR, **change), study(NEWSVENDOR, checkpoint=None, **change))


@pytest.mark.parametrize(
    ("model", "design"),
    [
        (NEWSVENDOR, {"radius": [None, "certified", 0, 1], "methods": list(studies.METHODS), "sample_size": 20}),
        (NEWSVENDOR, {"scale": {"b": 9, "a": 5}, "injected": 0.1, "keep": DEMAND["a"] < 5, "perturbation": 1}),
        (functools.partial(models.knapsack, value=1, capacity=40, fractional=True), {"radius": [0, 0.1]}),
        (functools.partial(models.production, capacity=50, holding=1, backorder=3), {}),
        (models.regression, {}),
        (two_stages, {"radius": 0.1}),
        (shop, {}),
    ],
)
def test_resuming_neither_solves_nor_filters(study, monkeypatch, model, design):
    first = study(model, **design)
    assert not first["error"].any()
    solves, filters = (
        count_calls(monkeypatch, wdro.Problem, "solve", "path"),
        count_calls(monkeypatch, wdro, "w2project"),
    )
    pd.testing.assert_frame_equal(study(model, **design), first, check_exact=True)
    assert not solves
    assert not [call for call in filters if call[1]]


def test_a_model_may_read_more_of_the_filter_than_its_verdicts(study, monkeypatch):
    first, solves = study(by_score), count_calls(monkeypatch, wdro.Problem, "solve")
    pd.testing.assert_frame_equal(study(by_score), first)
    assert not solves


def test_a_part_with_code_of_its_own_is_never_taken_for_known(study, monkeypatch):
    class Own(wdro.Box):
        pass

    def model(data, radius=None):
        return wdro.Problem(losses.newsvendor(cp.Variable(2), 1, 2), wdro.WassersteinBall(data, 1, support=Own(0)))

    solves = count_calls(monkeypatch, wdro.Problem, "solve")
    pd.testing.assert_frame_equal(study(model), study(model))
    assert len(solves) == 2


def test_a_fingerprint_is_the_same_in_another_process():
    from wdro.studies.fingerprint import fingerprint

    code = (
        f"import runpy; from wdro.studies.fingerprint import fingerprint; m = runpy.run_path({__file__!r});"
        "print(*(fingerprint(m[name](m['DEMAND'], 1)) for name in ('shop', 'two_stages')))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [fingerprint(model(DEMAND, 1)) for model in (shop, two_stages)]


def test_the_checkpoint_of_the_first_release_opens_and_loses_nothing(tmp_path):
    def cells(path):
        with closing(sqlite3.connect(path)) as store:
            return store.execute("select * from cells").fetchall(), store.execute("pragma user_version").fetchall()

    path = shutil.copy(STORED / "study.db", tmp_path)
    before, demand = cells(path), wdro.data.restaurant().iloc[:120].astype(float)
    demand.iloc[::20, 0] *= 100
    table = studies.compare(NEWSVENDOR, demand, radius=1.0, folds=2, checkpoint=path)
    assert table["cost"].tolist() == pytest.approx(
        json.loads((STORED / "expected.json").read_text())["study"], rel=1e-6
    )
    assert len(before[0]) == 8
    assert cells(path) == before
