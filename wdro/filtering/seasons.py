"""Find the places in the calendar at which outlying rows recur: weekdays, hours, month ends and yearly seasons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wdro.checks import Mask, Rows
from wdro.filtering.coherence import binomial_evidence
from wdro.filtering.constants import EVIDENCE

DAYS_IN_YEAR = 365
HALF_WEEK = 3  # A season is judged a week at a time, so that it may start on another weekday each year.


def _days(dates: Any) -> Any:
    return dates.to_numpy().astype("datetime64[D]")


def _working_days_left(dates: Any) -> Any:
    days = _days(dates)
    left = np.busday_count(days, (days.astype("datetime64[M]") + 1).astype("datetime64[D]"))
    return np.where(np.is_busday(days), left, 31 + dates.day_of_week)  # Saturday and Sunday have phases of their own.


def _day_of_year(dates: Any) -> Any:
    return dates.day_of_year - 1 - (dates.is_leap_year & (dates.month > 2))


class Cycle(NamedTuple):
    """What gives each date its phase in a cycle, and how many days on either side count as the same place."""

    phase: Callable[[Any], Any]
    window: int = 0


CYCLES = {
    "weekday": Cycle(lambda dates: dates.day_of_week),
    "hour": Cycle(lambda dates: dates.hour),
    "hour of the week": Cycle(lambda dates: 24 * dates.day_of_week + dates.hour),
    "day of the month": Cycle(lambda dates: dates.day),
    "days to the month's end": Cycle(lambda dates: dates.days_in_month - dates.day),
    "working days to the month's end": Cycle(_working_days_left),
    "season": Cycle(_day_of_year, HALF_WEEK),
    "day of the year": Cycle(_day_of_year),
}


def phases(dates: Any, cycle: str) -> Rows:
    """Each date's phase in a cycle, or −1 where the date is missing."""
    found = np.full(len(dates), -1)
    found[dates.notna()] = CYCLES[cycle].phase(dates.dropna())
    return found


def recurring(dates: Any, outlying: Mask, cycle: str) -> Rows:
    """The phases of a cycle at which outlying rows recur.

    A day recurs if most of the days at its phase in the other turns of the cycle are outlying too, and chance does not
    explain that. One long run of errors therefore never passes for a season.
    """
    dates, outlying = dates.dropna(), outlying[dates.notna()]
    # Rows that share a day and a phase are one trial, which is a hit if most of them are outlying.
    keys, trial = np.unique(_days(dates).astype(np.int64) * DAYS_IN_YEAR + phases(dates, cycle), return_inverse=True)
    day, phase = np.divmod(keys, DAYS_IN_YEAR)
    is_hit = 2 * np.bincount(trial, outlying) > np.bincount(trial)
    if not is_hit.any():
        return np.zeros(0, np.intp)
    hits, trials = (_peers(day, phase, counted, CYCLES[cycle].window) for counted in (is_hit, np.ones_like(is_hit)))
    # Each hit is one more test, so the evidence must also cover the logarithm of their number.
    is_no_chance = binomial_evidence(hits, trials, is_hit.mean()) > EVIDENCE / 2 + np.log(is_hit.sum())
    return np.asarray(np.unique(phase[is_hit & (2 * hits > trials) & is_no_chance]))


def _peers(day: Rows, phase: Rows, counted: Mask, window: int) -> Any:
    """For each trial, the number of counted trials within `window` of its phase, in the other turns of the cycle."""
    at_phase = np.bincount(phase, counted, DAYS_IN_YEAR)
    every = np.sum([np.roll(at_phase, shift) for shift in range(-window, window + 1)], axis=0)[phase]
    if not window:
        return every - counted
    own = day[counted].searchsorted(day + window, "right") - day[counted].searchsorted(day - window)
    return np.maximum(every - own, 0)
