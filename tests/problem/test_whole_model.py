"""Nothing in a model is dropped or misread: attributes, finite sets, embedded terms, pickles and time limits."""

import itertools
import pickle
import subprocess
import sys
import time

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import Problem, WassersteinBall, losses

DEMAND = np.random.default_rng(0).gamma(5, 2, (30, 2))
SHAPES = [{}, {"symmetric": True}, {"PSD": True}, {"NSD": True}, {"diag": True}, {"sparsity": ([0, 1, 1], [0, 0, 1])}]
ENTRIES = [{}, {"nonneg": True}, {"nonpos": True}, {"bounds": [0, 11]}]
KINDS = [a | b for a, b in itertools.product(SHAPES, ENTRIES)] + [{"pos": True}, {"neg": True}]
WHOLE = [{"integer": True}, {"boolean": True}, {"integer": True, "bounds": [0.5, 10.5]}, {"integer": True, "neg": True}]


@pytest.mark.filterwarnings(
    "ignore:Reading from a sparse", "ignore:Accessing a sparse", "ignore:invalid value:RuntimeWarning:cvxpy"
)
@pytest.mark.parametrize("attributes", KINDS + WHOLE, ids=str)
def test_every_attribute_of_a_variable(attributes):
    x = cp.Variable((2, 2), **attributes)
    loss = losses.newsvendor(x @ np.array([1, 0.5]), 1, 4) + cp.sum(cp.abs(x - np.array([[0, 20], [-3, 0]]))) / 4
    problem = Problem(loss, WassersteinBall(DEMAND, 0.1))
    result, (later,) = problem.solve(), problem.path([0, 0.1])[1:]
    assert wdro.worst_case(loss, problem.ball).value == pytest.approx(result.value, rel=1e-6)
    expected = problem.to_cvxpy().solve(solver="HIGHS" if attributes in WHOLE else "CLARABEL")
    assert (result.value, later.value) == pytest.approx((expected, expected), rel=1e-6)


def test_bounds_follow_a_parameter():
    most = cp.Parameter()
    order = cp.Variable(2, bounds=[0, most])
    problem = Problem(losses.newsvendor(order, 1, 4), WassersteinBall(DEMAND, 0.1))
    with pytest.raises(ValueError, match="has no value"):
        problem.solve()
    for most.value in (3, 5):
        assert problem.solve()[order].tolist() == [most.value] * 2


