import _thread
import dataclasses
import itertools
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import wdro
from wdro import losses

RNG = np.random.default_rng(0)
DEMAND = pd.DataFrame(RNG.gamma(4, 5, (40, 2)), columns=["fish", "lamb"])
TABLE = RNG.normal(size=(80, 4))
BALLS = [
    {},
    {"order": 2},
    {"order": np.inf},
    {"norm": 1, "support": wdro.Box(0, 70)},
    {"order": np.inf, "support": wdro.Polyhedron([[1, 1]], 95)},
]


def newsvendor(radius=2.0, budget=45.0, decision=None, **ball):
    order = cp.Variable(2, nonneg=True) if decision is None else decision
    loss = losses.newsvendor(order, 1, [4, 7])
    return order, wdro.Problem(loss, wdro.WassersteinBall(DEMAND, radius, **ball), [cp.sum(order) <= budget])


@pytest.mark.parametrize("ball", BALLS)
def test_prices_are_derivatives_of_the_optimum(ball):
    _, problem = newsvendor(**ball)
    result, step = problem.solve(), 1e-3
    assert (newsvendor(2 + step, **ball)[1].solve().value - result.value) / step == pytest.approx(
        result.radius_price, rel=2e-3
    )
    saving = (result.value - newsvendor(budget=45 + step, **ball)[1].solve().value) / step
    assert result.dual(problem.constraints[0]) == problem.constraints[0].dual_value == pytest.approx(saving, rel=2e-3)


def test_a_result_is_frozen_and_outlives_later_solves():
    order, problem = newsvendor()
    result = problem.solve()
    np.testing.assert_array_equal(order.value, first := result[order].copy())
    certificate = result.certificate()
    newsvendor(budget=10, decision=order)[1].solve()
    result[order][:] = 0
    np.testing.assert_array_equal(result[order], first)
    assert result[cp.sum(order)] == pytest.approx(45)
    assert result.certificate() == certificate
    assert result.worst_case_distribution().value == pytest.approx(result.value)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.value = 0
    with pytest.raises(KeyError, match="other is not a variable"):
        result[cp.Variable(name="other")]


def test_a_result_works_in_another_process():
    coef = cp.Variable(3)
    result = wdro.Problem(losses.regression(coef), wdro.WassersteinBall(TABLE, 0.1), [cp.sum(coef) == 1]).solve()
    stored = pickle.dumps(result)
    assert np.array_equal(pickle.loads(stored)[coef], result[coef])
    script = "import pickle, sys; r = pickle.load(sys.stdin.buffer)\n"
    script += "print(r.certificate().excess_risk, r.worst_case_distribution().value)"
    printed = subprocess.run([sys.executable, "-c", script], input=stored, capture_output=True, check=True).stdout
    assert list(map(float, printed.split())) == pytest.approx([result.certificate().excess_risk, result.value])


def test_the_worst_case_says_when_it_is_only_approached():
    ball = wdro.WassersteinBall(DEMAND, 2)
    reached, approached = (wdro.worst_case(losses.newsvendor([q, q], 1, 4), ball) for q in (20, 500))
    assert reached.attained
    assert not approached.attained
    assert approached.value == pytest.approx((500 - DEMAND).sum(axis=1).mean() + 2 * 4 * np.sqrt(2), rel=1e-7)
    assert list(approached.samples.columns) == ["fish", "lamb"]


def test_a_decision_on_another_ball_gets_a_new_value_at_risk():
    weights = cp.Variable(4, nonneg=True)
    result = wdro.Problem(
        losses.mean_cvar(weights, 0.25, 2), wdro.WassersteinBall(TABLE, 0.1), cp.sum(weights) == 1
    ).solve()
    costs = np.sort(-(other := 3 * TABLE[:40] + 1) @ result[weights])
    expected = costs.mean() + 2 * costs[-10:].mean() + 0.5 * 9 * np.linalg.norm(result[weights])
    assert result.worst_case(wdro.WassersteinBall(other, 0.5)).value == pytest.approx(expected, rel=1e-7)


def test_parameters_are_read_at_each_solve():
    budget, price, order = cp.Parameter(name="budget"), cp.Parameter(value=1.0), cp.Variable(2)
    loss = wdro.Loss.from_function(lambda z: cp.sum(cp.maximum(order - z, price * (z - order))), 2)
    problem = wdro.Problem(loss, wdro.WassersteinBall(DEMAND, 1), [cp.sum(order) <= budget])
    with pytest.raises(ValueError, match="budget has no value"):
        problem.solve()
    for budget.value, price.value in ((30, 5), (40, 9)):
        plain = wdro.Problem(losses.newsvendor(order, 1, price.value), problem.ball, [cp.sum(order) <= budget.value])
        assert problem.solve().value == pytest.approx(plain.solve().value)


