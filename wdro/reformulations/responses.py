"""The adversary's best move for each row at a price λ, in closed form, where limits go column by column."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from wdro.ambiguity import Box, WassersteinBall
from wdro.ambiguity.lipschitz import ascent
from wdro.checks import Array, Rows
from wdro.losses import Loss
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.reformulations.base import Minimize, Optimum, Reformulation
from wdro.reformulations.pieces import blocks
from wdro.reformulations.plans import Plan


@dataclass(frozen=True, eq=False)
class Response:
    """Where the rows go, the piece that each takes in each block, and the means of their cost and their gain."""

    points: Array
    pieces: list[Rows]
    costs: list[Array]
    cost: float
    gain: float


class Adversary:
    """Best responses to one decision. `parts` are the loss's blocks, frozen at it."""

    def __init__(self, parts: list[Term], rows: Array, ball: WassersteinBall) -> None:
        self._parts, self._rows, self._ball = parts, rows, ball
        self._slopes = [ball.metric.rates(evaluate(part.slope, {}), part.columns) for part in parts]
        self._coordinates = [ball.metric.coordinates(part.columns) for part in parts]
        self._extremes = np.array([rows.min(axis=0), rows.max(axis=0)])
        self.steepest = max(float(np.linalg.norm(s, ball.metric.dual, axis=1).max()) for s in self._slopes)

    def open_ray(self) -> tuple[float, Array]:
        """The steepest slope along a direction that the support leaves open, and that direction."""
        steepest, v, origin = 0.0, np.zeros(self._rows.shape[1]), np.zeros((1, self._rows.shape[1]))
        for slopes, coordinates in zip(self._slopes, self._coordinates, strict=True):
            for slope in slopes:
                open_slope = slope * np.isinf(self._room(origin, coordinates, slope)[0])
                if (length := float(np.linalg.norm(open_slope, self._ball.metric.dual))) > steepest:
                    steepest, v = length, np.zeros(len(v))
                    v[coordinates] = ascent(open_slope, self._ball.metric.norm)
        return steepest, self._ball.metric.displacement(v)

    def respond(self, price: float) -> Response:
        ball, v = self._ball, np.zeros(self._rows.shape)
        pieces, costs, gains = [], [], np.zeros(len(v))
        for part, slopes, coordinates in zip(self._parts, self._slopes, self._coordinates, strict=True):
            behind = part.features(self._rows)
            behind -= behind.max(axis=0)
            piece, best, cost = behind.argmax(axis=0), np.zeros(len(v)), np.zeros(len(v))
            for index, slope in enumerate(slopes):
                rows = np.flatnonzero(behind[index] + self._most_gain(slope, coordinates, price) > best)
                move = _best_move(np.abs(slope), self._room(self._rows[rows], coordinates, slope), price, ball)
                spent = self._cost(move)
                profit = behind[index, rows] + move @ np.abs(slope) - price * spent
                better = profit > best[rows]
                rows, chosen = rows[better], better if len(move) > 1 else np.zeros(better.sum(), dtype=int)
                piece[rows], best[rows], cost[rows] = index, profit[better], spent[chosen]
                v[np.ix_(rows, coordinates)] = move[chosen] * np.sign(slope)
            pieces.append(piece)
            costs.append(cost)
            gains += best + price * cost
        points, share = self._rows + ball.metric.displacement(v), ball.center.probabilities
        if isinstance(ball.support, Box):
            points = np.clip(points, *ball.support.bounds(np.arange(points.shape[1])))  # by a rounding error
        return Response(points, pieces, costs, float(share @ sum(costs)), float(share @ gains))

    def _room(self, rows: Array, coordinates: Rows, slope: Array) -> Array:
        if not isinstance(self._ball.support, Box):
            return np.full((1, len(slope)), np.inf)
        return self._ball.support.room(rows[:, coordinates], coordinates, slope) * self._ball.metric.prices[coordinates]

    def _most_gain(self, slope: Array, coordinates: Rows, price: float) -> float:
        """A bound on any row's profit from a piece: that of a row with the most room on every side."""
        room = self._room(self._extremes, coordinates, slope).max(axis=0, keepdims=True)
        move = _best_move(np.abs(slope), room, price, self._ball)
        return float((move @ np.abs(slope) - price * self._cost(move))[0])

    def _cost(self, moves: Array) -> Array:
        if self._ball.order == math.inf:
            return np.zeros(len(moves))
        return np.asarray(np.linalg.norm(moves, self._ball.metric.norm, axis=1) ** self._ball.order)


