"""Find a file's header, and name its columns."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from wdro.cli import cells, files, remark


def named_columns(path: Path, options: argparse.Namespace) -> tuple[pd.DataFrame, str | None]:
    """The rows below the header, under its names, and the delimiter if there is one."""
    if path.suffix.lower() in files.PARQUET:
        return _named(files.read_parquet(path)), None
    if path.suffix.lower() in files.WORKBOOKS:
        (grid, sheets), delimiter = files.read_sheet(path, options.sheet), None
        if len(sheets) > 1 and not options.sheet:
            remark(f"{path.name}: reading the first of the sheets {sheets}; --sheet names another")
    else:
        grid, delimiter = files.read_delimited(path, options.encoding, options.delimiter)
    return _named(_headed(grid, options.header_row, path.name)), delimiter


def _headed(grid: pd.DataFrame, header: int | None, name: str) -> pd.DataFrame:
    filled = pd.DataFrame({column: cells.filled(grid[column]) for column in grid}, grid.index)
    filled = filled.loc[filled.any(axis=1), filled.any()]
    if filled.empty:
        raise ValueError("it is empty")
    grid = grid.loc[filled.index, filled.columns]
    if header == 0:
        return grid.set_axis([f"column {column + 1}" for column in map(int, grid.columns)], axis=1)
    if header is None:  # a title fills the first column alone
        header = filled.index[int(filled.iloc[:, 1:].any(axis=1).argmax())]
        row = [cell for cell in map(cells.text, grid.loc[header]) if cell]
        if 2 * sum(any(np.isfinite(cells.number(cell, mark)) for mark in ".,") for cell in row) >= len(row):
            raise ValueError(
                f"row {header} holds numbers where column names should be; give --header-row {header} if they are "
                "names, --header-row 0 if there are none, or --delimiter if the columns were split wrongly"
            )
        if header != grid.index[0]:
            remark(f"{name}: took row {header} for the header, and skipped the title above it")
    if header not in grid.index:
        raise ValueError(f"--header-row is {header}, but that row is empty")
    return grid.loc[header + 1 :].set_axis(list(map(cells.text, grid.loc[header])), axis=1)


def _named(raw: pd.DataFrame) -> pd.DataFrame:
    """Drop empty columns and an unnamed index, and require a name of its own for each of the rest."""
    if raw.empty:
        raise ValueError("it has no data rows")
    names, used = list(map(cells.text, raw)), []
    for position, name in enumerate(names):
        rows = raw.index[cells.filled(raw.iloc[:, position])]
        if name and len(rows):
            used.append(position)
        elif name:
            remark(f"ignored {name!r}: it is empty")
        elif len(rows) == len(raw) and position == 0 and raw.iloc[:, position].is_unique:
            remark("ignored the first column: it has no name, and looks like an index")
        elif len(rows):
            raise ValueError(
                f"row {rows[0]} has a cell in column {position + 1}, which has no name; name the column, correct "
                "the row, or give --header-row or --delimiter"
            )
    kept = pd.Index([names[position] for position in used])
    if kept.has_duplicates:
        raise ValueError(f"two columns are named {kept[kept.duplicated()][0]!r}; rename one, or give --header-row")
    return raw.iloc[:, used].set_axis(kept, axis=1)
