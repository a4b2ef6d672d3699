"""The max-sliced distance W_{p,k}: the largest W_p between projections on k orthonormal directions."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.distribution.passes import threads_for_table
from wdro.errors import UnsupportedError
from wdro.transport.distance import checked_order, checked_pair, optimal_flow, require_size
from wdro.transport.masses import Flow, Units, lengths, weighted_median, weighted_norm, whole_masses

MAX_COLUMNS = 4_000  # the search decomposes d × d matrices
LINE_ROWS, PLANE_ROWS = 4_000, 300  # starts are compared on this many rows of each sample, at rank 1 and above
COUPLING_PAIRS = 1_000_000  # up to here, the upper bound also uses the optimal plan in all the dimensions
STARTS, FINALISTS = 6, 3
POWER_STEPS = 15
PROGRESS = 1e-6  # a climb ends at a smaller relative gain


@dataclass(frozen=True, eq=False)
class MaxSliced:
    """Bounds on W_{p,k}, whose exact value is a non-convex maximum.

    Attributes
    ----------
    value : float
        A lower bound: the exact W_p between the projections on `subspace`.
    upper : float
        An upper bound, which holds for every subspace of this rank.
    subspace : array of shape (rank, d)
        Orthonormal rows; ``a @ subspace.T`` is the projection.
    """

    value: float
    upper: float
    subspace: Array = field(repr=False)

    def __repr__(self) -> str:
        return f"MaxSliced(rank {len(self.subspace)}: lower bound {self.value:.6g}, upper bound {self.upper:.6g})"


class _View(NamedTuple):
    value: float
    subspace: Array
    flow: Flow


def max_sliced(a: Any, b: Any, rank: int = 1, order: float = 1, *, random_state: Any = 0) -> MaxSliced:
    """Search for the projection of a given rank under which two samples differ most.

    Parameters
    ----------
    a, b, order
        As in `wasserstein`, whose size limit applies above rank 1.
    rank : int
        The number of directions k, from 1 to d.
    random_state : int or numpy.random.Generator
        Draws the random starts, and the rows on which starts are compared.

    Examples
    --------
    >>> cloud = np.random.default_rng(0).normal(size=(200, 100))
    >>> max_sliced(cloud, cloud + 3 * np.eye(100)[17])
    MaxSliced(rank 1: lower bound 3, upper bound 3)
    """
    (first, second), order = checked_pair(a, b), checked_order(order)
    if isinstance(rank, bool) or not isinstance(rank, Integral):
        raise TypeError(f"rank must be a whole number, not {rank!r}")
    if not 1 <= rank <= first.dim:
        raise ValueError(f"rank must be from 1 to the number of columns, {first.dim}, not {rank}")
    if first.dim > MAX_COLUMNS:
        raise UnsupportedError(f"max_sliced is limited to {MAX_COLUMNS:,} columns, not {first.dim:,}")
    require_size(len(first), len(second), rank)
    with threads_for_table(len(first) + len(second), first.dim):
        return _bounds(first, second, rank, order, np.random.default_rng(random_state))


def _bounds(first: Samples, second: Samples, rank: int, order: float, rng: np.random.Generator) -> MaxSliced:
    pair, unit = _standardised(first, second, order)
    if rank == first.dim:
        value = pair.view(np.eye(rank)).value * unit
        return MaxSliced(value, value, np.eye(rank))
    best = _search(pair, pair.subsample(LINE_ROWS, rng), np.empty((0, first.dim)), 1, rng)
    if rank > 1:
        best = _search(pair, pair.subsample(PLANE_ROWS, rng), best.subspace, rank, rng)
    upper = pair.upper_bound(best.flow, rank)
    if len(first) * len(second) <= COUPLING_PAIRS:
        upper = min(upper, pair.upper_bound(pair.view(np.eye(first.dim)).flow, rank))
    return MaxSliced(best.value * unit, max(upper, best.value) * unit, best.subspace)


@dataclass(frozen=True, eq=False)
class _Pair:
    x: Array
    y: Array
    supply: Units
    demand: Units
    order: float

    def view(self, subspace: Array) -> _View:
        x, y = self.x @ subspace.T, self.y @ subspace.T
        flow = optimal_flow(x, y, self.supply, self.demand, self.order)
        return _View(self._norm(lengths(x[flow.sources] - y[flow.targets]), flow), subspace, flow)

    def subsample(self, rows: int, rng: np.random.Generator) -> _Pair:
        """Draw at most about `rows` rows a side. Far rows can decide the distance, so they are drawn more often."""
        if max(len(self.x), len(self.y)) <= rows:
            return self
        (x, supply), (y, demand) = (
            _drawn(points, units, rows, self.order, rng)
            for points, units in ((self.x, self.supply), (self.y, self.demand))
        )
        return _Pair(x, y, *whole_masses(supply, demand), self.order)

    def climbed(self, view: _View, steps: int) -> _View:
        """Ascend along the gradient that the current plan gives, halving the step until the distance grows."""
        step = 1.0
        for _ in range(steps):
            gradient = self._gradient(view)
            trial = self.view(_orthonormal((1 - step) * view.subspace + step * gradient))
            if trial.value > view.value * (1 + PROGRESS):
                view, step = trial, min(1.5 * step, 2.0)
            elif (step := step / 3) < 0.001 or np.allclose(trial.subspace, view.subspace, atol=PROGRESS):
                break
        return view

    def upper_bound(self, flow: Flow, rank: int) -> float:
        """Bound E‖UΔ‖^p over all U, for the moves Δ of any one coupling.

        With c = ‖UΔ‖²/‖Δ‖², the mean of c under the weights ‖Δ‖^p is at most the sum s of the k largest eigenvalues
        of the weighted second moment of Δ/‖Δ‖. The mean of c^(p/2) is then at most s^(min(p, 2)/2).
        """
        moves = self.x[flow.sources] - self.y[flow.targets]
        sizes = lengths(moves)
        if (total := self._norm(sizes, flow)) == 0:
            return 0.0
        weights = flow.units / self.supply.sum() * (sizes / total) ** self.order
        moves *= (np.sqrt(weights) / np.where(sizes > 0, sizes, 1))[:, None]
        return total * float(np.linalg.eigvalsh(moves.T @ moves)[-rank:].sum() ** (1 / max(self.order, 2)))

    def directions(self, count: int) -> Array:
        """Directions along which the means, the spreads, the tails or single columns differ most."""
        p, q = self.supply / self.supply.sum(), self.demand / self.demand.sum()
        x_mean, y_mean = p @ self.x, q @ self.y
        x, y = self.x - x_mean, self.y - y_mean
        x_power, y_power = (x * x).sum(axis=1), (y * y).sum(axis=1)
        found = [[x_mean - y_mean, (p * x_power) @ x - (q * y_power) @ y]]
        for x_weights, y_weights in ((p, q), (p * x_power, q * y_power)):
            gaps, axes = np.linalg.eigh((x.T * x_weights) @ x - (y.T * y_weights) @ y)
            found.append(list(axes.T[np.argsort(-np.abs(gaps))[:count]]))
        columns = np.eye(x.shape[1])
        found.append(list(columns[np.argsort([-self.view(column[None]).value for column in columns])[:count]]))
        return np.concatenate(found)

    def shape_directions(self, rng: np.random.Generator) -> Array:
        """Directions along which the third or fourth moments differ most, by power iteration from random starts."""
        found = []
        for power in (2, 3):
            rows = rng.normal(size=(2 * STARTS, self.x.shape[1]))
            for _ in range(POWER_STEPS):
                ours, theirs = (
                    (np.prod([rows @ points.T] * power, axis=0) * (units / units.sum())) @ points
                    for points, units in ((self.x, self.supply), (self.y, self.demand))
                )
                sizes = lengths(ours - theirs)[:, None]
                np.divide(ours - theirs, sizes, out=rows, where=sizes > 0)
            found.append(rows)
        return np.concatenate(found)

    def _gradient(self, view: _View) -> Array:
        """The gradient of log W_p times the rank, which makes its part along the subspace of unit size."""
        if view.value == 0:
            return view.subspace
        flow = view.flow
        moves = ((self.x @ view.subspace.T)[flow.sources] - (self.y @ view.subspace.T)[flow.targets]) / view.value
        sizes = np.maximum(lengths(moves), 1e-12)
        pulls = moves.T * (flow.units / self.supply.sum() * sizes ** (self.order - 2))
        on_x = np.array([np.bincount(flow.sources, pull, len(self.x)) for pull in pulls])
        on_y = np.array([np.bincount(flow.targets, pull, len(self.y)) for pull in pulls])
        return np.asarray((on_x @ self.x - on_y @ self.y) * (len(pulls) / view.value))

    def _norm(self, distances: Array, flow: Flow) -> float:
        return weighted_norm(distances, flow.units / self.supply.sum(), self.order)


def _standardised(first: Samples, second: Samples, order: float) -> tuple[_Pair, float]:
    """Centre the rows that have mass, so that projecting cancels no digits, and scale them into the unit cube."""
    supply, demand = whole_masses(first.weights, second.weights)
    x, y, supply, demand = first.dense(supply > 0), second.dense(demand > 0), supply[supply > 0], demand[demand > 0]
    some = slice(None, None, 1 + len(x) // 200)
    centre = weighted_median(x[some], supply[some].astype(float))
    x, y = x - centre, y - centre
    unit = float(2.0 ** np.frexp(max(np.abs(x).max(), np.abs(y).max()))[1])
    return _Pair(x / unit, y / unit, supply, demand, order), unit


def _drawn(points: Array, units: Units, rows: int, order: float, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(points) <= rows:
        return points, units.astype(float)
    sizes = lengths(points)
    influence = units * (sizes / (sizes.max() or 1.0)) ** order
    chances = np.minimum(1, rows / 2 * (units / units.sum() + influence / (influence.sum() or 1.0)))
    drawn = np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0) > 0
    return points[drawn], units[drawn] / chances[drawn]


def _search(pair: _Pair, small: _Pair, known: Array, rank: int, rng: np.random.Generator) -> _View:
    """Climb from several starts on `small`, and finish on `pair`. The result is no worse than the `known` subspace."""
    random = rng.normal(size=(STARTS + rank, pair.x.shape[1]))
    directions = np.concatenate([pair.directions(2 * rank), small.shape_directions(rng), random])
    ranked = sorted((small.view(_orthonormal(row[None])) for row in directions), key=lambda view: -view.value)
    if rank == 1:
        starts, safe = _distinct(ranked)[:STARTS], [_orthonormal(directions[:1])]  # the means' difference is a floor
    else:
        rows = np.concatenate([view.subspace for view in ranked])
        safe = [_spanning(np.concatenate([known, rows]), rank)]
        others = [_spanning(rows[rng.permutation(len(rows))], rank) for _ in range(FINALISTS)]
        starts = [small.view(subspace) for subspace in (*safe, _spanning(directions[2:], rank), *others)]
    tried = sorted((small.climbed(start, 5) for start in starts), key=lambda view: -view.value)
    best = max((small.climbed(view, 60) for view in tried[:FINALISTS]), key=lambda view: view.value)
    candidates = [best if small is pair else pair.view(best.subspace), *map(pair.view, safe)]
    best = max(candidates, key=lambda view: view.value)
    return best if small is pair else pair.climbed(best, 20 if rank == 1 else 6)


def _distinct(views: list[_View]) -> list[_View]:
    """Drop each direction that nearly repeats an earlier one."""
    rows = np.concatenate([view.subspace for view in views])
    repeats = np.tril(np.abs(rows @ rows.T) > 0.98, -1).any(axis=1)
    return [views[k] for k in np.flatnonzero(~repeats)]


def _orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    return np.asarray(left @ right)


def _spanning(rows: Array, rank: int) -> Array:
    """An orthonormal basis for the first `rank` rows that each add a new direction."""
    basis, rest = [], rows.copy()
    for _ in range(rank):
        sizes = lengths(rest)
        first = np.argmax(sizes >= 0.5 * sizes.max())
        basis.append(rest[first] / sizes[first])
        rest -= np.outer(rest @ basis[-1], basis[-1])
    return _orthonormal(np.array(basis))
