"""Pass a linear program, with or without integers, to HiGHS, and make sure that HiGHS holds the program that it got."""

from __future__ import annotations

import math
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from wdro.errors import SolverError

SMALLEST_ENTRY = 1e-12  # the lowest `small_matrix_value` that HiGHS accepts; it drops the entries up to this size
NEGLIGIBLE = 1e-9  # HiGHS's own default for that option, here taken relative to an entry's row and column
LARGEST_BESIDE_INTEGERS = 1e15  # HiGHS's default limit, past which its branch and bound can crash
WIDEST_RANGE = {
    "small_matrix_value": SMALLEST_ENTRY,
    "large_matrix_value": math.inf,
    "infinite_bound": math.inf,
    "infinite_cost": math.inf,
}
HEURISTICS = "feasibility_jump", "rins", "rens", "root_reduced_cost"
# With few integers, HiGHS searches its tree sooner than it runs its heuristics or restarts.
TREE_ONLY = dict.fromkeys(["mip_allow_restart", *(f"mip_heuristic_run_{name}" for name in HEURISTICS)], False)


def load(
    cost: Any, matrix: Any, rows: tuple[Any, Any], columns: tuple[Any, Any], whole: Any = None, **options: Any
) -> Any:
    """A silent `highspy.Highs`, ready to `run`, that holds: minimise cost @ x with matrix @ x and x within bounds.

    `rows` and `columns` are each a lower and an upper bound, as numbers or arrays. The mask `whole` marks the
    integers, and `options` are HiGHS's own. The caller scales the program, since HiGHS's tolerances are absolute.
    """
    matrix = sparse.csc_array(matrix, dtype=float)
    if not (np.isfinite(matrix.data).all() and np.isfinite(cost).all()):
        raise SolverError("HiGHS cannot load the program: a coefficient is infinite or not a number")
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = np.asarray(cost, dtype=float)
    model.row_lower_, model.row_upper_ = (np.full(matrix.shape[0], side, dtype=float) for side in rows)
    model.col_lower_, model.col_upper_ = (np.full(matrix.shape[1], side, dtype=float) for side in columns)
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    if whole is not None and np.any(whole):
        if (largest := np.abs(matrix.data).max(initial=0)) >= LARGEST_BESIDE_INTEGERS:
            raise SolverError(f"HiGHS cannot branch with a coefficient of {largest:.1e}; tighten any big-M")
        model.integrality_ = [highspy.HighsVarType(int(flag)) for flag in whole]
    solver = highspy.Highs()
    for name, value in {"output_flag": False, **WIDEST_RANGE, **options}.items():
        if solver.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise SolverError(f"HiGHS does not accept the option {name}={value!r}")
    status = solver.passModel(model)
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS cannot load the program: a bound is not a number, or is infinite on its wrong side")
    if status == highspy.HighsStatus.kWarning:
        _refuse_lost_entries(matrix)
    return solver


def _refuse_lost_entries(matrix: sparse.csc_array) -> None:
    """A dropped entry counts as rounding error only if it is negligible both in its row and in its column."""
    sizes = abs(matrix).tocoo()
    in_row, in_column = (sizes.max(axis=axis).toarray().ravel() for axis in (1, 0))
    neighbours = np.minimum(in_row[sizes.row], in_column[sizes.col])
    if (lost := (sizes.data <= SMALLEST_ENTRY) & (sizes.data > NEGLIGIBLE * neighbours)).any():
        raise SolverError(
            f"HiGHS would drop a coefficient of {sizes.data[lost].max():.1e} from a program whose largest is "
            f"{sizes.data.max():.1e}; look for a huge big-M, or for constants that differ as widely"
        )
