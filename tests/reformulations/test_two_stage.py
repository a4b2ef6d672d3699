"""Two-stage problems against extensive forms, and each route against the others."""

import itertools
import pickle
import time

import cvxpy as cp
import highspy
import numpy as np
import pytest
from scipy import optimize

import wdro
from tests.staged import ROUTES, Staged, take_route
from wdro import losses
from wdro.losses import polyhedra
from wdro.reformulations import recourse_cuts

TOP = 25.0


class Facility:
    def __init__(self, seed=0, sites=2, customers=3, rows=8, whole=True, penalty=12.0):
        rng = np.random.default_rng(seed)
        self.rows = rng.uniform(3, 20, (rows, customers))
        self.fixed, self.freight = rng.uniform(30, 60, sites), rng.uniform(1, 6, (sites, customers))
        self.capacity, self.penalty = rng.uniform(0.6, 1.4, sites) * 20 * customers / sites, penalty
        if penalty is None:
            self.capacity *= 2
        self.opened = cp.Variable(sites, boolean=True) if whole else cp.Variable(sites, bounds=[0, 1])

    def stage(self):
        ship, short = cp.Variable(self.freight.shape, nonneg=True), cp.Variable(self.freight.shape[1], nonneg=True)
        cost = cp.sum(cp.multiply(self.freight, ship)) + (self.penalty or 0) * cp.sum(short)
        served = cp.sum(ship, axis=0) + (short if self.penalty else 0)
        limit = cp.sum(ship, axis=1) <= cp.multiply(self.capacity, self.opened)
        return [ship, short], cost, lambda z: [(served >= z).set_label("demand"), limit.set_label("capacity")]

    def loss(self):
        return losses.recourse(*self.stage(), dim=self.rows.shape[1]) + self.fixed @ self.opened

    def cost(self, opened, z):
        sites, customers = self.freight.shape
        demand = -np.hstack([np.tile(np.eye(customers), sites), np.eye(customers)])
        supply = np.hstack([np.kron(np.eye(sites), np.ones(customers)), np.zeros((sites, customers))])
        prices = np.append(self.freight, [self.penalty] * customers)
        sides = np.append(-z, self.capacity * opened)
        return self.fixed @ opened + optimize.linprog(prices, np.vstack([demand, supply]), sides).fun

    def extensive(self, candidates, radius, priced=True):
        """One copy of the second stage for each point that a row may be sent to."""
        price, levels, constraints = cp.Variable(nonneg=True), cp.Variable(len(self.rows)), []
        for i, row in enumerate(self.rows):
            for point in candidates(row):
                _, cost, rules = self.stage()
                constraints += [*rules(np.array(point)), cost - priced * price * np.abs(point - row).sum() <= levels[i]]
        objective = self.fixed @ self.opened + radius * price + cp.mean(levels)
        return cp.Problem(cp.Minimize(objective), constraints).solve(solver="HIGHS", mip_rel_gap=0)


def assert_attains(model, result, ball):
    worst = result.worst_case_distribution()
    moves = np.linalg.norm((worst.samples - model.rows[worst.origins]) * ball.metric.prices, ball.metric.norm, axis=1)
    spent = moves.max() if ball.order == np.inf else (worst.weights @ moves**ball.order) ** (1 / ball.order)
    assert spent <= ball.radius * (1 + 1e-6)
    assert np.bincount(worst.origins, worst.weights) == pytest.approx(ball.center.probabilities)
    costs = [model.cost(result[model.opened], z) for z in worst.samples]
    assert worst.weights @ costs == pytest.approx(result.value, rel=2e-6)


@pytest.mark.parametrize("whole", [True, False])
def test_order_one_in_a_box_matches_the_extensive_form(monkeypatch, whole):
    model = Facility(whole=whole, rows=5)
    expected = model.extensive(lambda row: itertools.product(*([z, TOP] for z in row)), 4.0)
    for route in ROUTES:
        take_route(monkeypatch, route)
        result = wdro.Problem(
            model.loss(), wdro.WassersteinBall(model.rows, 4, norm=1, support=wdro.Box(0, TOP))
        ).solve()
        assert result.exact
        assert result.value == pytest.approx(expected, rel=1e-6)
        assert (result.reformulation == "dual vertices") == (route == "vertices" and not whole)


