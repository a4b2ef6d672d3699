"""Chance constraints against the adversary's own program, enumeration, and closed forms."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

import wdro
from wdro import losses

DUAL = {1: np.inf, 2: 2, np.inf: 1}
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning:cvxpy")


def failure(margins, lengths, radius, order=1, weights=None):
    """The most mass that a budget can push over some boundary, as a linear program."""
    share = np.full(len(margins), 1 / len(margins)) if weights is None else weights / weights.sum()
    with np.errstate(divide="ignore"):
        distances = np.clip((margins / lengths).reshape(len(share), -1).min(axis=1), 0, 1e9)
    if order == np.inf or not radius:
        return share @ ((distances < radius - 1e-7) | (np.reshape(margins, (len(share), -1)) < -1e-7).any(axis=1))
    return -optimize.linprog(-share, [share * distances**order], [radius**order], bounds=(0, 1)).fun


def best(objective, constraints):
    problem = cp.Problem(objective, constraints)
    if not problem.is_mixed_integer():
        return problem.solve(solver="CLARABEL")
    return problem.solve(solver="HIGHS", mip_rel_gap=0) if problem.is_lp() else problem.solve(solver="SCIP")


@pytest.mark.parametrize(("order", "radius"), [(1, 0.15), (np.inf, 0.6), (1, 0)])
@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_an_exact_knapsack_is_the_best_of_all_safe_subsets(order, radius, norm):
    rng = np.random.default_rng(1)
    rows, values, weights = rng.uniform(1, 9, (12, 5)), rng.uniform(3, 9, 5), rng.integers(1, 4, 12) * 1.0
    take, ball = (
        cp.Variable(5, boolean=True),
        wdro.WassersteinBall(wdro.Samples(rows, weights), radius, order=order, norm=norm),
    )
    subsets = np.array(list(itertools.product([0, 1], repeat=5)))[1:]
    risks = np.array([failure(19 - rows @ x, np.linalg.norm(x, DUAL[norm]), radius, order, weights) for x in subsets])
    fits = wdro.chance_constraint(lambda z: z @ take <= 19, ball, 0.25, exact=True)
    optimum = best(cp.Maximize(values @ take), fits)
    assert optimum == pytest.approx((subsets @ values)[risks <= 0.25 + 1e-9].max())
    assert fits.violation_bound() == pytest.approx(risks[np.abs(subsets - take.value).sum(axis=1).argmin()], abs=1e-5)
    assert (
        best(cp.Maximize(values @ take), wdro.chance_constraint(lambda z: z @ take <= 19, ball, 0.25)) <= optimum + 1e-6
    )


@pytest.mark.parametrize("weights", [None, [1, 2, 1, 3, 1, 1, 2, 1], [0.11, 0.2, 0.13, 0.07, 0.1, 0.17, 0.12, 0.1]])
@pytest.mark.parametrize(("risk", "radius"), [(0.25, 0.05), (0.3, 0.02), (0.4, 1.5), (0.05, 0.1)])
def test_an_exact_joint_constraint_is_the_best_over_the_rows_given_up(weights, risk, radius):
    rows = np.random.default_rng(0).uniform(0, 10, (8, 2))
    samples, slopes, x = (
        wdro.Samples(rows, weights),
        np.array([[1.0, 0], [1, 2], [0, 3]]),
        cp.Variable(3, bounds=[0, 99]),
    )
    share, lengths, cost = samples.probabilities, np.linalg.norm(slopes, axis=1), cp.Minimize([1, 0.5, 0.4] @ x)
    optima = []
    for lost in (list(c) for k in range(4) for c in itertools.combinations(range(8), k) if share[list(c)].sum() < risk):
        t, distance, kept = cp.Variable(), cp.Variable(8), np.setdiff1d(range(8), lost)
        rules = [(x[None] - rows[kept] @ slopes.T) / lengths[None] >= distance[kept][:, None]]
        rules += [distance[lost] <= 0] if lost else []
        optima.append(best(cost, [*rules, risk * t - share @ cp.pos(t - distance) >= radius]))
    covered = wdro.chance_constraint(lambda z: slopes @ z <= x, wdro.WassersteinBall(samples, radius), risk, exact=True)
    assert best(cost, covered) == pytest.approx(min(optima), rel=1e-6)
    assert failure(x.value - rows @ slopes.T, lengths, radius, weights=share) == pytest.approx(risk, abs=1e-6)
    assert covered.violation_bound() == pytest.approx(risk, abs=1e-5)
    assert share @ covered.holds(rows) >= 1 - risk


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1, 0), (1e6, 0), (1, 1e6)])
@pytest.mark.parametrize(("exact", "expected"), [(True, 9.5), (False, 9.75)])
def test_separate_conditions_have_closed_forms_in_any_units(unit, offset, exact, expected):
    rows = offset + unit * np.column_stack([np.arange(1.0, 11), np.arange(10.0, 0, -1)])
    x, ball = cp.Variable(2), wdro.WassersteinBall(rows, 0.05 * unit, support=wdro.Box(lower=0))
    each = wdro.chance_constraint(lambda z: z <= x, ball, 0.2, exact=exact, joint=False)
    result = wdro.Problem(losses.linear([0, 0], cp.sum(x - offset)), ball, [[each], x >= 0]).solve()
    assert (result[x] - offset) / unit == pytest.approx([expected] * 2, rel=1e-6)
    assert ("exact mixed-integer" if exact else "CVaR approximation") in repr(each)
    assert each.exact == exact


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_the_approximation_is_safe_and_ignores_a_conditions_units(order):
    rows, x = np.random.default_rng(1).normal(5, 2, (30, 2)), cp.Variable(2)
    ball, found = wdro.WassersteinBall(rows, 0.1, order=order), []
    for factor in (1, 1000):
        covered = wdro.chance_constraint(lambda z, f=factor: [z[0] <= x[0], f * x[1] >= f * z[1]], ball, 0.2)
        found.append(best(cp.Minimize(cp.sum(x)), covered))
        assert covered.violation_bound() == pytest.approx(failure(x.value - rows, 1, 0.1, order), abs=1e-5)
        assert covered.violation_bound() <= 0.2
    assert found[0] == pytest.approx(found[1], rel=1e-6)


def test_a_value_at_risk_takes_its_big_m_from_the_given_constraints():
    returns, w, at_risk = np.random.default_rng(2).normal(0.05, 0.1, (15, 2)), cp.Variable(2), cp.Variable()
    ball, simplex = wdro.WassersteinBall(returns, 0.002, norm=1), [w >= 0, cp.sum(w) == 1]
    with pytest.raises(wdro.UnsupportedError, match=r"needs a lower bound on what multiplies z\[0\].*given="):
        wdro.chance_constraint(lambda z: -z @ w <= at_risk, ball, 0.3, exact=True)
    safe = wdro.chance_constraint(lambda z: -z @ w <= at_risk, ball, 0.3, exact=True, given=simplex)
    optimum = best(cp.Minimize(at_risk), safe + simplex)
    assert failure(optimum + returns @ w.value, w.value.max(), 0.002) == pytest.approx(0.3, abs=1e-5)
    for share in np.linspace(0, 1, 101):
        assert failure(optimum - 1e-5 + returns @ [share, 1 - share], max(share, 1 - share), 0.002) > 0.3


def test_a_zero_slope_does_not_excuse_a_condition_that_always_fails():
    x, ball = cp.Variable(bounds=[0, 1]), wdro.WassersteinBall([1.0, 2, 3, 4, 5], 0.01)
    needed = wdro.chance_constraint(lambda z: x * z >= 1, ball, 0.3, exact=True)
    assert best(cp.Minimize(x), needed) == pytest.approx(1 / 1.9)


x = cp.Variable(2, bounds=[0, 1])


@pytest.mark.parametrize(
    ("condition", "options", "words"),
    [
        (lambda z: z <= x, {"order": 2}, "no exact form at order 2"),
        (lambda z: z <= x, {"support": wdro.Box(0, 9)}, "on a support"),
        (lambda z: cp.multiply(z, x) <= 1, {}, "joint chance constraint in which z multiplies"),
        (lambda z: cp.Parameter(value=1.0) * z <= x, {}, "parameter"),
        (lambda z: z == x, {}, "with <= or >="),
        (lambda z: cp.norm(z) <= x[0], {}, "must be linear"),
    ],
)
def test_what_has_no_exact_form_is_refused(condition, options, words):
    with pytest.raises(wdro.UnsupportedError, match=words):
        wdro.chance_constraint(condition, wdro.WassersteinBall([[1, 2], [3, 4]], 0.1, **options), 0.2, exact=True)


def test_an_impossible_constraint_is_named_by_its_kind():
    ball = wdro.WassersteinBall([[1, 2], [3, 4]], 0.1)
    with pytest.raises(wdro.InfeasibleError, match="chance constraint, CVaR approximation"):
        wdro.Problem(losses.newsvendor(x, 1, 1), ball, wdro.chance_constraint(lambda z: z <= x, ball, 0.2)).solve()
