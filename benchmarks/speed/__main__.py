"""Time wdro beside its peers, and hold the figures against the speed targets. See docs/benchmarks.md."""

import argparse
import json
import math
import os
import re
import sys
from pathlib import Path

from benchmarks.speed import report
from benchmarks.speed.cases import all_cases
from benchmarks.speed.harness import ROOT, Harness

PAGE, START, END = ROOT / "docs" / "benchmarks.md", "<!-- results -->", "<!-- end of results -->"


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="PATTERN", default="", help="a regular expression to look for in the cases' names")
    add("--list", action="store_true", help="print the names, and run nothing")
    add("--peers", metavar="PYTHON", default=sys.executable, type=os.path.abspath, help="the peers' interpreter")
    add("--no-peers", dest="peers", action="store_const", const=None, help="run wdro alone")
    add("--limit", metavar="SECONDS", type=float, default=math.inf, help="shorten every time limit to this")
    add("--json", metavar="FILE", type=Path, help="save the results, after each case")
    add("--update", action="store_true", help="keep the results in the --json file, for the cases that do not run")
    add("--write", action="store_true", help="put the results into docs/benchmarks.md")
    options = parser.parse_args()
    options.cases = {name: entry for name, entry in all_cases().items() if re.search(options.only, name)}
    if not options.cases:
        parser.error(f"no case matches {options.only!r}; --list prints their names")
    if options.update and not options.json:
        parser.error("--update needs --json")
    return options


def table(results, sections):
    """Yield the lines for (name, result) pairs, as they come."""
    section = None
    for name, result in results:
        if section != sections[name]:
            yield report.heading(section := sections[name])
        yield report.case_row(name, result)


def run(options, results):
    with Harness(options.peers, options.limit) as harness:
        for name, (_, case) in options.cases.items():
            results[name] = harness.run(case)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
            yield name, results[name]


def main():
    options = arguments()
    if options.list:
        return print(*options.cases, sep="\n")
    sections = {name: section for name, (section, _) in all_cases().items()}
    results = json.loads(options.json.read_text()) if options.update else {}
    print(machine := report.environment(sys.executable, options.peers))
    for line in table(run(options, results), sections):
        print(line, flush=True)
    results = {name: results[name] for name in sections if name in results}
    print(summary := report.summary(results))
    if options.write:
        before, _, after = re.split(f"{START}|{END}", PAGE.read_text())
        PAGE.write_text("\n".join([before + START, machine, summary, *table(results.items(), sections), END + after]))


if __name__ == "__main__":
    main()
