"""Score methods on real tables after a share of the training rows is corrupted.

    python -m benchmarks.gauntlet regression|classification|decisions [--set held-out] [--methods wdro lmrob]

Each table is split at random. Only the training part is corrupted, in 10% or 20% of its rows. A case's score is its
test loss over that of the same kind of model trained before the corruption, in percent (for classification, in points
of error rate), capped at 200. No method is told the kind or the true share of the corruption.
"""

import argparse

import pandas as pd

from benchmarks.gauntlet.methods import METHODS
from benchmarks.gauntlet.suites import SUITES, headline, run


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--set", choices=["standard", "extended", "held-out"], default="standard")
    parser.add_argument("--methods", nargs="+", default=["wdro"], help='names from methods.py, or "all"')
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cases", metavar="FILE", help="write every case to this CSV file")
    arguments = parser.parse_args()
    methods = METHODS[arguments.suite]
    names = list(methods) if arguments.methods == ["all"] else arguments.methods
    scores = {name: run(arguments.suite, methods[name], arguments.set, arguments.seeds) for name in names}
    cases = pd.concat(scores, names=["method"]).reset_index(level=0)
    if arguments.cases:
        cases.to_csv(arguments.cases, index=False)
    for by in ("table", "corruption"):
        print(cases.pivot_table("score", by, "method").round(1), end="\n\n")
    print(pd.DataFrame.from_dict({name: headline(score) for name, score in scores.items()}, orient="index"))


if __name__ == "__main__":
    main()