def test_inputs_are_neither_changed_nor_followed():
    rows = TABLE.copy()
    problem = wdro.Problem(losses.regression(cp.Variable(3)), wdro.WassersteinBall(rows, 0.1))
    value = problem.solve().value
    np.testing.assert_array_equal(rows, TABLE)
    rows[:] = 0
    assert problem.solve().value == value


def test_threads_agree_with_a_series():
    def solve(seed):
        rows, coef = np.random.default_rng(seed).normal(size=(900, 4)), cp.Variable(3)
        return wdro.Problem(losses.regression(coef), wdro.WassersteinBall(rows, 0.01)).solve()[coef]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(solve, range(8))), list(map(solve, range(8))), atol=1e-9)


@pytest.mark.parametrize("ball", BALLS)
def test_whole_orders_against_enumeration(ball):
    if ball.get("order", 1) > 1:
        pytest.importorskip("pyscipopt")
    order, problem = newsvendor(budget=45.5, decision=cp.Variable(2, integer=True), **ball)
    result = problem.solve()
    assert np.array_equal(result[order], np.round(result[order]))
    nearby = (result[order] + step for step in itertools.product([-1, 0, 1], repeat=2) if sum(step) <= 0)
    values = [wdro.worst_case(losses.newsvendor(point, 1, [4, 7]), problem.ball).value for point in nearby]
    assert result.value == pytest.approx(min(values), rel=1e-6)


@pytest.mark.parametrize("kind", ["absolute", "huber"])
def test_choosing_one_column_against_enumeration(kind):
    pytest.importorskip("pyscipopt")
    coef, used = cp.Variable(3), cp.Variable(3, boolean=True)
    loss, ball = losses.regression(coef, kind=kind), wdro.WassersteinBall(TABLE[:25], 0.01)
    best = min(wdro.Problem(loss, ball, [cp.multiply(1 - one, coef) == 0]).solve().value for one in np.eye(3))
    assert wdro.Problem(loss, ball, [cp.abs(coef) <= 5 * used, cp.sum(used) == 1]).solve().value == pytest.approx(
        best, rel=1e-6
    )


@pytest.mark.parametrize(("solver", "norm"), [("HIGHS", 1), ("SCIPY", np.inf), ("SCS", 2), ("clarabel", 2)])
def test_another_solver(solver, norm):
    problem = wdro.Problem(losses.regression(cp.Variable(3)), wdro.WassersteinBall(TABLE, 0.1, norm=norm))
    assert problem.solve(solver).value == pytest.approx(problem.solve().value, rel=1e-6)


@pytest.mark.parametrize("loss", [losses.regression(cp.Variable((2, 2))), losses.logistic(cp.Variable(3))])
def test_another_solver_on_other_cones(loss):
    problem = wdro.Problem(loss, wdro.WassersteinBall(np.column_stack([TABLE[:20, :3], np.sign(TABLE[:20, 3])]), 0.05))
    assert problem.solve("SCS").value == pytest.approx(problem.solve().value, rel=1e-6)


def test_a_solver_that_cannot_take_the_program_is_an_error():
    problem = wdro.Problem(losses.regression(cp.Variable(3)), wdro.WassersteinBall(TABLE, 0.1))
    with pytest.raises(wdro.UnsupportedError, match=r"HIGHS cannot take.*second-order cones"):
        problem.solve("HIGHS")
    with pytest.raises(wdro.UnsupportedError, match="ABACUS is not installed"):
        problem.solve("abacus")


