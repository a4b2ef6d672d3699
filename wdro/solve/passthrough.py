"""Hand a conic program to any other solver, through cvxpy."""

from __future__ import annotations

import math
import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnboundedError, UnsupportedError
from wdro.solve.conic import Cone, Conic

TIGHT: dict[str, dict[str, Any]] = {
    "SCS": {"eps": 1e-9},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000},
    "SCIP": {"limits/absgap": 5e-5},
}
TIME_LIMITS = {"HIGHS": "time_limit", "OSQP": "time_limit", "SCIP": "limits/time", "SCS": "time_limit_secs"}


def continuous_by(name: str, program: Conic, seconds: float) -> tuple[Array, Array, Array]:
    """Return the point, the slacks and the multipliers."""
    x, parts, _ = _solve(name, program, _limit(name, seconds))
    if any(constraints[0].dual_value is None for _, constraints in parts):
        raise UnsupportedError(f"{name} gave no multipliers, without which its answer cannot be checked")
    slack = np.concatenate([np.zeros(0), *(np.ravel(slack.value) for slack, _ in parts)])
    return x, slack, np.concatenate([np.zeros(0), *(np.ravel(constraints[0].dual_value) for _, constraints in parts)])


def integer_by(name: str, program: Conic, seconds: float) -> tuple[Array, float]:
    """Return the best point with whole numbers, and how far its objective may be above the optimum."""
    if name == "SCIP":
        x, _, raw = _solve(name, program, _limit(name, seconds))
        return x, raw["model"].getPrimalbound() - raw["model"].getDualbound()
    if seconds < math.inf:
        raise UnsupportedError(f"a time limit needs HiGHS or SCIP for integer decisions, not {name}")
    return _solve(name, program, {})[0], 0.0


def _limit(name: str, seconds: float) -> dict[str, Any]:
    return {TIME_LIMITS[name]: seconds} if name in TIME_LIMITS and seconds < math.inf else {}


def _solve(
    name: str, program: Conic, options: dict[str, Any]
) -> tuple[Array, list[tuple[cp.Expression, list[cp.Constraint]]], Any]:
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
        data, chain, inverse = problem.get_problem_data(name, solver_opts={})
    except cp.SolverError:
        raise UnsupportedError(f"{name} cannot take this program, which needs {program.needs()}") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # about accuracy, which the audit measures
            raw = chain.solve_via_data(problem, data, warm_start=False, solver_opts=TIGHT.get(name, {}) | options)
            if name == "SCIP" and raw["scip_status"] == "userinterrupt":
                raise KeyboardInterrupt
            problem.unpack_results(raw, chain, inverse)
    except Exception as error:  # SCIP raises nothing narrower
        raise SolverError(f"{name} found no decision") from error
    if steps.value is None:
        raise InfeasibleError if problem.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE) else UnboundedError
    if len(whole) and name != "SCIP" and problem.status != cp.OPTIMAL:
        raise SolverError(f"{name} stopped before it proved an optimum ({problem.status})")
    return x.value, parts, raw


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
