"""Which rows train, and which are held out."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from wdro.checks import Rows
from wdro.distribution import Samples


def split(rows: Samples, splits: Any, folds: int, seed: int) -> list[tuple[Rows, Rows]]:
    """Pairs of training and held-out rows. Rolling splits follow the dates, and never part the rows of one date."""
    from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit  # slow, and `wdro solve` has no use for it

    steps = _time_steps(rows) if is_rolling(splits) else None
    count, unit = (len(rows), "rows") if steps is None else (int(steps.max()) + 1, "dates")
    if not isinstance(folds, Integral) or not 2 <= folds < count:
        raise ValueError(f"folds must be a whole number from 2 up and below the {count:,} {unit}, not {folds!r}")
    named = {
        "kfold": KFold(folds, shuffle=True, random_state=seed),
        "holdout": ShuffleSplit(1, test_size=1 / folds, random_state=seed),
        "rolling": TimeSeriesSplit(folds),
    }
    splitter = named.get(splits) if isinstance(splits, str) else splits
    if not hasattr(splitter, "split"):
        raise ValueError(f"splits must be a scikit-learn splitter or one of {', '.join(named)}, not {splits!r}")
    parts = list(splitter.split(np.arange(count)))
    if steps is None:
        return parts
    order = np.argsort(steps, kind="stable")
    return [(order[np.isin(steps[order], train)], order[np.isin(steps[order], test)]) for train, test in parts]


def _time_steps(rows: Samples) -> Rows | None:
    """The rank of each row's date among the distinct dates, or None if the rows have no dates."""
    levels = [] if rows.index is None else map(rows.index.get_level_values, range(rows.index.nlevels))
    in_index = (level for level in levels if level.inferred_type in ("datetime64", "datetime", "date", "period"))
    # The index comes first, since `dates` holds local times, which run backwards when the clocks change.
    if (dates := next(in_index, rows.dates)) is None:
        return None
    steps = np.asarray(dates.factorize(sort=True)[0])
    for row in np.flatnonzero(steps < 0)[:1]:
        raise ValueError(f"rolling splits follow the dates, but row {row} has none")
    return steps


def thinned(train: Rows, size: int | None, latest: bool, seed: list[int]) -> Rows:
    """`size` training rows: the latest ones, or a random choice."""
    if size is None:
        return train
    if not isinstance(size, Integral) or not 1 <= size <= len(train):
        raise ValueError(f"sample_size must be a whole number from 1 to a split's {len(train):,} rows, not {size!r}")
    if latest:
        return train[-size:]
    return np.sort(np.random.default_rng(seed).permutation(train)[:size])


def is_rolling(splits: Any) -> bool:
    return splits == "rolling" or any(kind.__name__ == "TimeSeriesSplit" for kind in type(splits).__mro__)
