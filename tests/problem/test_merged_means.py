"""Embedded worst cases are solved on merged rows, and must give what plain cvxpy gives on all of them."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import wdro
from tests.oracles import optimum
from wdro import losses
from wdro.problem import merged_means
from wdro.reformulations import row_means


@pytest.fixture
def merging(monkeypatch):
    """Merge even a few hundred rows, and fail if a program falls back on all of them."""
    solve = merged_means.minimize

    def checked(loss, constraints, *arguments, **options):
        assert "trail" not in options or not any(map(row_means.holds_rows, [loss.free, *constraints]))
        return solve(loss, constraints, *arguments, **options)

    monkeypatch.setattr(merged_means, "MANY_ROWS", 100)
    monkeypatch.setattr(merged_means, "minimize", checked)


def tail_mean(values, share):
    return np.sort(values)[-round(share * len(values)) :].mean()


def random_problem(seed, unit=1.0, count=400):
    """A cost, and a rival loss whose worst case is limited or added. Data and value scale with `unit`."""
    rng, x = np.random.default_rng(seed), cp.Variable(3)
    rows = rng.normal(size=(count, 3)) @ (np.eye(3) + 0.3)
    rows = unit * [rows, np.exp(rows / 2), np.round(rows)][rng.integers(3)]
    order, norm = rng.choice([1, 1, 2, np.inf]), rng.choice([1, 2, np.inf])
    box = wdro.Box(rows.min(axis=0), rows.max(axis=0)) if order == norm == 1 else None
    samples, radius = wdro.Samples(rows, rng.integers(1, 4, count)), unit * rng.choice([0, 0.01, 0.1])
    ball = wdro.WassersteinBall(samples, radius, order=order, norm=norm, support=box)
    cost, rival, constraints, fair = [
        (losses.linear(-x), losses.linear(-x), [cp.sum(x) == 1, x >= -1], np.ones(3) / 3),
        (losses.newsvendor(x, 3, 1), losses.newsvendor(x, 0, [1, 2, 3]), [], unit * np.ones(3)),
        (losses.regression(x[:2], kind="huber", threshold=unit) / unit, losses.regression(x[1:]), [x[0] == x[2]], 0),
    ][rng.integers(3 if order == 1 and box is None else 2)]
    use, x.value = rng.choice(["limit", "limit", "added", "bent", "chance"]), fair + np.zeros(3)
    if use == "chance" and not constraints:
        return wdro.Problem(cost, ball, wdro.chance_constraint(lambda z: z <= x, ball, 0.2, joint=seed % 2))
    rival = losses.cvar(rival, 0.1) if rng.random() < 0.7 else rival
    term, level = wdro.worst_case_expectation(rival, ball), wdro.worst_case(rival, ball).value
    if use == "added":
        return wdro.Problem(cost + 0.5 * term, ball, constraints)
    if use == "bent":
        return wdro.Problem(cost + cp.maximum(3 * (term - level), (term - level) / 3), ball, constraints)
    return wdro.Problem(cost, ball, [term <= level + unit * rng.choice([0.01, 0.2, 50]), *constraints])


@pytest.mark.parametrize("seed", [*range(30), 286])  # in the last, no row is near the kink of the value at risk
def test_the_answer_is_that_on_all_the_rows(seed, merging):
    problem, unit = random_problem(seed), 2.0 ** np.random.default_rng(seed).integers(-20, 21)
    result = problem.solve()
    plain, value = problem.to_cvxpy(), cp.Variable()  # cvxpy takes no such term in an objective with squares
    expected = optimum(cp.Problem(cp.Minimize(value), [plain.objective.expr <= value, *plain.constraints]))
    assert result.value == pytest.approx(expected, rel=3e-7, abs=3e-7)
    assert result.gap <= 1e-6
    assert random_problem(seed, unit).solve().value / unit == pytest.approx(expected, rel=1e-6, abs=1e-6)


def portfolio(rows, limit, **attributes):
    shares = cp.Variable(rows.shape[1], nonneg=True, **attributes)
    ball = wdro.WassersteinBall(rows, 0.001, norm=1)
    risk = wdro.worst_case_cvar(losses.linear(-shares), ball, 0.05) <= limit
    return shares, risk, wdro.Problem(losses.linear(-shares), ball, [risk])


RETURNS = np.random.default_rng(0).normal([0.02, 0.04, 0.06, 0.03], [0.04, 0.08, 0.1, 0.05], (2000, 4)) - 0.015


@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_the_limit_holds_on_all_the_rows_at_its_price(table, merging):
    """Nothing but the limit bounds the shares, so the value is proportional to it."""
    shares, risk, problem = portfolio(table(RETURNS), 0.5)
    result = pickle.loads(pickle.dumps(problem.solve()))
    assert tail_mean(-RETURNS @ shares.value, 0.05) + 0.001 * shares.value.max() / 0.05 == pytest.approx(0.5, rel=1e-8)
    assert risk.dual_value == pytest.approx(-result.value / 0.5, rel=1e-6)
    assert result.value == pytest.approx(optimum(problem.to_cvxpy()), rel=1e-7)


def test_integers_and_a_named_solver(merging):
    *_, problem = portfolio(RETURNS[:300], 0.5, integer=True)
    expected = problem.to_cvxpy().solve(solver="HIGHS", mip_rel_gap=0)
    assert [problem.solve(solver).value for solver in (None, "HIGHS")] == pytest.approx([expected] * 2, rel=1e-7)


def test_a_parameter_and_a_path(merging):
    limit = cp.Parameter(value=0.5)
    *_, problem = portfolio(RETURNS, limit)
    before = [result.value for result in problem.path([0, 0.001, 0.01])]
    limit.value = 1.0
    assert problem.solve().value == pytest.approx(2 * before[1], rel=1e-7)
    assert before == sorted(before)


def test_infeasible_and_unbounded(merging):
    with pytest.raises(wdro.InfeasibleError, match=r"constraints\[0\]"):
        portfolio(RETURNS, -0.1)[2].solve()
    with pytest.raises(wdro.UnboundedError):
        portfolio(RETURNS[:300] + 1, 0.5)[2].solve()


def test_one_row_bounds_the_decision(merging):
    """A subsample misses it, and merged rows hide it."""
    rows, stake = np.append(np.linspace(1, 2, 4999), -1), cp.Variable()
    ball = wdro.WassersteinBall(rows, 0)
    lost = wdro.worst_case_expectation(losses.max_affine(cp.vstack([-stake, 0])), ball)
    assert wdro.Problem(losses.linear(-stake), ball, [lost <= 1]).solve()[stake] == pytest.approx(5000, rel=1e-7)


def test_the_time_limit_leaves_a_decision_that_is_safe(merging):
    shares, _, problem = portfolio(RETURNS, 0.5)
    assert not problem.solve(time_limit=0).exact
    assert tail_mean(-RETURNS @ shares.value, 0.05) + 0.001 * shares.value.max() / 0.05 <= 0.5 + 1e-8


@pytest.mark.parametrize("pieces", [1, 2, 3])
def test_the_expression_is_the_mean_loss(pieces):
    rng, slopes = np.random.default_rng(0), cp.Variable((pieces, 4))
    slopes.value, rows = rng.normal(size=slopes.shape), wdro.Samples(RETURNS, rng.random(2000))
    loss = losses.max_affine(slopes, 0.1) + losses.regression(slopes[0, :3], kind="huber") + 2
    assert row_means.expectation(loss, rows).value == pytest.approx(rows.probabilities @ loss.value(rows))


@pytest.mark.parametrize("count", [100, 2000])
def test_a_term_beside_a_quadratic_cost(count):
    shares, ball = cp.Variable(4), wdro.WassersteinBall(RETURNS[:count], 0.001)
    risk, ridge = losses.cvar(losses.linear(-shares), 0.1), cp.sum_squares(shares - 1)
    added = wdro.Problem(losses.linear(np.zeros(4)) + wdro.worst_case_expectation(risk, ball) + ridge, ball)
    assert added.solve().value == pytest.approx(wdro.Problem(risk + ridge, ball).solve().value, rel=1e-7)


def test_holding_nothing_puts_every_row_on_the_kink(merging, monkeypatch):
    split = merged_means.StandIn.split
    monkeypatch.setattr(merged_means.StandIn, "split", lambda *task: split(*task) and pytest.fail("split by rounding"))
    shares, ball = cp.Variable(4, nonneg=True), wdro.WassersteinBall(RETURNS, 0.001)
    cost = losses.linear(-shares) + wdro.worst_case_cvar(losses.linear(-shares), ball, 0.05)
    np.testing.assert_allclose(wdro.Problem(cost, ball).solve()[shares], 0, atol=1e-9)


def test_a_kink_that_no_decision_moves(merging):
    shares, risk, problem = portfolio(RETURNS, 0.5)
    both = losses.max_affine(np.eye(4)[:2], shares[0])
    limit = wdro.worst_case_expectation(both, problem.ball) <= RETURNS[:, :2].max(axis=1).mean() + 0.001 + 0.25
    result = wdro.Problem(problem.loss, problem.ball, [risk, limit]).solve()
    capped = wdro.Problem(problem.loss, problem.ball, [risk, shares[0] <= 0.25]).solve()
    assert result.value == pytest.approx(capped.value, rel=1e-7)


@pytest.mark.parametrize(("offset", "lowest"), [(0, 0), (1e6, 0), (0, -1e12)])
def test_an_offset_or_a_far_row_leaves_a_service_level_as_it_is(offset, lowest, merging):
    """The mean shortage of demands 1 to 2,000, at a stock of 1,900, is 5,050 / 2,000."""
    stock, demand = cp.Variable(), np.arange(1.0, 2001) + offset
    demand[0] += lowest
    short = wdro.worst_case_expectation(losses.newsvendor(stock, 0, 1), wdro.WassersteinBall(demand, 0.5))
    cost = losses.newsvendor(stock, 1, 0), wdro.WassersteinBall(demand[1:], 0)
    assert wdro.Problem(*cost, [short <= 5050 / 2000 + 0.5]).solve()[stock] - offset == pytest.approx(1900, abs=1e-5)


@pytest.mark.parametrize("form", ["term", "chance"])
def test_a_limit_on_many_rows_still_bounds_the_rivals(form, monkeypatch):
    rows, x = np.random.default_rng(0).normal(0.01, 0.03, (1000, 3)), cp.Variable(3)
    ball, loss = wdro.WassersteinBall(rows, 2e-4), losses.linear(-x)
    term, chance = wdro.worst_case_cvar(loss, ball, 0.05), wdro.chance_constraint(lambda z: z @ x >= -0.05, ball, 0.05)
    problem = wdro.Problem(loss, ball, [cp.sum(x) == 1, term <= 0.05 if form == "term" else chance])
    merged = problem.solve().certificate()
    monkeypatch.setattr(merged_means, "MANY_ROWS", 10_000)
    whole = problem.solve().certificate()
    assert whole.lipschitz < merged.lipschitz < 2 * whole.lipschitz
