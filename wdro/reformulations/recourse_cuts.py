"""A second stage R(x, z) with many dual vertices, by decomposition:

    sup_Q E_Q R = min_λ λ rᵖ + E_P max_{z, π} π · f(x, z) − λ ‖z − Z‖ᵖ

Each (z, π) that the adversary finds is a cut, linear in x and λ, so the cuts' minimum is a lower bound. Once the
adversary's climb stalls, a search over all the vertices either finds more or proves the optimum. Where there is no
such search, the result is a pair of bounds.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro.ambiguity import WassersteinBall
from wdro.checks import Array
from wdro.errors import SolverError, UnboundedError, UnsupportedError
from wdro.losses import Loss
from wdro.losses.deadline import OutOfTime, has_passed, seconds_left
from wdro.losses.expressions import evaluate, shaped
from wdro.losses.two_stage import as_one_stage, has_second_stage, stage_of
from wdro.reformulations.base import EXACT, Minimize, Optimum, Program, Solved, with_decision_made
from wdro.reformulations.decision_rule import best_rule
from wdro.reformulations.pieces import moves_by_column
from wdro.reformulations.plans import Plan
from wdro.reformulations.recourse_adversary import Answer, RecourseAdversary, Shortfall
from wdro.reformulations.recourse_feasibility import ADVICE, induced, naming_shortfalls, require_recourse
from wdro.reformulations.recourse_separation import splits_by_column
from wdro.reformulations.recourse_vertices import RecourseVertices, fits_one_program, is_whole

GROUPS = 40  # of rows, each with cuts of its own
TOLERANCE = 5e-8
ROUNDS = 500
MAX_PAIRS = 50_000_000  # rows × vertices in the pool


class RecourseCuts(RecourseVertices):
    name = "two-stage decomposition"
    identity = "cuts from the second stage's dual vertices, at the rows that the adversary moves to, bound it below"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        return has_second_stage(loss)

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        vertices, rows = stage_of(as_one_stage(loss).terms[0]).asymptotes, len(ball.center)
        if rows * (count := 3 * rows if vertices is None else len(vertices)) > MAX_PAIRS:
            raise UnsupportedError(
                f"this second stage may need {count:,} dual vertices on each of {rows:,} rows, over the limit of "
                f"{MAX_PAIRS:,} pairs; use fewer rows, or merge similar ones into weighted Samples"
            )

    def is_exact(self, loss: Loss, ball: WassersteinBall) -> bool:
        stage = stage_of(as_one_stage(loss).terms[0])
        if stage.listed is not None:
            return not ball.size or moves_by_column(loss, ball) or fits_one_program(loss, ball)
        return not ball.size or (splits_by_column(ball) and stage.is_lipschitz)

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        if not self.is_exact(loss, ball):
            return "cutting planes for a lower bound; an affine decision rule or the steepest slope for an upper one"
        vertices = stage_of(as_one_stage(loss).terms[0]).asymptotes
        proof = "a mixed-integer search for each row" if vertices is None else f"all {len(vertices):,} vertices"
        return f"cutting planes, until {proof} can raise the worst case no further"

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        loss = as_one_stage(loss)
        search = _Search(loss, ball, minimize)
        try:
            optimum = search.run()
        except UnboundedError:
            if loss.has_constant_slopes:
                raise
            return super().optimize(loss, ball, minimize)  # with z times x, the mean row says too little far out
        if has_passed(minimize.deadline) and optimum.value < math.inf:
            return optimum
        if (
            optimum.exact
            and optimum.price is None
            and fits_one_program(loss, ball)
            and all(map(is_whole, loss.variables()))
        ):
            frozen = loss.at(optimum.values)
            with suppress(SolverError):  # the decision stands without its price
                priced = super().optimize(frozen, ball, with_decision_made(minimize, frozen))
                return replace(optimum, price=priced.price if priced.exact else None)
        if optimum.exact:
            return optimum
        lower = search.lower
        if (ruled := best_rule(loss, ball, optimum, minimize)).value == math.inf:
            seconds_left(minimize.deadline)
            raise UnsupportedError(
                f"the optimum is at least {lower:.8g}, but no decision was found whose second stage provably has a "
                f"solution all over the ball. {ADVICE}"
            )
        upper = max(ruled.value, lower)  # the rule's program holds only to the solver's tolerance
        exact = upper - lower <= EXACT * search.size
        return replace(ruled, value=upper, gap=upper - lower, price=optimum.price if exact else None, exact=exact)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        search = _Search(as_one_stage(loss), ball, minimize)
        exact = search.run().exact
        return replace(search.worst.plan, exact=exact)


class _Leader(NamedTuple):
    """The decision against which the adversary has `found` the least."""

    found: float
    values: dict[int, Array]
    free: float
    adversary: RecourseAdversary
    price: float


class _Search:
    def __init__(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> None:
        self._loss, self._ball, self._minimize, self._master = loss, ball, minimize, _Master(loss, ball)
        stage = stage_of(loss.terms[0])
        self._kept = np.zeros((0, len(stage.words)))
        self._rays = stage.known_rays(minimize.deadline)
        self._tried: list[Optimum] = []  # decisions, each with a bound on its worst case
        self._leader: _Leader | None = None
        self.lower, self.size = -math.inf, 0.0
        self.worst: Answer

    def run(self) -> Optimum:
        try:
            optimum = self._until_settled()
        except OutOfTime:
            return self._best_so_far()
        except SolverError:
            if not has_passed(self._minimize.deadline):
                raise
            return self._best_so_far()
        return optimum if optimum.exact or not has_passed(self._minimize.deadline) else self._best_so_far()

    def _until_settled(self) -> Optimum:
        for _ in range(ROUNDS):
            solved = self._solve_master()
            self.lower = max(self.lower, solved.objective - solved.gap)
            try:
                if optimum := self._round(solved):
                    return optimum
            except Shortfall as shortfall:
                self._rays = np.vstack([self._rays, shortfall.rays])
            seconds_left(self._minimize.deadline)
        raise SolverError(f"the decomposition did not settle in {ROUNDS} rounds; the optimum is above {self.lower:.8g}")

    def _best_so_far(self) -> Optimum:
        """The decision with the lowest bound."""
        if leader := self._leader:
            with suppress(OutOfTime, Shortfall):
                self._note(leader.values, leader.free + leader.adversary.last_bound(leader.price))
        if not self._tried:
            raise OutOfTime
        best = min(self._tried, key=lambda optimum: optimum.value)
        return replace(best, gap=max(best.value - self.lower, 0.0))

    def _note(self, values: dict[int, Array], upper: float) -> None:
        if upper < math.inf:
            self._tried.append(Optimum(values, upper, math.inf, None, exact=False))

    def _solve_master(self) -> Solved:
        loss, ball = self._loss, self._ball
        if not loss.variables():  # a decision that is already made
            require_recourse(loss, ball, self._rays, self._minimize)
            return self._minimize(self._master.program(None))
        with naming_shortfalls(loss, ball, self._rays, self._minimize):
            return self._minimize(self._master.program(self._rays))

    def _round(self, solved: Solved) -> Optimum | None:
        """Answer the master's decision. If the answers show nothing new, bound its worst case from above."""
        frozen = self._loss.at(solved.values)
        adversary = RecourseAdversary(frozen, self._ball, self._kept, self._minimize)
        free, offered = float(evaluate(frozen.free, {})), self._master.price(solved.values)
        upper, settled = math.inf, False
        self._note(solved.values, free + adversary.by_slopes)
        while True:
            self.worst = adversary.worst()
            answers, price = [self.worst], adversary.price(offered) if adversary.responds else offered
            found = self.worst.value
            if adversary.responds and self._ball.order < math.inf:
                answers.append(adversary.respond(price))
                found = max(found, adversary.dual_value(answers[-1], price))
                answers += [adversary.respond(offered)] if self._ball.order == 2 and offered > price / 100 else []
            if self._leader is None or free + found < self._leader.found:
                self._leader = _Leader(free + found, solved.values, free, adversary, price)
            self._kept = np.vstack([answer.vertices for answer in answers])
            self.size = max(
                abs(free) + float(self.worst.plan.weights @ np.abs(self.worst.losses)), adversary.least_size
            )
            tolerance = TOLERANCE * self.size + solved.gap
            if free + found > solved.objective + tolerance:
                self._master.add(answers, adversary)
                return None
            if settled:
                break
            upper, settled = free + adversary.bound(price, tolerance), True
            self._note(solved.values, upper)
            if upper <= solved.objective + 2 * tolerance:
                break
        gap = max(upper - self.lower, 0.0)
        marginal = self._master.marginal(solved, price) if adversary.responds else None
        vanishes = self.size == adversary.least_size and not solved.cut_short  # then the master's accuracy is the limit
        return Optimum(solved.values, upper, gap, marginal, gap <= EXACT * self.size + 2 * vanishes * solved.gap)


