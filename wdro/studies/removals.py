"""List the removed rows, and say why each stands out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from wdro.checks import Array, Mask
from wdro.display import figure
from wdro.filtering import Filtered
from wdro.studies.wording import short

EXPLAINED = 1000


def removed_rows(data: Filtered) -> pd.DataFrame:
    """The rows that a filter removed, by their labels or positions, each with its `score` and a `reason` in words.

    The first 1,000 have a reason; `Filtered.explain` gives that of any row.

    Examples
    --------
    >>> import wdro
    >>> removed_rows(wdro.w2project([*range(30), 900], contamination=0.1))["reason"].to_dict()
    {30: 'column 0 is 900, where about 14.5 was expected'}
    """
    return listing(data.kept, data.scores, data.explain, data.source.index)


def listing(
    kept: Mask, scores: Array, explain: Callable[[int], pd.DataFrame], labels: Any, explained: int = EXPLAINED
) -> pd.DataFrame:
    rows = np.flatnonzero(~kept)
    reasons = [_in_words(explain(row)) if count < explained else "" for count, row in enumerate(rows.tolist())]
    index = pd.Index(rows if labels is None else labels[rows].to_flat_index(), name="row")
    return pd.DataFrame({"score": scores[rows], "reason": reasons}, index)


def _in_words(cells: pd.DataFrame) -> str:
    name, worst, others = cells.index[0], cells.iloc[0], len(cells) - 1
    name = name if isinstance(name, str) else f"column {name}"
    words = f"{name} is {figure(worst['value'])}, where about {short(worst['expected'], 3)} was expected"
    return words + f"; {others} more {'cell is' if others == 1 else 'cells are'} off" * (others > 0)
