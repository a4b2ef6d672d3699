"""What a rival can gain on a decision, for any loss that is convex in the decision.

On a row, the rival x + δ gains D = ℓ(x, z) − ℓ(x + δ, z). On the population it gains at most

    (1 − a) · (the mean of D on the good rows, reweighted by chance) + (what the lost share a can add).

Every part of this vanishes with δ, and the rows' curvature makes it negative far away. See docs/mathematics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.certificates.evidence import Evidence, square_root
from wdro.certificates.feasible import Alternatives
from wdro.certificates.reweighting import largest_mean
from wdro.checks import Array
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Euclidean, Huber, Max, Outer, Softplus

MOST_NUMBERS = 300  # in a decision. With more, or more pieces, a search would take longer than several solves.
MOST_PIECES = 256
DAMPING = 0.02  # of the largest curvature that a direction can have; it limits steps along those that no row resists
KINK = 1e-4  # Kinks are rounded off over this share of the loss's scale, for the gradients alone.


@dataclass(frozen=True)
class Doubts:
    """What can make a rival's true gain exceed its gain on the kept rows. By default, nothing."""

    dropped: float = 0.0  # the share of the kept rows that may be bad
    lost: float = 0.0  # the share of the population that they may not show
    drift: float = 0.0  # the error of their mean, in deviations
    radius: float = 0.0  # the deviation of the weights that chance may have given them
    ceiling: float = math.inf  # the most that the decision can lose on the lost share, if no rival's loss is negative
    moved: float = 0.0  # the most that the perturbation can add to the gain of a rival with the same slopes
    perturbation: float = 0.0


@dataclass(frozen=True, eq=False)
class _Part:
    """A term on centred rows that end in a 1. A step y adds y @ `tensor` to its coefficients."""

    outer: Outer
    rows: Array
    features: Array
    tensor: Array
    root: Array  # of the bound on the covariance of its columns

    @property
    def recession(self) -> Outer:
        """The most that the term can grow along a change of its features."""
        return self.outer if self.outer.asymptotes is None else Max(self.outer.asymptotes)

    def steepest(self, features: Any = slice(None)) -> float:
        if self.outer.asymptotes is None:
            return self.outer.steepness(1.0)
        return float(np.linalg.norm(self.outer.asymptotes[:, features], axis=1).max())

    def gradients(self, width: float) -> Array:
        """The gradient in y on each row."""
        prices = self.outer.gradient(self.features, width)
        return np.asarray(sum(price[:, None] * self.rows @ self.tensor[:, k].T for k, price in enumerate(prices)))


class RivalGains:
    """The gains as a function of steps y, in which the rows' gradients are about white. All are in `unit`."""

    def __init__(self, frozen: Loss, evidence: Evidence, alternatives: Alternatives) -> None:
        self._frozen = frozen
        raw = [
            jacobian.toarray().T.reshape(alternatives.size, term.offset.size, -1)
            for term, jacobian in zip(frozen.terms, alternatives.jacobians, strict=True)
        ]
        parts = [_part(term, tensor, evidence) for term, tensor in zip(frozen.terms, raw, strict=True)]
        self.unit = sum(map(_scale, parts)) or 1.0
        matrix, basis = _whitening(parts, KINK * self.unit)
        self.size, self.steps = len(matrix), alternatives.steps(matrix / self.unit, self.unit)
        self._raw = [np.tensordot(self.unit * basis, tensor, 1) for tensor in raw]
        self._parts = [replace(part, tensor=np.tensordot(self.unit * basis, part.tensor, 1)) for part in parts]
        self._own = sum(part.outer.value(part.features) for part in parts)
        self.spread, self._stretch = self._squared_slopes(in_deviations=True), self._squared_slopes(in_deviations=False)

    @staticmethod
    def applies(frozen: Loss, alternatives: Alternatives) -> bool:
        def is_quick(outer: Outer) -> bool:
            return isinstance(outer, Euclidean) if outer.asymptotes is None else len(outer.asymptotes) <= MOST_PIECES

        return 0 < alternatives.size <= MOST_NUMBERS and all(is_quick(term.outer) for term in frozen.terms)

    def __call__(self, steps: Array, doubts: Doubts) -> tuple[Array, Array]:
        """The bound on the gain of each step, and its gradient."""
        changes = [np.tensordot(steps, part.tensor, 1).transpose(1, 0, 2) for part in self._parts]
        features = [
            (part.features[:, None] + change @ part.rows.T).reshape(len(change), -1)
            for part, change in zip(self._parts, changes, strict=True)
        ]
        losses = sum(part.outer.value(each) for part, each in zip(self._parts, features, strict=True))
        gains = (self._own - np.reshape(losses, (len(steps), -1))) / self.unit
        if doubts.radius:
            worst = largest_mean(gains, doubts.dropped, doubts.radius)
            seen, weights = worst.mean, worst.weights(gains)
        else:
            seen, weights = gains.mean(axis=1), np.full((1, 1), 1 / gains.shape[1])
        slopes = np.zeros_like(steps)
        for part, each in zip(self._parts, features, strict=True):
            prices = part.outer.gradient(each, KINK * self.unit).reshape(len(each), *gains.shape) * weights
            slopes -= np.tensordot(prices @ part.rows, part.tensor, ([0, 2], [1, 2])) / self.unit
        lost, lost_slopes = self._on_lost_rows(steps, changes, doubts)
        moved, moved_slopes = _length(steps, self._stretch, doubts.perturbation)
        total = (1 - doubts.lost) * seen + lost + moved + doubts.moved / self.unit
        return total, (1 - doubts.lost) * slopes + lost_slopes + moved_slopes

    def rival(self, step: Array) -> Loss:
        """The loss, frozen at the decision that a step leads to."""
        changes = (np.tensordot(step, tensor, 1) for tensor in self._raw)
        terms = (
            replace(
                term,
                slope=cp.Constant(evaluate(term.slope, {}) + change[:, :-1]),
                offset=cp.Constant(evaluate(term.offset, {}) + change[:, -1]),
            )
            for term, change in zip(self._frozen.terms, changes, strict=True)
        )
        return replace(self._frozen, terms=tuple(terms))

    def _on_lost_rows(self, steps: Array, changes: list[Array], doubts: Doubts) -> tuple[Array, Array]:
        """A change of offset gains in proportion to the lost share, and one of slope as its root, by Cauchy–Schwarz."""
        gains, slopes = _length(steps, self.spread, math.sqrt(doubts.lost * (1 + doubts.drift**2)))
        share = doubts.lost / self.unit
        for part, change in zip(self._parts, changes, strict=True):
            recession, back = part.recession, -change[..., -1]
            gains += share * recession.value(back)
            slopes -= share * recession.gradient(back, KINK * self.unit).T @ part.tensor[..., -1].T
        ceiling = doubts.ceiling / self.unit
        return np.minimum(gains, ceiling), slopes * (gains < ceiling)[:, None]

    def _squared_slopes(self, in_deviations: bool) -> Array:
        """A matrix M such that yᵀ M y bounds the square of the change that a step makes to the loss's slope."""
        factors = []
        for part in self._parts:
            slopes = part.tensor[..., :-1] / self.unit
            if (varying := slopes.any(axis=(0, 2))).any():
                slopes = (
                    slopes @ part.root if in_deviations else slopes[..., : slopes.shape[-1] - self._frozen.labelled]
                )
                factors.append(part.steepest(varying) * slopes.reshape(self.size, -1))
        return len(factors) * sum((factor @ factor.T for factor in factors), np.zeros((self.size, self.size)))


