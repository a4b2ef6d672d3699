"""The Wasserstein distance W_p and its outlier-robust form W_p^ε."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wdro import checks
from wdro.checks import Array
from wdro.distribution import Samples, as_samples
from wdro.distribution.labels import Labels
from wdro.errors import UnsupportedError
from wdro.transport.line import monotone_flow, solve_line
from wdro.transport.masses import DUST, Flow, Units, edges, lengths, weighted_norm, whole_masses
from wdro.transport.simplex import solve_simplex

MAX_PAIRS = 36_000_000  # the simplex holds about 50 bytes for each pair of rows
MAX_ROWS = 50_000  # of both samples; the simplex's time grows with their square, however few the pairs
MAX_CELLS = 100_000_000  # of one sample, held densely
MAX_ORDER = 100
MAX_MAGNITUDE = 1e301  # sums of distances between such numbers stay finite
SMALL_LINE = 10_000  # up to this many pairs, the simplex beats the search for a price in one dimension


class _Details(NamedTuple):
    value: float
    plan: Any
    left_out: tuple[Array, Array]
    potentials: tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class _Problem:
    x: Array
    y: Array
    x_weights: Array
    y_weights: Array
    order: float
    contamination: float

    @cached_property
    def details(self) -> _Details:
        return _solved(self.x, self.y, self.x_weights, self.y_weights, self.order, self.contamination)


@dataclass(frozen=True, eq=False)
class Transport:
    """An optimal way to move the mass 1 − ε from sample `a` to sample `b`.

    Attributes
    ----------
    value : float
        The distance (Σ plan · ‖x − y‖^order)^(1/order).
    """

    value: float
    _problem: _Problem = field(repr=False)
    _columns: Labels | None = field(default=None, repr=False)

    @property
    def plan(self) -> Any:
        """The mass moved from each row of `a` to each row of `b`: a `scipy.sparse.csr_array` that sums to 1 − ε."""
        return self._problem.details.plan

    @property
    def left_out(self) -> tuple[Array, Array]:
        """The mass that stays behind at each row of `a`, and of `b`. Each sums to ε."""
        return self._problem.details.left_out

    @property
    def potentials(self) -> tuple[Array, Array]:
        """f on `a` and g on `b`, with f(x) + g(y) ≤ ‖x − y‖^order and value^order = E f + E g − 2ε‖f‖∞."""
        return self._problem.details.potentials

    def map(self, points: Any = None) -> Array:
        """Apply the outlier-robust map to some points, by default the rows of `a`.

        A row that moves goes to the mean of its destinations under the plan. Any other point, such as an outlier,
        goes where the nearest row that moves goes. So every image lies in the hull of the matched part of `b`.
        """
        from scipy.spatial import KDTree

        x, y = self._problem.x, self._problem.y
        sent = self.plan.sum(axis=1)
        moves = sent > 0
        images = (self.plan[moves] @ y) / sent[moves, None]
        queries = x[~moves] if points is None else as_samples(points).arranged(self._columns, "points").dense()
        if queries.shape[1] != x.shape[1]:
            raise ValueError(f"points must have {x.shape[1]} columns, as the samples do, not {queries.shape[1]}")
        centre = np.median(x[moves], axis=0)
        unit = np.abs(x[moves] - centre).max() or 1.0
        offsets = queries - centre
        offsets /= np.maximum(unit, lengths(offsets) / 1e6)[:, None]  # from further out, all rows would look as near
        nearest = images[KDTree((x[moves] - centre) / unit).query(offsets)[1]]
        if points is not None:
            return np.asarray(nearest)
        mapped = np.empty_like(x)
        mapped[moves], mapped[~moves] = images, nearest
        return mapped


def wasserstein(a: Any, b: Any, order: float = 1, contamination: float = 0.0) -> Transport:
    """Compute the Wasserstein distance between two samples, leaving out the share `contamination` of each.

    The plan moves the mass 1 − ε, which is not renormalised. The answer is exact.

    Parameters
    ----------
    a, b : array, data frame or Samples, of shapes (n, d) and (m, d)
        A vector is one column, and two frames are matched by name. Pass ``Samples(values, weights)`` for weights.
        With d > 1, n·m is at most 36 million and n + m at most 50,000.
    order : float
        The power p ≥ 1 of the Euclidean distance.
    contamination : float
        The share ε in [0, 1) to leave out.

    Examples
    --------
    >>> result = wasserstein([0, 1, 2, 1e15], [1, 2, 3, 4], contamination=0.25)
    >>> result.value
    0.75
    >>> result.left_out[0]
    array([0.  , 0.  , 0.  , 0.25])
    """
    first, second = checked_pair(a, b)
    contamination = checks.number(contamination, "contamination", below=1)
    found = transport(first.dense(), second.dense(), first.weights, second.weights, checked_order(order), contamination)
    return replace(found, _columns=first.columns)


def transport(x: Array, y: Array, x_weights: Array, y_weights: Array, order: float, contamination: float) -> Transport:
    """Do the work of `wasserstein` on checked arrays."""
    problem = _Problem(x, y, x_weights, y_weights, order, contamination)
    if x.shape == y.shape == (len(x), 1) and contamination == np.ptp(x_weights) == np.ptp(y_weights) == 0:
        moves = np.sort(x[:, 0]) - np.sort(y[:, 0])  # sorting is far quicker than ranking; the plan can wait
        return Transport(weighted_norm(np.abs(moves), x_weights / x_weights.sum(), order), problem)
    return Transport(problem.details.value, problem)


def _solved(x: Array, y: Array, x_weights: Array, y_weights: Array, order: float, contamination: float) -> _Details:
    supply, demand = whole_masses(x_weights, y_weights)
    total = int(supply.sum())
    moved = max(DUST * (len(x) + len(y)), total - round(contamination * total))
    rows, columns = np.flatnonzero(supply), np.flatnonzero(demand)
    require_size(len(rows), len(columns), x.shape[1])
    if x.shape[1] == 1 and (moved == total or len(rows) * len(columns) > SMALL_LINE):
        solution = solve_line(x[rows, 0], y[columns, 0], supply[rows], demand[columns], moved, order)
    else:
        solution = solve_simplex(x[rows], y[columns], supply[rows], demand[columns], moved, order)

    sources, targets, units = rows[solution.flow.sources], columns[solution.flow.targets], solution.flow.units
    value = weighted_norm(lengths(x[sources] - y[targets]), units / total, order)
    plan = sparse.csr_array((units / total, (sources, targets)), shape=(len(x), len(y)))
    x_left, y_left = supply - np.bincount(sources, units, len(x)), demand - np.bincount(targets, units, len(y))
    left_out = x_left * (x_left >= DUST) / total, y_left * (y_left >= DUST) / total
    f, g = np.full(len(x), -solution.g.max()), np.full(len(y), -solution.f.max())  # safe for weightless rows
    f[rows], g[columns] = solution.f, solution.g
    with np.errstate(over="ignore", invalid="ignore"):  # a distance may be finite where its power is not
        price = np.float64(solution.unit) ** order
        return _Details(value, plan, left_out, (f * price, g * price))


def optimal_flow(x: Array, y: Array, supply: Units, demand: Units, order: float) -> Flow:
    """Return only the plan, for positive masses that all move."""
    if x.shape[1] > 1:
        return solve_simplex(x, y, supply, demand, int(supply.sum()), order).flow
    x_order, y_order = np.argsort(x[:, 0]), np.argsort(y[:, 0])
    flow = monotone_flow(edges(supply[x_order]), edges(demand[y_order]))
    return Flow(x_order[flow.sources], y_order[flow.targets], flow.units)


def require_size(rows: int, columns: int, dim: int) -> None:
    """Refuse a problem that the simplex could not hold."""
    if dim > 1 and (rows * columns > MAX_PAIRS or rows + columns > MAX_ROWS):
        raise UnsupportedError(
            f"exact transport in {dim} dimensions is limited to {MAX_ROWS:,} rows and {MAX_PAIRS:,} pairs of rows, "
            f"not {rows:,} × {columns:,}; take subsamples, or use max_sliced with rank 1"
        )


def checked_order(order: float) -> float:
    return checks.number(order, "order", minimum=1, below=MAX_ORDER)


def checked_sample(values: Any, name: str) -> Samples:
    """Return samples that can be held densely, naming the argument in any error."""
    try:
        samples = as_samples(values)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    if len(samples) * samples.dim > MAX_CELLS:
        raise UnsupportedError(f"{name} may have {MAX_CELLS:,} cells, not {len(samples):,} × {samples.dim:,}")
    if max(samples.values.max(), -samples.values.min()) > MAX_MAGNITUDE:
        cell = samples.cell_name(*map(int, np.argwhere(np.abs(samples.dense()) > MAX_MAGNITUDE)[0]))
        raise ValueError(f"{name}: {cell} is beyond ±{MAX_MAGNITUDE:g}, where distances overflow")
    return samples


def checked_pair(a: Any, b: Any, names: tuple[str, str] = ("a", "b")) -> tuple[Samples, Samples]:
    """Return two samples over the same columns, in the order of the first's."""
    first, second = checked_sample(a, names[0]), checked_sample(b, names[1])
    second = second.arranged(first.columns, names[1])
    if first.dim != second.dim:
        raise ValueError(
            f"{' and '.join(names)} must have the same number of columns, not {first.dim} and {second.dim}"
        )
    return first, second
