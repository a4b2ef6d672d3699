"""Have cvxpy compile everything but the rows, once, and map answers back to its variables."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from scipy import sparse

from wdro.checks import Array, Mask
from wdro.errors import UnsupportedError
from wdro.losses.expressions import Values, evaluate, shaped
from wdro.solve.conic import Cone, Conic


class _ClarabelForm(CLARABEL):  # type: ignore[misc]
    """Clarabel's standard form, with integer variables let through."""

    MIP_CAPABLE = True
    MI_SUPPORTED_CONSTRAINTS = CLARABEL.SUPPORTED_CONSTRAINTS

    def name(self) -> str:
        return "WDRO"


class Span(NamedTuple):
    """A parameter in which a program's cost and constraints are affine, and the range that it takes."""

    parameter: cp.Parameter
    low: float
    high: float


class Compiled:
    """An objective and constraints in conic form, over one vector x, in which some `affine` expressions can be read."""

    def __init__(
        self,
        objective: cp.Expression,
        constraints: Sequence[cp.Constraint],
        affine: Sequence[cp.Expression],
        span: Span | None = None,
    ) -> None:
        # The expressions ride along as the rows of a placeholder equation, and are then taken out.
        affine = list({id(e): e for e in affine if not isinstance(e, cp.Constant)}.values())
        placeholder = cp.hstack([np.zeros(1), cp.Variable(1), *(shaped(e, e.size) for e in affine)]) == 0
        problem = cp.Problem(cp.Minimize(objective), [placeholder, *constraints])
        self.variables: list[cp.Variable] = problem.variables()
        self._constraints, self._span = constraints, span
        data, self._chain, self._inverse = self._data(problem, span and span.low)
        stuffed, rows, bound = data["param_prob"], sparse.csr_array(data["A"]), data["b"]
        self._columns: dict[int, int] = dict(stuffed.var_id_to_col)
        for step in self._chain.reductions:  # cvxpy may put a plain variable in place of one that has attributes
            for own, (stand_in, *_) in getattr(step, "var_id_map", {}).items():
                self._columns |= {own: self._columns[stand_in]} if stand_in in self._columns else {}
        self._conic_constraints = stuffed.constraints
        position = [constraint.id for constraint in stuffed.constraints].index(placeholder.id)
        first = sum(constraint.size for constraint in stuffed.constraints[:position])
        ends = np.cumsum([2, *(e.size for e in affine)])
        self._places = {id(e): np.arange(a, b) for e, (a, b) in zip(affine, pairwise(ends), strict=True)}
        self._readout, self._levels = rows[first : first + ends[-1]], -bound[first : first + ends[-1]]
        dims, row = data["dims"], np.arange(len(bound))
        void = np.isposinf(bound) & (dims.zero <= row) & (row < dims.zero + dims.nonneg)  # as in x <= inf
        self._real = ~void
        self._real[first : first + ends[-1]] = False

        binary, lattice = np.array(stuffed.x.boolean_idx, dtype=int).ravel(), np.zeros(len(data["c"]))
        lattice[binary] = lattice[np.array(stuffed.x.integer_idx, dtype=int).ravel()] = 1
        cones = _cones(dims, placeholder.size, int(void.sum()))
        quadratic = sparse.csc_array(data["P"]) if "P" in data else None
        self.conic = Conic(data["c"], quadratic, rows[self._real].tocsc(), bound[self._real], cones, lattice)
        if len(binary):
            select = sparse.eye_array(len(lattice), format="csr")[binary]
            limits = np.repeat([0.0, 1.0], len(binary))
            self.conic = self.conic.extended(data["c"], sparse.vstack([-select, select]), limits)
        self.constant = float(self._inverse[-1]["offset"])
        if not all(np.isfinite(part).all() for part in (data["c"], rows.data, bound[~void], self.constant)):
            raise ValueError("the loss or a constraint holds NaN or infinity")
        if span:
            high, _, inverse = self._data(problem, span.high)
            matrix = (sparse.csr_array(high["A"]) - rows)[self._real].tocsc()
            matrix.resize(self.conic.matrix.shape)
            rise = np.pad(high["b"][self._real] - bound[self._real], (0, 2 * len(binary)))
            self._growth = high["c"] - data["c"], matrix, rise, float(inverse[-1]["offset"]) - self.constant

    def at(self, value: float) -> tuple[Conic, float]:
        """The program and its constant, at a value of the span's parameter. An unchanged program is `conic` itself."""
        if self._span is None:
            return self.conic, self.constant
        share, conic = (value - self._span.low) / (self._span.high - self._span.low), self.conic
        cost, matrix, bound, constant = self._growth
        if matrix.nnz or bound.any():
            conic = replace(conic, matrix=conic.matrix + share * matrix, bound=conic.bound + share * bound)
        if cost.any():
            conic = conic.with_objective(conic.cost + share * cost, conic.quadratic)
        return conic, self.constant + share * constant

    def _data(self, problem: cp.Problem, value: float | None) -> Any:
        """Two compilations with numbers take cvxpy less time than one that keeps the parameter."""
        if self._span:
            self._span.parameter.value = value
        # cvxpy's default is the quickest on small programs, but can need memory quadratic in the size of large ones.
        backend = "SCIPY" if sum(variable.size for variable in self.variables) > 2000 else None
        try:
            return problem.get_problem_data(_ClarabelForm(), ignore_dpp=True, canon_backend=backend, solver_opts={})
        except cp.SolverError as error:
            raise UnsupportedError(f"the model has no conic form: {error}") from None

    def read(self, *expressions: cp.Expression) -> tuple[sparse.csr_array, Array]:
        """Some of the affine expressions, side by side and flattened by rows, as matrix @ x + constant."""
        places, constants = [], []
        for e in expressions:
            place = self._places.get(id(e), np.zeros(e.size, dtype=np.intp))  # the first row is empty
            places.append(place.reshape(e.shape))
            constants.append(self._levels[place].reshape(e.shape) if id(e) in self._places else evaluate(e, {}))
        return self._readout[np.column_stack(places).ravel()], np.column_stack(constants).ravel()

    def rows_of(self, constraints: Collection[int]) -> Mask:
        """The rows that some constraints became, by id, with those of the variables that cvxpy added for them."""
        matrix, curved = self.conic.matrix, (cone for cone in self.conic.cones if cone.kind not in ("zero", "nonneg"))
        sizes = [  # They are in the order of their rows.
            each.size
            if isinstance(each, cp.Zero | cp.NonNeg)
            else sum(cone.size for cone in islice(curved, getattr(each, "num_cones", lambda: 1)()))
            for each in self._conic_constraints
        ]
        rows = np.repeat([each.id in constraints for each in self._conic_constraints], sizes)[self._real]
        rows = np.pad(rows, (0, matrix.shape[0] - len(rows)))
        added, pattern = np.ones(matrix.shape[1], dtype=bool), abs(matrix.sign())
        for variable in self.variables:
            if (first := self._columns.get(variable.id)) is not None:
                added[first : first + variable.size] = False
        while (wider := rows | (self.conic.by_block(pattern @ (added * (rows @ pattern))) > 0)).sum() > rows.sum():
            rows = wider
        return np.asarray(rows)

    def pack(self, values: Values) -> Array:
        """The vector x with the variables at some values, and with zero for those that have none."""
        x = np.zeros(len(self.conic.cost))
        for variable in self.variables:
            plain = not _is_structured(variable)
            if plain and variable.id in values and (first := self._columns.get(variable.id)) is not None:
                x[first : first + variable.size] = np.ravel(values[variable.id], order="F")
        return x

    def unpack(self, x: Array, duals: Array) -> tuple[dict[int, Array], dict[int, Array]]:
        """The values of cvxpy's variables and of its constraints' dual variables, by id."""
        z = np.zeros(len(self._real))
        z[self._real] = duals[: self._real.sum()]
        raw = SimpleNamespace(status="Solved", x=x, z=z, obj_val=0.0, solve_time=0.0, iterations=0)
        solution = self._chain.invert(raw, self._inverse)
        values = {v.id: _projected(v, solution.primal_vars[v.id]) for v in self.variables}
        multipliers: dict[int, Array] = {}
        for constraint in self._constraints:
            if constraint.id in solution.dual_vars:
                twin = copy.copy(constraint)  # cvxpy shapes multipliers as it saves them
                twin.dual_variables = list(map(copy.copy, constraint.dual_variables))  # these are the modeler's
                twin.save_dual_value(solution.dual_vars[constraint.id])
                multipliers |= {dual.id: np.asarray(dual.value) for dual in twin.dual_variables}
        return values, multipliers


