"""Hand a scaled conic program to Clarabel, or through cvxpy to any other solver."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnboundedError, UnsupportedError
from wdro.solve.conic import Answer, Cone, Conic, audit

# Clarabel can lose its footing in the last digits, and then does better on another path. Programs arrive scaled.
PATHS: tuple[dict[str, Any], ...] = (
    {"tolerance": 1e-11},
    {"tolerance": 1e-10, "equilibrate_enable": True, "static_regularization_constant": 1e-10},
    {"tolerance": 1e-9, "max_step_fraction": 0.85},
    {"tolerance": 1e-8, "equilibrate_enable": True},
)
BREACH = 1e-7  # the largest relative violation of a constraint that is accepted
MAGNIFICATION = 1e3  # branch-and-bound solvers have absolute tolerances near 1e-6, so they get larger numbers
TIGHT: dict[str, dict[str, Any]] = {
    "HIGHS": {"mip_rel_gap": 0.0, "mip_abs_gap": 1e-7},
    "SCS": {"eps": 1e-9},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000},
}
CLARABEL_CONES = {
    "zero": lambda cone: clarabel.ZeroConeT(cone.size),
    "nonneg": lambda cone: clarabel.NonnegativeConeT(cone.size),
    "soc": lambda cone: clarabel.SecondOrderConeT(cone.size),
    "psd": lambda cone: clarabel.PSDTriangleConeT(cone.parameter),
    "exp": lambda cone: clarabel.ExponentialConeT(),
    "power": lambda cone: (
        clarabel.PowerConeT(cone.parameter[0]) if cone.size == 3 else clarabel.GenPowerConeT(cone.parameter, 1)
    ),
}


def solve_conic(program: Conic, solver: str | None = None) -> Answer:
    """Solve a program, and audit the answer whatever status the solver gave it."""
    size = _objective_size(program)
    quadratic = None if program.quadratic is None else program.quadratic / size
    program = replace(program, cost=program.cost / size, quadratic=quadratic)
    answer = _branch(program, solver) if program.lattice.any() else _continuous(program, solver)
    return Answer(answer.x, size * answer.duals, size * answer.gap)


def estimate(program: Conic) -> Array:
    """A rough minimiser of the continuous relaxation, with no audit."""
    size = _objective_size(program)
    program = replace(program, cost=program.cost / size, quadratic=program.quadratic / size)
    return _clarabel(program, 1e-8, iterative_refinement_enable=False)[0]


def _objective_size(program: Conic) -> float:
    curvature = 0.0 if program.quadratic is None else program.quadratic.diagonal().max()
    return float(max(np.abs(program.cost).max(initial=0), curvature)) or 1.0


def _continuous(program: Conic, solver: str | None) -> Answer:
    own, answers = solver in (None, "CLARABEL"), []
    for path in PATHS if own else PATHS[:1]:
        x, slack, duals = _clarabel(program, **path) if own else _cvxpy(program, solver)
        breach, gap = audit(program, x, slack, duals)
        if breach <= BREACH and math.isfinite(gap):
            answers.append(Answer(x, duals, gap))
            if gap <= 1e-7 * max(1, abs(program.objective(x))):
                break
    if not answers:
        raise SolverError(f"{solver or 'Clarabel'} gave a point that breaks a constraint by {breach:.1e} of its size")
    return min(answers, key=lambda answer: answer.gap)


def _branch(program: Conic, solver: str | None) -> Answer:
    """Find the integers by branch and bound; then hold them, and solve for the rest to full accuracy."""
    linear = program.quadratic is None and program.kinds("zero", "nonneg").all()
    if solver is None and not linear and "SCIP" not in cp.installed_solvers():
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
    found = _cvxpy(larger, solver or ("HIGHS" if linear else "SCIP"))[0] / MAGNIFICATION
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
    try:
        answer = _continuous(rest, None)
    except InfeasibleError:
        raise SolverError("the constraints hold only if the integers are not quite whole; tighten any big-M") from None
    x = np.where(whole, held, answer.x)
    return Answer(x, answer.duals, answer.gap + max(0.0, program.objective(x) - program.objective(found)))


def _clarabel(program: Conic, tolerance: float, **options: Any) -> tuple[Array, Array, Array]:
    settings = clarabel.DefaultSettings()
    for name, value in {"verbose": False, "equilibrate_enable": False, "max_threads": 1, **options}.items():
        setattr(settings, name, value)
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    size, quadratic = len(program.cost), program.quadratic
    if quadratic is None:
        upper = sparse.csc_array((size, size))
    else:
        upper = sparse.triu(quadratic, format="csc") if sparse.issparse(quadratic) else _upper(quadratic)
    cones = [CLARABEL_CONES[cone.kind](cone) for cone in program.cones]
    program.matrix.sort_indices()
    solution = clarabel.DefaultSolver(upper, program.cost, program.matrix, program.bound, cones, settings).solve()
    if "PrimalInfeasible" in str(solution.status):
        raise InfeasibleError
    if "DualInfeasible" in str(solution.status):
        raise UnboundedError
    return np.array(solution.x), np.array(solution.s), np.array(solution.z)


def _upper(matrix: Array) -> sparse.csc_array:
    columns, rows = np.nonzero(np.tril(matrix))
    starts = np.searchsorted(columns, np.arange(len(matrix) + 1))
    return sparse.csc_array((matrix[columns, rows], rows, starts), shape=matrix.shape)


def _cvxpy(program: Conic, solver: Any) -> tuple[Array, Array, Array]:
    whole = np.flatnonzero(program.lattice)
    steps = cp.Variable(len(program.cost), integer=(whole,) if len(whole) else False)
    x = cp.multiply(np.where(program.lattice > 0, program.lattice, 1.0), steps)
    objective = program.cost @ x
    if program.quadratic is not None:
        objective += cp.quad_form(x, program.quadratic, assume_PSD=True) / 2
    rows, ends = program.matrix.tocsr(), np.cumsum([cone.size for cone in program.cones])
    parts = [
        _membership(program.bound[end - cone.size : end] - rows[end - cone.size : end] @ x, cone)
        for cone, end in zip(program.cones, ends, strict=True)
    ]
    problem = cp.Problem(cp.Minimize(objective), [constraint for _, part in parts for constraint in part])
    try:
        data, chain, inverse = problem.get_problem_data(solver, solver_opts={})
    except cp.SolverError as error:
        kinds = {cone.kind for cone in program.cones} - {"zero", "nonneg"} | ({"integer"} if len(whole) else set())
        needs = ", ".join(sorted(kinds)) or "linear"
        raise UnsupportedError(f"{solver} cannot take this program, which has {needs} constraints: {error}") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # about accuracy, which the audit measures
            raw = chain.solve_via_data(problem, data, warm_start=False, solver_opts=dict(TIGHT.get(solver, {})))
            problem.unpack_results(raw, chain, inverse)
    except cp.SolverError as error:
        raise SolverError(f"{solver} failed on this program") from error
    if steps.value is None:
        raise InfeasibleError if problem.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE) else UnboundedError
    if len(whole):
        if problem.status != cp.OPTIMAL:
            raise SolverError(f"{solver} stopped before it proved an optimum ({problem.status})")
        return x.value, np.zeros(0), np.zeros(0)
    slack = np.concatenate([np.zeros(0), *(np.ravel(slack.value) for slack, _ in parts)])
    return x.value, slack, np.concatenate([np.zeros(0), *(np.ravel(part[0].dual_value) for _, part in parts)])


def _membership(rows: cp.Expression, cone: Cone) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The slack of some rows, and constraints that keep them in a cone; the first carries their multipliers."""
    if cone.kind == "zero":
        return cp.Constant(np.zeros(cone.size)), [-rows == 0]
    if cone.kind == "nonneg":
        return cp.pos(rows), [rows >= 0]
    s = cp.Variable(cone.size)
    if cone.kind == "soc":
        inside = cp.SOC(s[0], s[1:]) if cone.size > 1 else s >= 0
    elif cone.kind == "exp":
        inside = cp.ExpCone(s[0], s[1], s[2])
    elif cone.kind == "power":
        inside = cp.PowConeND(s[:-1], s[-1], np.array(cone.parameter))
    else:
        place = np.zeros((cone.parameter, cone.parameter), dtype=int)
        place[np.tril_indices(cone.parameter)] = np.arange(cone.size)
        factor = np.where(np.eye(cone.parameter), 1, math.sqrt(0.5))
        inside = cp.multiply(factor, cp.reshape(s[np.maximum(place, place.T).ravel()], place.shape, order="C")) >> 0
    return s, [s - rows == 0, inside]
