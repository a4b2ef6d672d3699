"""The adversary's best answer to a second stage, over all its dual vertices, without listing them.

Where the order equals the norm and the support is at most a box, a move's gain splits by column. With s = (T B)ᵀ π,

    sup_z R(z) − λ ‖z − Z‖ᵖ = max_{π ∈ Π} π · f(Z) + Σ_j g_j(s_j),     g_j(s) = sup_v s v − λ |v|ᵖ.

Each g_j is convex, so its chords lie above it: with a binary for each corner between chords, a small mixed-integer
program bounds the row. At orders 1 and ∞ the chords are g_j itself. At order 2, each answer adds its corners.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from wdro import highs
from wdro.ambiguity import Box, WassersteinBall
from wdro.checks import Array
from wdro.errors import SolverError
from wdro.losses.deadline import OutOfTime, seconds_left
from wdro.losses.second_stage import SecondStage

MAX_NODES = 5000  # of one row's branch and bound; past them, its bound is merely valid
REFINEMENTS = 30
MAGNIFICATION = 1e3  # HiGHS stops at an absolute gap of 1e-6


def splits_by_column(ball: WassersteinBall) -> bool:
    boxed = ball.support is None or (isinstance(ball.support, Box) and ball.metric.coupling is None)
    return boxed and (ball.order == ball.metric.norm or len(ball.metric.movable) == 1)


class Separation:
    """For one decision and one price λ. Column j of `directions` takes π to s_j, which lies within `ranges`."""

    def __init__(
        self, stage: SecondStage, directions: Array, ranges: Array, ball: WassersteinBall, price: float, deadline: float
    ) -> None:
        self._stage, self._directions, self._ranges, self._ball, self._price = stage, directions, ranges, ball, price
        self._deadline = deadline
        lengths = np.abs(directions).max(axis=0)
        self._dual = sparse.vstack([stage.matrix.T, sparse.csr_array((directions / lengths).T)])
        self._units = stage.price_unit * lengths

    def best(
        self, features: Array, unmoved: float, rooms: Array, known: Array, tolerance: float
    ) -> tuple[float, Array]:
        """A bound on one row's best profit, and the best vertex found, which is `known` unless one beats it.

        `unmoved` is the row's loss, and `rooms` holds how far each coordinate can go down and up. The bound starts
        from each column's steepest slope. The search ends once it is within `tolerance` of a vertex's profit, or at
        the deadline.
        """
        if self._ball.order == 1:  # λ covers the slope along any open direction
            rooms = np.where(np.isinf(rooms), 0, rooms)
        features = features * self._stage.priced
        slopes = [*self._ranges, *np.outer(self._kinks(), np.ones(len(self._units)))]
        bound, vertex = unmoved + float(self._gains(self._ranges, rooms).max(axis=0).sum()), known
        for _ in range(REFINEMENTS if self._ball.order == 2 else 1):
            if self._ball.order == 2:
                slopes.append(vertex @ self._directions)
            try:
                limit, vertex = self._solve(features, rooms, np.clip(slopes, *self._ranges))
            except OutOfTime:
                break
            bound, profits = min(bound, limit), [self._profit(pi, features, rooms) for pi in (known, vertex)]
            if profits[1] > profits[0] + tolerance:
                return bound, vertex
            if bound <= profits[0] + tolerance:
                break
        return bound, known

    def _kinks(self) -> list[float]:
        return [-self._price, self._price] if self._ball.order == 1 else [0.0]

    def _gains(self, slopes: Array, rooms: Array) -> Array:
        room, rate = np.where(slopes > 0, rooms[1], rooms[0]), np.abs(slopes)
        if self._ball.order == 2:
            move = np.minimum(room, rate / (2 * self._price))
            return np.asarray(move * (rate - self._price * move))
        if self._ball.order == 1:
            return np.asarray(room * np.maximum(rate - self._price, 0))
        return np.asarray(rate * np.minimum(room, self._ball.size))

    def _profit(self, vertex: Array, features: Array, rooms: Array) -> float:
        return float(vertex @ features + self._gains(vertex @ self._directions, rooms).sum())

    def _solve(self, features: Array, rooms: Array, slopes: Array) -> tuple[float, Array]:
        """Each s_j is its lowest value plus a share of each chord; a binary lets one start once the last is full."""
        stage, corners, seconds = self._stage, np.sort(slopes, axis=0), seconds_left(self._deadline)
        gains, widths = self._gains(corners, rooms), np.diff(corners, axis=0) / self._units
        column, chord = np.nonzero(widths.T > 1e-9)
        rises, later = np.diff(gains, axis=0)[chord, column], np.flatnonzero(np.diff(column) == 0) + 1
        shares, switches = sparse.eye_array(len(chord), format="csr"), sparse.eye_array(len(later))
        place = (len(stage.cost) + column, np.arange(len(chord)))
        spans = sparse.csr_array((-widths[chord, column], place), shape=(self._dual.shape[0], len(chord)))
        matrix = sparse.block_array(
            [[self._dual, spans, None], [None, shares[later], -switches], [None, -shares[later - 1], switches]]
        )
        cost, starts = stage.cost / stage.price_unit, corners[0] / self._units
        upper = np.concatenate([cost, starts, np.zeros(2 * len(later))])
        lower = np.concatenate([np.where(stage.signed, -np.inf, cost), starts, np.full(2 * len(later), -np.inf)])
        objective = np.concatenate([features * stage.price_unit, rises, np.zeros(len(later))])
        unit = float(np.median(np.abs(objective[objective != 0]))) / MAGNIFICATION if objective.any() else 1.0
        kind = np.repeat([0, 1, 2], [len(features), len(chord), len(later)])
        bounds = np.append(np.where(stage.equal, -np.inf, 0), 0 * kind[kind > 0]), np.where(kind, 1, np.inf)
        options = {"mip_rel_gap": 0.0, "mip_max_nodes": MAX_NODES, "time_limit": seconds}
        solver = highs.load(-objective / unit, matrix, (lower, upper), bounds, kind == 2, **options, **highs.TREE_ONLY)
        solver.run()
        status, solution, info = solver.getModelStatus(), solver.getSolution(), solver.getInfo()
        if status.name == "kTimeLimit":
            raise OutOfTime
        if status.name not in ("kOptimal", "kSolutionLimit") or not solution.value_valid:
            raise SolverError(
                f"HiGHS failed in the search for a row's worst move: {solver.modelStatusToString(status)}"
            )
        limit = info.mip_dual_bound if len(later) else info.objective_function_value
        return float(gains[0].sum() - unit * limit), np.array(solution.col_value[: len(features)]) * stage.price_unit