class ByResponses(Reformulation):
    """Finds the worst case as the mixture of two best responses that spends the budget exactly."""

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        blocks(loss, ball)

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        """At order 2, a multiplier near zero divides the solver's errors by itself, so the value is measured again."""
        optimum = super().optimize(loss, ball, minimize)
        if ball.order != 2 or optimum.price is None:
            return optimum
        frozen = loss.at(optimum.values)
        slopes = (ball.metric.rates(evaluate(term.slope, {}), term.columns) for term in frozen.terms)
        steepest = max(np.abs(slope).max(initial=0) for slope in slopes)
        if optimum.price >= 1e-3 * steepest:
            return optimum
        plan = self.worst_case(frozen, ball, minimize)
        excess = max(0.0, float(plan.weights @ frozen.on_lifted(plan.points)) - optimum.value)
        exact = optimum.exact and excess <= 1e-7 * max(abs(optimum.value), ball.size * steepest)
        return replace(optimum, value=optimum.value + excess, gap=optimum.gap + excess, exact=bool(exact))

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        still = Plan.still(loss.lift(ball.center))
        adversary = Adversary(blocks(loss, ball), still.points, ball)
        if adversary.steepest == 0:
            return still
        if ball.order == math.inf:
            return Plan(adversary.respond(0).points, still.weights, still.origins)
        budget = ball.size**ball.order
        slope, direction = adversary.open_ray() if ball.order == 1 else (0.0, still.points[0])
        bold = adversary.respond(max(slope * (1 + 1e-12), 1e-10 * adversary.steepest * ball.size / budget))
        if bold.cost <= budget:
            return Plan(bold.points, still.weights, still.origins).along_ray(loss, direction, slope, budget - bold.cost)
        timid = Response(still.points, [], [], 0.0, 0.0)
        for _ in range(200):
            price = (bold.gain - timid.gain) / (bold.cost - timid.cost)
            middle = adversary.respond(max(price, slope * (1 + 1e-12)))
            progress = (middle.gain - timid.gain) - price * (middle.cost - timid.cost)
            if progress <= 1e-12 * (timid.gain + price * budget):
                break
            bold, timid = (middle, timid) if middle.cost > budget else (bold, middle)
        share = np.full(len(still.points), (budget - timid.cost) / (bold.cost - timid.cost))
        return Plan(timid.points, still.weights, still.origins).divided(bold.points, share)


def _best_move(slope: Array, room: Array, price: float, ball: WassersteinBall) -> Array:
    """For each row of `room`, the v in [0, room] that maximises slope · v − price ‖v‖ᵖ, or stays within the radius."""
    room = np.where(slope > 0, room, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if ball.metric.norm == 2 and len(slope) > 1:
            return _round_move(slope, room, price, ball)
        if ball.metric.norm == math.inf:  # all cells move alike, and each stops at its limit
            ranking = np.argsort(room, axis=1)
            rates = np.cumsum(slope[ranking][:, ::-1], axis=1)[:, ::-1]
            return np.minimum(room, _length(np.take_along_axis(room, ranking, axis=1), rates, price, ball))
        ranking = np.argsort(-slope)  # cells move one after another, the steepest first
        ends = np.cumsum(room[:, ranking], axis=1)
        starts = np.column_stack([np.zeros(len(room)), ends[:, :-1]])[:, np.argsort(ranking)]
        return np.asarray(np.clip(_length(ends, slope[ranking], price, ball) - starts, 0, room))


def _length(ends: Array, rates: Array, price: float, ball: WassersteinBall) -> Array:
    """The best length of a move that gains at falling `rates` over stretches that stop at `ends`."""
    worthwhile = {1.0: np.where(rates > price, np.inf, 0), 2.0: rates / (2 * price)}.get(
        ball.order, np.array(ball.size)
    )
    return np.asarray(np.minimum(ends, worthwhile).max(axis=1, keepdims=True))


def _round_move(slope: Array, room: Array, price: float, ball: WassersteinBall) -> Array:
    """The Euclidean move is min(s · slope, room). Once k cells have stopped, its length² is stopped + s² moving."""
    if ball.order == 2:
        return np.minimum(slope / (2 * price), room)
    ranking = np.argsort(np.where(slope > 0, room / slope, 0), axis=1)
    stopped = np.zeros(room.shape)
    np.cumsum(np.take_along_axis(room, ranking[:, :-1], axis=1) ** 2, axis=1, out=stopped[:, 1:])
    moving = np.cumsum((slope**2)[ranking[:, ::-1]], axis=1)[:, ::-1]
    if ball.order == 1:
        squared = np.where(moving < price**2, stopped / (price**2 - moving), np.inf).min(axis=1)
    else:
        squared = np.fmax.reduce((ball.size**2 - stopped) / moving, axis=1)
    return np.asarray(np.fmin(np.sqrt(squared)[:, None] * slope, room))
