"""Solve seeded random problems in hostile units, and check each against the same problem in friendly ones.

    python -m benchmarks.stress [--count 10000] [--first 0] [--long] [--uneven] [--jobs 1]

The friendly problem is solved by cvxpy and Clarabel over all its rows, once for each choice of its integers. In the
hostile twin each column, variable and constraint has a unit of its own, from 1e-9 to 1e12, and there are offsets,
shuffled rows and slack bounds. The twin goes through `Problem.solve`. Its value and its decision, taken back to the
friendly units, must match to 1e-6, and no constraint may be broken by more than 1e-6 of its terms.

With --uneven there is no friendly twin, since the columns truly differ in size. The decision must do as well as any
that cvxpy finds, in either of two scalings, and that meets the constraints.

With --long the tables have thousands of rows, and half of the twins reach their radius along a path.
"""

import argparse
import collections
import itertools
import time
import warnings

import cvxpy as cp
import numpy as np
from joblib import Parallel, delayed

import wdro
from benchmarks.stress_cases import CHOICES, Case
from wdro.losses.expressions import substituted

TOLERANCE = 1e-6
PATIENCE = 20  # seconds for an uneven problem, on some of which SCIP never ends


def check(seed, long=False, uneven=False):
    """Return "right", "within its reported gap", "refused", "no reference", or what is wrong."""
    case = Case(seed, long, uneven)
    friendly, hostile = case.build(), case.build(hostile=True)
    start, limit = time.monotonic(), PATIENCE if uneven else None
    try:
        problem = hostile.problem()
        radii = problem.ball.size * np.array([0.2, 0.3, 0.45, 0.6, 0.8, 1])
        result = problem.path(radii)[-1] if long and seed % 2 else problem.solve(time_limit=limit)
        if limit and time.monotonic() > start + limit:
            return "refused: the time ran out"
        breach = _breach([*hostile.limits, *hostile.discrete], hostile.loss.variables())
        for own, twin in zip([*friendly.decision, friendly.reserve], [*hostile.decision, hostile.reserve], strict=True):
            if own is not None:
                own.variables()[0].save_value(result[twin] * (case.sizes if _orders_unevenly(case) else 1))
        achieved = _worst_case(friendly)
    except wdro.WdroError as error:
        return f"refused: {error}"
    if not case.uneven:
        breach = max(breach, _shortfall(case, friendly))
    best, size = _best_of_uneven(case, friendly) if case.uneven else _best(case, friendly, long)
    reported = result.value / hostile.factor
    error = max(achieved - best, abs(reported - achieved))
    if not (breach <= TOLERANCE and error <= TOLERANCE * size + result.gap / hostile.factor):
        return f"wrong: optimum {best:.9g}, reported {reported:.9g}, achieved {achieved:.9g}, breach {breach:.1e}"
    return "no reference" if best == np.inf else "right" if error <= TOLERANCE * size else "within its reported gap"


def _orders_unevenly(case):
    return case.uneven and case.family == "newsvendor"


def _worst_case(built):
    """Of the decision that the variables hold. An embedded term is evaluated by cvxpy."""
    return wdro.worst_case(built.loss, built.ball).value


def _breach(constraints, variables):
    """The largest share of its own terms by which a constraint fails, at the values that the variables hold."""
    worst = float(any(v.is_nonneg() and np.min(v.value) < 0 for v in variables))
    for constraint in constraints:
        if isinstance(constraint, cp.FiniteSet):
            worst = max(worst, np.abs(constraint.args[0].value / constraint.args[1].value - 1).min())
        elif (residual := np.abs(np.ravel(constraint.residual, order="F"))).any():
            terms = sum(np.abs(np.ravel(side.value, order="F")) for side in constraint.args)
            for side in constraint.args:
                for variable, slopes in side.grad.items():
                    terms = terms + abs(slopes * np.ones((1, 1))).T @ np.abs(np.ravel(variable.value, order="F"))
            worst = max(worst, (residual / np.where(residual > 0, terms, 1)).max())
    return worst


