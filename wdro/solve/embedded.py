"""The two solvers that are called directly: Clarabel for cones, and HiGHS for linear programs with integers."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from wdro import highs
from wdro.checks import Array
from wdro.errors import InfeasibleError, SolverError, UnboundedError
from wdro.solve.conic import Conic

LONG = 100_000  # entries from which a conic solve may take long enough to be interrupted
ROUNDING = 1e-14  # what is left of an entry of a scaled program where an intercept has cancelled it
SMALL_TREE = 20  # integers, up to which HiGHS searches its tree sooner than it runs its heuristics
CONES = {
    "zero": lambda cone: clarabel.ZeroConeT(cone.size),
    "nonneg": lambda cone: clarabel.NonnegativeConeT(cone.size),
    "soc": lambda cone: clarabel.SecondOrderConeT(cone.size),
    "psd": lambda cone: clarabel.PSDTriangleConeT(cone.parameter),
    "exp": lambda cone: clarabel.ExponentialConeT(),
    "power": lambda cone: (
        clarabel.PowerConeT(cone.parameter[0]) if cone.size == 3 else clarabel.GenPowerConeT(cone.parameter, 1)
    ),
}


def by_clarabel(program: Conic, tolerance: float, **options: Any) -> tuple[Array, Array, Array]:
    """Return the point, the slacks and the multipliers. Programs arrive scaled, and more threads only slow it."""
    settings = clarabel.DefaultSettings()
    for name, value in {"verbose": False, "equilibrate_enable": False, "max_threads": 1, **options}.items():
        setattr(settings, name, value)
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    cones = [CONES[cone.kind](cone) for cone in program.cones]
    program.matrix.sort_indices()
    solver = clarabel.DefaultSolver(_upper(program), program.cost, program.matrix, program.bound, cones, settings)
    if program.matrix.nnz < LONG:
        solution = solver.solve()
    else:
        stop = threading.Event()
        solver.set_termination_callback(lambda _: stop.is_set())
        solution = _interruptible(solver.solve, stop.set)
    if "PrimalInfeasible" in str(solution.status):
        raise InfeasibleError
    x = np.array(solution.x)
    if "DualInfeasible" in str(solution.status):
        if program.cost @ x < -1e-9 * np.abs(x).max():
            raise UnboundedError
        x[:] = np.nan  # the ray is level but for rounding
    return x, np.array(solution.s), np.array(solution.z)


def by_highs(program: Conic, seconds: float) -> tuple[Array, float]:
    """Return the best point with whole numbers, and how far its objective may be above the optimum."""
    matrix = program.matrix * (steps := np.where(program.lattice > 0, program.lattice, 1.0))
    matrix.data[np.abs(matrix.data) < ROUNDING] = 0
    matrix.eliminate_zeros()
    options: dict[str, Any] = {"mip_rel_gap": 0.0, "mip_abs_gap": 1e-7, "time_limit": seconds}
    if np.count_nonzero(program.lattice) <= SMALL_TREE:
        options |= highs.TREE_ONLY
    rows = np.where(program.kinds("zero"), program.bound, -np.inf), program.bound
    solver = highs.load(program.cost * steps, matrix, rows, (-np.inf, np.inf), program.lattice > 0, **options)
    solver.HandleUserInterrupt = True
    _interruptible(solver.run, solver.cancelSolve)
    status, info = solver.getModelStatus().name, solver.getInfo()
    if status in ("kInfeasible", "kUnbounded", "kUnboundedOrInfeasible"):
        raise InfeasibleError if status == "kInfeasible" else UnboundedError
    if not solver.getSolution().value_valid:
        raise SolverError(f"HiGHS found no decision ({solver.modelStatusToString(solver.getModelStatus())})")
    return steps * solver.getSolution().col_value, max(0.0, info.objective_function_value - info.mip_dual_bound)


def _interruptible(run: Callable[[], Any], stop: Callable[[], None]) -> Any:
    """Compiled code does not see Ctrl-C, so it runs in a thread, and is told to stop."""
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(run)
        try:
            while not task.done():
                wait([task], 0.2)
        finally:
            stop()
    return task.result()


def _upper(program: Conic) -> sparse.csc_array:
    size, matrix = len(program.cost), program.quadratic
    if matrix is None:
        return sparse.csc_array((size, size))
    if sparse.issparse(matrix):
        return sparse.triu(matrix, format="csc")
    columns, rows = np.nonzero(np.tril(matrix))
    return sparse.csc_array((matrix[columns, rows], rows, np.searchsorted(columns, np.arange(size + 1))), (size, size))
