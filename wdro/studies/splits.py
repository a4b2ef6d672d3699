"""Which rows train, and which are held out."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from wdro.checks import Rows


def split(count: int, splits: Any, folds: int, seed: int) -> list[tuple[Rows, Rows]]:
    from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit  # slow, and `wdro solve` has no use for it

    if not isinstance(folds, Integral) or not 2 <= folds < count:
        raise ValueError(f"folds must be a whole number from 2 up and below the {count:,} rows, not {folds!r}")
    named = {
        "kfold": KFold(folds, shuffle=True, random_state=seed),
        "holdout": ShuffleSplit(1, test_size=1 / folds, random_state=seed),
        "rolling": TimeSeriesSplit(folds),
    }
    splitter = named.get(splits) if isinstance(splits, str) else splits
    if not hasattr(splitter, "split"):
        raise ValueError(f"splits must be a scikit-learn splitter or one of {', '.join(named)}, not {splits!r}")
    return list(splitter.split(np.arange(count)))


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
    return splits == "rolling" or type(splits).__name__ == "TimeSeriesSplit"
