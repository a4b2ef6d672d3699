"""Hold the default radius against the sample average, for each model, on real tables.

    python -m benchmarks.radius [--tasks portfolio svm] [--sets aside] [--rows 30 200] [--cases cases.csv]

A figure is the mean held-out cost over the splits, in percent above that of the sample average on the clean rows.
"clean" is the default radius on those rows, "filtered" adds the filter, and "corrupted" is both, after a tenth of the
rows is spoiled. `python -m benchmarks.radius.timing` measures what choosing the radius costs.
"""

import argparse
import warnings

import joblib
import pandas as pd

from benchmarks.radius.tables import SETS
from benchmarks.radius.tasks import TASKS, scores

SPLITS = {30: 40, 200: 20, 2000: 5}
CASE = ["set", "task", "rows", "table"]
METHODS = ["clean", "filtered", "corrupted", "plain corrupted"]
GAINS = {"regression": 10, "svm": 10, "portfolio": 3}  # The percent that the default must save at 30 rows.


def run(case, table):
    _, task, size, _ = case
    with warnings.catch_warnings(action="ignore"):
        return [(*case, seed, *row) for seed in range(SPLITS[size]) for row in scores(TASKS[task], table, size, seed)]


def summary(cases):
    means = cases.pivot_table(["cost", "held"], CASE, "method", sort=False, dropna=False).dropna(how="all")
    plain = means["cost"]["plain"]
    excess = 100 * means["cost"][METHODS].sub(plain, axis=0).div(plain.abs(), axis=0)
    return excess.join(100 * means["held"][["plain", *METHODS[:3]]].add_prefix("held, "))


def targets(table):
    """Yield each target with its figure, for the clean rows without and with the filter."""
    for (collection, task), own in table.groupby(["set", "task"], sort=False):
        size = own.index.get_level_values("rows")
        for method in METHODS[:2]:
            cost, held, where = own[method], own[f"held, {method}"], (collection, task, method)
            if held.notna().any():
                yield *where, "held, mean of tables, worst size", held.groupby("rows").mean().min(), ">=", 90
                yield *where, "held, worst table and size", held.min(), ">=", 90
                yield *where, "cost from 200 rows, worst table", cost[size >= 200].max(), "<=", 15
                continue
            yield *where, "cost, worst table and size", cost.max(), "<=", 1.5
            if task in GAINS:
                yield *where, "cost at 30 rows, mean of tables", cost[size == 30].mean(), "<=", -GAINS[task]
                yield *where, "cost at 30 rows, worst table", cost[size == 30].max(), "<=", -GAINS[task]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", nargs="+", type=int, choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--jobs", type=int, default=-1, help="processes to use (default: one on each core)")
    parser.add_argument("--cases", metavar="FILE", help="write every case to this CSV file")
    arguments = parser.parse_args()
    work = (
        joblib.delayed(run)((collection, task, size, name), table)
        for collection in arguments.sets
        for task in arguments.tasks
        for name, table in TASKS[task].tables(collection).items()
        for size in arguments.rows
        if size <= TASKS[task].most_rows
    )
    found = [row for rows in joblib.Parallel(arguments.jobs)(work) for row in rows]
    cases = pd.DataFrame(found, columns=[*CASE, "seed", "method", "cost", "held"])
    if arguments.cases:
        cases.to_csv(arguments.cases, index=False)
    report(cases)


def report(cases):
    table = summary(cases)
    goals = pd.DataFrame(targets(table), columns=["set", "task", "method", "what", "figure", "is", "target"]).dropna()
    met = (goals["figure"] <= goals["target"]).where(goals["is"] == "<=", goals["figure"] >= goals["target"])
    print(table.round(1).to_string(na_rep=""), end="\n\n")
    print(goals.assign(verdict=met.map({True: "met", False: "MISSED"})).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