@pytest.mark.parametrize("route", ROUTES)
def test_order_infinity_matches_the_extensive_form(monkeypatch, route):
    take_route(monkeypatch, route)
    model = Facility(1, whole=False)
    ball = wdro.WassersteinBall(model.rows, 6, order=np.inf, norm=np.inf, support=wdro.Box(0, TOP))
    expected = model.extensive(lambda row: [np.minimum(row + 6, TOP)], 0, priced=False)
    assert wdro.Problem(model.loss(), ball).solve().value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("order", "norm", "support"),
    [(order, order, support) for order in (1, 2, np.inf) for support in (None, wdro.Box(0, TOP))]
    + [(1, 2, wdro.Box(0, TOP)), (2, 1, None), (np.inf, 1, wdro.Box(0, TOP)), (np.inf, 2, wdro.Box(0, TOP))],
    ids=str,
)
def test_the_routes_agree_or_bracket_the_optimum(monkeypatch, order, norm, support):
    model = Facility(2, whole=False, rows=5)
    rows = wdro.Samples(model.rows, [1, 2, 3, 1, 2])
    ball = wdro.WassersteinBall(rows, 5, order=order, norm=norm, metric=[1, 2, 0.7], support=support)
    expected = wdro.Problem(model.loss(), ball).solve()
    for route in ROUTES[1:]:
        take_route(monkeypatch, route)
        result = wdro.Problem(model.loss(), ball).solve()
        assert result.exact or (route == "search" and order != norm)
        assert result.lower_bound - 1e-4 <= expected.value <= result.value + 1e-4
        if result.exact:
            assert result.value == pytest.approx(expected.value, rel=1e-6)
            assert result.radius_price == pytest.approx(expected.radius_price, rel=5e-3, abs=1e-4)
        if route == "cuts":
            assert_attains(model, result, ball)


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_a_slanted_support_is_exact_when_listed_and_bounded_otherwise(monkeypatch, order):
    model = Facility(3, rows=5)
    ball = wdro.WassersteinBall(model.rows, 6, order=order, support=wdro.Ellipsoid(np.full(3, 11.0), radius=14))
    exact = wdro.Problem(model.loss(), ball).solve()
    assert_attains(model, exact, ball)
    take_route(monkeypatch, "search")
    problem = wdro.Problem(model.loss(), ball)
    result = problem.solve()
    assert "only bounds" in problem.explain()
    assert result.lower_bound - 1e-4 <= exact.value <= result.value + 1e-4
    assert result.exact == (result.gap < 1e-3)
    assert (
        result.value < wdro.worst_case(model.loss(), wdro.WassersteinBall(model.rows, 0)).value + 6 * 12 * 3**0.5 + 1e-6
    )
    assert not result.worst_case_distribution().exact


def test_a_result_has_duals_a_certificate_and_other_worst_cases():
    model = Facility(4, sites=3, customers=4, rows=60, whole=False)
    loss, budget = model.loss(), cp.Parameter(value=1.5)
    limit, ball = cp.sum(model.opened) <= budget, wdro.WassersteinBall(model.rows, 2, norm=1, support=wdro.Box(0, TOP))
    problem = wdro.Problem(loss, ball, [limit])
    result = problem.solve()
    assert result.reformulation == "two-stage decomposition"
    held_out = np.random.default_rng(0).uniform(0, 30, (5, 4))
    assert loss.value(held_out) == pytest.approx([model.cost(result[model.opened], z) for z in held_out])
    assert result.worst_case(wdro.WassersteinBall(held_out, 0)).value == pytest.approx(loss.value(held_out).mean())
    certificate = pickle.loads(pickle.dumps(result)).certificate()
    assert certificate.lipschitz == pytest.approx(12 * 2)  # every customer at the penalty
    budget.value += 1e-3
    assert (result.value - problem.solve().value) / 1e-3 == pytest.approx(result.dual(limit), rel=0.02)


