"""Inputs on which a solver's status cannot be trusted."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

import wdro
from benchmarks import stress
from benchmarks.stress_cases import Built, Case
from wdro import losses


def fit(x, y, kind="absolute", radius=0.0, weights=None, **ball):
    rows = np.column_stack([x, y])
    coef, intercept = cp.Variable(rows.shape[1] - 1), cp.Variable()
    loss = (
        getattr(losses, kind)(coef, intercept)
        if kind in ("hinge", "logistic")
        else losses.regression(coef, intercept, kind)
    )
    result = wdro.Problem(loss, wdro.WassersteinBall(wdro.Samples(rows, weights), radius, **ball)).solve()
    return result[coef], result[intercept], result


def order_for(demand, radius=0.0, limit=None, holding=1, backorder=3, **ball):
    order = cp.Variable(np.shape(demand)[1:])
    loss = losses.newsvendor(order, holding, backorder)
    return wdro.Problem(loss, wdro.WassersteinBall(demand, radius, **ball), limit(order) if limit else []).solve()[
        order
    ]


DEMAND = np.random.default_rng(0).uniform(50, 150, 101)
BALLS = [{}, {"order": 2}, {"order": np.inf}, {"norm": 1, "support": wdro.Box(0)}, {"order": 2, "support": wdro.Box(0)}]


@pytest.mark.parametrize("kind", ["absolute", "huber", "squared"])
def test_large_offset(kind):
    k = np.arange(48)
    slope, intercept, _ = fit(1.8e9 + 60 * k, 20 + 0.6 * k, kind)
    assert slope == pytest.approx(0.01, rel=1e-7)
    assert intercept + slope * 1.8e9 == pytest.approx(20, abs=1e-4)


@pytest.mark.parametrize("rows", [20, 3000])
@pytest.mark.parametrize("huge", [1e9, 1e15, 1e300])
def test_one_huge_target(huge, rows):
    x = np.arange(float(rows))
    slope, intercept, _ = fit(x, np.where(x == 7, huge, 2 * x + 1))
    assert (slope[0], intercept) == pytest.approx((2, 1), abs=1e-6)


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("huge", [1e9, 1e12])
def test_one_huge_demand(huge, ball):
    modest, wild = (np.where(np.arange(101) == 3, top, DEMAND) for top in (1000, huge))
    assert order_for(wild) == pytest.approx(np.sort(wild)[75], rel=1e-8)
    assert order_for(wild, 2, **ball) == pytest.approx(order_for(modest, 2, **ball), rel=1e-5)


def test_one_huge_demand_among_many_in_a_box():
    demand = np.random.default_rng(0).uniform(50, 150, 12_000)
    modest, wild = (order_for(np.append(demand, top), 2, order=2, support=wdro.Box(0)) for top in (1000, 1e12))
    assert wild == pytest.approx(modest, rel=1e-3)


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1e9, 1e12])
def test_units(unit, ball):
    demand = DEMAND[:100].reshape(50, 2)
    plain = order_for(demand, 2, lambda x: [cp.sum(x) <= 201], **ball)
    assert order_for(demand * unit, 2 * unit, lambda x: [cp.sum(x) <= 201 * unit], **ball) / unit == pytest.approx(
        plain, rel=1e-4
    )


@pytest.mark.parametrize("rows", [101, 2001])
def test_items_in_very_different_units(rows):
    demand = np.random.default_rng(1).uniform(50, 150, (rows, 3)) * [1e-6, 1, 1e9]
    np.testing.assert_allclose(order_for(demand), np.sort(demand, axis=0)[3 * rows // 4], rtol=1e-7)


@pytest.mark.parametrize("bound", [1e12, 1e30, np.inf])
def test_a_slack_bound(bound):
    assert order_for(DEMAND, 1, lambda x: [x <= bound]) == pytest.approx(np.sort(DEMAND)[75], rel=1e-8)


@pytest.mark.parametrize("bound", [1e9, 1e15])
def test_a_bound_that_holds_the_decision_far_from_the_data(bound):
    assert order_for(DEMAND, 1, lambda x: [x >= bound]) == pytest.approx(bound, rel=1e-9)
    x = cp.Variable()
    loss = losses.newsvendor(x, 1, 3) - 2 * x
    assert wdro.Problem(loss, wdro.WassersteinBall(DEMAND, 1), [x <= bound]).solve()[x] == pytest.approx(
        bound, rel=1e-7
    )


def test_a_slack_support():
    wide = order_for(DEMAND, 2, order=2, support=wdro.Box(-1e12, 1e12))
    assert wide == pytest.approx(order_for(DEMAND, 2, order=2), rel=1e-6)
    assert order_for(DEMAND, 2, norm=1, support=wdro.Box(-1e12, 1e12)) == pytest.approx(np.sort(DEMAND)[75], rel=1e-6)


@pytest.mark.parametrize("rows", [20, 3000])
def test_exact_fit(rows):
    slope, intercept, _ = fit(np.arange(rows), np.where(np.arange(rows) < 2, 50, 4.2))
    assert (slope[0], intercept) == pytest.approx((0, 4.2), abs=1e-8)


def test_a_signal_that_dwarfs_the_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2000, 3)), rng.normal(size=2000)
    assert fit(x, x @ [1e8, -2e8, 3e8] + noise)[2].value == pytest.approx(fit(x, noise)[2].value, rel=1e-6)


@pytest.mark.parametrize("kind", ["absolute", "huber", "squared"])
def test_more_columns_than_rows(kind):
    table = np.random.default_rng(0).normal(size=(5, 10))
    coef, intercept, _ = fit(table[:, :9], table[:, 9], kind)
    np.testing.assert_allclose(table[:, :9] @ coef + intercept, table[:, 9], atol=1e-6)


@pytest.mark.parametrize("common", [21, 1501])
def test_collinear_codes_with_a_rare_level(common):
    level = np.repeat([0, 1, 2], [common, common, 3])
    y = np.random.default_rng(0).normal(10 * level, 1)
    codes = np.column_stack([np.ones(len(y)), np.eye(3)[level]])
    coef, intercept, _ = fit(codes, y)
    np.testing.assert_allclose(coef[0] + coef[1:] + intercept, [np.median(y[level == j]) for j in range(3)], atol=1e-7)


@pytest.mark.parametrize("kind", ["absolute", "huber", "squared"])
@pytest.mark.parametrize("rows", [60, 2000])
def test_nearly_collinear_columns(rows, kind):
    rng = np.random.default_rng(0)
    year = rng.uniform(2000, 2020, rows)
    y = np.sin(year / 3) + rng.normal(0, 0.1, rows)
    raw, centred = (np.vander(t, 4)[:, :3] for t in (year, (year - 2010) / 10))
    assert fit(raw, y, kind)[2].value == pytest.approx(fit(centred, y, kind)[2].value, rel=1e-6)


def test_weights_are_repeats():
    x = np.concatenate([np.arange(12.0), np.arange(1.0, 6)])
    y, weights = x * np.repeat([1, -3], [12, 5]), np.repeat([1, 10], [12, 5])
    weighted, repeated = fit(x, y, weights=weights, radius=0.01), fit(x.repeat(weights), y.repeat(weights), radius=0.01)
    assert weighted[0] == pytest.approx(repeated[0], rel=1e-7)


def test_unsigned_integers():
    assert fit(np.arange(4, dtype=np.uint8), np.array([30, 27, 24, 21], dtype=np.uint8))[0] == pytest.approx(-3)


@pytest.mark.parametrize("kind", ["hinge", "logistic"])
@pytest.mark.parametrize("rows", [80, 2000])
@pytest.mark.parametrize("huge", [1e6, 1e9, 1e15])
def test_a_far_row_on_the_right_side_changes_nothing(huge, rows, kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    y = np.sign(x[:, 0] + rng.normal(size=rows))
    y[0], values = 1, []
    for x[0, 0] in (100, huge):
        values.append(fit(x, y, kind, radius=0.01)[2].value)
    assert values[1] == pytest.approx(values[0], rel=1e-6)


@pytest.mark.parametrize("rows", [80, 2000])
@pytest.mark.parametrize("huge", [1e9, 1e15])
def test_a_far_row_pins_its_slope_to_zero(huge, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    y = x @ [1, 2] + rng.normal(size=rows)
    x[0, 0] = huge
    rest = np.column_stack([x[1:, 1], np.ones(rows - 1)])
    best = -optimize.linprog(-y[1:], A_eq=rest.T, b_eq=[0, 0], bounds=(-1, 1)).fun / rows
    assert fit(x, y)[2].value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("ball", BALLS)
def test_an_unbounded_model_is_named(ball):
    x = cp.Variable(name="stock")
    with pytest.raises(wdro.UnboundedError, match=r"unbounded.*stock"):
        wdro.Problem(losses.newsvendor(x, 1, 3) - 2 * x, wdro.WassersteinBall(DEMAND, 1, **ball)).solve()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_constraints_in_conflict_are_named(unit):
    def limits(x):
        return [x <= 500 * unit, x >= 100 * unit, x >= 0, x <= 99 * unit]

    with pytest.raises(wdro.InfeasibleError, match=r"meets constraints\[1\], [^;]*; constraints\[3\], [^;]*$"):
        order_for(DEMAND * unit, unit, limits)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(0, 160, 20))
def test_random_problems_in_hostile_units(seed):
    pytest.importorskip("pyscipopt")
    assert {stress.check(seed + i) for i in range(20)} == {"right"}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(0, 40, 20))
def test_random_problems_whose_columns_truly_differ_in_size(seed):
    outcomes = [stress.check(seed + i, uneven=True) for i in range(20)]
    assert set(outcomes) <= {"right", "no reference"}
    assert outcomes.count("right") >= 17


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", [*range(7), 54])
def test_long_tables_and_paths_in_hostile_units(seed):
    assert stress.check(seed, long=True) == "right"


@pytest.mark.parametrize("seed", [3893, 4421, 9371, 9614])
def test_flat_optima_constant_columns_and_far_bounds_beside_integers(seed):
    assert stress.check(seed) == "right"


@pytest.mark.parametrize("seed", [757, 1477, 1615])
def test_the_coefficient_of_a_huge_column_relaxes_an_equation(seed):
    assert stress.check(seed, uneven=True) == "right"


def test_an_answer_that_a_rough_solve_beats_is_not_returned():
    assert stress.check(1372, uneven=True).split(":")[0] in ("right", "refused")


@pytest.mark.parametrize("uneven", [False, True])
def test_the_stress_check_catches_a_dropped_equation(uneven, monkeypatch):
    cases = ((seed, Case(seed, uneven=uneven)) for seed in range(300))
    seed = next(
        seed for seed, case in cases if (case.family, case.limit, case.extra) == ("newsvendor", "equation", "none")
    )
    monkeypatch.setattr(Built, "problem", lambda built: wdro.Problem(built.loss, built.ball))
    assert stress.check(seed, uneven=uneven).startswith("wrong")
