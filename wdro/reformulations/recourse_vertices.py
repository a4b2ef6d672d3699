"""A second stage is the largest of its dual vertices:

    min { q · y : W y ≥ f(x, z) } = max_k π_k · f(x, z)

Where they can all be listed, that is an ordinary piecewise-linear loss, and every ball has a dual for it.
"""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp

from wdro import reformulations
from wdro.ambiguity import OutlierRobustBall, WassersteinBall
from wdro.checks import Array
from wdro.errors import UnsupportedError
from wdro.losses import Loss
from wdro.losses.outer import Max
from wdro.losses.polyhedra import MAX_BASES, Generators
from wdro.losses.two_stage import as_one_stage, has_second_stage, stage_of
from wdro.reformulations.base import Minimize, Optimum, Program, Reformulation
from wdro.reformulations.pieces import moves_by_column
from wdro.reformulations.plans import Plan
from wdro.reformulations.recourse_feasibility import induced, naming_shortfalls, require_recourse

FEW_VERTICES = 12  # rows merge well on this many pieces
FEW_PAIRS = 2000  # rows × vertices that one program takes in its stride
MAX_FORCES = 200_000  # rows × vertices × columns, where the support allows no exact decomposition


class RecourseVertices(Reformulation):
    name = "dual vertices"
    identity = "the second stage is the largest of its dual vertices, and so a piecewise-linear loss"

    def applies(self, loss: Loss, ball: WassersteinBall) -> bool:
        if not has_second_stage(loss):
            return False
        if isinstance(ball, OutlierRobustBall):
            return True
        if (vertices := stage_of(as_one_stage(loss).terms[0]).asymptotes) is None:
            return False
        if any(map(is_whole, loss.variables())):  # the decomposition branches on a small program, free of cones
            return False
        if not moves_by_column(loss, ball) and ball.size:
            return fits_one_program(loss, ball)
        return len(vertices) * len(ball.center) <= FEW_PAIRS or len(vertices) <= FEW_VERTICES

    def check(self, loss: Loss, ball: WassersteinBall) -> None:
        reformulations.choose(_listed(loss)[1], ball)

    def method(self, loss: Loss, ball: WassersteinBall) -> str:
        _, pieces, (vertices, _) = _listed(loss)
        return f"all {len(vertices):,} vertices are listed; {reformulations.choose(pieces, ball).method(pieces, ball)}"

    def build(self, loss: Loss, ball: WassersteinBall) -> Program:
        loss, pieces, (_, rays) = _listed(loss)
        return _with(reformulations.choose(pieces, ball).build(pieces, ball), loss, ball, rays)

    def optimize(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Optimum:
        loss, pieces, (_, rays) = _listed(loss)
        with naming_shortfalls(loss, ball, rays, minimize):
            inner = reformulations.choose(pieces, ball)
            within = replace(minimize, solve=lambda program: minimize(_with(program, loss, ball, rays)), reuse=None)
            return inner.optimize(pieces, ball, within)

    def worst_case(self, loss: Loss, ball: WassersteinBall, minimize: Minimize) -> Plan:
        loss, pieces, (_, rays) = _listed(loss)
        require_recourse(loss, ball, rays, minimize)
        return reformulations.choose(pieces, ball).worst_case(pieces, ball, minimize)


def is_whole(variable: cp.Variable) -> bool:
    return variable.attributes["boolean"] is True or variable.attributes["integer"] is True


def fits_one_program(loss: Loss, ball: WassersteinBall) -> bool:
    """Whether the support can have multipliers for every row and every vertex."""
    vertices = stage_of(as_one_stage(loss).terms[0]).asymptotes
    return vertices is not None and len(vertices) * len(ball.center) * loss.dim <= MAX_FORCES


def on_vertices(loss: Loss, vertices: Array) -> Loss:
    """The piecewise-linear loss that some of the vertices make; it is nowhere above the true one."""
    return replace(loss, terms=(replace(loss.terms[0], outer=Max(vertices)),))


def _listed(loss: Loss) -> tuple[Loss, Loss, Generators]:
    loss = as_one_stage(loss)
    if (listed := stage_of(loss.terms[0]).listed) is None:
        raise UnsupportedError(
            f"this second stage has too many dual vertices to list (the limit is at most {MAX_BASES:,}), so it has no "
            "single program; minimise it with wdro.Problem(...).solve() on a WassersteinBall, which decomposes it"
        )
    return loss, on_vertices(loss, listed.vertices), listed


def _with(program: Program, loss: Loss, ball: WassersteinBall, rays: Array) -> Program:
    return replace(program, constraints=[*program.constraints, *induced(loss.terms[0], ball, rays)])
