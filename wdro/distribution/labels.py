"""Match what has labels, such as a series of costs or a frame's columns, to the labels of a table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from wdro.checks import Rows

Labels = Sequence[Hashable]

MOST_NAMED = 5  # An error lists so many labels.


def as_pandas(values: Any) -> Any:
    """A dict as a series, and a dict or a list of labelled rows as a frame. Anything else comes back as it is."""
    is_mapping = isinstance(values, Mapping)
    entries = list(values.values()) if is_mapping else values if isinstance(values, list | tuple) else ()
    has_labelled_rows = bool(entries) and all(isinstance(row, Mapping) or hasattr(row, "iloc") for row in entries)
    if not (is_mapping or has_labelled_rows):
        return values
    import pandas as pd

    if has_labelled_rows:
        first = as_pandas(entries[0])
        entries = [np.asarray(arranged(row, first.index, "each row")) for row in entries]
        return pd.DataFrame(entries, list(values) if is_mapping else None, first.index)
    return (pd.DataFrame if entries and np.ndim(entries[0]) else pd.Series)(entries, list(values))


def as_frame_if_alike(rows: Any) -> Any:
    """A list of series or dicts with the same labels as a frame. Others, such as a series' windows, stay a list."""
    if isinstance(rows, list | tuple):
        with suppress(ValueError):
            return as_pandas(rows)
    return rows


def labels_of(values: Any, axis: int = -1) -> Any:
    """The labels on one axis of a series, a frame or a dict, or None for a plain array."""
    values = as_pandas(values)
    return values.axes[axis] if hasattr(values, "iloc") else None


def are_names(labels: Any) -> bool:
    """Whether there are labels, and they say more than the numbering 0, 1, 2, ... that pandas gives by default."""
    return labels is not None and any(
        not isinstance(label, int | np.integer) or label != place for place, label in enumerate(labels)
    )


def positions(given: Any, wanted: Any, what: str, *, strict: bool = True) -> Rows | None:
    """Where each wanted label stands among those given, or None if the entries are to be taken as they stand.

    The same labels in another order are always matched. Other labels are an error, unless they are only pandas'
    numbering, or none of them is in the numbering that is wanted, or the match is not `strict`.
    """
    if given is None or wanted is None or given is wanted:
        return None
    if isinstance(given, tuple) and given == tuple(wanted):
        return None
    import pandas as pd

    given, wanted = (x if isinstance(x, pd.Index) else pd.Index(list(x), tupleize_cols=False) for x in (given, wanted))
    if given.equals(wanted):
        return None
    missing, extra = (one[other.unique().get_indexer(one) < 0] for one, other in ((wanted, given), (given, wanted)))
    repeated = given[given.duplicated()] if wanted.is_unique else wanted[wanted.duplicated()]
    if not (len(missing) or len(extra) or len(repeated)):
        return np.asarray(given.get_indexer(wanted))
    is_unrelated = len(missing) == len(wanted)
    if not strict or (is_unrelated and not are_names(wanted)):
        return None
    if not are_names(given) and (is_unrelated or len(given) == len(wanted)):
        return None
    faults = {"missing": missing, "extra": extra, "repeated": repeated}
    listed = "; ".join(f"{fault}: {listing(labels.unique())}" for fault, labels in faults.items() if len(labels))
    raise ValueError(
        f"{what} must have each of the labels {listing(wanted)} once ({listed}). To match by position, pass an array"
    )


def arranged(values: Any, wanted: Any, what: str, *, axis: int = -1, strict: bool = True) -> Any:
    """Put one axis of a series, a frame or a dict in the order of some labels. An array is taken to be in it."""
    values = as_pandas(values)
    order = positions(labels_of(values, axis), wanted, what, strict=strict)
    return values if order is None else values.take(order, axis=axis % values.ndim)


def arranged_square(values: Any, wanted: Any, what: str) -> Any:
    """As `arranged`, for a number or a vector, or for a matrix with a row and a column for each label."""
    values = as_pandas(values)
    if not hasattr(values, "columns") or len(values) != len(values.columns):
        return arranged(values, wanted, what)
    values = arranged(values, values.columns, what, axis=0, strict=False)
    order = positions(values.columns, wanted, what)
    return values if order is None else values.iloc[order, order]


def listing(labels: Any) -> str:
    shown = [repr(label) if isinstance(label, str) else str(label) for label in labels[:MOST_NAMED]]
    return ", ".join(shown) + f" and {len(labels) - MOST_NAMED:,} more" * (len(labels) > MOST_NAMED)
