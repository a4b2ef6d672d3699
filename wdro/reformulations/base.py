"""What every duality theorem provides."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import cvxpy as cp

from wdro.ambiguity import WassersteinBall
from wdro.checks import Array
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate
from wdro.losses.loss import Term
from wdro.losses.outer import Max
from wdro.reformulations.plans import Plan

Radius: TypeAlias = float | cp.Parameter
EXACT = 1e-6  # the relative gap up to which a pair of bounds counts as the optimum


@dataclass(frozen=True, eq=False)
class Program:
    """The worst case as a minimum, over helper variables, of the mean of `loss` on the ball's rows.

    Rows may be merged exactly in the terms of `loss`, but not where they enter its free part or the constraints.
    `price` is the derivative of the optimum in the radius, in terms of the variables and the constraints'
    dual variables.
    """

    loss: Loss
    constraints: list[cp.Constraint] = field(default_factory=list)
    price: cp.Expression | None = None
    frozen: Loss | None = None  # the loss at a decision already made, if the modeler's constraints play no part

    def optimum(self, solved: Solved, parameters: Values | None = None) -> Optimum:
        price = None if self.price is None else float(evaluate(self.price, {**solved.values, **(parameters or {})}))
        return Optimum(solved.values, solved.objective, solved.gap, price, exact=not solved.cut_short)


class Solved(Protocol):
    """A minimised program. `values` holds variables and dual variables alike, by id."""

    @property
    def values(self) -> dict[int, Any]: ...
    @property
    def primal(self) -> dict[int, Any]: ...
    @property
    def duals(self) -> dict[int, Any]: ...
    @property
    def integral(self) -> bool: ...
    @property
    def cut_short(self) -> bool: ...
    @property
    def objective(self) -> float: ...
    @property
    def gap(self) -> float: ...


@dataclass(frozen=True)
class Minimize:
    """Adds the modeler's constraints to a program, and solves it. On a path, `reuse` may know a quicker way."""

    solve: Callable[[Program], Solved]
    reuse: Callable[[Reformulation, Loss, WassersteinBall], Optimum | None] | None = None
    deadline: float = math.inf  # on the clock of time.monotonic

    def __call__(self, program: Program) -> Solved:
        return self.solve(program)


@dataclass(frozen=True)
class Optimum:
    values: dict[int, Array]
    value: float
    gap: float
    price: float | None
    exact: bool = True  # or else `value` and `value` − `gap` are only bounds


class Reformulation(ABC):
    """An exact rewriting of the worst-case expectation. `identity` states it, for `Problem.explain`."""

    name: str
    identity: str

    @abstractmethod
    def applies(self, loss: Loss, ball: WassersteinBall) -> bool: ...

    @abstractmethod
    def build(self, loss: Loss, ball: WassersteinBall) -> Program: ...

    @abstractmethod
    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        """Where the adversary moves the lifted rows, for a loss whose decision is frozen."""

    def check(self, loss: Loss, ball: WassersteinBall) -> None:  # noqa: B027
        """Refuse at once a program that is past a size limit."""

    def is_exact(self, loss: Loss, ball: WassersteinBall) -> bool:
        """Whether `optimize` is expected to find the optimum, rather than bounds on it."""
        return True

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        """How the program is solved, in words."""
        terms = self.build(loss, ball).loss.terms
        pieces = [len(term.outer.pieces) for term in terms if isinstance(term.outer, Max)]
        steps = [f"rows on the same one of {sum(pieces)} linear pieces merge"] * bool(pieces)
        steps += ["Newton steps handle the smooth terms"] * (len(pieces) < len(terms))
        return f"fast path: {', and '.join(steps)}" if steps else "one conic program, in which rows do not merge"

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        """Minimise the worst case."""
        if minimize.reuse and (optimum := minimize.reuse(self, loss, ball)):
            return optimum
        program = self.build(loss, ball)
        return program.optimum(minimize(program))


class AffineInRadius(Reformulation):
    """The radius is in none of the program's terms, and elsewhere only as a factor. A path compiles it once."""

    @abstractmethod
    def with_radius(self, loss: Loss, ball: WassersteinBall, radius: Radius) -> Program:
        """The program for a positive `radius`, in place of the ball's own."""

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        return self.with_radius(loss, ball, ball.size)


def with_decision_made(minimize: Minimize, frozen: Loss) -> Minimize:
    return Minimize(lambda program: minimize(replace(program, frozen=frozen)), deadline=minimize.deadline)


def movable(loss: Loss, ball: WassersteinBall) -> list[Term]:
    return [term for term in loss.terms if len(ball.metric.coordinates(term.columns))]


def rewritten(loss: Loss, ball: WassersteinBall, terms: Sequence[Term] = (), extra: cp.Expression | float = 0) -> Loss:
    """The loss with new terms in place of its movable ones, and an extra cost."""
    still = [term for term in loss.terms if not len(ball.metric.coordinates(term.columns))]
    return Loss((*still, *terms), loss.dim, loss.free + extra, loss.labelled, loss.name)
