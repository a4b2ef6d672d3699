"""Notice variables whose effect on a binding constraint is too small for a frame to show.

A step along an axis changes the loss by about one unit, so the coefficient of a huge column takes tiny steps. Where
the loss is flat in that direction, as on rows that are all well classified, it could pay to take a great many of them,
in order to relax a constraint. The gain in each step is then below the solver's accuracy.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wdro.solve.frame import Attempt
from wdro.solve.parts import Reading

HIDDEN = 1e-5  # A gain of 1e-6, the accuracy that is promised, can lie in steps that are this much too short.
BINDING = 1e-9  # the least multiplier, in the frame, of a row that counts as binding


def has_hidden_leverage(best: Attempt, terms: Sequence[Reading]) -> bool:
    """Whether a variable that some terms read is in some binding rows, and negligible in all of them."""
    conic = best.frame.conic
    binding = conic.kinds("zero", "nonneg") & (np.abs(best.answer.duals[: len(conic.bound)]) > BINDING)
    if not (binding.any() and terms):
        return False
    largest, columns = np.zeros(len(conic.cost)), np.repeat(np.arange(len(conic.cost)), np.diff(conic.matrix.indptr))
    np.maximum.at(largest, columns, np.abs(conic.matrix.data) * binding[conic.matrix.indices])
    read = largest[np.concatenate([reading.jacobian.indices for reading in terms])]
    return bool(((read > 0) & (read < HIDDEN)).any())
