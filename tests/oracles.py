"""Independent routes to a worst case, which share no code with the duals."""

import itertools

import cvxpy as cp
import numpy as np

import wdro


def optimum(problem):
    """Solve a cvxpy problem to ten digits."""
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def newsvendor_pieces(order, holding, backorder):
    slopes = np.array(list(itertools.product(*zip(-np.asarray(holding), backorder, strict=True))), dtype=float)
    return slopes, -slopes @ order


def primal(pieces, rows, radius, order=1, norm=2, metric=None, support=None, weights=None):
    """The adversary's own program for max-affine pieces: each row splits its mass among them, and moves each part.

    `pieces` maps a row to (slopes, intercepts). `metric` is a matrix, with inf on the diagonal for a pinned column.
    """
    n, d = rows.shape
    weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    metric = np.eye(d) if metric is None else metric
    pinned = np.isinf(metric.diagonal())
    value, costs, constraints = 0, [], []
    for row, weight in zip(rows, weights, strict=True):
        slopes, intercepts = pieces(row)
        mass, effort = cp.Variable(len(slopes), nonneg=True), cp.Variable(slopes.shape)
        value += weight * (mass @ (slopes @ row + intercepts) + cp.sum(cp.multiply(slopes, effort)))
        lengths = cp.norm(effort @ np.where(np.isinf(metric), 0, metric).T, norm, axis=1)
        constraints += [cp.sum(mass) == 1, *([effort[:, pinned] == 0] if pinned.any() else [])]
        if order == 1:
            costs.append(weight * cp.sum(lengths))
        elif order == 2:
            costs += [weight * cp.quad_over_lin(lengths[j], mass[j]) for j in range(len(slopes))]
        else:
            constraints.append(lengths <= radius * mass)
        if support is not None:
            constraints += _inside(support, cp.outer(mass, row) + effort, mass)
    if costs:
        constraints.append(cp.sum(costs) <= radius**order)
    return cp.Problem(cp.Maximize(value), constraints).solve(solver="CLARABEL")


def _inside(support, scaled, mass):
    scaled = scaled[:, : support.dim]
    if isinstance(support, wdro.Polyhedron):
        return [scaled @ support.matrix.T <= cp.outer(mass, support.bound)]
    if isinstance(support, wdro.Ellipsoid):
        return [cp.norm((scaled - cp.outer(mass, support.center)) @ np.linalg.inv(support.axes).T, axis=1) <= mass]
    sides = [(sign, j, b) for sign, bounds in ((1, support.upper), (-1, support.lower)) for j, b in enumerate(bounds)]
    return [sign * scaled[:, j] <= sign * b * mass for sign, j, b in sides if np.isfinite(b)]


def assert_in_ball(worst, rows, radius, order=1, norm=2, metric=None, support=None, weights=None, flip_cost=None):
    """The plan from the origins has the right marginal, costs no more than the radius, and ends in the support."""
    weights = np.ones(len(rows)) if weights is None else weights
    np.testing.assert_allclose(np.bincount(worst.origins, worst.weights), weights / weights.sum(), atol=1e-9)
    points = np.asarray(worst.samples)
    moves, fees = points - rows[worst.origins], 0
    if flip_cost is not None:
        fees, moves[:, -1] = flip_cost * (moves[:, -1] != 0), 0
    metric = np.eye(rows.shape[1]) if metric is None else metric
    assert not moves[:, np.isinf(metric.diagonal())].any()
    lengths = np.linalg.norm(moves @ np.where(np.isinf(metric), 0, metric).T, norm, axis=1) + fees
    distance = lengths.max() if order == np.inf else (worst.weights @ lengths**order) ** (1 / order)
    assert distance <= radius * (1 + 1e-6)
    if support is not None:
        breaches = [np.max(c.violation()) for c in _inside(support, cp.Constant(points), np.ones(len(points)))]
        assert max(breaches, default=0) <= 1e-6 * np.abs(points).max()
