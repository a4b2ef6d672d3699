"""Turn a table's columns into a model's features, with a 0/1 column for each level of a text column."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from wdro.cli import cells, gaps, remark
from wdro.cli.table import Table, title

MAX_LEVELS = 100  # text with more different values is a name or a date, unless --columns asks for it
MAX_FEATURES = 2000


def feature_columns(source: Table, target: str) -> list[str]:
    names = [name for name in source.chosen() if name != target]
    for name in [] if source.options.columns else list(names):
        is_label = (
            name in source.labels and name not in source.ids
        )  # An id with few values names a group, as text does.
        count = 0 if name in source.numbers and name not in source.ids else source.raw[name].nunique()
        if is_label or count > min(MAX_LEVELS, len(source.raw) / 2):
            remark(f"ignored {title(name)}: it seems to label the rows; name it in --columns to use it")
            names.remove(name)
    if not names:
        raise ValueError(f"{source.path} has no column to predict {target!r} from")
    return names


@dataclass(frozen=True)
class Encoding:
    """The columns, and the levels of those that hold text. The first level, the commonest, gets no feature."""

    columns: list[str]
    levels: dict[str, list[str]]

    @staticmethod
    def of(rows: pd.DataFrame) -> Encoding:
        counts = {
            name: cells.one_spelling(rows[name]).value_counts() for name in rows.select_dtypes(exclude="number").columns
        }
        levels = {name: sorted(seen.index, key=lambda word: (-seen[word], word)) for name, seen in counts.items()}
        if sum(map(len, levels.values())) > MAX_FEATURES:
            widest = max(levels, key=lambda name: len(levels[name]))
            raise ValueError(f"text columns may have {MAX_FEATURES:,} values in all; leave out {widest!r}")
        return Encoding(list(rows.columns), levels)

    def read(self, source: Table) -> pd.DataFrame:
        """The same columns of another file."""
        names = source.find(self.columns)
        numeric = [name for name, own in zip(names, self.columns, strict=True) if own not in self.levels]
        return gaps.complete(source, source.columns(names, numeric)).set_axis(self.columns, axis=1)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        parts = [self._indicators(name, rows[name]) if name in self.levels else rows[[name]] for name in self.columns]
        return pd.concat(parts, axis=1)

    def _indicators(self, name: str, words: pd.Series) -> pd.DataFrame:
        (usual, *others), keys = self.levels[name], words.map(cells.key)
        if len(new := words[~keys.isin(map(cells.key, self.levels[name]))]):
            place = f"data row {new.index[0]}, column {name!r}"
            remark(f"{len(new):,} values were not seen in training, and count as {usual!r}: {new.iloc[0]!r} in {place}")
        return pd.DataFrame({f"{name}={level}": keys == cells.key(level) for level in others}, words.index, dtype=float)