class _Master:
    """The cuts so far, for each group of rows, and one copy of the second stage at the mean row."""

    def __init__(self, loss: Loss, ball: WassersteinBall) -> None:
        self._loss, self._ball, self._count = loss, ball, min(GROUPS, len(ball.center))
        self._groups = _similar(loss.terms[0].select(ball.center.dense()), self._count)
        self._priced = bool(ball.size) and ball.order < math.inf
        self._levels, self._spent = cp.Variable(self._count), cp.Variable(nonneg=True)  # the last is λ rᵖ
        self._action = cp.Variable(len(stage_of(loss.terms[0]).cost))
        self._cuts: list[sparse.csr_array] = []
        self._rates: list[Array] = []
        self._cover: cp.Constraint | None = None

    def program(self, rays: Array | None) -> Program:
        (term,), mean = self._loss.terms, self._ball.center.mean
        stage = stage_of(term)
        constraints = [] if rays is None else induced(term, self._ball, rays)
        if rays is not None:  # by Jensen's inequality, which keeps the first decision finite
            constraints += stage.meets(self._action, term.slope @ mean[term.columns] + term.offset)
            constraints.append(stage.cost @ self._action <= cp.sum(self._levels))
        elif not self._cuts:
            constraints.append(self._levels == float(stage.value(term.features(mean[None]))[0]) / self._count)
        if self._cuts:
            table = cp.hstack([term.slope, shaped(term.offset, term.offset.size, 1)])
            terms = cp.hstack([shaped(table, table.size), -self._spent])
            self._cover = (
                sparse.vstack(self._cuts) @ terms <= self._levels[np.tile(np.arange(self._count), len(self._cuts))]
            )
            constraints.append(self._cover)
        return Program(Loss((), self._loss.dim, self._loss.free + cp.sum(self._levels) + self._spent), constraints)

    def add(self, answers: list[Answer], adversary: RecourseAdversary) -> None:
        ball = self._ball
        for answer in answers:
            plan = answer.plan
            merge = sparse.csr_array((plan.weights, (self._groups[plan.origins], np.arange(len(plan.weights)))))
            columns = (*self._loss.terms[0].select(plan.points).T, np.ones(len(plan.points)))
            moments = np.stack([merge @ (answer.vertices * column[:, None]) for column in columns], axis=2)
            spent = merge @ answer.costs / (ball.size**ball.order if self._priced else 1)
            spent[spent < 1e-10] = 0  # a conic solver's noise
            self._cuts.append(sparse.csr_array(np.column_stack([moments.reshape(self._count, -1), spent])))
            if ball.order == math.inf and adversary.responds:
                self._rates.append(merge @ adversary.rates(answer))

    def price(self, values: dict[int, Array]) -> float:
        return float(values[self._spent.id]) / self._ball.size**self._ball.order if self._priced else 0.0

    def marginal(self, solved: Solved, price: float) -> float | None:
        """The growth of the optimum per unit of radius."""
        ball = self._ball
        if self._priced:
            return float(ball.order * ball.size ** (ball.order - 1) * price)
        if self._cover is None or len(self._rates) < len(self._cuts):
            return None
        return float(evaluate(self._cover.dual_variables[0], solved.values) @ np.concatenate(self._rates))


def _similar(rows: Array, count: int) -> np.ndarray:
    """Number the rows by groups of neighbours: again and again, the largest is halved along its widest column."""
    groups, spread = np.zeros(len(rows), dtype=np.intp), rows.std(axis=0) + np.finfo(float).tiny
    for fresh in range(1, count):
        members = np.flatnonzero(groups == np.bincount(groups).argmax())
        ranking = np.argsort(rows[members, (rows[members].std(axis=0) / spread).argmax()])
        groups[members[ranking[: len(members) // 2]]] = fresh
    return groups