def _is_structured(variable: cp.Variable) -> bool:
    """Whether cvxpy keeps only some of the variable's entries in x."""
    return any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD", "diag", "sparsity"))


def _projected(variable: cp.Variable, value: Any) -> Array:
    """A dense value, with the solver's rounding taken off the variable's attributes."""
    value = np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=float)
    is_definite = variable.attributes["PSD"] or variable.attributes["NSD"]
    if not _is_structured(variable) or (is_definite and variable.num_attributes == 1):
        return np.asarray(variable.project(value), dtype=float)
    value = np.clip(value, 0 if variable.is_nonneg() else -np.inf, 0 if variable.is_nonpos() else np.inf)
    if variable.bounds is not None and all(isinstance(side, np.ndarray | float | int) for side in variable.bounds):
        value = np.clip(value, *variable.bounds)
    if is_definite:  # A diagonal entry at zero, or past it, leaves no room in its row or its column.
        is_open = np.diagonal(value, axis1=-2, axis2=-1) * (1 if variable.attributes["PSD"] else -1) > 0
        value = value * is_open[..., None] * is_open[..., None, :]
    return np.asarray(value)


def _cones(dims: Any, placeholders: int, void: int) -> tuple[Cone, ...]:
    cones = [
        Cone("zero", dims.zero - placeholders),
        Cone("nonneg", dims.nonneg - void),
        *(Cone("soc", size) for size in dims.soc),
        *(Cone("psd", side * (side + 1) // 2, side) for side in dims.psd),
        *[Cone("exp", 3)] * dims.exp,
        *(Cone("power", 3, [alpha, 1 - alpha]) for alpha in dims.p3d),
        *(Cone("power", len(alpha) + 1, alpha) for alpha in dims.pnd),
    ]
    return tuple(cone for cone in cones if cone.size)
