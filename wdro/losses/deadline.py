"""Stop a series of small programs at a deadline, which is a reading of `time.monotonic`."""

from __future__ import annotations

import time

from wdro.errors import SolverError


class OutOfTime(SolverError):
    def __init__(self, message: str = "the time limit came before any decision with a bound on its worst case") -> None:
        super().__init__(message)


def has_passed(deadline: float) -> bool:
    return time.monotonic() >= deadline


def seconds_left(deadline: float) -> float:
    """A positive number, or else OutOfTime is raised."""
    if (seconds := deadline - time.monotonic()) <= 0:
        raise OutOfTime
    return seconds
