"""Choose a solver for a scaled conic program, and audit its answer."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro import checks
from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnboundedError, UnsupportedError
from wdro.solve.conic import ADRIFT, BREACH, Answer, Conic, Guess, audit
from wdro.solve.embedded import by_clarabel, by_highs
from wdro.solve.passthrough import continuous_by, integer_by
from wdro.solve.scaling import with_rows_rescaled

# Clarabel can lose its footing in the last digits, and then does better on another path. Programs arrive scaled.
PATHS: tuple[dict[str, Any], ...] = (
    {"tolerance": 1e-11},
    {"tolerance": 1e-10, "equilibrate_enable": True, "static_regularization_constant": 1e-10},
    {"tolerance": 1e-9, "max_step_fraction": 0.85},
    {"tolerance": 1e-8, "equilibrate_enable": True},
)
QUICK = {"tolerance": 1e-10, "iterative_refinement_max_iter": 1}  # tried first where dense rows make each step dear
MAGNIFICATION = 1e3  # branch-and-bound solvers have absolute tolerances near 1e-6, so they get larger numbers
MAX_INTEGERS = 100_000
ROUNDING_COST = 1e-3  # a rise of the objective from rounding the integers that no finer frame would make up
SLIGHT_DRIFT = 10  # steps from the centre; the last way to solve a program spares no effort against drift
GRACE = 1.0  # seconds past the time limit, for a solve that has no decision yet to come to one

NOT_WHOLE = "the best decision that was found needs integers that are not quite whole; tighten any big-M"
OUT_OF_TIME = "the time limit came before any decision that meets the constraints"


@dataclass(frozen=True)
class Solver:
    """The solver that the modeler named, if any, and when the search has to end."""

    name: str | None = None
    deadline: float = math.inf
    branches: bool = False  # whether wdro's own branch and bound takes the integers
    watched: frozenset[int] = frozenset()  # the ids of constraints that must hold beside their own terms
    equilibrated: bool = False  # whether the variables that the loss does not read are scaled to balance the matrix

    @staticmethod
    def read(name: str | None, time_limit: float | None = None) -> Solver:
        if name is not None and (name := str(name).upper()) not in (installed := cp.installed_solvers()):
            raise UnsupportedError(f"the solver {name} is not installed; cvxpy has {', '.join(installed)}")
        seconds = math.inf if time_limit is None else checks.number(time_limit, "time_limit")
        return Solver(name, time.monotonic() + seconds)

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def seconds(self) -> float:
        """The time for one more program: never so little that it is sure to find nothing."""
        self.require_time()
        return max(self.deadline - time.monotonic(), GRACE / 2)

    def require_time(self, grace: float = GRACE) -> None:
        """Stop a stage that has nothing to return yet, once the time limit and the grace after it have passed."""
        if time.monotonic() >= self.deadline + grace:
            raise SolverError(OUT_OF_TIME)


DEFAULT = Solver()


def solve_conic(program: Conic, solver: Solver = DEFAULT) -> Answer:
    """Solve a program, and audit the answer whatever status the solver gave it."""
    size = _objective_size(program)
    quadratic = None if program.quadratic is None else program.quadratic / size
    program = replace(program, cost=program.cost / size, quadratic=quadratic)
    answer = _without_far_bounds(program, solver)
    return Answer(answer.x, size * answer.duals, size * answer.gap)


def estimate(program: Conic, solver: Solver = DEFAULT) -> Guess:
    """A rough minimiser of the continuous relaxation, with no audit."""
    size = _objective_size(program)
    scaled = program.with_objective(program.cost / size, program.quadratic / size)
    x, _, duals = by_clarabel(scaled, 1e-8, iterative_refinement_enable=False, time_limit=solver.seconds)
    return Guess(x, size * duals)


def _objective_size(program: Conic) -> float:
    curvature = 0.0 if program.quadratic is None else program.quadratic.diagonal().max()
    return float(max(np.abs(program.cost).max(initial=0), curvature)) or 1.0


def _without_far_bounds(program: Conic, solver: Solver) -> Answer:
    """Solve without the far bounds first, and keep that answer if it meets them.

    An interior-point method drifts to the middle of whatever is optimal, and a far bound puts that far away. HiGHS's
    branch and bound can cut off the optimum beside one.
    """
    matrix, solve = program.matrix, _branch if program.lattice.any() else _continuous
    steps = np.repeat(np.maximum(program.lattice, 1), np.diff(matrix.indptr))
    reach = np.bincount(matrix.indices, np.abs(matrix.data) * steps, len(program.bound))
    if (far := (reach > 0) & (reach < 1e-5 * program.bound) & program.kinds("nonneg")).any():
        nearer = matrix.copy()
        nearer.data[far[matrix.indices]] = 0
        with contextlib.suppress(UnboundedError, SolverError):
            answer = solve(replace(program, matrix=nearer), solver)
            if (matrix @ answer.x <= program.bound)[far].all():
                return answer
    return solve(program, solver)


def _continuous(program: Conic, solver: Solver) -> Answer:
    answers = []
    for x, slack, duals in _tries(program, solver):
        breach, gap = audit(program.matrix, program.bound, program.gradient(x), x, slack, duals)
        if breach <= BREACH and math.isfinite(gap):
            answers.append(Answer(x, duals, gap))
            if gap <= 1e-8 * max(1, abs(program.objective(x)), np.abs(x).max() / 10):
                break
        if solver.expired:
            break
    if not answers and solver.expired:
        raise SolverError(OUT_OF_TIME)
    if not answers:
        raise SolverError(
            f"{solver.name or 'Clarabel'} gave a point that breaks a constraint by {breach:.1e} of its size"
        )
    return min(answers, key=lambda answer: answer.gap)


def _tries(program: Conic, solver: Solver) -> Iterator[tuple[Array, Array, Array]]:
    if solver.name not in (None, "CLARABEL"):
        yield continuous_by(solver.name, program, solver.seconds)
        return
    dense = program.matrix.nnz > max(5000, 10 * len(program.bound))
    drift = SLIGHT_DRIFT if solver.equilibrated else ADRIFT
    for path in (*[QUICK] * dense, *PATHS):
        found = by_clarabel(program, time_limit=solver.seconds, **path)
        if not np.abs(found[0]).max() < drift:  # where many points are optimal, a slight pull picks a near one
            pull = 1e-10 * sparse.eye_array(len(program.cost), format="csc")
            yield by_clarabel(program.plus(0 * program.cost, pull, 0 * program.cost), time_limit=solver.seconds, **path)
        yield found


def _branch(program: Conic, solver: Solver) -> Answer:
    """Find the integers by branch and bound; then hold them, and solve for the rest to full accuracy."""
    linear = program.is_linear
    if (count := np.count_nonzero(program.lattice)) > MAX_INTEGERS:
        raise UnsupportedError(f"the model has {count:,} integer variables, over the limit of {MAX_INTEGERS:,}")
    if solver.name is None and not linear and "SCIP" not in cp.installed_solvers():
        raise UnsupportedError(
            "integer decisions together with a cone need SCIP: install wdro's `scip` extra (pip install pyscipopt), "
            "name another solver, or use a ball of norm 1 or inf with a piecewise-linear loss"
        )
    whole = program.lattice > 0
    larger = replace(
        program,
        bound=MAGNIFICATION * program.bound,
        quadratic=None if program.quadratic is None else program.quadratic / MAGNIFICATION,
        lattice=MAGNIFICATION * program.lattice,
    )
    if linear and solver.name in (None, "HIGHS"):
        found, gap = by_highs(larger, solver.seconds)
    else:
        found, gap = integer_by(solver.name or "SCIP", larger, solver.seconds)
    found, gap = found / MAGNIFICATION, gap / MAGNIFICATION
    held = np.zeros(len(found))
    held[whole] = np.round(found[whole] / program.lattice[whole]) * program.lattice[whole]
    rest = replace(
        program,
        cost=np.where(whole, 0, program.gradient(held)),
        quadratic=None if program.quadratic is None else sparse.csc_array(program.quadratic) * ~whole * ~whole[:, None],
        matrix=sparse.csc_array(program.matrix * ~whole),
        bound=program.bound - program.matrix @ held,
        lattice=np.zeros(len(held)),
    )
    rest, sizes = with_rows_rescaled(rest)
    try:
        answer = _continuous(rest, DEFAULT)
    except InfeasibleError:
        raise SolverError(NOT_WHOLE) from None
    x = np.where(whole, held, answer.x)
    rise = program.objective(x) - program.objective(found)
    if rise > ROUNDING_COST * max(1, abs(program.objective(x))) and not solver.expired:
        raise SolverError(NOT_WHOLE)
    return Answer(x, answer.duals / sizes, answer.gap + max(0.0, gap + rise))