@pytest.mark.parametrize("route", ROUTES)
def test_incomplete_recourse_constrains_the_first_stage(monkeypatch, route):
    take_route(monkeypatch, route)
    model = Facility(5, rows=4, whole=False, penalty=None)
    expected = model.extensive(lambda row: itertools.product(*([z, TOP] for z in row)), 2.0)
    result = wdro.Problem(model.loss(), wdro.WassersteinBall(model.rows, 2, norm=1, support=wdro.Box(0, TOP))).solve()
    assert model.capacity @ result[model.opened] >= 3 * TOP - 1e-5
    assert result.lower_bound - 1e-4 <= expected <= result.value + 1e-4
    assert result.exact or route == "search"
    with pytest.raises(wdro.InfeasibleError, match=r"infinite.*demand together with capacity"):
        result.worst_case(wdro.WassersteinBall(model.rows, 2, norm=1, support=wdro.Box(0, 4 * TOP)))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("support", [None, wdro.Box(0, 1000)], ids=["free", "box"])
def test_incomplete_recourse_is_named(monkeypatch, route, support):
    take_route(monkeypatch, route)
    model = Facility(5, penalty=None)
    loss = model.loss()
    with pytest.raises(wdro.InfeasibleError, match=r"recourse is incomplete.*demand together with capacity"):
        wdro.Problem(loss, wdro.WassersteinBall(model.rows, 2, norm=1, support=support)).solve()
    model.opened.value = np.ones(2)
    assert np.isinf(loss.value([[1, 1, 1], [500, 1, 1]])).tolist() == [False, True]


def test_conflicting_constraints_are_not_blamed_on_the_recourse():
    model = Facility()
    with pytest.raises(wdro.InfeasibleError, match=r"constraints\[0\]"):
        wdro.Problem(model.loss(), wdro.WassersteinBall(model.rows, 1), [cp.sum(model.opened) >= 3]).solve()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_newsvendor_written_with_equations_is_the_newsvendor(monkeypatch, route, unit):
    take_route(monkeypatch, route)
    rows = unit * np.random.default_rng(0).uniform(0, 20, (12, 3))
    order, over, under = cp.Variable(3), cp.Variable(2, bounds=[0, 100 * unit]), cp.Variable(2, nonpos=True)
    staged = losses.recourse([over, under], cp.sum(over - 4 * under), lambda z: over + under == order[:2] - z[:2], 3)
    staged += losses.newsvendor(order, [0, 0, 1], [0, 0, 4])
    ball = wdro.WassersteinBall(rows, 3 * unit, norm=1, support=wdro.Box(0, 21 * unit))
    expected = wdro.Problem(2 * losses.newsvendor(order, 1, 4), ball).solve().value
    result = wdro.Problem(2 * staged, ball).solve()
    assert result.lower_bound - 1e-5 * unit <= expected <= result.value + 1e-5 * unit
    assert result.exact or route == "search"


@pytest.mark.parametrize("route", ROUTES)
def test_the_row_may_multiply_the_first_stage_and_take_a_cvar(monkeypatch, route):
    take_route(monkeypatch, route)
    yields = np.random.default_rng(1).uniform(0.5, 1.5, (15, 2))
    area, bought = cp.Variable(2, nonneg=True), cp.Variable(nonneg=True)
    staged = losses.recourse(bought, 5 * bought, lambda z: z @ area + bought >= 10, dim=2)
    direct = losses.max_affine([-5 * area, 0 * area], [50, 0])
    ball = wdro.WassersteinBall(yields, 0.03, norm=1, support=wdro.Box(0, 2))
    for wrap in (lambda loss: loss, lambda loss: losses.cvar(loss, 0.3)):
        found, expected = (wdro.Problem(wrap(loss) + cp.sum(area), ball).solve() for loss in (staged, direct))
        assert found.value == pytest.approx(expected.value, rel=1e-6)


