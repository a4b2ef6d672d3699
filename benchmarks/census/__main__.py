"""Score the default settings on a hundred real tables that a rule chose, untouched and corrupted.

    python -m benchmarks.census [--tasks median orders] [--methods wdro lmrob] [--cases cases.csv]

A table's test rows are never touched. A case's score is its test loss over that of a plain method on the untouched
training rows, in percent, from -20 to 200. "clean" is the harm done to real rows. "corrupted" spoils a tenth of the
training rows in one of the gauntlet's ways. `over_10` is the percentage of the cases that score above 10.
"""

import argparse
import warnings

import joblib
import numpy as np
import pandas as pd

from benchmarks.census.methods import METHODS
from benchmarks.census.tasks import TABLES, TASKS, cases

COLUMNS = ["method", "seed", "task", "table", "corruption", "score", "failed"]


def scores(method, tasks, table, seed):
    learners = {name: learner for name, learner in METHODS[method].items() if name in tasks}
    with warnings.catch_warnings(action="ignore"):
        return [(method, seed, *case) for case in cases(learners, table, seed)]


def headline(table):
    table = table.assign(state=np.where(table.corruption == "clean", "clean", "corrupted"))
    groups = pd.concat([table, table.assign(task="all")]).groupby(["method", "task", "state"], sort=False)
    summary = groups.agg(
        mean=("score", "mean"), over_10=("score", lambda s: 100 * (s > 10).mean()), failed=("failed", "sum")
    )
    return summary.unstack().swaplevel(axis=1).sort_index(axis=1).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["wdro"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=-1, help="processes to use (default: one on each core)")
    parser.add_argument("--cases", metavar="FILE", help="write every case to this CSV file")
    arguments = parser.parse_args()
    work = (
        joblib.delayed(scores)(method, arguments.tasks, table, seed)
        for method in arguments.methods
        for seed in arguments.seeds
        for table in TABLES
    )
    table = pd.DataFrame([case for found in joblib.Parallel(arguments.jobs)(work) for case in found], columns=COLUMNS)
    if arguments.cases:
        table.to_csv(arguments.cases, index=False)
    print(headline(table).to_string())


if __name__ == "__main__":
    main()
