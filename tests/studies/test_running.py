import functools
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import wdro
from wdro import studies
from wdro.cli import main

NEWSVENDOR = functools.partial(wdro.models.newsvendor, holding=1, backorder=6)
DEMAND = np.random.default_rng(0).uniform(20, 80, (60, 2))
DESIGN = {"methods": ["wdro", "filter+wdro"], "injected": 0.1, "radius": [None, 1], "seed": [0, 1], "folds": 2}
MORTAL = """
import os, signal, wdro

def mortal(demand, radius=None):
    problem = wdro.models.newsvendor(demand, radius, holding=1, backorder=6)
    solve = problem.solve

    def counted():
        with open("calls", "a") as calls:
            calls.write(".")
        if os.path.getsize("calls") == int(os.environ.get("LAST_CALL", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
        return solve()

    problem.solve = counted
    return problem
"""


def test_processes_give_the_same_table_as_a_series():
    serial, parallel = (studies.trials(NEWSVENDOR, DEMAND, n_jobs=jobs, **DESIGN) for jobs in (1, 2))
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)


def test_threads_that_overlap_restore_the_thread_count_of_blas():
    first_is_in, second_is_in, first_is_out, seen = threading.Event(), threading.Event(), threading.Event(), []

    def blas():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def model(data, radius=None):  # The first cell to enter is the first to leave.
        if threading.current_thread() is first:
            first_is_in.set()
            second_is_in.wait(30)
        else:
            second_is_in.set()
            first_is_out.wait(30)
        seen.append(blas())
        return NEWSVENDOR(data, radius)

    study = functools.partial(studies.trials, model, DEMAND, methods="wdro", splits="holdout")
    first = threading.Thread(target=lambda: (study(), first_is_out.set()))
    studies.trials(NEWSVENDOR, DEMAND, splits="holdout")  # This loads every BLAS that will be used.
    with threadpool_limits(2, "blas"):
        before = blas()
        first.start()
        first_is_in.wait(30)
        study()
        first.join()
        assert (seen, blas()) == ([{1}, {1}], before)
        with joblib.parallel_config("threading"):
            studies.trials(NEWSVENDOR, DEMAND, n_jobs=3, **DESIGN)
        assert blas() == before


def test_a_dask_cluster_gives_the_same_table_as_a_series():
    distributed = pytest.importorskip("dask.distributed")
    driver = os.getpid()

    def remote(data, radius=None):
        assert os.getpid() != driver
        return NEWSVENDOR(data, radius)

    local = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster), joblib.parallel_config("dask"):
        table = studies.trials(remote, DEMAND, **DESIGN)
    pd.testing.assert_frame_equal(table, studies.trials(NEWSVENDOR, DEMAND, **DESIGN), check_exact=True)


@pytest.mark.skipif(os.name != "posix", reason="uses SIGKILL")
def test_a_study_killed_halfway_resumes_to_the_same_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mortal.py").write_text(MORTAL)
    pd.DataFrame(DEMAND, columns=["a", "b"]).to_csv("t.csv", index=False)
    study = ["study", "mortal.py", "t.csv", "--folds=2", "--radius=0,1", "--injected=0,0.1", "--json"]

    def run(*options):
        assert main([*study, *options]) == 0
        return capsys.readouterr().out, calls_since_last_asked()

    def calls_since_last_asked():
        count = os.path.getsize("calls")
        os.remove("calls")
        return count

    whole, calls = run()
    environment = os.environ | {"LAST_CALL": str(calls // 2)}
    killed = subprocess.run([sys.executable, "-m", "wdro", *study, "--checkpoint=c.db"], env=environment, check=False)
    assert (killed.returncode, calls_since_last_asked()) == (-9, calls // 2)
    resumed, remaining = run("--checkpoint=c.db")
    assert resumed == whole
    assert remaining < 0.7 * calls


def test_a_checkpoint_is_not_reused_for_another_model_or_table(tmp_path):
    def model_with(backorder):
        return lambda data, radius: wdro.models.newsvendor(data, radius, holding=1, backorder=backorder)

    cases = [(model_with(2), DEMAND), (model_with(9), DEMAND), (model_with(9), 2 * DEMAND), (NEWSVENDOR, DEMAND)]
    for model, rows in [*cases, (functools.partial(NEWSVENDOR, holding=2), DEMAND)]:
        design = {"methods": "sample-average", "splits": "holdout"}
        stored = studies.trials(model, rows, checkpoint=tmp_path / "c.db", **design)
        pd.testing.assert_frame_equal(stored, studies.trials(model, rows, **design))


def test_a_foreign_file_or_a_newer_format_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes, and no database")
    with closing(sqlite3.connect(tmp_path / "newer.db")) as store:
        store.executescript("pragma user_version = 99; create table cells (key)")
    for name, cause in (("notes.txt", "not a database"), ("newer.db", "format version is 99")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match=cause):
            studies.trials(NEWSVENDOR, DEMAND, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
