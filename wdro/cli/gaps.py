"""Leave out the rows that have an empty cell, as long as most rows remain."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wdro.cli import remark
from wdro.cli.table import Table, listed


def complete(source: Table, table: pd.DataFrame, cure: str | None = None) -> pd.DataFrame:
    """The rows without an empty cell, unless they are a small remnant, which stands for the others too poorly."""
    gaps = table.isna()
    if not len(rows := table.index[gaps.any(axis=1)]):
        return table
    if (left := len(table) - len(rows)) < max(1, min(len(table) / 2, source.options.min_rows or len(table))):
        raise ValueError(f"{source.path}: {_remnant(gaps, cure)}")
    places = listed(f"{row} ({gaps.loc[row].idxmax()})" for row in rows[:9])
    count = f"{len(rows):,} of {left + len(rows):,} rows"
    remark(f"{source.path.name}: left out {count} for empty cells: data row {places}")
    return table.drop(index=rows)


def _remnant(gaps: pd.DataFrame, cure: str | None) -> str:
    """Name the emptiest columns, as many as must go for half of the rows to be complete."""
    counts = gaps.sum().sort_values(ascending=False, kind="stable")
    spoiled = np.logical_or.accumulate(gaps[counts.index[::-1]].to_numpy(), axis=1).sum(axis=0)[::-1]
    faulty = counts[: max(1, (2 * spoiled > len(gaps)).sum())]
    left = len(gaps) - spoiled[0]
    fact = f"only {left:,} of {len(gaps):,} rows have no empty cell" if left else "every row has an empty cell"
    cures = ["fill them in", cure] if cure else ["fill them in"]
    if not cure and len(faulty) < len(counts):
        ignore = " ".join(map(repr, faulty.index))
        cures.append(f"give --ignore {ignore} to use {len(gaps) - spoiled[len(faulty)]:,} rows")
    cures += [f"give --min-rows {left} to answer from so few"] * bool(left)
    columns = listed(f"{name!r} ({count:,} empty)" for name, count in faulty.items())
    return f"{fact}, because of {columns}; {', or '.join(cures)}"
