"""Minimise over rows that are not in memory, by a few passes and small problems that the engine solves.

The first decision fits a subsample. Each pass then gives the true objective there, and a digest of each term. With
the far rows merged into group means, the small problem is a lower bound. With the rows near a kink weighted to stand
for all, it is an unbiased model, whose optimum is the next decision. Smooth terms take Newton steps.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from wdro.checks import Array
from wdro.distribution import Samples
from wdro.errors import SolverError, UnboundedError, UnsupportedError
from wdro.losses import Loss
from wdro.losses.expressions import Values, evaluate, shaped
from wdro.losses.joining import piecewise_linear
from wdro.losses.loss import Term
from wdro.losses.outer import Max
from wdro.solve.backends import DEFAULT, Solver
from wdro.solve.digests import Curvature, Kinks, Probe
from wdro.solve.engine import Solution, has_integers, minimize
from wdro.solve.search import ACCEPTED, AIM
from wdro.solve.summary import Summary, median

PASSES = 25
PATIENCE = 6  # passes in a row that may fail to lower the objective
DAMPING = 1e-3, 1e-9  # of the first Newton step, and the least, as shares of the mean curvature


def minimize_in_passes(
    loss: Loss,
    constraints: Sequence[cp.Constraint],
    summary: Summary,
    *,
    guide: Loss | None = None,
    solver: Solver = DEFAULT,
    near: Values | None = None,
) -> Solution:
    """As `minimize`, over all of `summary.source`. A gap that does not close is reported, as cut short."""
    if has_integers(loss, constraints) and not (loss.is_separable and piecewise_linear(loss.terms)):
        raise UnsupportedError(  # group means would bound the other losses too weakly to branch on
            "on a Dask collection, integer decisions need a loss that is a sum of piecewise-linear functions of single "
            "columns, as the newsvendor's is. Call .compute() on the rows first, or drop the integers"
        )
    try:
        first = minimize(loss, constraints, summary, guide=guide, solver=solver, near=near)
    except UnboundedError:
        drawn = f"{len(summary.samples):,} rows drawn at random"
        raise UnboundedError(f"the problem is unbounded on {drawn}; constrain the decision") from None
    if not loss.terms or len(summary.samples) == len(summary.source):
        return first

    def solve(small: Loss, tables: dict[Term, Samples], start: Values) -> Solution:
        return minimize(small, constraints, summary.merged(tables), guide=guide or loss, solver=solver, near=start)

    axes = [_Axes.of(term, summary.source) for term in loss.terms]
    if near and all(variable.id in near for variable in loss.variables()) and piecewise_linear(loss.terms):
        with contextlib.suppress(SolverError, UnboundedError):  # it fits all the rows, but need not be feasible
            first = solve(*_Pass.at(loss, axes, summary, dict(near), PASSES).model(0.0, merged=False), near)
    return _descend(loss, axes, summary, solve, first, solver)


def _descend(
    loss: Loss, axes: Sequence[_Axes], summary: Summary, solve: Callable[..., Solution], first: Solution, solver: Solver
) -> Solution:
    kinked = piecewise_linear(loss.terms)
    best, trial, duals, bound, damping, failures = None, first.primal, first.duals, -math.inf, DAMPING[0], 0
    for count in range(PASSES):
        seen = _Pass.at(loss, axes, summary, trial, count)
        if best is None or seen.objective < best.objective:
            damping = damping if failures or not count else max(damping / 10, DAMPING[1])
            best, failures = seen, 0
        else:
            failures, damping = failures + 1, min(8 * damping, 1.0)
        lower = None
        with contextlib.suppress(SolverError, UnboundedError):  # merged rows may leave a direction free
            lower = solve(*(seen if kinked else best).model(damping, merged=True), trial)
            if lower.objective - lower.gap > bound or not kinked:
                bound, duals = lower.objective - lower.gap, lower.duals
            if best.objective - lower.objective <= AIM * best.size + lower.gap:
                break
        if failures == PATIENCE or solver.expired:
            break
        if failures and not first.integral:
            trial = {key: value + (trial.get(key, value) - value) / 4 for key, value in best.values.items()}
            continue
        step = lower
        if any(isinstance(digest, Kinks) and digest.cutoff for digest in seen.digests) and not failures:
            with contextlib.suppress(SolverError, UnboundedError):
                step = solve(*seen.model(damping, merged=False), trial)
        if step is None:
            break
        trial = step.primal
    assert best is not None
    gap = max(0.0, best.objective - bound)
    closed = gap <= ACCEPTED * max(best.size, abs(best.objective)) + (2 * lower.gap if lower else 0)
    if not (closed or kinked or solver.expired):  # the gap of a smooth term is an estimate, good only when small
        raise SolverError(f"Newton's method did not converge in {count + 1} passes over the rows")
    return Solution(best.values, duals, best.objective, gap, first.integral, cut_short=not closed)


@dataclass(frozen=True, eq=False)
class _Axes:
    """The mean and deviations of a term's columns, and the term's coefficients on the standardised columns."""

    term: Term
    mean: Array
    deviation: Array
    whiten: Array
    coefficients: cp.Expression
    distinct: float

    @staticmethod
    def of(term: Term, rows: Samples) -> _Axes:
        mean, covariance = rows.mean[term.columns], rows.covariance[np.ix_(term.columns, term.columns)]
        if not np.isfinite(covariance).all():
            raise ValueError("the rows' variance overflows; filter them with w2project")
        deviation = np.sqrt(covariance.diagonal())
        deviation = np.where(deviation > 1e-14 * np.abs(mean), deviation, np.abs(mean) + (mean == 0))
        variances, vectors = np.linalg.eigh(covariance / deviation / deviation[:, None])
        whiten = vectors / np.sqrt(np.maximum(variances, 1e-12)) @ vectors.T
        change = np.diag(np.append(deviation, 1.0))
        change[:-1, -1] = mean
        return _Axes(term, mean, deviation, whiten, term.coefficients() @ change, _distinct(term, rows))

    def probe(self, values: Values, summary: Summary, seed: int) -> Probe:
        term, coefficients = self.term, evaluate(self.coefficients, values)
        standard = (term.select(summary.glimpse) - self.mean) / self.deviation
        features = coefficients[:, :-1] @ standard.T + coefficients[:, -1:]
        slight = 1e-4 * np.abs(coefficients).max(axis=1, keepdims=True)  # sets the unit where most rows fit exactly
        unit = max(float(median(term.outer.margin(features))), float(term.outer.margin(slight)[0])) or 1.0
        frame = self.mean, self.deviation, self.whiten
        return Probe(term.outer, term.columns, *frame, coefficients, unit, self.distinct, seed)


@dataclass(frozen=True, eq=False)
class _Pass:
    """All the rows, as seen from the decision in `values`."""

    loss: Loss
    values: dict[int, Array]
    axes: Sequence[_Axes]
    probes: Sequence[Probe]
    digests: Sequence[Kinks | Curvature]
    total: float

    @staticmethod
    def at(loss: Loss, axes: Sequence[_Axes], summary: Summary, values: dict[int, Array], seed: int) -> _Pass:
        probes = [each.probe(values, summary, seed) for each in axes]
        digests = summary.source.gather(lambda block: [probe(block) for probe in probes], _added)
        return _Pass(loss, values, axes, probes, digests, summary.source.total)

    @property
    def objective(self) -> float:
        return float(evaluate(self.loss.free, self.values)) + sum(each.value for each in self.digests) / self.total

    @property
    def size(self) -> float:
        """What a gap is measured against."""
        unit = sum(probe.unit for probe in self.probes)
        return float(np.clip(abs(self.objective), unit / 10, 100 * unit))

    def model(self, damping: float, merged: bool) -> tuple[Loss, dict[Term, Samples]]:
        """A small problem with the same value and slope here: a loss, and the rows of each of its terms."""
        extra, tables = [], {}
        for axes, probe, digest in zip(self.axes, self.probes, self.digests, strict=True):
            if isinstance(digest, Curvature):
                extra.append(self._quadratic(axes.coefficients - probe.coefficients, digest, damping, probe))
                continue
            rows = digest.rows
            if not merged:
                assert isinstance(probe.outer, Max)
                rows, lacking = digest.reweighted(probe.outer)
                extra.append(cp.sum(cp.multiply(lacking / self.total, axes.term.coefficients())))
            tables[axes.term] = rows.with_values(rows.values, rows.weights / self.total)
        return replace(self.loss, terms=tuple(tables), free=cp.sum([self.loss.free, *extra])), tables

    def _quadratic(self, step: cp.Expression, digest: Curvature, damping: float, probe: Probe) -> cp.Expression:
        curvatures, directions = np.linalg.eigh(digest.hessian / self.total)
        typical = curvatures.mean() or probe.outer.steepness(probe.unit) ** 2 / probe.unit
        root = (directions * np.sqrt(np.maximum(curvatures, 0) + damping * typical)).T
        step = shaped(step, step.size)
        return digest.value / self.total + digest.gradient / self.total @ step + cp.sum_squares(root @ step) / 2


def _distinct(term: Term, rows: Samples) -> float:
    """Estimate the number of distinct rows from the repeats in the subsample; zero if there are many."""
    drawn = term.select(rows.subsample.values)
    repeats = len(drawn) - len(np.unique(drawn, axis=0))
    return min(len(rows), len(drawn) ** 2 / (2 * repeats + 1)) if repeats < len(drawn) / 10 else 0.0


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(operator.add, first, second))
