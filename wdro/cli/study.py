"""`wdro study MODEL FILE`."""

from __future__ import annotations

import argparse
import signal
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import wdro
from wdro import studies
from wdro.cli import describe, long_table, model_options, model_rows, options, output, remark, table
from wdro.studies import wording
from wdro.studies.methods import QUICK, build
from wdro.studies.radius import best_radius, default_radii, radius_of

SPLITS = {"kfold": "{} random folds", "holdout": "1/{} of the rows, at random", "rolling": "{} successive periods"}


def add_arguments(parser: argparse.ArgumentParser, words: list[str]) -> None:
    model_options.add_models(parser, words, _add_own)


def _add_own(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    long_table.add_arguments(parser, for_model=True)
    options.add_scale(parser)
    add = parser.add_argument_group("the study (separate several numbers by commas)").add_argument
    add("--report", type=Path, metavar="FILE", help="write the report, as one HTML page")
    add("--output", "-o", type=output.table_path, metavar="FILE", help="write the comparison as a table")
    methods = f"among {', '.join(studies.METHODS)} (default: all but the last)"
    add("--methods", nargs="+", choices=studies.METHODS, default=QUICK, metavar="NAME", help=methods)
    choices = "radii to choose from: numbers, or certified for τ (default: from 0 up to τ)"
    add("--radius", type=options.radii, metavar="LIST", help=choices)
    injected = (
        "shares of the training rows to corrupt (default: none, and half and all of what --contamination has room for)"
    )
    add("--injected", type=options.numbers, metavar="LIST", help=injected)
    add("--corruption", choices=studies.CORRUPTIONS, default="tenfold", help="the kind of fault (default: tenfold)")
    add("--sample-size", type=_counts, metavar="LIST", help="numbers of training rows (default: all)")
    add("--splits", choices=SPLITS, default="kfold", help="rolling always trains on earlier rows (default: kfold)")
    add("--folds", type=int, default=5, metavar="N", help="the number of splits (default: 5)")
    add("--repeats", type=int, default=1, metavar="N", help="how many seeds to repeat the study with (default: 1)")
    add("--jobs", type=int, default=1, metavar="N", help="processes to use; -1 for one on each core (default: 1)")
    add("--checkpoint", type=Path, metavar="FILE", help="remember finished cells here, to resume after a stop")


def run(arguments: argparse.Namespace) -> None:
    output.check_targets([arguments.report, arguments.output, arguments.checkpoint], [arguments.file, arguments.source])
    if arguments.jobs != 1 and signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # this process only waits, and must stop its workers
    source, model = options.read(arguments), model_options.chosen(arguments)
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = model_rows.filtered(source, model, in_time=arguments.splits == "rolling")
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    with model_options.blaming(arguments.source):
        grid = [radius_of(model, data, each) for each in arguments.radius or ()]
        grid = grid or default_radii(build(model, data, None), model)
        design = _design(arguments, data)
        radii = studies.compare(model, data.source, methods="filter+wdro", radius=grid, **design)
        problem = build(model, data, radius := best_radius(radii))
    room = max(0.0, round(data.contamination - data.removed_share, 2))
    shares = arguments.injected or [0, room / 2, room]
    stress = {"injected": shares, "corruption": arguments.corruption, "sample_size": arguments.sample_size}
    comparison = studies.compare(model, data.source, methods=arguments.methods, radius=radius, **stress, **design)
    for error in sorted({*radii["error"], *comparison["error"]} - {""})[:5]:
        remark(f"some trials failed: {error}")
    result = problem.solve()
    if arguments.report:
        cautions = [str(warning.message) for warning in caught]
        page = studies.report(
            problem, result, comparison, radii, cautions=cautions, **_captions(arguments, source, data)
        )
        output.write(arguments.report, lambda draft: draft.write_text(page, "utf-8"))
    if arguments.output:
        output.write_table(arguments.output, comparison)
    output.show(
        arguments,
        ({"model": arguments.function.__name__}, ""),
        _scores("radii", "Radii, on held-out rows:", radii),
        _scores("comparison", f"Methods, at the chosen radius of {radius:.4g}:", comparison),
        ({}, "\n".join(wording.verdicts(comparison))),
        describe.decision(problem, result),
        describe.removals(data, source),
        describe.certificate(result.certificate(), source),
    )


def _design(arguments: argparse.Namespace, data: wdro.Filtered) -> dict[str, Any]:
    if arguments.repeats < 1:
        raise ValueError(f"--repeats must be at least 1, not {arguments.repeats}")
    return {
        **{name: getattr(arguments, name) for name in ("contamination", "perturbation", "splits", "folds")},
        "scale": data.stated_covariance,
        "keep": data.vouched,
        "seed": range(arguments.seed, arguments.seed + arguments.repeats),
        "score_kept": True,
        "n_jobs": arguments.jobs,
        "checkpoint": arguments.checkpoint,
    }


def _scores(name: str, heading: str, scores: pd.DataFrame) -> output.Part:
    return {name: output.records(scores)}, f"{heading}\n{output.aligned(wording.readable(scores))}"


def _captions(arguments: argparse.Namespace, source: table.Table, data: wdro.Filtered) -> dict[str, Any]:
    settings = {
        "file": source.path.name,
        "columns": ", ".join(map(str, wdro.models.columns(data))),
        "rows": f"{len(data.kept):,} from the file's {len(source.raw):,}, which are numbered from 1 below the header",
        **model_options.settings(arguments),
        "contamination": arguments.contamination,
        "held out": SPLITS[arguments.splits].format(arguments.folds),
        "seeds": f"{arguments.repeats}, from {arguments.seed}",
        "stress test": f"{arguments.corruption} faults",
        "radius": "the one that cost least on held-out rows, and the widest among ties",
    }
    removed = data.source.index[~data.kept]
    names = {row: text for row, text in zip(removed, source.row_names(removed), strict=True) if text}
    title = f"{arguments.function.__name__.replace('_', ' ').capitalize()} study of {source.path.name}"
    return {"title": title, "settings": settings, "row_names": names}


def _counts(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]
