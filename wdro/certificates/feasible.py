"""What the bounds on the excess need to know of the other decisions. `wdro.problem` provides it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from wdro.certificates.marginal import Lines
from wdro.checks import Array


class Steps(Protocol):
    """The steps y from the decision to its rivals, in some coordinates.

    A step's cost is what it adds to the part of the loss that reads no row.
    """

    @property
    def is_unconstrained(self) -> bool:
        """Whether every step is feasible and its cost is linear, so that `nearest` takes no time."""

    def nearest(self, targets: Array, lengths: Array) -> tuple[Array, Array]:
        """For each target, the step with the least cost + ‖y − target‖² / (2 length), and its cost."""

    def highest(self, gains: Sequence[Lines]) -> tuple[float, Array]:
        """The largest sum of a concave gain in each coordinate, less the cost, and a step that has it."""


class Alternatives(Protocol):
    """A convex set that holds every feasible decision.

    Each term has a sparse Jacobian, from a step δ to its slope and offset, side by side and flattened by rows.
    """

    @property
    def jacobians(self) -> Sequence[Any]: ...

    @property
    def size(self) -> int:
        """The length of δ."""

    def steps(self, matrix: Array, unit: float) -> Steps:
        """The steps y = matrix @ δ, of which one of length 1 is worth about `unit`. Costs are in that unit."""
