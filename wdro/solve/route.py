"""Which steps a scaled program's rows call for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wdro.losses.outer import Euclidean
from wdro.solve.backends import Solver
from wdro.solve.conic import Answer, Conic, Guess
from wdro.solve.descent import descend
from wdro.solve.merging import working_set_size
from wdro.solve.parts import Part, is_dense
from wdro.solve.pilot import pilot

FEW_ROWS = 400  # merging pays once it can spare this many rows, over all terms; three times as many if they are dense
PILOT_STEPS = 6  # each reads the whole conic program, so the rows have to outweigh that
HEAVY = 3e4  # rows × variables² from which the dense method beats the sparse solver
MANY_COLUMNS = 2000  # past this, a dense Hessian costs more than it saves


class Route:
    def __init__(self, conic: Conic, parts: Sequence[Part], solver: Solver) -> None:
        self._conic, self._parts, self._solver = conic, parts, solver
        dense, widths = is_dense(conic, parts), [len(part.columns) for part in parts]
        spare = [max(0, len(part) - 2 * working_set_size(part)) for part in parts]
        entries = sum(rows * (width + 2) for rows, width in zip(spare, widths, strict=True))
        many = (
            sum(spare) > 3 * FEW_ROWS if dense else sum(spare) > FEW_ROWS and entries > PILOT_STEPS * conic.matrix.nnz
        )
        self._merges = many and max(widths) <= MANY_COLUMNS
        self._narrows = self._merges or any(map(_is_stiff, parts))
        heavy = dense and sum(len(part) * len(part.columns) ** 2 for part in parts) > HEAVY
        self.piloted = (self._narrows or heavy) and any(widths)

    def pilot(self, near: Guess | None) -> Guess:
        return pilot(self._conic, self._parts, near, self._narrows, self._solver)

    def finish(self, guess: Guess) -> Answer:
        breadth = 1 if self._merges or guess.predicted else math.inf
        return descend(self._conic, self._parts, guess, self._solver, breadth)

    def resume(self, guess: Guess) -> Answer:
        """Solve from a similar program's answer."""
        if self._narrows and self.piloted and not guess.predicted:
            guess = self.pilot(guess)._replace(curvature=guess.curvature)
        return self.finish(guess)


def _is_stiff(part: Part) -> bool:
    """Whether Newton steps from afar would see too little curvature."""
    return 0 < part.outer.bend < 0.3 or (isinstance(part.outer, Euclidean) and len(part) > working_set_size(part))
