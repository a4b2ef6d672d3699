"""Settle the decisions of terms that are too small, beside the others, to show in the gap.

An item ordered by the gram beside one ordered by the tonne costs next to nothing either way, but its order should
still be right. Its entries are solved again on their own, with the constraints that they share priced at their
multipliers.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wdro.checks import Array
from wdro.errors import WdroError
from wdro.solve.backends import DEFAULT
from wdro.solve.conic import Cone, Conic
from wdro.solve.frame import Attempt, Geometry
from wdro.solve.search import Search

MINOR = 1e-3


def settle_minor_terms(geometry: Geometry, best: Attempt) -> Array:
    conic, x, terms = geometry.conic, best.x, geometry.terms
    if len(terms) < 2 or conic.quadratic is not None or conic.lattice.any():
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
    rows, held = conic.matrix.tocsr(), np.where(own, 0, x)
    kept = (abs(rows) @ ~own == 0) & conic.kinds("zero", "nonneg")
    cones = tuple(Cone(kind, size) for kind in ("zero", "nonneg") if (size := int((kept & conic.kinds(kind)).sum())))
    cost = conic.cost + (best.duals * ~kept) @ rows
    alone = Conic(cost[own], None, rows[kept][:, own].tocsc(), conic.bound[kept], cones, conic.lattice[own])
    narrowed = [
        replace(term, jacobian=term.jacobian[:, own], constant=term.constant + term.jacobian @ held)
        for term, is_minor in zip(terms, minor, strict=True)
        if is_minor
    ]
    inner = Geometry(alone, narrowed, narrowed, geometry.summary)
    try:
        held[own] = settle_minor_terms(inner, Search(inner, 0.0, DEFAULT).run())
    except WdroError:
        return x
    change, slack = rows @ (held - x), np.maximum(conic.bound - rows @ x, 0)
    excess = np.where(conic.kinds("nonneg"), change - slack, np.abs(change))
    return held if (excess <= 1e-9 * best.frame.row_scales).all() else x
