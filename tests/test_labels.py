"""Whatever has labels is matched by them. Each answer is held against plain arrays in the table's own order."""

import functools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import wdro
from wdro import Box, Ellipsoid, Polyhedron, Problem, WassersteinBall, losses, models, transport

NAMES, OTHER_ORDER = ["bread", "milk", "eggs"], ["milk", "eggs", "bread"]
DEMAND = pd.DataFrame(np.random.default_rng(0).gamma(5, 2, (23, 3)) * [1, 10, 3], columns=NAMES)
REORDERED, ROWS = DEMAND[OTHER_ORDER], DEMAND.to_numpy()
LABELLED = DEMAND.assign(late=np.sign(ROWS[:, 0] - 10 + 5 * np.cos(np.arange(23))))
COSTS, SMALL, UPPER = np.array([1.0, 9.0, 4.0]), np.array([0.5, 0.2, 2.0]), ROWS.max(axis=0) + 1
MATRIX = np.array([[2.0, 0.1, 0.3], [0.1, 0.5, 0.0], [0.3, 0.0, 1.0]])


def series(values):
    return pd.Series(values, NAMES)[OTHER_ORDER]


def mapping(values):
    return series(values).to_dict()


def frame(values):
    return pd.DataFrame(values, columns=NAMES)[OTHER_ORDER]


def square(values):
    return pd.DataFrame(values, NAMES, NAMES).loc[NAMES[::-1], OTHER_ORDER]


def solved(loss, rows=DEMAND, radius=0.5, **ball):
    order = cp.Variable(3, bounds=[0, 200])
    result = Problem(loss(order), WassersteinBall(rows, radius, **ball)).solve()
    return [result.value, *result[order]]


def newsvendor(order):
    return losses.newsvendor(order, SMALL, COSTS)


def test_labelled_costs_go_by_name():
    demand = pd.DataFrame({"bread": np.arange(1.0, 102), "milk": 10 * np.arange(1.0, 102)})
    problem = models.newsvendor(demand, 0, holding=1, backorder=pd.Series({"milk": 9.0, "bread": 1.0}))
    assert models.decisions(problem, problem.solve())["order"].to_dict() == pytest.approx({"bread": 51, "milk": 910})


LOSSES = {
    "newsvendor": lambda x, label: losses.newsvendor(x, label(SMALL), label(COSTS)),
    "beside a list": lambda x, label: losses.newsvendor(x, SMALL, label(COSTS)),
    "scaled": lambda x, label: 2 * losses.newsvendor(x, 1, label(COSTS)) + SMALL @ x,
    "cvar": lambda x, label: losses.cvar(losses.newsvendor(x, 1, label(COSTS)), 0.3),
    "beside a function": lambda x, label: (
        losses.newsvendor(x, 1, label(COSTS)) + wdro.Loss.from_function(lambda z: 20 * cp.pos(z[0] - x[0]), 3)
    ),
    "linear": lambda x, label: newsvendor(x) + losses.linear(label(COSTS)),
    "fixed order": lambda x, label: newsvendor(x) + losses.newsvendor(label(10 * COSTS), SMALL, 3),
    "fixed weights": lambda x, label: newsvendor(x) + losses.mean_cvar(label(SMALL), 0.2, 1),
}


@pytest.mark.parametrize("label", [series, mapping])
@pytest.mark.parametrize("name", LOSSES)
def test_a_plain_variable_follows_the_frame_and_named_costs_follow_their_columns(name, label):
    expected = solved(lambda x: LOSSES[name](x, np.array), ROWS)
    assert solved(lambda x: LOSSES[name](x, label)) == pytest.approx(expected, rel=1e-5)


def test_named_coefficients():
    coef, slopes = pd.Series({"milk": 0.2, "bread": 3.0}), pd.DataFrame(MATRIX, list("abc"), NAMES)[OTHER_ORDER]
    np.testing.assert_allclose(losses.regression(coef).value(DEMAND), np.abs(ROWS @ [3, 0.2, -1]))
    margins = LABELLED["late"] * (ROWS @ SMALL)
    np.testing.assert_allclose(losses.hinge(series(SMALL)).value(LABELLED), np.maximum(1 - margins, 0))
    pieces = losses.max_affine(slopes, {"c": 30, "a": 0, "b": -5})
    np.testing.assert_allclose(pieces.value(DEMAND), (ROWS @ MATRIX.T + [0, -5, 30]).max(axis=1))
    both = losses.regression(pd.DataFrame({"eggs": [3.0], "milk": [9.0]}, ["bread"]), {"eggs": 1, "milk": 2}, "l1")
    np.testing.assert_allclose(both.value(DEMAND), np.abs(ROWS[:, 1:] - ROWS[:, :1] * [9, 3] - [2, 1]).sum(axis=1))
    blocks = losses.separable([losses.linear(2), losses.linear({"eggs": 5, "milk": 3})])
    np.testing.assert_allclose(blocks.value(DEMAND), ROWS @ [2, 3, 5])