def market_split():
    """A small integer program that branch and bound cannot finish."""
    weights, take = np.random.default_rng(0).integers(100, size=(7, 60)), cp.Variable(60, boolean=True)
    loss = losses.newsvendor(weights @ take, 1, 1)
    return take, wdro.Problem(loss, wdro.WassersteinBall([weights.sum(axis=1) // 2], 0.1, norm=1))


def test_a_time_limit_returns_the_best_decision_and_its_gap():
    take, problem = market_split()
    result = problem.solve(time_limit=0.5)
    assert not result.exact
    assert set(result[take]) == {0, 1}
    assert result.value == pytest.approx(wdro.worst_case(problem.loss, problem.ball).value)
    assert 0.1 - 1e-6 <= result.lower_bound < result.value - 0.5


def test_ctrl_c_stops_a_search():
    threading.Timer(1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        market_split()[1].solve()


def test_no_exact_form_names_the_nearest():
    loss = losses.regression(cp.Variable(3), kind="squared")
    with pytest.raises(wdro.UnsupportedError, match=r"nearest.*order=2 with no support"):
        wdro.Problem(loss, wdro.WassersteinBall(TABLE, 0.1, support=wdro.Box(-9, 9)))


@pytest.mark.parametrize(
    ("loss", "ball", "message"),
    [
        (losses.newsvendor(cp.Variable(40), 1, 2), {"order": 2, "norm": 1}, "combinations"),
        (losses.regression(cp.Variable((38, 2))), {"norm": np.inf}, "corners"),
        (losses.linear(cp.Variable(40)), {"support": wdro.Ellipsoid(np.zeros(40))}, "multiplier for each row"),
    ],
)
def test_a_model_past_a_limit_is_refused_when_it_is_built(loss, ball, message):
    with pytest.raises(wdro.UnsupportedError, match=message):
        wdro.Problem(loss, wdro.WassersteinBall(np.zeros((60_000, 40)), 1, **ball))


def test_bad_arguments():
    x, ball = cp.Variable(2), wdro.WassersteinBall(DEMAND, 1)
    loss = losses.newsvendor(x, 1, 2)
    with pytest.raises(ValueError, match="rows of 3 columns, but the data has 2"):
        wdro.Problem(losses.newsvendor(cp.Variable(3), 1, 2), ball)
    with pytest.raises(TypeError, match="wrap the rows"):
        wdro.Problem(loss, DEMAND)
    with pytest.raises(TypeError, match="cvxpy constraints, not True"):
        wdro.Problem(loss, ball, [True])
    with pytest.raises(ValueError, match="not convex"):
        wdro.Problem(loss, ball, [cp.norm(x) >= 1])
    with pytest.raises(ValueError, match="NaN"):
        wdro.Problem(loss, ball, [x <= np.nan]).solve()


def test_explain():
    text = newsvendor(norm=1, support=wdro.Box(0, 70))[1].explain()
    assert all(part in text for part in ("newsvendor", "40, unfiltered", "radius=2", "box faces (exact)", "merge"))


@pytest.mark.parametrize("ball", BALLS)
def test_a_term_in_a_plain_cvxpy_problem(ball):
    order, problem = newsvendor(**ball)
    term = wdro.worst_case_expectation(problem.loss, problem.ball)
    assert term.is_convex()
    assert cp.Problem(cp.Minimize(term), problem.constraints).solve(solver="CLARABEL") == pytest.approx(
        problem.solve().value, rel=1e-6
    )
    order.value = np.array([5.0, 9.0])
    assert term.value == pytest.approx(wdro.worst_case(problem.loss, problem.ball).value, rel=1e-6)


def test_several_balls_at_once():
    order = cp.Variable(2, nonneg=True)
    cost, shortage = losses.newsvendor(order, 1, 1), losses.newsvendor(order, 0, 1)
    narrow, wide = wdro.WassersteinBall(DEMAND[:20], 0.5, order=2), wdro.WassersteinBall(DEMAND[20:], 1, norm=1)
    limit = wdro.worst_case_cvar(shortage, wide, tail=0.25) <= 10
    result = wdro.Problem(cost, narrow, [limit]).solve()
    tail = np.sort(np.maximum(DEMAND[20:] - result[order], 0).sum(axis=1))[-5:]
    assert tail.mean() + 1 / 0.25 == pytest.approx(10, rel=1e-6)
    plain = cp.Problem(cp.Minimize(wdro.worst_case_expectation(cost, narrow)), [limit])
    assert result.value == pytest.approx(plain.solve(solver="CLARABEL"), rel=1e-6)
    assert result.certificate().excess_risk > 0


def test_a_term_added_to_a_loss():
    _, problem = newsvendor()
    twice = problem.loss + wdro.worst_case_cvar(problem.loss, problem.ball, 0.999999)
    result = wdro.Problem(twice, problem.ball, problem.constraints).solve()
    assert result.value == pytest.approx(2 * problem.solve().value, rel=1e-5)
    assert result.worst_case_distribution().value == pytest.approx(result.value, rel=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set through the kernel's resource limits")
def test_every_limit_refuses_under_a_memory_cap():
    script = """if True:
        import resource
        import cvxpy as cp, numpy as np, pytest, wdro
        from wdro import losses, transport
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
        rows, whole = np.random.default_rng(0).random((60_000, 40)), cp.Variable(100_001, integer=True)
        ellipsoid = wdro.WassersteinBall(rows, 1, support=wdro.Ellipsoid(np.zeros(40), radius=5))
        for job in (
            lambda: wdro.w2project(np.zeros((3, 100_000)), 0.1),
            lambda: transport.wasserstein(rows, rows + 1),
            lambda: wdro.Problem(losses.newsvendor(cp.Variable(40), 1, 2), ellipsoid),
            lambda: wdro.Problem(losses.linear(cp.Variable(40)), ellipsoid),
            lambda: wdro.Problem(losses.newsvendor(cp.sum(whole), 1, 2), wdro.WassersteinBall([1, 2], 1)).solve(),
        ):
            print(pytest.raises(ValueError, job).value)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 5