def test_a_second_stage_embeds_and_meets_the_outlier_robust_ball():
    rows = np.array([4.0, 6, 9, 11, 500])
    stock, rush = cp.Variable(), cp.Variable(nonneg=True)
    staged, direct = losses.recourse(rush, 5 * rush, lambda z: stock + rush >= z, 1), losses.newsvendor(stock, 0, 5)
    for ball in (wdro.WassersteinBall(rows[:4], 1, order=2), wdro.OutlierRobustBall(rows, 0.5, 0.2, 5)):
        embedded = cp.Problem(cp.Minimize(wdro.worst_case_expectation(staged, ball) + 2 * stock))
        expected = wdro.Problem(direct + 2 * stock, ball).solve().value
        assert embedded.solve(solver="CLARABEL") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", [*range(22), 100, 106, 488])
def test_mixed_units_match_the_extensive_form(monkeypatch, seed):
    take_route(monkeypatch, route := ROUTES[seed % 3])
    case = Staged(seed)
    problem, money, decision = case.build(mixed=True)
    result, best = problem.solve(), case.extensive()
    tolerance = 1e-6 * max(1, abs(best))
    assert result.lower_bound / money - tolerance <= best
    assert case.extensive(result[decision]) <= result.value / money + tolerance
    if route != "search" or problem.loss.is_lipschitz:
        assert result.exact
        assert result.value / money == pytest.approx(best, abs=tolerance)


