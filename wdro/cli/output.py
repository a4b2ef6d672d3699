"""Print results, and write files: whole or not at all, never over an input, and with text staying text."""

from __future__ import annotations

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wdro.cli import cells, files, printable, remark
from wdro.cli.table import Table
from wdro.display import figure

Part = tuple[dict[str, Any], str]  # of a result: its JSON values, and the same in words

FORMAT_VERSION = 1
SHOWN_ROWS = 30
FORMULA = re.compile(r"^(?=[=+\-@\t\r])")  # how a cell must not start, or a spreadsheet runs it


def show(arguments: argparse.Namespace, *parts: Part) -> None:
    """Print the parts as one JSON object if that was asked for, and as paragraphs otherwise."""
    if arguments.json:
        record = {name: value for values, _ in parts for name, value in values.items()}
        print(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2, allow_nan=False))
    else:
        print(printable("\n\n".join(text for _, text in parts if text)))


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows as plain values for JSON, with None for what is missing or infinite."""
    return table.astype(object).where(table.notna() & ~table.isin([float("inf")]), None).to_dict("records")


def aligned(table: pd.DataFrame, *, header: bool = True, limit: int | None = None) -> str:
    """Indented columns, with numbers to the right and text to the left."""
    columns = []
    for name, column in table[:limit].items():
        words = [str(name)] * header + [" ".join(figure(cell).split()) for cell in column]
        width = max(map(len, words))
        columns.append([word.rjust(width) if column.dtype.kind in "iuf" else word.ljust(width) for word in words])
    lines = ["  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    hidden = len(table) - len(table[:limit])
    return "\n".join(lines + [f"  ... and {hidden:,} more; --json lists them all"] * (hidden > 0))


def check_targets(targets: Sequence[Path | None], inputs: Sequence[str | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that would replace something in use."""
    taken = [files.locate(name) for name in inputs if name]
    for path in filter(None, targets):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"writing {path} would replace {other}, which this command uses; choose another name")
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
        taken.append(path)


def table_path(name: str) -> Path:
    if (path := Path(name)).suffix.lower() not in _WRITERS:
        raise argparse.ArgumentTypeError(f"must end in {', '.join(_WRITERS)}, unlike {name!r}")
    return path


def write(path: Path, writer: Callable[[Path], object]) -> None:
    """Let the writer fill a file nearby, and move it into place."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wdro-") as folder:
        writer(draft := Path(folder, f"draft{path.suffix.lower()}"))
        os.replace(draft, target)
    remark(f"wrote {path}")


def write_table(path: Path, table: pd.DataFrame) -> None:
    write(path, lambda draft: _WRITERS[draft.suffix](table, draft))


def extended(source: Table, added: pd.DataFrame) -> pd.DataFrame:
    """A file's own rows with some more columns, which give way to any that have their name."""
    table = pd.DataFrame({name: _as_written(source, name) for name in source.raw.columns})
    for name, column in added.items():
        while name in table:
            name = f"wdro_{name}"
        table[name] = column.convert_dtypes(convert_integer=column.dtype.kind != "f")
    return table


def _as_written(source: Table, name: str) -> pd.Series:
    """Numbers as numbers, unless that would lose a word, a leading zero or the last digits of a long code."""
    if source.raw[name].dtype.kind != "O" and not hasattr(source.raw[name].dtype, "tz"):  # Excel has no time zones
        return source.raw[name]
    words = source.raw[name].map(cells.text).astype("string").replace("", None)
    if name not in source.numbers or words.str.fullmatch(r"0\d+|\d{16,}").any():
        return words
    values = source.numbers[name]
    return values.convert_dtypes() if values.count() == words.count() else words


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    def inert(cell: object) -> object:
        return FORMULA.sub("'", cell) if isinstance(cell, str) and pd.isna(cells.number(cell, ".")) else cell

    text = {name: table[name].map(inert) for name in table.columns if table[name].dtype.kind == "O"}
    table.assign(**text).rename(columns=inert).to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        book: Any = writer.book
        book.set_custom_property("wdro_format_version", FORMAT_VERSION)
        sheet = book.add_worksheet("wdro")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else None)
        table.to_excel(writer, sheet_name="wdro", index=False)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    import duckdb

    query = f"copy result to ? (format parquet, kv_metadata {{wdro_format_version: '{FORMAT_VERSION}'}})"
    with duckdb.connect() as writer:
        writer.register("result", table).execute(query, [str(path)])


_WRITERS = {".csv": _write_csv, ".tsv": _write_csv, ".xlsx": _write_workbook, ".parquet": _write_parquet}
