"""Say why each removed row stands out."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wdro.display import figure
from wdro.filtering import Filtered


def removed_rows(data: Filtered) -> pd.DataFrame:
    """The rows that a filter removed, by their labels or positions, each with its `score` and a `reason` in words.

    The reason names the cell that lies farthest beyond the range of the kept rows. It describes the row; the
    filter itself judges all of a row's cells together.

    Examples
    --------
    >>> import wdro
    >>> removed_rows(wdro.w2project([*range(30), 900], contamination=0.1))["reason"].to_dict()
    {30: 'column 0 is 900, where the kept rows run from 0 to 29'}
    """
    source, positions = data.source, np.flatnonzero(~data.kept)
    names = [f"column {j}" for j in range(source.dim)] if source.columns is None else list(source.columns)
    extremes = np.array([(block.min(axis=0), block.max(axis=0)) for _, block in data.distribution.blocks()])
    low, high = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)

    def reason(row: np.ndarray) -> str:
        beyond = np.maximum(low - row, row - high)
        if not (outside := np.flatnonzero(beyond > 0)).size:
            return "each value is within the range of the kept rows, but they do not fit together"
        with np.errstate(divide="ignore", over="ignore"):
            j = outside[np.argmax(beyond[outside] / (high - low)[outside])]
        found = f"{names[j]} is {figure(row[j])}, where the kept rows run from {figure(low[j])} to {figure(high[j])}"
        return found + f"; {len(outside) - 1} more out of range" * (len(outside) > 1)

    index = pd.Index(positions if source.index is None else source.index[positions].to_flat_index(), name="row")
    return pd.DataFrame({"score": data.scores[positions], "reason": list(map(reason, source.dense(positions)))}, index)