def _shortfall(case, friendly):
    """By how much the decision fails the friendly constraints, or lacks the reserve that it needs."""
    worst = max((np.max(constraint.violation()) for constraint in friendly.limits), default=0)
    if not friendly.cover:
        return worst
    held = {variable.id: variable.value for variable in friendly.decision[0].variables()}
    needed = cp.Problem(cp.Minimize(friendly.reserve), [substituted(each, held) for each in friendly.cover])
    reserve = friendly.reserve.value
    return max(worst, (min(map(_solved, _with_booleans_chosen(needed))) - reserve) / max(1, abs(reserve)))


def _best(case, friendly, long):
    """The optimum, and what an error is measured against."""
    plain = wdro.Problem(friendly.loss, friendly.ball, [friendly.limits, friendly.cover]).to_cvxpy()
    first = cp.vec(friendly.decision[0], order="F")[0]
    choices = [[first == choice] for choice in CHOICES] if case.is_discrete else [[]]
    problems = (cp.Problem(plain.objective, plain.constraints + choice) for choice in choices)
    best = min(_solved(each, long) for problem in problems for each in _with_booleans_chosen(problem))
    return best, max(1, abs(best))


def _with_booleans_chosen(problem):
    """The exact chance constraint of a case gives up at most two rows."""
    if not (booleans := [variable for variable in problem.variables() if variable.attributes["boolean"]]):
        yield problem
    for variable in booleans:
        for choice in itertools.product([0.0, 1.0], repeat=variable.size):
            constraints = [substituted(each, {variable.id: np.array(choice)}) for each in problem.constraints]
            if all(each.variables() or each.value() for each in constraints):
                yield cp.Problem(problem.objective, constraints)


def _best_of_uneven(case, friendly):
    """The least worst case among cvxpy's decisions, and what an error is measured against."""
    plain = wdro.Problem(friendly.loss, friendly.ball, friendly.limits).to_cvxpy()
    (x,), sizes, best = friendly.decision[0].variables(), case.sizes[: case.d], np.inf
    natural = sizes if _orders_unevenly(case) else (1 / sizes).reshape(-1, *[1] * (x.ndim - 1))
    first = cp.vec(friendly.decision[0], order="F")[0]
    size = 1e-6 * sizes.max() if _orders_unevenly(case) else sizes.min() if case.family == "portfolio" else 1
    for unit, choice in itertools.product((1, natural), CHOICES if case.is_discrete else [None]):
        scaled = cp.multiply(unit, cp.Variable(x.shape, nonneg=x.is_nonneg()))
        limits = [*plain.constraints, *([] if choice is None else [first == choice])]
        cost = plain.objective.expr / (sizes.max() if _orders_unevenly(case) else 1)
        cost, *constraints = (substituted(each, {x.id: scaled}) for each in (cost, *limits))
        if _solved(cp.Problem(cp.Minimize(cost), constraints)) < np.inf:
            x.save_value(_mended(case, np.array(scaled.value / (natural if _orders_unevenly(case) else 1), order="C")))
            if _breach([*friendly.limits, *limits[len(plain.constraints) :]], [x]) <= TOLERANCE / 1000:
                best = min(best, _worst_case(friendly))
    return best, max(size, abs(best))


def _mended(case, decision):
    """cvxpy's decision, moved onto the constraints that its solver meets only roughly."""
    column = decision.reshape(case.d, -1)[:, 0]
    if case.limit == "ranked" and case.d > 1:
        column[:] = np.maximum.accumulate(np.maximum(column, 0))
    if case.family == "portfolio":
        decision /= decision.sum()
    return decision * (case.sizes if _orders_unevenly(case) else 1)


def _solved(problem, long=False):
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = problem.solve("CLARABEL", canon_backend="SCIPY" if long else None, **tight)
    except cp.SolverError:
        return np.inf
    return value if np.isfinite(value) else np.inf


def _outcome(seed, long, uneven):
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # cvxpy's own, on each finite set
            return check(seed, long, uneven)
    except Exception as error:
        return f"crashed: {error!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--uneven", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    arguments, tally = parser.parse_args(), collections.Counter()
    seeds = range(arguments.first, arguments.first + arguments.count)
    outcomes = Parallel(arguments.jobs, return_as="generator")(
        delayed(_outcome)(seed, arguments.long, arguments.uneven) for seed in seeds
    )
    for seed, outcome in zip(seeds, outcomes, strict=True):
        tally[outcome.split(":")[0]] += 1
        if outcome != "right":
            print(seed, outcome, Case(seed, arguments.long, arguments.uneven), sep=" | ", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