def _part(term: Term, tensor: Array, evidence: Evidence) -> _Part:
    error, outer = evidence.error, term.outer
    slope, offset, columns = error.centred(evaluate(term.slope, {}), evaluate(term.offset, {}), term.columns)
    slopes, offsets, _ = error.centred(tensor[..., :-1], tensor[..., -1], term.columns)
    rows = np.column_stack([evidence.centred(evidence.kept, columns), np.ones(len(evidence.kept.rows))])
    if not isinstance(outer, Huber | Softplus) and outer.asymptotes is not None:
        outer = Max(outer.asymptotes)  # A second stage is the largest of its listed vertices.
    features = np.column_stack([slope, offset]) @ rows.T
    root = square_root(error.moments.bounds[-1][np.ix_(columns, columns)])
    return _Part(outer, rows, features, np.concatenate([slopes, offsets[..., None]], axis=-1), root)


def _scale(part: _Part) -> float:
    """About how far the features must change before the term bends, in the units of the loss."""
    return part.steepest() * float(part.features.std(axis=1).max()) + float(part.outer.margin(part.features).mean()) / 4


def _whitening(parts: list[_Part], width: float) -> tuple[Array, Array]:
    """A matrix that takes δ to coordinates y, and rows that take y back. What changes no feature is left out."""
    sizes = [
        part.steepest() * np.concatenate([part.tensor[..., :-1] @ part.root, part.tensor[..., -1:]], axis=-1)
        for part in parts
    ]
    factor = np.hstack([each.reshape(len(each), -1) for each in sizes])
    units = np.linalg.norm(factor, axis=1)
    units[units == 0] = 1
    axes, lengths, _ = np.linalg.svd(factor / units[:, None], full_matrices=False)
    real = lengths > 1e-12
    matrix, basis = (axes[:, real] * lengths[real]).T * units, (axes[:, real] / lengths[real]).T / units
    gradients = sum(replace(part, tensor=np.tensordot(basis, part.tensor, 1)).gradients(width) for part in parts)
    root = np.linalg.cholesky(np.transpose(gradients) @ gradients / len(parts[0].rows) + DAMPING * np.eye(len(basis)))
    return root.T @ matrix, np.linalg.solve(root, basis)


def _length(steps: Array, square: Array, factor: float) -> tuple[Array, Array]:
    """factor · √(yᵀ square y) for each step, and its gradient."""
    images = steps @ square
    lengths = np.sqrt(np.maximum(np.vecdot(steps, images), 1e-300))
    return factor * lengths, factor * images / np.maximum(lengths, 1e-12)[:, None]
