"""The `wdro` command. Only the subcommand that runs is imported, so `wdro --help` answers at once."""

from __future__ import annotations

import argparse
import atexit
import functools
import gc
import importlib
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import wdro
from wdro.errors import UnsupportedError, WdroError

COMMANDS = {
    "solve": "choose a decision from a table, with a certificate",
    "study": "compare methods on held-out rows, and write a report",
    "fit": "fit a regression or a classifier, and predict for a second table",
    "filter": "score the rows of a table, and flag the outliers",
}
EPILOG = """\
try:
  wdro solve newsvendor example:restaurant --holding 1 --backorder 9

exit codes:
  0 done, 1 the model has no checked answer, 2 bad arguments or input, 130 interrupted"""
NO_ANSWER, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141
COLLECT_AFTER = 50_000  # new objects; at the usual 700, the collector takes a sixth of the time of the imports


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Without `argv`, act as the process's own command."""
    if argv is None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for a solver to return
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        gc.set_threshold(COLLECT_AFTER)
        atexit.register(gc.freeze)  # nothing is worth collecting as the process ends
    once = functools.cache(remark)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
            _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        return CLOSED_PIPE
    except (WdroError, ValueError, TypeError, OSError, MemoryError) as error:
        remark(f"error: {_cause(error)}")
        return NO_ANSWER if isinstance(error, WdroError) and not isinstance(error, UnsupportedError) else BAD_INPUT
    return 0


def remark(text: str) -> None:
    print(f"wdro: {printable(text)}", file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's cells cannot drive the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def _run(words: list[str]) -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="wdro", description=wdro.__doc__, epilog=EPILOG, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"wdro {wdro.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if words[:1] == [name]:
            module = importlib.import_module(f"wdro.cli.{name}")
            module.add_arguments(command, words[1:])
    arguments = parser.parse_args(words or ["--help"])
    module.run(arguments)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return re.sub(r"row \d+ \(labelled (\d+)\)", r"data row \1", str(error)) or "out of memory"  # see Table
