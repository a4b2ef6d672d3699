"""Options that several commands share."""

from __future__ import annotations

import argparse

import pandas as pd

import wdro
from wdro.cli import keep, table
from wdro.studies.methods import Model, Training

CONTAMINATION = 0.2  # The estimators' default. It is an upper bound, and the filter seldom needs all of it.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    bad = "an upper bound on the share of bad rows, below 0.5; 0 turns the filter off (default: %(default)s)"
    add("--contamination", type=float, default=CONTAMINATION, metavar="SHARE", help=bad)
    moved = "how far the good rows may be off, on average, in the data's units"
    add("--perturbation", type=float, default=0.0, metavar="DISTANCE", help=moved)
    keep.add_argument(parser)
    add("--seed", type=int, default=0, metavar="N", help="for every random choice (default: 0)")
    add("--json", action="store_true", help="print the result as JSON")


def add_scale(parser: argparse.ArgumentParser) -> None:
    known = "a bound on the clean standard deviation, for all columns or as a list with commas (default: estimated)"
    parser.add_argument("--scale", type=numbers, metavar="DEVIATION", help=known)


def add_radius(parser: argparse.ArgumentParser) -> None:
    words = "certified for τ, or auto to choose it by cross-validation"
    choices = f"of the ball: a number, {words} (default: the one that is best for new rows)"
    parser.add_argument("--radius", type=radius, metavar="R", help=choices)


def read(arguments: argparse.Namespace) -> table.Table:
    """The table to decide from or to filter. A column of marks for --keep is left out of its data."""
    options = argparse.Namespace(**vars(arguments) | {"ignore": [*arguments.ignore, *keep.columns(arguments)]})
    return table.read(arguments.file, options)


def training(
    arguments: argparse.Namespace, model: Model | None, rows: wdro.Samples, vouched: pd.Series | None
) -> Training:
    """Some data rows, with what the options tell the filter of them."""
    scale = arguments.scale[0] if arguments.scale and len(arguments.scale) == 1 else arguments.scale
    mask = keep.among(vouched, rows.index)
    return Training(model, rows, arguments.contamination, arguments.perturbation, scale, arguments.seed, mask)


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def radius(text: str) -> float | str:
    return text if text in ("auto", "certified") else float(text)


def radii(text: str) -> list[float | str]:
    return [word if word == "certified" else float(word) for word in text.split(",")]
