"""Find a file's header, and name its columns."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wdro.cli import cells, files, remark

UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas's name in Parquet, which serves here for any format
SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")  # what pandas calls an index that it has read back from text


@dataclass(frozen=True)
class Contents:
    """All that stands below a file's header.

    Attributes
    ----------
    cells : data frame
        The cells as they were written, by their row of the file and the name of their column.
    indexes : list of str
        The columns that are a pandas index.
    delimiter : str or None
        That of a text file.
    positions : dict
        Each column's place in a workbook, from 0.
    stored : pyarrow.Table or None
        A Parquet file's own table.
    """

    cells: pd.DataFrame
    indexes: list[str]
    delimiter: str | None
    positions: dict[str, int]
    stored: Any


def contents(path: Path, options: argparse.Namespace) -> Contents:
    delimiter, stored, indexes = None, None, list[str]()
    if path.suffix.lower() in files.PARQUET:
        grid, indexes, stored = files.read_parquet(path)
        titles = list(map(cells.text, grid))
        grid = grid.set_axis(range(len(titles)), axis=1)
    else:
        if path.suffix.lower() in files.WORKBOOKS:
            grid, sheets = files.read_sheet(path, options.sheet)
            if len(sheets) > 1 and not options.sheet:
                remark(f"{path.name}: reading the first of the sheets {sheets}; --sheet names another")
        else:
            grid, delimiter = files.read_delimited(path, options.encoding, options.delimiter)
        grid, titles = _headed(grid, options.header_row, path.name)
    positions = _named(grid, titles)
    indexes = [
        name for name in positions if name in indexes or UNNAMED_INDEX.match(name) or SAVED_INDEX.fullmatch(name)
    ]
    table = grid[list(positions.values())].set_axis(list(positions), axis=1)
    return Contents(table, indexes, delimiter, positions if path.suffix.lower() in files.WORKBOOKS else {}, stored)


def _headed(grid: pd.DataFrame, header: int | None, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows below the header, and the header's cells."""
    filled = pd.DataFrame({column: cells.filled(grid[column]) for column in grid}, grid.index)
    filled = filled.loc[filled.any(axis=1), filled.any()]
    if filled.empty:
        raise ValueError("it is empty")
    grid = grid.loc[filled.index, filled.columns]
    if header == 0:
        return grid, [f"column {column + 1}" for column in map(int, grid.columns)]
    if header is None:  # a title fills the first column alone
        header = filled.index[int(filled.iloc[:, 1:].any(axis=1).argmax())]
        if _holds_numbers(grid.loc[header:]):
            raise ValueError(
                f"row {header} holds numbers where column names should be; give --header-row {header} if they are "
                "names, --header-row 0 if there are none, or --delimiter if the columns were split wrongly"
            )
        if header != grid.index[0]:
            remark(f"{name}: took row {header} for the header, and skipped the title above it")
    if header not in grid.index:
        raise ValueError(f"--header-row is {header}, but that row is empty")
    return grid.loc[header + 1 :], list(map(cells.text, grid.loc[header]))


def _holds_numbers(grid: pd.DataFrame) -> bool:
    """Whether half of the first row's cells are numbers. 95% is a name, unless a percentage stands below it."""
    first, below = (list(map(cells.text, row)) for row in grid.iloc[[0, min(1, len(grid) - 1)]].to_numpy())
    count = sum(
        any(
            np.isfinite(cells.number(cell, mark)) and cells.unit(cell, mark) in ("", cells.unit(under, mark))
            for mark in ".,"
        )
        for cell, under in zip(first, below, strict=True)
    )
    return 2 * count >= sum(map(bool, first))


def _named(grid: pd.DataFrame, titles: list[str]) -> dict[str, int]:
    """A name of its own for each column that has a title or a cell, with the column's position."""
    if grid.empty:
        raise ValueError("it has no data rows")
    positions: dict[str, int] = {}
    for count, (position, name) in enumerate(zip(map(int, grid.columns), titles, strict=True)):
        if not name:
            if not len(rows := grid.index[cells.filled(grid[position])]):
                continue
            if any(titles[:count]) or (count and len(rows) < len(grid)):  # Only an index stands before the names.
                raise ValueError(
                    f"row {rows[0]} has a cell in column {position + 1}, which has no name; name the column, correct "
                    "the row, or give --header-row or --delimiter"
                )
            name = f"__index_level_{count}__"
        if name in positions:
            raise ValueError(f"two columns are named {name!r}; rename one, or give --header-row")
        positions[name] = position
    return positions
