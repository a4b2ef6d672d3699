"""Turn model functions into subcommands: a model's keyword parameters are its options."""

from __future__ import annotations

import argparse
import ast
import functools
import inspect
import re
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wdro import models
from wdro.cli import table
from wdro.studies.methods import Model

PREFIX = "model_"


def add_models(
    parser: argparse.ArgumentParser, words: list[str], add_own: Callable[[argparse.ArgumentParser], None]
) -> None:
    """One subcommand for each model of the library or, if the first word names a Python file, for that."""
    known: dict[str, Model] = {model.__name__.replace("_", "-"): model for model in models.MODELS}
    parser.epilog = "MODEL may also be your own FILE.py or FILE.py:FUNCTION. MODEL --help lists a model's options."
    source = None
    if words and (match := re.fullmatch(r"(.+\.py)(?::(\w+))?", words[0])):
        source, known = match[1], {words[0]: _load(match[1], match[2])}
    choices = parser.add_subparsers(title="models", metavar="MODEL", dest="name", required=True)
    for name, model in known.items():
        about, _, parameters = (inspect.getdoc(model) or "").partition("\nParameters\n")
        about, layout = about.replace("%", "%%"), argparse.RawDescriptionHelpFormatter
        command = choices.add_parser(name, help=about.split("\n")[0], description=about, formatter_class=layout)
        command.set_defaults(function=model, source=source)
        add_own(command)
        _add_parameters(command, model, parameters)
        table.add_arguments(command)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The model's options that were given."""
    return {name.removeprefix(PREFIX): value for name, value in vars(arguments).items() if name.startswith(PREFIX)}


def chosen(arguments: argparse.Namespace) -> Model:
    values = {
        name: np.array(value) if isinstance(value, list) else value for name, value in settings(arguments).items()
    }
    if arguments.function is models.portfolio:
        values["prices"] = False  # The command converts prices itself, before it filters and splits the rows.
    return functools.partial(arguments.function, **values)


@contextmanager
def blaming(source: str | None) -> Iterator[None]:
    """Report a fault in the user's own model file by its line."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
        if not lines and not isinstance(error, SyntaxError):
            raise
        place = f"{source}, line {lines[-1]}" if lines else source
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from None


def _load(source: str, name: str | None) -> Model:
    with blaming(source):
        found = runpy.run_path(source)
    own = {key: f for key, f in found.items() if inspect.isfunction(f) and f.__module__ == found["__name__"]}
    public = [key for key in own if not key.startswith("_")]
    name = name or (public[0] if len(public) == 1 else Path(source).stem)
    if name not in own:
        raise ValueError(f"{source} defines no function {name!r}; choose among {public} with {source}:FUNCTION")
    kinds = [parameter.kind for parameter in inspect.signature(own[name]).parameters.values()]
    if len(kinds) < 2 or inspect.Parameter.KEYWORD_ONLY in kinds[:2]:
        raise ValueError(f"{source}: a model starts with two parameters, as in def {name}(data, radius=None, *, ...)")
    return own[name]


def _add_parameters(parser: argparse.ArgumentParser, model: Model, documentation: str) -> None:
    entries = re.findall(r"^(\w+) : (.*)\n((?: +.*\n?)*)", documentation, re.MULTILINE)
    notes = {name: f"{' '.join(text.split())} [{kind}]" for name, kind, text in entries}
    group = parser.add_argument_group("the model's options (separate several numbers by commas)")
    for name, parameter in list(inspect.signature(model).parameters.items())[2:]:
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        default, flag = parameter.default, "--" + name.replace("_", "-")
        note = notes.get(name, "") + f" (default: {default})" * isinstance(default, int | float | str)
        reading: dict[str, Any] = {"type": str if isinstance(default, str) else numeric, "metavar": name.upper()}
        if isinstance(default, bool) or parameter.annotation == bool | None:
            reading = {"action": argparse.BooleanOptionalAction}
        if parameter.annotation in (str, "str"):
            reading["type"] = str
        reading |= {"required": default is parameter.empty, "help": note.replace("%", "%%")}
        try:
            group.add_argument(flag, dest=PREFIX + name, default=argparse.SUPPRESS, **reading)
        except argparse.ArgumentError:
            raise ValueError(f"the model's parameter {name} has the name of an option of wdro; rename it") from None


def numeric(text: str) -> Any:
    """A number, a list of numbers, or a list of such lists."""
    try:
        values = np.array(ast.literal_eval(text))
    except (SyntaxError, ValueError):
        return float(text)  # inf, or a failure that argparse reports
    if values.dtype.kind not in "iuf":
        raise ValueError(text)
    return values.tolist()