def test_an_indexed_variable_keeps_its_own_order():
    order = models.indexed("order", OTHER_ORDER)
    problem = Problem(losses.newsvendor(order, 1, mapping(COSTS)), WassersteinBall(DEMAND, 0.5))
    expected = solved(lambda x: losses.newsvendor(x, 1.0, COSTS))[0]
    result = problem.solve()
    assert result.value == pytest.approx(expected)
    assert models.decisions(problem, result)["order"].rank().to_dict() == {"bread": 1, "eggs": 2, "milk": 3}
    unrelated = losses.newsvendor(models.indexed("order", list("abc")), 1, COSTS)
    assert Problem(unrelated, WassersteinBall(DEMAND, 0.5)).solve().value == pytest.approx(expected)


def test_without_names_on_one_side_positions_count():
    expected = solved(newsvendor)
    assert solved(lambda x: losses.newsvendor(x, pd.Series(SMALL), pd.Series(COSTS))) == pytest.approx(expected)
    for rows in (ROWS, pd.DataFrame(ROWS)):
        named = solved(lambda x: losses.newsvendor(x, pd.Series(SMALL, NAMES), series(COSTS)), rows)
        assert named == pytest.approx(expected)
    np.testing.assert_array_equal(models.one_each(pd.Series(COSTS, [1, 2, 3]), models.columns(ROWS), "price"), COSTS)
    dated = DEMAND.set_axis(pd.date_range("2024-01-01", periods=23))
    np.testing.assert_array_equal(wdro.Samples(dated, pd.Series(ROWS[:, 0])).weights, ROWS[:, 0])
    np.testing.assert_array_equal(wdro.Samples(ROWS, DEMAND["milk"][::-1]).weights, ROWS[::-1, 1])


BALLS = {
    "metric": lambda vector, _, __: {"metric": vector(COSTS), "order": 2},
    "metric matrix": lambda _, __, matrix: {"metric": matrix(MATRIX), "norm": 1},
    "mahalanobis": lambda _, __, matrix: {"metric": wdro.mahalanobis(matrix(MATRIX)), "order": 2},
    "box": lambda vector, _, __: {"support": Box(0, vector(UPPER))},
    "both bounds": lambda vector, _, __: {"support": Box(pd.Series(-COSTS, NAMES), vector(UPPER))},
    "polyhedron": lambda _, rows, __: {"support": Polyhedron(rows(MATRIX), MATRIX @ UPPER)},
    "one face": lambda vector, _, __: {"support": Polyhedron(vector(COSTS), COSTS @ UPPER)},
    "ellipsoid": lambda vector, _, matrix: {"support": Ellipsoid(vector(UPPER / 2), matrix(np.diag(UPPER**2)))},
}


@pytest.mark.parametrize("name", BALLS)
def test_metrics_and_supports_go_by_name(name):
    expected = solved(newsvendor, ROWS, 150, **BALLS[name](np.array, np.array, np.array))[0]
    for vector in (series, mapping):
        assert solved(newsvendor, DEMAND, 150, **BALLS[name](vector, frame, square))[0] == pytest.approx(expected, 1e-5)


def test_the_faces_of_a_polyhedron_and_pinned_columns_go_by_name():
    support = Polyhedron({"van": mapping(COSTS), "oven": series(SMALL)[::-1]}, {"oven": 500, "van": 9000})
    support = WassersteinBall(DEMAND, support=support).support
    np.testing.assert_array_equal(np.c_[support.matrix, support.bound], [[*COSTS, 9000], [*SMALL, 500]])
    assert wdro.mahalanobis(DEMAND.cov(), pinned=["milk"]).loc["milk", "milk"] == np.inf


