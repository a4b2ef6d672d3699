"""An estimated bound on the true mean of a term whose features the decision chose, as in a regression or a CVaR.

Let w be the whitened features about a centre, with E‖w‖² ≤ V. For every price λ ≥ 0, ψ = term − λ‖w‖² has a
largest value M, and

    E term ≤ λ V + (1 − a) · (the mean of ψ on the good rows) + a M,

where a is the share of the population that was lost or not seen. Rows that were seen thus use up the variance,
unless a perturbation may have put them where they are. Its own cost is not part of this bound.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from wdro.certificates.evidence import ROWS_PER_NUMBER, Evidence, square_root
from wdro.certificates.marginal import STEP, VARIANCE
from wdro.certificates.reweighting import largest_mean
from wdro.checks import Array
from wdro.losses.loss import Term
from wdro.losses.outer import Euclidean, Outer

PRICES = np.geomspace(0.02, 2, 12)  # of the variance, in units of the steepest slope; a bound is valid on any grid
NODES = np.linspace(-1, 1, 65)  # at which ψ is tried, as shares of the farthest that its maximum can be
WIDE = 3.0  # deviations. Where the mean is known no better, trying each point of a lattice is not worth its time.
FAR = 1e6  # deviations. A row beyond is either dropped or refutes the scale, wherever it is.


def fitted_risk(frozen: Term, fitted: int, evidence: Evidence, failure: float) -> float:
    """Bound the mean of a term in which `fitted` numbers were chosen on these rows."""
    outer, draw, size = frozen.outer, evidence.drawn, evidence.error.moments.observations
    if fitted * ROWS_PER_NUMBER > size or (outer.asymptotes is None and not isinstance(outer, Euclidean)):
        return math.inf
    slope, offset, columns, covariance = evidence.features(frozen)
    root = square_root(covariance)
    if not (steepest := _steepest(outer, root)):
        return float(outer.value(offset[:, None])[0])
    rank, bad = root.shape[1], draw.share(evidence.bad)
    if (lost := bad + evidence.unseen(draw.size)) >= 1:
        return math.inf
    whitened = np.clip(np.linalg.pinv(root) @ slope @ evidence.centred(draw, columns).T, -FAR, FAR)
    values, prices = outer.value(offset[:, None] + root @ whitened), steepest / math.sqrt(rank) * PRICES
    radius = math.sqrt(special.chdtri(fitted + 1, failure) / size + special.chdtri(1, failure) * draw.noise)

    def bound(centre: float, variance: float) -> float:
        used = 0.0 if evidence.error.data.perturbation else prices[:, None] * ((whitened - centre) ** 2).sum(axis=0)
        seen = largest_mean(values - used, bad, radius).mean
        peaks = _peaks(outer, offset + centre * root[:, 0], root, steepest, prices)
        return float((prices * variance + (1 - lost) * seen + lost * peaks).min())

    if evidence.error.labelled:
        return bound(0.0, rank)
    if rank > 1 or evidence.drift > WIDE:  # The mean's distance from the centre adds to the variance.
        return bound(0.0, rank + (evidence.drift + math.sqrt(rank / size)) ** 2)
    reach = round(evidence.drift / STEP)
    return max(bound(STEP * step, VARIANCE) for step in range(-reach, reach + 1))


def _steepest(outer: Outer, root: Array) -> float:
    """The Lipschitz constant in the whitened features."""
    if outer.asymptotes is None:
        return outer.steepness(1.0) * float(np.linalg.norm(root, 2)) if root.size else 0.0
    return float(np.linalg.norm(outer.asymptotes @ root, axis=1).max())


def _peaks(outer: Outer, centre: Array, root: Array, steepest: float, prices: Array) -> Array:
    """For each price, a bound on the largest outer(centre + root @ w) − price · ‖w‖²."""
    if root.shape[1] > 1:
        return np.asarray(outer.value(centre[:, None]) + steepest**2 / (4 * prices))
    nodes = np.outer(steepest / (2 * prices), NODES)
    values = outer.value(centre[:, None] + root * nodes.ravel()).reshape(nodes.shape)
    between = prices * (nodes[:, 1] - nodes[:, 0]) ** 2 / 4  # A convex function lies below its chords.
    return np.asarray((values - prices[:, None] * nodes**2).max(axis=1) + between)