@pytest.mark.parametrize("seed", [3, 7, 9])
def test_the_decision_rules_bound_does_not_depend_on_units(monkeypatch, seed):
    take_route(monkeypatch, "search")
    case, bounds = Staged(seed), []
    case.radius = 1.5
    for mixed in (False, True):
        problem, money, _ = case.build(mixed, norm=2, support="ellipsoid")
        bounds.append(problem.solve().value / money)
    assert bounds[1] == pytest.approx(bounds[0], rel=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_incomplete_recourse_is_named_in_any_units(monkeypatch, route):
    take_route(monkeypatch, route)
    stock, sent, rushed = cp.Variable(2, bounds=[0, 4]), cp.Variable(nonneg=True), cp.Variable(bounds=[0, 1e-9])

    def constraints(z):
        return [1e12 * (stock[0] + sent) >= z[0], (1e-9 * stock[1] + rushed >= z[1]).set_label("small")]

    loss, units = losses.recourse([sent, rushed], sent + 1e9 * rushed, constraints, 2), np.array([1e12, 1e-9])
    ball = wdro.WassersteinBall([units], 0.1, norm=1, metric=1 / units, support=wdro.Box(0, 6 * units))
    with pytest.raises(wdro.InfeasibleError, match=r"incomplete.*meets small together with the bounds"):
        wdro.Problem(loss, ball).solve()
    stock.value = [1, 1]
    assert loss.value(units * [[3, 1.5], [3, 2.001]]) == pytest.approx([2.5, np.inf])


@pytest.mark.parametrize("route", ROUTES[1:])
@pytest.mark.parametrize(
    ("rows", "radius", "order", "unit"),
    [([1, 2], 0, 1, 1), ([2], 0, 1, 1e9), ([0, 0], 0.5, 2, 1e-7), ([5, 5], 0.5, 2, 1), ([1, 2], 0.5, np.inf, 1e9)],
)
def test_an_optimum_of_zero(monkeypatch, route, rows, radius, order, unit):
    take_route(monkeypatch, route)
    extra, rush = cp.Variable(integer=True, bounds=[0, 8]), cp.Variable(nonneg=True)
    loss = losses.recourse(rush, unit * (extra + 3 * rush), lambda z: [5 + extra + rush >= z], 1)
    result = wdro.Problem(loss, wdro.WassersteinBall(rows, radius, order=order, support=wdro.Box(0, 5))).solve()
    assert result.exact
    assert result.value == pytest.approx(0, abs=1e-9 * unit)


@pytest.mark.skipif(cp.__version__.startswith("1.8."), reason="cvxpy 1.8 takes no parameter as a bound")
@pytest.mark.parametrize("route", ROUTES)
def test_parameters_may_change_between_solves(monkeypatch, route):
    take_route(monkeypatch, route)
    most, share, price = cp.Parameter(nonneg=True), cp.Parameter(value=0), cp.Parameter(nonneg=True)
    ball = wdro.WassersteinBall([3.0, 6, 8], 0.5, support=wdro.Box(0, 10))

    def problem(most, share, price):
        stock, rush, lost = cp.Variable(nonneg=True), cp.Variable(bounds=[0, most]), cp.Variable(pos=True)
        cost, supply = price * stock + 2 * rush + 9 * lost, stock + rush + lost
        return wdro.Problem(losses.recourse([rush, lost], cost, lambda z: supply >= cp.pos(share - 3) * z, 1), ball)

    reused = problem(most, share, price)
    for most.value, share.value, price.value in [(1, 4, 1.5), (6, 5, 3), (0, 3.5, 1)]:
        assert reused.solve().value == pytest.approx(problem(most.value, share.value, price.value).solve().value)


class Clock:
    """A second passes for each run of HiGHS, and at no other time. `late` counts those begun after the limit."""

    def __init__(self, monkeypatch, limit):
        self.now, self.late, run = 0.0, 0, highspy.Highs.run

        def counted(solver):
            self.now, self.late = self.now + 1, self.late + (self.now >= limit)
            return run(solver)

        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(highspy.Highs, "run", counted)


def test_a_time_limit_holds_wherever_it_falls(monkeypatch):
    """Among the rows' programs, the cuts and the searches: the limits sweep the whole solve."""
    take_route(monkeypatch, "search")
    model = Facility(2, whole=False, rows=5)
    ball = wdro.WassersteinBall(model.rows, 5, norm=1, support=wdro.Box(0, TOP))
    with monkeypatch.context() as patch:
        problem, clock = wdro.Problem(model.loss(), ball), Clock(patch, np.inf)
        best, outcomes = problem.solve().value, []
    for limit in [0, 3, *np.linspace(15, clock.now - 6, 5).round(), clock.now - 2]:
        with monkeypatch.context() as patch:
            problem, stopped = wdro.Problem(model.loss(), ball), Clock(patch, limit)
            try:
                result = problem.solve(time_limit=limit)
            except wdro.SolverError as error:
                result = str(error)
        assert stopped.late <= (0 if isinstance(result, str) else len(model.rows))  # the answer is checked on each row
        outcomes.append(getattr(result, "exact", None))
        if isinstance(result, str):
            assert "the time limit came before any decision" in result
        else:
            assert result.lower_bound - 1e-6 <= best <= result.worst_case(ball).value + 1e-5 <= result.value + 1e-4
    assert outcomes[0] is None
    assert outcomes.count(False) >= 3


@pytest.mark.parametrize("penalty", [12.0, None])
@pytest.mark.parametrize("order", [1, 2])
def test_a_time_limit_ends_the_cuts_with_the_best_decisions_own_worst_case(monkeypatch, order, penalty):
    take_route(monkeypatch, "cuts")
    model = Facility(5, rows=6, penalty=penalty, sites=3, whole=False)
    ball = wdro.WassersteinBall(model.rows, 3, order=order, norm=1, support=wdro.Box(0, TOP))
    problem = wdro.Problem(model.loss(), ball)
    best = problem.solve().value
    monkeypatch.setattr(polyhedra, "_walk", None)  # the vertices were listed when the problem was built
    with monkeypatch.context() as patch:
        clock, add = Clock(patch, 1), recourse_cuts._Master.add
        patch.setattr(recourse_cuts._Master, "add", lambda *cut: (add(*cut), setattr(clock, "now", clock.now + 1)))
        result = problem.solve(time_limit=1)
    assert clock.now == 1
    assert not result.exact
    assert result.lower_bound < best <= result.value + 1e-6
    assert result.value == pytest.approx(result.worst_case(ball).value, rel=1e-6)