def test_a_support_and_an_origin_leave_out_the_label():
    def value(label):
        ball = wdro.OutlierRobustBall(LABELLED, 0.1, 0.1, 60, origin=label(ROWS.mean(axis=0)))
        boxed = WassersteinBall(LABELLED, 9, support=Box(0, label(UPPER)))
        return [wdro.worst_case(losses.hinge(SMALL, -40), each).value for each in (ball, boxed)]

    assert value(series) == pytest.approx(value(np.array))


@pytest.mark.filterwarnings("ignore::wdro.ContaminationWarning")
@pytest.mark.parametrize(("scale", "label"), [(ROWS.std(axis=0), series), (COSTS, mapping), (np.cov(ROWS.T), square)])
def test_scales_weights_and_masks_go_by_name(scale, label):
    weights, keep = pd.Series(np.arange(23.0)), pd.Series(np.arange(23) < 5)
    expected = wdro.w2project(ROWS, 0.2, scale=scale, sample_weight=weights.to_numpy(), keep=keep.to_numpy())
    found = wdro.w2project(DEMAND, 0.2, scale=label(scale), sample_weight=weights[::-1], keep=keep[::-1].to_dict())
    np.testing.assert_allclose(found.scores, expected.scores)
    np.testing.assert_array_equal(found.vouched, keep)


def test_the_options_of_the_models_go_by_name():
    def values(label):
        problems = [
            models.newsvendor(DEMAND, 1, holding=label(SMALL), backorder=label(COSTS), price=label(COSTS), budget=400),
            models.production(DEMAND, 1, capacity=label(20 * COSTS), holding=label(SMALL), backorder=label(COSTS)),
            models.knapsack(DEMAND, 0.1, value=label(COSTS), capacity=90, fractional=True),
            models.portfolio(DEMAND / 100, 0.01, cap=label(SMALL)),
        ]
        return [problem.solve().value for problem in problems]

    assert values(series) == pytest.approx(values(np.array))


def test_sites_are_named_by_the_rows_of_the_shipping_costs():
    build, shipping = functools.partial(models.facility_location, DEMAND[:6], 0, penalty=9), np.array([COSTS, SMALL])
    expected = build(shipping=shipping, opening=[5, 900], capacity=[300, 80]).solve().value
    sites = {"opening": {"south": 900, "north": 5}, "capacity": pd.Series({"south": 80, "north": 300})}
    problem = build(shipping=frame(shipping).set_axis(["north", "south"]), **sites)
    assert (result := problem.solve()).value == pytest.approx(expected)
    assert models.decisions(problem, result)["open"].index.tolist() == ["north", "south"]


def second_stage(x):
    rush = cp.Variable(3, nonneg=True)
    return losses.recourse(rush, SMALL @ x + COSTS @ rush, lambda z: x + rush >= z, 3)


@pytest.mark.parametrize(
    ("loss", "order"),
    [
        (newsvendor, 2),
        (lambda x: losses.newsvendor(x, 1, series(COSTS)), 1),
        (lambda x: losses.cvar(newsvendor(x), 0.3), 1),
        (lambda x: losses.regression(x[:2], x[2], "squared"), 2),
        (lambda x: losses.regression(x[:2], x[2], "huber"), np.inf),
        (second_stage, 1),
    ],
)
def test_a_decision_meets_a_reordered_frame_by_name(loss, order):
    loss = loss(cp.Variable(3, bounds=[0, 200]))
    result = Problem(loss, WassersteinBall(DEMAND, 0.5, order=order, norm=1, metric=COSTS)).solve()
    ball = WassersteinBall(REORDERED, 0.5, order=order, norm=1, metric=series(COSTS).to_numpy())
    for worst in (result.worst_case(ball), wdro.worst_case(loss, ball)):
        assert worst.value == pytest.approx(result.value, rel=1e-5)
        assert list(worst.samples) == OTHER_ORDER
    np.testing.assert_allclose(loss.value(REORDERED), loss.value(ROWS))
    np.testing.assert_allclose(loss.value(DEMAND), loss.value(ROWS))


def test_a_list_of_series_is_a_frame_if_their_labels_are_alike():
    np.testing.assert_array_equal(wdro.Samples([DEMAND.iloc[0], REORDERED.iloc[1]]).values, ROWS[:2])
    windows = [DEMAND["milk"][start : start + 2] for start in range(3)]
    np.testing.assert_array_equal(wdro.Samples(windows).values, [ROWS[start : start + 2, 1] for start in range(3)])


