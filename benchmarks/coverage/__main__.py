"""Hold the certificate against the truth, and print the tables of docs/theory.md.

adversaries  how often the bounds hold on simulated populations
tightness    how wide they are there, at ε = 0.02 and the default radius
wide         how often they hold for decisions of forty numbers
real         how often they hold with real tables as populations
timings      how long a certificate takes
"""

import argparse

from benchmarks.coverage import real, simulated, timings, wide

QUICK_ROWS, QUICK_STEP = 20_000, 3  # The step shares no factor with the number of scales or of adversaries.
SHARES = ["risk held", "held if real", "first held", "excess held", "2Lτ held", "2Lτ unproved", "no bound"]
MEDIANS = ["ratio", "excess ratio"]


def report(runs, *factors):
    """Shares are of the runs that gave a bound on the risk, and medians of all the runs."""
    print("| Runs with | Runs | " + " | ".join(SHARES) + " | median risk bound / risk | median excess bound / risk |")
    print("|---" * (len(SHARES) + len(MEDIANS) + 2) + "|")
    parts = [(f"{factor}: {level}", part) for factor in factors for level, part in runs.groupby(factor)]
    for name, part in [("**All**", runs), *parts]:
        bounded = part[~part["no bound"]]
        shares = [f"{(part if share == 'no bound' else bounded)[share].mean():.1%}" for share in SHARES]
        print(
            "| " + " | ".join([name, f"{len(part):,}", *shares, *(f"{part[m].median():.2f}" for m in MEDIANS)]) + " |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "study", nargs="?", default="adversaries", choices=["adversaries", "tightness", "wide", "real", "timings"]
    )
    parser.add_argument("--runs", type=int, help="for each cell")
    parser.add_argument("--quick", action="store_true", help="a sixth to a tenth of the runs")
    options = parser.parse_args()
    quick = {"every": QUICK_STEP, "fresh_rows": QUICK_ROWS} if options.quick else {}
    if options.study == "adversaries":
        runs = simulated.study(options.runs or (1 if quick else 3), **quick)
        report(runs, "population", "scale", "adversary", "ε", "ρ", "n", "radius", "family")
    elif options.study == "tightness":
        runs = simulated.study(options.runs or (1 if quick else 2), contamination=0.02, radius=None, **quick)
        report(runs, "ρ")
        print("\nWith ρ = 0:\n")
        report(runs[runs["ρ"] == 0], "population", "scale", "n", "family")
    elif options.study == "wide":
        report(wide.study(options.runs or (1 if quick else 4), quick.get("every", 1)), "family", "scale", "ε", "n")
    elif options.study == "real":
        runs = real.study(options.runs or (1 if quick else 10))
        report(runs, "table", "scale", "adversary", "ε", "n", "real rows removed")
    else:
        timings.restaurant()
        print()
        timings.large()


if __name__ == "__main__":
    main()
