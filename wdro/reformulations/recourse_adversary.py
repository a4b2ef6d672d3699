"""The adversary of a second stage, who works with a pool of dual vertices and climbs to new ones."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import optimize

from wdro import reformulations
from wdro.ambiguity import Box, WassersteinBall
from wdro.checks import Array, Rows
from wdro.losses import Loss
from wdro.losses.deadline import seconds_left
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term
from wdro.losses.polyhedra import distinct
from wdro.losses.two_stage import stage_of
from wdro.reformulations.base import Minimize, with_decision_made
from wdro.reformulations.pieces import moves_by_column
from wdro.reformulations.plans import Plan
from wdro.reformulations.recourse_separation import Separation, splits_by_column
from wdro.reformulations.recourse_vertices import fits_one_program, on_vertices
from wdro.reformulations.responses import Adversary
from wdro.reformulations.shifted_pieces import ShiftedPieces

CLIMBS = 2
LEAST_PRICE = 1e-14  # of the highest λ at order 2; the budget that is left unspent at it adds only rounding error
SHARE_OF_SPREAD, SHARE_OF_TERMS = 1e-2, 1e-6  # a millionth of either is about what the master program can resolve
FORCES = 5000  # rows × vertices × columns in one search on a slanted or curved support


@dataclass(frozen=True, eq=False)
class Answer:
    """Where some mass from each row goes, its optimal vertex there, and the p-th power of the distance."""

    plan: Plan
    vertices: Array
    losses: Array
    costs: Array

    @property
    def value(self) -> float:
        return float(self.plan.weights @ self.losses)


class Shortfall(Exception):
    """The second stage has no solution at some point of the ball, as `rays` show."""

    def __init__(self, rays: Array) -> None:
        self.rays = rays


class RecourseAdversary:
    """Answers to one frozen decision. `kept` are vertices that earlier answers found worth keeping."""

    def __init__(self, frozen: Loss, ball: WassersteinBall, kept: Array, minimize: Minimize) -> None:
        self._loss, self._ball, self._minimize = frozen, ball, with_decision_made(minimize, frozen)
        self._deadline = minimize.deadline
        (self._term,), self._still = frozen.terms, Plan.still(ball.center)
        self._stage, self._coordinates = stage_of(self._term), ball.metric.coordinates(self._term.columns)
        self.directions = ball.metric.rates(evaluate(self._term.slope, {}), self._term.columns)
        self.moves = bool(ball.size and self.directions.any())
        self.responds = self.moves and moves_by_column(frozen, ball)
        self._exhaustive = not self.responds and fits_one_program(frozen, ball)
        self._pool, self._worst = kept[:0], math.inf
        if self.moves:
            highest, steepest = self._stage.extremes(np.hstack([-self.directions, self.directions]), self._deadline)
            self._ranges, self._pool = highest.reshape(2, -1) * [[-1], [1]], np.vstack([steepest, kept])
        self.unmoved = self._answer(self._still)

    def worst(self) -> Answer:
        """The worst distribution for the pool, which grows by the vertices that are optimal at its points."""
        if not self.moves:
            return self.unmoved
        for _ in range(CLIMBS):
            size, pool = len(self._pool), self._pool
            if self.responds:  # any reformulation by responses finds the same distribution
                plan = ShiftedPieces().worst_case(on_vertices(self._loss, pool), self._ball, self._minimize)
            else:
                pieces = on_vertices(self._loss, self._leading())
                plan = reformulations.choose(pieces, self._ball).worst_case(pieces, self._ball, self._minimize)
                seconds_left(self._deadline)  # a conic solve that was cut short proves nothing
            answer = self._answer(plan)
            if len(self._pool) == size or self._exhaustive:
                break
        self._worst = answer.value
        return answer

    def price(self, offered: float) -> float:
        """The λ to test the decision at: at order 2 its own, which is unique; at order 1 one that stops all rays."""
        ball, adversary = self._ball, self._adversary(self._pool)
        if ball.order != 2:
            return 0.0 if ball.order == math.inf else max(offered, adversary.open_ray()[0] * (1 + 1e-12))

        def overspent(price: float) -> float:
            return adversary.respond(price).cost - ball.size**2

        high = adversary.steepest / ball.size or 1.0
        low = LEAST_PRICE * high
        return low if overspent(low) <= 0 else optimize.brentq(overspent, low, high, xtol=10 * low)

    def respond(self, price: float) -> Answer:
        """Each row's most profitable move for the pool, at a price λ."""
        points = self._adversary(self._pool).respond(price).points
        return self._answer(Plan(points, self._still.weights, self._still.origins))

    def bound(self, price: float, tolerance: float) -> float:
        """Bound the worst case over all the vertices, and bring any that raise it into the pool."""
        if not self.moves:
            return self.unmoved.value
        if not self.responds:
            return self._worst if self._exhaustive else self.by_slopes
        if (vertices := self._stage.asymptotes) is not None:
            self._pool = vertices
            return self.dual_value(self.respond(price := self.price(price)), price)
        answer = self.respond(price)
        settled = self.by_slopes <= self.dual_value(answer, price) + tolerance
        if settled or not splits_by_column(self._ball) or self.by_slopes == math.inf:
            return self.by_slopes
        used = self.directions.any(axis=0)
        search = Separation(
            self._stage, self.directions[:, used], self._ranges[:, used], self._ball, price, self._deadline
        )
        rows = zip(
            self._term.features(self._still.points).T,
            self.unmoved.losses,
            self._rooms(self._still.points)[..., used],
            answer.vertices,
            strict=True,
        )
        bounds, found = zip(*(search.best(*row, tolerance) for row in rows), strict=True)
        self._pool = distinct(np.vstack([self._pool, found]))
        return min(self.by_slopes, float(self._still.weights @ bounds) + price * self._budget)

    def last_bound(self, price: float) -> float:
        """The best bound that needs no solver: with listed vertices and moves by column, the worst case itself."""
        if not self.responds or (vertices := self._stage.asymptotes) is None:
            return self.bound(price, 0.0)
        self._pool = vertices
        return self.worst().value

    def dual_value(self, answer: Answer, price: float) -> float:
        return answer.value + price * (self._budget - float(answer.plan.weights @ answer.costs))

    def rates(self, answer: Answer) -> Array:
        """At order ∞, how fast each point's loss grows with the radius: only coordinates with room left go on."""
        ball, slopes = self._ball, answer.vertices @ self.directions
        down, up = np.moveaxis(self._rooms(answer.plan.points), 1, 0)
        free = np.where(slopes > 0, up, down) > 1e-9 * ball.size
        rates = np.linalg.norm(slopes * free, ball.metric.dual, axis=1)
        if ball.metric.norm != 2:
            return np.asarray(rates)
        lengths = np.linalg.norm(self._steps(answer.plan) * free, axis=1)
        return np.asarray(rates * ball.size / np.where(lengths > 0, lengths, np.inf))

    @cached_property
    def by_slopes(self) -> float:
        """The mean loss plus the radius times a bound on the Lipschitz constant."""
        if not self.moves:
            return self.unmoved.value
        steepest = np.linalg.norm(np.abs(self._ranges).max(axis=0), self._ball.metric.dual)
        return self.unmoved.value + self._ball.size * float(steepest)

    @cached_property
    def least_size(self) -> float:
        """What a loss near zero is measured against: a share of its spread over the rows, or of its terms."""
        stage, (features, terms) = self._stage, self._features(self._still.points)
        sizes = stage.sizes(features, terms)[stage.priced & stage.uncertain].mean(axis=1)
        smallest = stage.price_unit * min(sizes, default=0.0)
        return float(SHARE_OF_SPREAD * np.median(stage.spread(features)) + SHARE_OF_TERMS * smallest)

    @property
    def _budget(self) -> float:
        return 0.0 if self._ball.order == math.inf else float(self._ball.size**self._ball.order)

    def _answer(self, plan: Plan) -> Answer:
        features, terms = self._features(plan.points)
        vertices, feasible = self._stage.prices(features, self._deadline, terms)
        if not feasible.all():
            raise Shortfall(distinct(vertices[~feasible]))
        self._pool = distinct(np.vstack([self._pool, vertices]))
        lengths = np.linalg.norm(self._steps(plan), self._ball.metric.norm, axis=1) if self.moves else 0 * plan.weights
        costs = 0 * lengths if self._ball.order == math.inf else lengths**self._ball.order
        return Answer(plan, vertices, np.einsum("im,mi->i", vertices, features), costs)

    def _features(self, points: Array) -> tuple[Array, Array]:
        """The features of some points, and the size of the terms that the points add to them."""
        term = self._term
        return term.features(points), np.abs(evaluate(term.slope, {})) @ np.abs(term.select(points)).T

    def _adversary(self, vertices: Array) -> Adversary:
        term = self._term
        slope, offset = (cp.Constant(vertices @ evaluate(part, {})) for part in (term.slope, term.offset))
        return Adversary([Term(term.outer, slope, offset, term.columns)], self._still.points, self._ball)

    def _leading(self) -> Array:
        """As many vertices as one conic program takes: the steepest, and those that most rows are on."""
        if self._exhaustive:
            return np.asarray(self._stage.asymptotes)
        count = max(4, FORCES // self._still.points.size)
        steepest = np.argsort(-np.linalg.norm(self._pool @ self.directions, self._ball.metric.dual, axis=1))
        common = np.argsort(-(self._pool @ self._term.features(self._ball.center.mean[None]))[:, 0])
        order: Rows = np.column_stack([steepest, common]).ravel()
        return np.asarray(self._pool[list(dict.fromkeys(order.tolist()))[:count]])

    def _steps(self, plan: Plan) -> Array:
        """Each point's move in the coordinates of the metric."""
        metric, moved = self._ball.metric, plan.points - self._still.points[plan.origins]
        if metric.coupling is None:
            return np.asarray(moved[:, self._coordinates] * metric.prices[self._coordinates])
        return np.asarray((moved @ np.linalg.pinv(metric.coupling).T)[:, self._coordinates])

    def _rooms(self, points: Array) -> Array:
        """How far each point can go down and up in each coordinate, with shape (n, 2, coordinates)."""
        box, columns = self._ball.support, self._coordinates
        if not isinstance(box, Box):
            return np.full((len(points), 2, len(columns)), np.inf)
        rooms = [box.room(points[:, columns], columns, np.full(len(columns), sign)) for sign in (-1, 1)]
        return np.asarray(np.stack(rooms, axis=1) * self._ball.metric.prices[columns])