@pytest.mark.parametrize("kind", ["complex", "imag", "hermitian"])
def test_a_complex_variable_is_refused_by_name(kind):
    x = cp.Variable((2, 2), name="phase", **{kind: True})
    with pytest.raises(wdro.UnsupportedError, match="phase is complex"):
        Problem(losses.newsvendor(cp.real(x[0]), 1, 4), WassersteinBall(DEMAND, 0.1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(10, 18))
def test_a_finite_set_gives_its_best_member(seed):
    rng, sizes, x = np.random.default_rng(seed), [0.2, 6.1, 10.4], cp.Variable(1)
    support = wdro.Polyhedron([[1.0]], [10.0]) if seed % 2 else wdro.Box(0, 10)
    ball = WassersteinBall(
        rng.uniform(0, 10, (12, 1)), rng.uniform(1, 3), order=rng.choice([2, np.inf]), support=support
    )
    backorder = rng.uniform(1, 4)
    costs = [wdro.worst_case(losses.newsvendor(size, 1, backorder), ball).value for size in sizes]
    result = Problem(losses.newsvendor(x, 1, backorder), ball, [cp.FiniteSet(x, sizes)]).solve()
    assert (result[x].item(), result.value) == (sizes[np.argmin(costs)], pytest.approx(min(costs), rel=1e-6))


@pytest.mark.parametrize("rows", [30, 1500])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_value_of_a_slack_term_is_not_a_bound(unit, rows):
    order, demand = cp.Variable(2, nonneg=True), np.random.default_rng(0).gamma(5, 2 * unit, (rows, 2))
    ball, shortage = WassersteinBall(demand, 0.5 * unit), losses.newsvendor(order, 0, 1)
    term = wdro.worst_case_cvar(shortage, ball, tail=0.1)
    result = Problem(losses.newsvendor(order, 1, 4), ball, [term <= 1000 * unit]).solve()
    expected = np.sort(shortage.value(demand))[-rows // 10 :].mean() + 0.5 * unit * np.sqrt(2) / 0.1
    order.value = np.zeros(2)
    assert result[2 * term + order[0]] == pytest.approx(2 * expected + result[order][0], rel=1e-7, abs=0)


def test_a_parameter_can_turn_a_slope_toward_a_face_of_the_box():
    slope = cp.Parameter(1)
    problem = Problem(losses.linear(slope) + cp.abs(cp.Variable()), WassersteinBall([1.0], 5, support=wdro.Box(0)))
    for slope.value, worst in (([1.0], 6), ([-1.0], 0)):
        assert problem.solve().value == pytest.approx(worst, abs=1e-7)


def test_a_term_beside_a_quadratic_cost_goes_to_cvxpy():
    order, ball = cp.Variable(2), WassersteinBall(DEMAND, 0.5)
    term = wdro.worst_case_cvar(losses.newsvendor(order, 0, 1), ball, tail=0.1)
    problem = Problem(losses.newsvendor(order, 1, 4) + term + cp.sum_squares(order) / 50, ball)
    assert problem.to_cvxpy().solve("CLARABEL") == pytest.approx(problem.solve().value, rel=1e-6)


BUILD = """
import pickle, sys, cvxpy as cp, numpy as np, wdro
order, rows = cp.Variable(3, nonneg=True), np.random.default_rng(0).normal(0.02, 0.1, (40, 3))
loss = wdro.losses.cvar(wdro.losses.newsvendor(order, 1, 4), 0.2)
ball = wdro.WassersteinBall(rows, 0.1, norm=1, support=wdro.Box(-0.4, 0.4))
problem = wdro.Problem(loss, ball, [cp.sum(order) <= 0.3])
pickle.dump((problem.solve().value, pickle.dumps(problem), pickle.dumps((order, loss, ball))), sys.stdout.buffer)
"""
LOAD = """
import pickle, sys, cvxpy as cp, wdro
stored = pickle.load(sys.stdin.buffer)
if not isinstance(stored, wdro.Problem):
    stored = wdro.Problem(*stored[1:], [cp.sum(stored[0]) + cp.sum([cp.Variable(nonneg=True) for _ in 'abc']) == 0.3])
print(stored.solve().value)
"""


def test_a_pickled_model_solves_in_a_new_process():
    def run(program, given=None):
        return subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, check=True).stdout

    value, *pickles = pickle.loads(run(BUILD))
    assert [float(run(LOAD, stored)) for stored in pickles] == pytest.approx([value, value], rel=1e-7)


def test_two_variables_with_one_id_are_refused():
    order = cp.Variable(2, name="order")
    with pytest.raises(ValueError, match="order and order are different objects"):
        Problem(losses.newsvendor(order, 1, 4), WassersteinBall(DEMAND, 0.1), [pickle.loads(pickle.dumps(order)) <= 1])


def hard_problem(kind):
    rng, x = np.random.default_rng(0), cp.Variable(8, integer=kind == "integers")
    rows = rng.normal(size=(1500, 9))
    rows[:, -1] += rows[:, :-1] @ rng.normal(0, 3, 8)
    if kind == "cuts":
        ball = WassersteinBall(rows[:, :8], 1, order=2, support=wdro.Box(-4.5, 4.5))
        return Problem(losses.mean_cvar(x, 0.2, 1), ball, [cp.sum(x) == 1])
    ball = WassersteinBall(rows, 0.05)
    limits = [wdro.worst_case_cvar(losses.regression(x), ball, 0.5) <= 30] * (kind == "term")
    return Problem(losses.regression(x, cp.Variable(), "huber" if kind == "smooth" else "absolute"), ball, limits)


@pytest.mark.parametrize("kind", ["kinked", "smooth", "integers", "cuts", "term"])
def test_a_time_limit_holds_wherever_it_falls(kind, monkeypatch):
    """The clock stands still, and jumps past the limit at one reading. Few readings may follow."""
    problem, readings = hard_problem(kind), []

    def clock():
        readings.append(None)
        return 0.0 if len(readings) <= jump else 100.0

    monkeypatch.setattr(time, "monotonic", clock)
    jump = np.inf
    best = problem.solve(time_limit=10)
    for jump in np.unique(np.geomspace(1, len(readings) - 2, 6).astype(int)):
        readings.clear()
        try:
            result = problem.solve(time_limit=10)
        except wdro.SolverError as error:
            assert "time limit" in str(error)  # noqa: PT017
        else:
            assert result.lower_bound - 1e-7 <= best.value <= result.value + 1e-7
            assert not result.exact or result.value == pytest.approx(best.value, rel=1e-6)
        assert len(readings) <= jump + 30
