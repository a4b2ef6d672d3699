"""Options that several commands share."""

from __future__ import annotations

import argparse

import wdro
from wdro.cli import dates, keep, table
from wdro.studies.methods import Model, Training


def add_arguments(parser: argparse.ArgumentParser, contamination: float) -> None:
    add = parser.add_argument
    bad = "an upper bound on the share of bad rows, below 0.5 (default: %(default)s)"
    add("--contamination", type=float, default=contamination, metavar="SHARE", help=bad)
    moved = "how far the good rows may be off, on average, in the data's units"
    add("--perturbation", type=float, default=0.0, metavar="DISTANCE", help=moved)
    keep.add_argument(parser)
    add("--seed", type=int, default=0, metavar="N", help="for every random choice (default: 0)")
    add("--json", action="store_true", help="print the result as JSON")


def add_scale(parser: argparse.ArgumentParser) -> None:
    known = "a bound on the clean standard deviation, for all columns or as a list with commas (default: estimated)"
    parser.add_argument("--scale", type=numbers, metavar="DEVIATION", help=known)


def add_radius(parser: argparse.ArgumentParser, default: str) -> None:
    choices = f"of the ball, or auto to choose it by cross-validation (default: {default})"
    parser.add_argument("--radius", type=radius, metavar="R", help=choices)


def read(arguments: argparse.Namespace) -> table.Table:
    """The table to decide from or to filter. A column of marks for --keep is left out of its data."""
    options = argparse.Namespace(**vars(arguments) | {"ignore": [*arguments.ignore, *keep.columns(arguments)]})
    return table.read(arguments.file, options)


def filtered(source: table.Table, model: Model | None = None) -> wdro.Filtered:
    arguments, rows = source.options, wdro.Samples(source.numeric())
    rows.dates = dates.of_rows(source, rows.index)
    scale = arguments.scale[0] if arguments.scale and len(arguments.scale) == 1 else arguments.scale
    told = (arguments.contamination, arguments.perturbation, scale, arguments.seed, keep.vouched(source, rows.index))
    return Training(model, rows, *told).filtered


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def radius(text: str) -> float | str:
    return text if text == "auto" else float(text)
