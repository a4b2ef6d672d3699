"""What lighter tails than a bounded covariance are worth. The constants are derived in docs/mathematics.md."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdro import checks
from wdro.checks import Array
from wdro.filtering import Filtered

NAMES = ("sub-gaussian", "log-concave")


@dataclass(frozen=True)
class Tails:
    """A statement on the population's tails: one of `NAMES`, or the order of a moment that the scale bounds."""

    kind: str | float

    @staticmethod
    def read(tails: str | float | None, data: Filtered) -> Tails | None:
        if tails is None:
            return None
        if isinstance(tails, str) and tails.lower() not in NAMES:
            raise ValueError(f"tails must be {', '.join(map(repr, NAMES))} or the order of a moment, not {tails!r}")
        kind = tails.lower() if isinstance(tails, str) else checks.number(tails, "tails", minimum=2)
        if data.stated_covariance is None:
            raise ValueError("tails are stated relative to a scale, so w2project needs scale= as well")
        return Tails(kind)

    def __str__(self) -> str:
        if isinstance(self.kind, str):
            return self.kind.replace("gaussian", "Gaussian")
        return f"within that scale in its moments up to order {self.kind:g}"

    def reach(self, share: float, directions: float) -> float:
        """Bound the gap between a loss's mean on any `share` of the population and on all of it, in deviations.

        `directions` is the loss's total variance over that of its widest direction.
        """
        rarity = -math.log(share)
        if self.kind == "sub-gaussian":  # the root u > 1 of u − 1 − ln u = 2 rarity / directions
            return math.sqrt(-special.lambertw(-math.exp(-1 - 2 * rarity / directions), -1).real)
        if self.kind == "log-concave":
            return math.hypot(1, 2 + rarity)
        return math.hypot(1, math.exp(rarity / float(self.kind)))

    def quantile(self, shares: Array) -> Array:
        """The distances from its mean, in deviations, that a score exceeds on one side with at most these chances."""
        rarity = -np.log(np.minimum(shares, 1))
        if self.kind == "sub-gaussian":
            return np.asarray(np.sqrt(2 * rarity))
        return np.asarray(1 + rarity if self.kind == "log-concave" else np.exp(rarity / float(self.kind)))


def tail_mean(values: Array, probabilities: Array, share: float) -> float:
    """The mean of the largest `share` of some weighted values."""
    order = np.argsort(-values)
    taken = np.diff(np.minimum(np.cumsum(probabilities[order]), share), prepend=0)
    return float(taken @ values[order] / taken.sum())