def test_a_label_stays_last():
    problem = models.svm(LABELLED)
    result, moved = problem.solve(), LABELLED[["late", *NAMES]]
    expected = problem.loss.value(LABELLED.to_numpy())
    np.testing.assert_allclose(problem.loss.value(moved), expected)
    assert result.worst_case(WassersteinBall(LABELLED[[*OTHER_ORDER, "late"]], 0)).value == pytest.approx(
        expected.mean()
    )
    with pytest.raises(ValueError, match="'late', as the last column"):
        result.worst_case(WassersteinBall(moved, 0))


def test_the_scorer_and_transport_meet_a_reordered_frame_by_name():
    data, other = wdro.w2project(DEMAND, 0.1), DEMAND[:10] * 1.5
    np.testing.assert_allclose(data.scorer(REORDERED), data.scores)
    measures = [
        lambda b: transport.wasserstein(DEMAND, b).value,
        lambda b: transport.wasserstein(DEMAND, other).map(b),
        lambda b: transport.max_sliced(DEMAND, b).value,
        lambda b: transport.contamination_curve(DEMAND, b, levels=[0, 0.1, 0.2]).values,
        lambda b: transport.fit_location_scale(DEMAND, 0.1, b).scale,
    ]
    for measure in measures:
        np.testing.assert_allclose(measure(other[OTHER_ORDER]), measure(other.to_numpy()))
    assert transport.wasserstein(DEMAND["bread"], DEMAND["milk"]).value == pytest.approx(np.mean(ROWS @ [-1, 1, 0]))


def test_a_study_scores_by_name():
    def cost(columns):
        def model(data, radius):
            return models.newsvendor(data.samples[columns], radius, holding=1, backorder=mapping(COSTS))

        design = {"methods": ["sample-average", "outlier-robust"], "splits": "holdout", "radius": 1}
        return wdro.studies.compare(model, DEMAND, **design).cost.tolist()

    assert cost(OTHER_ORDER) == pytest.approx(cost(NAMES), rel=1e-3)


FAULTS = {
    "missing: 'eggs'": ["bread", "milk"],
    "extra: 'tea'": [*NAMES, "tea"],
    "missing: 'eggs'; extra: 'Eggs'": ["bread", "milk", "Eggs"],
    "repeated: 'milk'": [*NAMES, "milk"],
}
READERS = {
    "loss": lambda s: solved(lambda x: losses.newsvendor(x, 1, s)),
    "model": lambda s: models.newsvendor(DEMAND, holding=1, backorder=s),
    "metric": lambda s: WassersteinBall(DEMAND, metric=s),
    "box": lambda s: WassersteinBall(DEMAND, support=Box(-s)),
    "scale": lambda s: wdro.w2project(DEMAND, 0.1, scale=s),
    "weights": lambda s: wdro.Samples(DEMAND.T, s),
    "keep": lambda s: wdro.w2project(DEMAND.T, 0.1, keep=s > 0),
    "transport": lambda s: transport.wasserstein(DEMAND, s.to_frame().T),
    "ball": lambda s: (
        models.newsvendor(DEMAND, holding=1, backorder=2).solve().worst_case(WassersteinBall(s.to_frame().T, 0))
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("reader", READERS)
def test_a_wrong_label_is_named(reader, fault):
    with pytest.raises(ValueError, match=fault):
        READERS[reader](pd.Series(1.0, FAULTS[fault]))


def test_a_masked_cell_is_missing():
    holed = np.ma.masked_values([10, 20, -999], -999)
    attempts = {
        "row 2, column 0 is NaN": lambda: WassersteinBall(holed, 0),
        "row 1, column 2 is NaN": lambda: wdro.w2project([holed.data, holed], 0.1),
        r"weights\[2\] is nan": lambda: wdro.Samples([1, 2, 3], holed),
        r"backorder\[2\] is nan": lambda: losses.newsvendor(cp.Variable(3), 1, holed),
        r"upper\[2\] is nan": lambda: Box(upper=holed),
        "or missing values": lambda: wdro.w2project([1, 2, 3], 0.1, keep=holed > 0),
        "radius must be .* not nan": lambda: WassersteinBall([1], holed[2]),
        "b: .* is NaN": lambda: transport.wasserstein([1], holed),
    }
    for message, attempt in attempts.items():
        with pytest.raises(ValueError, match=message):
            attempt()
    assert wdro.Samples(holed[:2]).mean == 15


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: losses.separable([a, b]),
        lambda a, b: losses.separable([2 * a + 1, b / 3]),
        lambda a, b: losses.separable([a, losses.linear(0)]) + losses.separable([losses.linear(0), b]),
        lambda a, b: losses.separable([a + b + a, losses.linear(1)]),
        lambda a, b: losses.separable([0 * a, b]),
        lambda a, b: (
            losses.separable([a, losses.linear(0)]) + wdro.worst_case_expectation(b, WassersteinBall(ROWS[:, 1], 1))
        ),
    ],
)
@pytest.mark.parametrize("in_two_stages", [False, True])
def test_one_cvar_used_twice_gets_two_thresholds(combine, in_two_stages):
    x, rush, ball = cp.Variable(), cp.Variable(nonneg=True), WassersteinBall(ROWS[:8, :2], 0.1, norm=1)
    cost = (
        losses.recourse(rush, x + 5 * rush, lambda z: x + rush >= z, 1) if in_two_stages else losses.newsvendor(x, 1, 4)
    )
    one, other = losses.cvar(cost, 0.25), losses.cvar(cost, 0.25)
    twice, apart = (Problem(combine(one, second), ball).solve() for second in (one, other))
    assert twice.value == pytest.approx(apart.value, rel=1e-6)
    assert twice.worst_case(ball).value == pytest.approx(twice.value, rel=1e-5)


