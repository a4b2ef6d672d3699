"""Print results, and write files: whole or not at all, and never over an input."""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wdro.cli import files, printable, remark, writers
from wdro.display import figure

Part = tuple[dict[str, Any], str]  # of a result: its JSON values, and the same in words

SHOWN_ROWS = 30


def show(arguments: argparse.Namespace, *parts: Part) -> None:
    """Print the parts as one JSON object if that was asked for, and as paragraphs otherwise."""
    if arguments.json:
        record = {name: value for values, _ in parts for name, value in values.items()}
        print(json.dumps({"format_version": writers.FORMAT_VERSION, **record}, indent=2, allow_nan=False))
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
    if (path := Path(name)).suffix.lower() not in writers.BY_SUFFIX:
        raise argparse.ArgumentTypeError(f"must end in {', '.join(writers.BY_SUFFIX)}, unlike {name!r}")
    return path


def write(path: Path, writer: Callable[[Path], object]) -> None:
    """Let the writer fill a file nearby, and move it into place."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wdro-") as folder:
        writer(draft := Path(folder, f"draft{path.suffix.lower()}"))
        os.replace(draft, target)
    remark(f"wrote {path}")


def write_table(path: Path, table: pd.DataFrame) -> None:
    write(path, lambda draft: writers.BY_SUFFIX[draft.suffix](table, draft))
