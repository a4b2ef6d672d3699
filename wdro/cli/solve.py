"""`wdro solve MODEL FILE`."""

from __future__ import annotations

import argparse

from wdro import studies
from wdro.cli import describe, long_table, model_options, model_rows, options, output, remark
from wdro.studies.methods import build


def add_arguments(parser: argparse.ArgumentParser, words: list[str]) -> None:
    model_options.add_models(parser, words, _add_own)


def _add_own(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    long_table.add_arguments(parser, for_model=True)
    options.add_scale(parser)
    options.add_radius(parser)
    parser.add_argument("--solver", metavar="NAME", help="any solver that cvxpy has (default: Clarabel or HiGHS)")
    limit = "stop the final solve after this long, with the best decision so far and its gap"
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help=limit)


def run(arguments: argparse.Namespace) -> None:
    source, model = options.read(arguments), model_options.chosen(arguments)
    data = model_rows.filtered(source, model)
    with model_options.blaming(arguments.source):
        problem = build(model, data, None if arguments.radius == "auto" else arguments.radius)
        if arguments.radius == "auto":
            problem = studies.select_radius(problem, model=model, seed=arguments.seed).problem
            remark(f"cross-validation chose a radius of {problem.ball.size:g}")
    result = problem.solve(arguments.solver, time_limit=arguments.time_limit)
    parts = (
        describe.decision(problem, result),
        describe.removals(data, source),
        describe.certificate(result.certificate(), source),
    )
    output.show(arguments, ({"model": arguments.function.__name__}, ""), *parts)
