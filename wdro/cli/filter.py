"""`wdro filter FILE`."""

from __future__ import annotations

import argparse

import pandas as pd

from wdro.cli import describe, options, output, table


def add_arguments(parser: argparse.ArgumentParser, words: list[str]) -> None:
    options.add_arguments(parser, contamination=0.2)
    options.add_scale(parser)
    written = "write the table with `score` and `kept` columns, as .csv, .tsv, .xlsx or .parquet"
    parser.add_argument("--output", "-o", type=output.table_path, metavar="FILE", help=written)
    table.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    output.check_targets([arguments.output], [arguments.file])
    source = options.read(arguments)
    data = options.filtered(source)
    flags = pd.DataFrame({"score": data.scores, "kept": data.kept}, data.source.index)
    if arguments.output:
        output.write_table(arguments.output, output.extended(source, flags))
    listed = {"scores": output.records(flags.reset_index(names="row")) if arguments.json else None}
    output.show(arguments, describe.removals(data, source), (listed, ""))
