"""List the vertices and rays of a polyhedron by walking along its edges, and give up early if they are many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from wdro import highs
from wdro.checks import Array, Rows

MAX_BASES = 4096
MAX_WORK = 20_000_000  # bases × inequalities × dimensions
ZERO = 1e-10
ROUNDING = 1e-13  # the share of a point's size that a few hundred roundings can add to an entry


class Generators(NamedTuple):
    """The polyhedron is the hull of the vertices plus the cone of the rays, one a row."""

    vertices: Array
    rays: Array


def generators(faces: Array, limits: Array, equations: Array, levels: Array) -> Generators | None:
    """The generators of the non-empty set faces @ x ≤ limits, equations @ x = levels; None if they are out of reach."""
    origin = np.linalg.lstsq(equations, levels)[0]
    plane = linalg.null_space(equations) if len(equations) else np.eye(faces.shape[1])
    lines = plane @ linalg.null_space(np.vstack([faces @ plane, np.zeros(plane.shape[1])]))
    basis = linalg.null_space(np.vstack([equations, lines.T])) if lines.size else plane
    reduced = faces @ basis
    lengths = np.linalg.norm(reduced, axis=1)
    real = lengths > ZERO * np.linalg.norm(faces, axis=1)
    found = _walk(reduced[real] / lengths[real, None], (limits - faces @ origin)[real] / lengths[real])
    if found is None:
        return None
    rays = np.vstack([found.rays @ basis.T, lines.T, -lines.T])
    vertices = origin + found.vertices @ basis.T
    vertices[np.abs(vertices) <= ROUNDING * np.abs(origin).max(initial=0)] = 0
    return Generators(distinct(vertices), distinct(rays / _sizes(rays)))


def distinct(points: Array) -> Array:
    """Drop the rows that repeat another up to rounding, and clear the entries that are zero up to rounding."""
    points = np.where(np.abs(points) > ROUNDING * _sizes(points), points, 0)
    mantissas, exponents = np.frexp(points)
    return points[np.sort(np.unique(np.ldexp(mantissas.round(10), exponents), axis=0, return_index=True)[1])]


def finest(values: Array) -> float:
    """A unit in which a simplex solver's absolute tolerances miss none of the values, rounding errors aside."""
    sizes = np.abs(values)
    return float(sizes[sizes > 1e-12 * sizes.max()].min()) if sizes.any() else 1.0


def _sizes(points: Array) -> Array:
    return np.asarray(np.abs(points).max(axis=1, keepdims=True, initial=0))


def _walk(faces: Array, limits: Array) -> Generators | None:
    """Visit every basis of a pointed polyhedron. An infinitesimal, random `nudge` of the limits breaks ties."""
    dim = faces.shape[1]
    if not dim:
        return Generators(np.zeros((1, 0)), np.zeros((0, 0)))
    nudge = np.random.default_rng(0).uniform(1, 2, len(faces))
    if (start := _first_basis(faces, limits, nudge)) is None:
        return None
    nudge[start] = 0
    frontier = [tuple(sorted(start.tolist()))]
    seen, vertices, rays = set(frontier), [], []
    while frontier:
        if len(seen) > min(MAX_BASES, MAX_WORK // faces.size):
            return None
        bases, frontier = np.array(frontier[:256]), frontier[256:]
        points, edges, entering = _edges(faces, limits, nudge, bases)
        if (points @ faces.T > limits + ZERO * (np.abs(limits) + _sizes(points) + finest(limits))).any():
            return None  # rounding has led the walk astray
        vertices.append(points)
        rays.append(edges[entering < 0])
        neighbours = np.where(np.eye(dim, dtype=bool), entering[:, :, None], bases[:, None])[entering >= 0]
        fresh = sorted(set(map(tuple, np.sort(neighbours, axis=1).tolist())) - seen)
        seen.update(fresh)
        frontier += fresh
    return Generators(np.vstack(vertices), np.vstack(rays))


def _first_basis(faces: Array, limits: Array, weights: Array) -> Rows | None:
    """The faces that meet where a generic direction is highest: it leaves none of their multipliers at zero."""
    solver = highs.load(-weights @ faces, faces, (-np.inf, limits / finest(limits)), (-np.inf, np.inf), presolve="off")
    solver.run()
    if solver.getModelStatus().name != "kOptimal":
        return None
    return np.asarray(np.argsort(solver.getSolution().row_dual)[: faces.shape[1]])


def _edges(faces: Array, limits: Array, nudge: Array, bases: Rows) -> tuple[Array, Array, Rows]:
    """For each basis: its vertex, the edge that leaves each of its faces, and the face that ends that edge, or -1."""
    inverse = np.linalg.inv(faces[bases])
    points, shifts = (np.einsum("bij,bj->bi", inverse, side[bases]) for side in (limits, nudge))
    edges = -inverse.transpose(0, 2, 1)
    rates = edges @ faces.T / np.linalg.norm(edges, axis=2, keepdims=True)
    slack = limits - points @ faces.T
    slack[slack < 1e-12 * (np.abs(limits) + _sizes(points))] = 0
    blocked = rates > ZERO
    rates[~blocked] = 1
    steps = np.where(blocked, slack[:, None] / rates, np.inf)
    tied = steps <= steps.min(axis=2, keepdims=True) * (1 + ZERO)
    entering = np.where(tied, (nudge - shifts @ faces.T)[:, None] / rates, np.inf).argmin(axis=2)
    return points, np.asarray(edges), np.where(blocked.any(axis=2), entering, -1)
