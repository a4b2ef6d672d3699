"""Duality theorems, one a file. The first that applies is used."""

from __future__ import annotations

import math

from wdro.ambiguity import WassersteinBall
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.reformulations.base import Program, Reformulation
from wdro.reformulations.box_faces import BoxFaces
from wdro.reformulations.cutting_planes import CuttingPlanes
from wdro.reformulations.label_flips import LabelFlips
from wdro.reformulations.least_squares import LeastSquares
from wdro.reformulations.lipschitz_penalty import LipschitzPenalty
from wdro.reformulations.outlier_robust import OutlierRobust
from wdro.reformulations.recourse_cuts import RecourseCuts
from wdro.reformulations.recourse_vertices import RecourseVertices
from wdro.reformulations.row_multipliers import RowMultipliers
from wdro.reformulations.sample_average import SampleAverage
from wdro.reformulations.shifted_feature import ShiftedFeature
from wdro.reformulations.shifted_pieces import ShiftedPieces

__all__ = ["REFORMULATIONS", "Program", "Reformulation", "choose"]

REFORMULATIONS: tuple[Reformulation, ...] = (
    RecourseVertices(),
    RecourseCuts(),
    OutlierRobust(),
    LipschitzPenalty(),
    SampleAverage(),
    LabelFlips(),
    CuttingPlanes(),
    BoxFaces(),
    ShiftedPieces(),
    RowMultipliers(),
    LeastSquares(),
    ShiftedFeature(),
)
IN_PASSES = (LipschitzPenalty, SampleAverage, LabelFlips, BoxFaces, ShiftedPieces, LeastSquares)  # no variable per row


def choose(loss: Loss, ball: WassersteinBall) -> Reformulation:
    """The reformulation for a loss and a ball, or an error that names the nearest balls that have one."""
    if found := _first(loss, ball):
        if not (ball.center.in_memory or isinstance(found, IN_PASSES)):
            raise UnsupportedError(
                f"the dual of {loss} on this ball ({found.name}) needs every row on one machine, and these rows are in "
                "a Dask collection. Call .compute() on it first, or see docs/scale.md for what runs on the workers"
            )
        found.check(loss, ball)
        return found
    features = {"support": (None, "no support"), "flip_cost": (math.inf, "a pinned label")}
    drops = {name: change for name, change in features.items() if getattr(ball, name) != change[0]}
    options = []
    for order in sorted((1, 2, math.inf), key=lambda order: order != ball.order):
        for names in ([], *([name] for name in drops), list(drops)):
            if _first(loss, ball.but(order=order, **{name: drops[name][0] for name in names})):
                options.append(" with ".join([f"order={order:g}", *(drops[name][1] for name in names)]))
                break
    flips = ", label flips" * ("flip_cost" in drops)
    raise UnsupportedError(
        f"{loss} has no exact reformulation on a ball with order={ball.order:g}, support={ball.support}{flips}. "
        f"The nearest that have one: {'; '.join([*options, 'radius=0'])}; or a piecewise-linear loss on any ball"
    )


def _first(loss: Loss, ball: WassersteinBall) -> Reformulation | None:
    return next((candidate for candidate in REFORMULATIONS if candidate.applies(loss, ball)), None)
