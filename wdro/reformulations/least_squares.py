"""Order 2, no support, one squared term: sup_Q E_Q (a · z + b)² = (√E_P (a · z + b)² + r ‖a‖_*)²

(Blanchet, Kang and Murthy, 2019). The rows enter only through their mean and covariance.
"""

from __future__ import annotations

import math
from functools import partial, reduce

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack

from wdro.ambiguity import WassersteinBall
from wdro.ambiguity.lipschitz import ascent
from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Huber
from wdro.reformulations.base import AffineInRadius, Minimize, Program, Radius, movable, rewritten
from wdro.reformulations.plans import Plan


class LeastSquares(AffineInRadius):
    name = "square-root least squares"
    identity = "the worst root-mean-square error is that of the rows plus the radius times the dual norm of the slope"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        squared = [term.outer.is_lipschitz for term in movable(loss, ball)] == [False]
        return ball.order == 2 and ball.support is None and squared

    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        (term,), rows = movable(loss, ball), ball.center
        assert isinstance(term.outer, Huber)
        root = rows.gather(partial(_root, term.columns, rows.mean), _stacked) / math.sqrt(rows.total)
        error = cp.norm(cp.hstack([root @ term.slope[0], term.slope @ rows.mean[term.columns] + term.offset]))
        length, worst = slope_length(term, ball), cp.Variable()
        program = rewritten(loss, ball, extra=term.outer.weight / 2 * cp.square(worst))
        return Program(program, [error + radius * length <= worst], term.outer.weight * worst * length)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        """Each row moves up the slope in proportion to its error."""
        (term,), still = movable(loss, ball), Plan.still(ball.center)
        errors = term.features(still.points)[0]
        size = math.sqrt(still.weights @ errors**2)
        return still.moved(ball.size * np.outer(errors / size if size else errors + 1, uphill(term, ball)))


def _root(columns: Rows, mean: Array, samples: Samples) -> Array:
    """A QR factor of the centred rows, which keeps the digits that a covariance would square away."""
    centred = ((block - mean)[:, columns] * np.sqrt(samples.weights[rows, None]) for rows, block in samples.blocks())
    return reduce(_stacked, centred, np.zeros((0, len(columns))))


def _stacked(upper: Array, lower: Array) -> Array:
    both = np.vstack([upper, lower])
    if not (rank := min(both.shape)):
        return both
    packed: Array = lapack.dgeqrt(min(rank, 8), both)[0]  # on tall blocks, twice as quick as the usual QR
    return np.triu(packed[:rank])


def slope_length(term: Term, ball: WassersteinBall) -> cp.Expression:
    """The dual norm of the slope of a term with one feature."""
    return cp.norm(ball.metric.rates(term.slope[0], term.columns), ball.metric.dual)


def uphill(term: Term, ball: WassersteinBall) -> np.ndarray:
    """The move of cost one that raises that feature most."""
    v, slope = np.zeros(ball.center.dim), ball.metric.rates(evaluate(term.slope, {})[0], term.columns)
    v[ball.metric.coordinates(term.columns)] = ascent(slope, ball.metric.norm)
    return ball.metric.displacement(v)
