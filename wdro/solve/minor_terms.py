"""Settle the decisions of terms that are too small, beside the others, to show in the gap.

An item ordered by the gram beside one ordered by the tonne costs next to nothing either way, but its order should
still be right. Its entries are solved again on their own, with the constraints that they share priced at their
multipliers. Where a multiplier is too small to be known, or its price moves them off a constraint, they get what the
other entries have left.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from wdro.checks import Array, Mask
from wdro.errors import WdroError
from wdro.solve.backends import Solver
from wdro.solve.conic import Conic
from wdro.solve.frame import Attempt, Geometry
from wdro.solve.parts import Reading
from wdro.solve.search import AIM, Search

MINOR = 1e-3
RELIABLE = 1e-6  # the least multiplier, in the frame, that a solve to 1e-11 gives to several digits


def settle_minor_terms(geometry: Geometry, best: Attempt, solver: Solver) -> Array:
    conic, x, terms = geometry.conic, best.x, geometry.terms
    if len(terms) < 2 or conic.quadratic is not None or conic.lattice.any() or solver.expired:
        return x
    margins = np.array([geometry.term_margin(term, x) for term in terms])
    for index in np.flatnonzero(margins < 1e-7 * margins.max()).tolist():  # rows may be tied on a major kink
        if margins[index] < 1e-7 * (first := geometry.term_margin(terms[index], geometry.start)):
            margins[index] = first
    minor = margins < MINOR * margins.max()
    own = np.zeros(len(x), dtype=bool)
    for term, is_minor in sorted(zip(terms, minor, strict=True), key=lambda pair: not pair[1]):
        own[term.jacobian.indices] = is_minor  # the major terms come last, and keep what they share
    if not own.any():
        return x
    minors = [term for term, is_minor in zip(terms, minor, strict=True) if is_minor]
    shared = conic.by_block(abs(conic.matrix) @ ~own + ~conic.kinds("zero", "nonneg")) > 0
    shared &= conic.by_block(np.abs(best.duals) * best.frame.row_scales) > RELIABLE * best.frame.unit
    if solver.watched and not conic.kinds("zero", "nonneg", "soc").all():
        return x  # A breach of the other cones is not measured here, and may be what failed the last check.
    for priced in (shared, np.zeros_like(shared))[: 1 + shared.any()]:
        with contextlib.suppress(WdroError):
            settled = _settled(geometry, best, minors, own, priced, solver)
            rise = _cost(geometry, minors, settled) - _cost(geometry, minors, x)
            if _keeps_rows(conic, best, priced, settled) and rise <= best.gap + AIM * best.frame.unit:
                return settled
    return x


def _settled(
    geometry: Geometry, best: Attempt, minors: list[Reading], own: Mask, priced: Mask, solver: Solver
) -> Array:
    """Solve for some entries with the others held. The `priced` rows enter the cost, and the rest stay constraints."""
    conic, x = geometry.conic, np.where(own, 0, best.x)
    rows, kept = conic.matrix.tocsr(), ~priced & (conic.by_block(abs(conic.matrix) @ own) > 0)
    ends = np.cumsum([cone.size for cone in conic.cones])
    cones = (
        cone._replace(size=int(kept[end - cone.size : end].sum())) for cone, end in zip(conic.cones, ends, strict=True)
    )
    cost, bound = conic.cost + (best.duals * priced) @ rows, conic.bound - rows @ x
    alone = Conic(
        cost[own], None, rows[kept][:, own].tocsc(), bound[kept], tuple(c for c in cones if c.size), conic.lattice[own]
    )
    terms = [replace(t, jacobian=t.jacobian[:, own], constant=t.constant + t.jacobian @ x) for t in minors]
    inner = Geometry(alone, terms, terms, geometry.summary)
    solver = Solver(deadline=solver.deadline)
    x[own] = settle_minor_terms(inner, Search(inner, 0.0, solver).run(), solver)
    return x


def _cost(geometry: Geometry, minors: list[Reading], x: Array) -> float:
    """The objective, without the major terms."""
    total = geometry.conic.objective(x)
    for reading in minors:
        rows, matrix = geometry.summary.table(reading.term), reading.coefficients(x)
        total += float(reading.term.outer.value(matrix[:, :-1] @ rows.values.T + matrix[:, -1:]) @ rows.weights)
    return total


def _keeps_rows(conic: Conic, best: Attempt, priced: Mask, x: Array) -> bool:
    """Whether x stays within the rows and on the priced ones, to a rounding error of the frame and of their terms."""
    change, slack = conic.matrix @ (x - best.x), np.maximum(conic.bound - conic.matrix @ best.x, 0)
    excess = np.where(conic.kinds("nonneg") & ~priced, change - slack, np.abs(change))
    (breaches, terms), in_cone = conic.breaches(x), ~priced & ~conic.kinds("zero", "nonneg")
    excess[in_cone] = breaches[in_cone]
    return bool((excess <= 1e-9 * np.minimum(best.frame.row_scales, terms)).all())
