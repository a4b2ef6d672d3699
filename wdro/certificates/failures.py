"""A bound on the true probability that a decision breaks some conditions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from wdro.certificates.band import ranks_for
from wdro.certificates.certificate import Chance


@dataclass(frozen=True)
class Failures:
    """At most `share` of a clean sample of `size` rows breaks a condition in which `fitted` numbers were chosen.

    `is_threshold` says that the condition compares one fixed score with a number, and `is_counted` that `size` is
    a count of rows and not an effective size.
    """

    share: float
    size: float
    fitted: int
    is_threshold: bool
    is_counted: bool

    def bound(self, failure: float) -> float:
        """A band covers every threshold. Otherwise, size · KL(share ‖ probability) is taken to be at most a quantile
        of Gamma(fitted): exact in the limit if no row fails and `fitted` rows hold the decision in place.
        """
        if self.is_threshold:
            shares, levels = ranks_for(self.size, 0.0, failure)
            return 1 - float(np.append(0, levels)[np.searchsorted(shares, 1 - self.share + 1e-12, side="right")])
        limit, top = special.gammainccinv(max(self.fitted, 1), failure) / self.size, math.nextafter(1, 0)

        def surplus(chance: float) -> float:
            return float(special.rel_entr([self.share, 1 - self.share], [chance, 1 - chance]).sum() - limit)

        return 1.0 if self.share >= 1 or surplus(top) <= 0 else float(optimize.brentq(surplus, self.share, top))


@dataclass(frozen=True)
class ChanceRecord:
    """The failures of each part of a chance constraint that must hold with its own probability, 1 − `risk`."""

    risk: float
    parts: Sequence[Failures]

    def certified(self, confidence: float) -> Chance:
        """The bound for the part that is likeliest to fail."""
        is_proved = all(part.is_threshold and part.is_counted for part in self.parts)
        bound = max(part.bound((1 - confidence) / len(self.parts)) for part in self.parts)
        return Chance(self.risk, bound, "proved" if is_proved else "estimated")
