"""The adversary's transport plan."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.losses import Loss

SLIVER = 1e-9  # the mass that stands in for a vanishing one


@dataclass(frozen=True, eq=False)
class Plan:
    """Each of `points` takes its weight from the row `origins`. The supremum may be `attained`, or only approached."""

    points: Array
    weights: Array
    origins: Rows
    attained: bool = True
    exact: bool = True  # or else it is only the worst that was found

    @staticmethod
    def still(samples: Samples) -> Plan:
        return Plan(samples.dense(), samples.probabilities, np.arange(len(samples)))

    def moved(self, displacement: Array) -> Plan:
        return replace(self, points=self.points + displacement)

    def divided(self, points: Array, shares: Array) -> Plan:
        """Send a share of each point's weight to another point."""
        shares = np.where((points == self.points).all(axis=1), 0, shares)
        weights = np.concatenate([self.weights * (1 - shares), self.weights * shares])
        used = weights > 0
        return Plan(np.vstack([self.points, points])[used], weights[used], np.tile(self.origins, 2)[used])

    def along_ray(self, loss: Loss, direction: Array, slope: float, budget: float) -> Plan:
        """Spend an order-1 budget along a direction of cost one, far along which the loss grows at `slope`.

        Rows that already gain at that rate share the move. If there are none, the supremum needs a vanishing mass
        sent ever farther; a sliver, sent far, comes within rounding of it.
        """
        if budget <= 0 or slope <= 0:
            return self
        before = loss.on_lifted(self.points)
        shortfall = slope * budget - (loss.on_lifted(self.points + budget * direction) - before)
        steep = shortfall <= 1e-8 * slope * budget + 1e-14 * np.abs(before)
        if steep.any():
            return self.moved(np.outer(steep, direction * budget / self.weights[steep].sum()))
        donor = np.argmin(np.where(self.weights > 2 * SLIVER, shortfall, np.inf))
        for mass in SLIVER ** np.arange(1, 5):  # a row may lie very far from where the loss begins to rise
            gain = mass * (loss.on_lifted(self.points[[donor]] + budget * direction / mass)[0] - before[donor])
            if gain >= (1 - 1e-7) * slope * budget:
                return self.with_sliver(donor, budget * direction, mass)
        return self.with_sliver(donor, budget * direction)

    def with_sliver(self, donor: np.intp, effort: Array, mass: float = SLIVER) -> Plan:
        """Split a sliver off one point, and send it so far that its mass times its move is `effort`."""
        shares = (np.arange(len(self.weights)) == donor) * mass / self.weights
        return replace(self.divided(self.points + effort / mass, shares), attained=False)