def test_two_thresholds_give_the_sum_of_two_tail_means():
    risk = losses.cvar(losses.linear(1), 0.25)
    value = Problem(losses.separable([risk, risk, risk]), WassersteinBall(ROWS[:20], 0)).solve().value
    assert value == pytest.approx(np.sort(ROWS[:20], axis=0)[-5:].mean(axis=0).sum())


@pytest.mark.parametrize("ball", [{}, {"order": 2}, {"support": Box(0, UPPER), "norm": 1}])
def test_a_loss_added_to_itself_is_twice_the_loss(ball):
    def doubled(x):
        return (once := newsvendor(x)) + once

    assert solved(doubled, **ball)[0] == pytest.approx(2 * solved(newsvendor, **ball)[0], rel=1e-6)


def test_one_cvar_in_the_objective_and_in_a_constraint():
    x = cp.Variable()
    one, other = (losses.cvar(losses.newsvendor(x, 1, 4), 0.25) for _ in range(2))
    limits = [wdro.worst_case_expectation(each, WassersteinBall(ROWS[:, 2], 0.1)) <= 90 for each in (one, other)]
    twice, apart = (Problem(one, WassersteinBall(ROWS[:, 0], 0.1), [limit]).solve().value for limit in limits)
    assert twice == pytest.approx(apart)


def test_two_balls_that_share_a_decision_must_agree_on_the_order_of_their_columns():
    order = cp.Variable(3, name="order")
    covered = wdro.chance_constraint(lambda z: z <= order, WassersteinBall(REORDERED, 0.1), 0.2)
    with pytest.raises(ValueError, match=r"order is in a .* 'milk', 'eggs', 'bread', but .* 'bread', 'milk', 'eggs'"):
        Problem(newsvendor(order), WassersteinBall(DEMAND, 0.1), [covered])
    Problem(newsvendor(order), WassersteinBall(REORDERED, 0.1), [covered]).solve()
    order.value = REORDERED.quantile(0.8).to_numpy()
    np.testing.assert_array_equal(covered.holds(DEMAND), (DEMAND.quantile(0.8) >= DEMAND).all(axis=1))


def test_two_worst_case_terms_must_agree_too():
    loss = newsvendor(cp.Variable(3))
    wdro.worst_case_expectation(loss, WassersteinBall(DEMAND, 0.1))
    with pytest.raises(ValueError, match="in one order"):
        wdro.worst_case_cvar(loss, WassersteinBall(REORDERED, 0.1), 0.2)


def test_the_loss_of_a_problem_keeps_its_variables_in_the_first_order():
    loss = newsvendor(order := cp.Variable(3))
    first = Problem(loss, WassersteinBall(DEMAND, 0))
    expected, found = first.solve(), Problem(first.loss, WassersteinBall(REORDERED, 0)).solve()
    np.testing.assert_allclose(found[order], expected[order], rtol=1e-6)
    assert loss.value(REORDERED).mean() == pytest.approx(expected.value)
