"""Reading a second stage, and listing the vertices of its dual."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

import wdro
from wdro import losses
from wdro.losses import second_stage
from wdro.losses.polyhedra import generators


@pytest.mark.parametrize("seed", range(40))
def test_generators_give_every_linear_programs_value(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(1, 6)
    faces = rng.integers(-1, 2, (rng.integers(1, 12), dim)).astype(float)  # small whole numbers make many ties
    equations, inside = rng.integers(-1, 2, (rng.integers(0, 3), dim)).astype(float), rng.integers(-2, 3, dim)
    limits, levels = faces @ inside + rng.integers(0, 3, len(faces)), equations @ inside
    vertices, rays = generators(faces, limits, equations, levels)
    for direction in [*rng.normal(size=(4, dim)), *rng.uniform(size=(4, len(faces))) @ faces]:
        found = optimize.linprog(
            -direction, faces, limits, equations, levels, (None, None), options={"presolve": False}
        )
        assert (rays @ direction > 1e-9).any() == (found.status != 0)
        assert found.status or (vertices @ direction).max() == pytest.approx(-found.fun, abs=1e-9)


def test_a_cube_of_many_dimensions_is_given_up():
    def cube(dim):
        return generators(np.vstack([np.eye(dim), -np.eye(dim)]), np.ones(2 * dim), np.zeros((0, dim)), np.zeros(0))

    assert len(cube(8).vertices) == 256
    assert cube(40) is None


def test_a_wide_range_of_costs_and_sizes_keeps_its_digits():
    cheap, dear = cp.Variable(nonneg=True), cp.Variable(nonneg=True)
    loss = losses.recourse(
        [cheap, dear], cheap + 1e8 * dear, lambda z: [cheap + dear >= z, cheap <= 5, dear <= 1e12], 1
    )
    assert loss.value([3, 6]) == pytest.approx([3, 5 + 1e8], rel=1e-9)


x, y = cp.Variable(name="x"), cp.Variable(nonneg=True, name="y")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((y, y, lambda z: z[0] * y >= 1), wdro.UnsupportedError, "numbers as their coefficients"),
        ((y, y, lambda z: x * y >= z), wdro.UnsupportedError, "must be linear"),
        ((y, y, lambda z: y >= cp.abs(z)), wdro.UnsupportedError, "must be linear"),
        ((y, cp.square(y), lambda z: y >= z), wdro.UnsupportedError, "the cost must be linear"),
        ((y, x * y, lambda z: y >= z), wdro.UnsupportedError, "the cost must be linear"),
        ((y, -y, lambda z: y >= z), ValueError, "unbounded"),
        ((y, 3, lambda z: y >= z), ValueError, "cost must be"),
        ((y, y, [y >= 1]), TypeError, "function of the row"),
        ((y, y, lambda z: []), ValueError, "no constraints"),
        ((y, y, lambda z: y - z), TypeError, "must return cvxpy constraints"),
        ((2 * y, y, lambda z: y >= z), TypeError, "variables must be"),
        ((y, y, lambda z: [y >= z, cp.FiniteSet(y, [1, 2])]), wdro.UnsupportedError, "kind FiniteSet"),
        ((y, y, lambda z: cp.SOC(y, z)), wdro.UnsupportedError, "kind SOC"),
        ((y, y, lambda z: cp.ExpCone(z[0], x, y)), wdro.UnsupportedError, "kind ExpCone"),
        ((y, y, lambda z: cp.PowCone3D(y, x, z[0], 0.5)), wdro.UnsupportedError, "kind PowCone3D"),
        ((y, y, lambda z: (y - z[0]) * np.eye(2) >> 0), wdro.UnsupportedError, "kind PSD"),
        ((y, y, lambda z: cp.NonNeg(y - z)), wdro.UnsupportedError, "kind NonNeg"),
        ((y, y, lambda z: y == 1j * z), wdro.UnsupportedError, "complex"),
        ((y, cp.cumprod(cp.hstack([y, y]))[1], lambda z: y >= z), wdro.UnsupportedError, "cumprod"),
        ((y, cp.Parameter() * y, lambda z: y >= z), wdro.UnsupportedError, "a parameter"),
    ],
)
def test_what_is_not_linear_recourse_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        losses.recourse(*arguments, dim=1)


def test_a_stage_that_can_fail_has_no_certificate():
    loss = losses.recourse(y, y + x, lambda z: [y >= z, y <= x], dim=1)
    result = wdro.Problem(loss, wdro.WassersteinBall([1, 2], 0.1, support=wdro.Box(0, 3))).solve()
    assert result.value == pytest.approx(3 + 1.6)
    assert "no solution for some rows" in result.certificate().assumptions[0]


@pytest.fixture(params=["vertices", "simplex"])
def either_way(request, monkeypatch):
    if request.param == "simplex":
        monkeypatch.setattr(second_stage, "MAX_LISTED_FEATURES", 0)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("size", "unit"), [(201, 1e-10), (2, 1e-20), (2, 1e16)])
def test_no_coefficient_is_dropped(size, unit):
    dear, cheap = cp.Variable(size, nonneg=True), cp.Variable(size, nonneg=True)
    loss = losses.recourse([dear, cheap], cp.sum(9 * dear + 3 * unit * cheap), lambda z: dear + unit * cheap >= z[0], 1)
    assert loss.value([[4.0]]) == pytest.approx(12 * size)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("noise", [1e-17, 1e-40, 1e-200])
def test_rounding_error_among_the_coefficients_sets_no_scale(noise):
    made, matrix = cp.Variable(4, nonneg=True), np.eye(4) + noise * np.outer([1, 0, 0, 0], [0, 1, -1, 1])
    loss = losses.recourse(made, np.arange(1, 5) @ made, lambda z: matrix @ made >= z, 4)
    assert loss.value([[4, 3, 2, 1]]) == pytest.approx(20)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("huge", [1e12, 1e16, 1e30])
def test_huge_bounds_set_no_scale(huge):
    made = cp.Variable(5, bounds=[0, huge])
    cost = np.arange(1, 6) @ made
    loss = losses.recourse(made, cost, lambda z: [cp.sum(made) >= z[0], made[0] <= 2, made[1:] <= z[1]], 2)
    assert loss.value([[3, 5], [6.5, 1]]) == pytest.approx([4, np.inf])


@pytest.mark.usefixtures("either_way")
def test_a_big_m_on_the_row_sets_no_scale():
    made = cp.Variable(3, bounds=[0, 2])
    cost = np.array([1, 2, -3]) @ made
    loss = losses.recourse(made, cost, lambda z: [cp.sum(made) >= z[0], made <= 1e16 * z[1]], 2)
    assert loss.value([[5, 1], [0, 1], [1, 1], [6.5, 1]]) == pytest.approx([-2, -6, -6, np.inf])


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_constraint_on_the_first_stage_alone_holds_to_its_own_size(unit):
    stock, rush = cp.Variable(), cp.Variable(nonneg=True)
    loss = losses.recourse(rush, rush, lambda z: [stock + rush >= z, unit * stock <= 5 * unit], 1)
    for stock.value, expected in [(5 + 1e-8, 2), (5.001, np.inf)]:
        assert loss.value([7]) == pytest.approx(expected)


SETTINGS = {"sparsity": ([0, 1], [0, 1]), "bounds": [-1, 3]}
RANGES = {"nonneg": (0, 5), "pos": (0, 5), "nonpos": (-5, 0), "neg": (-5, 0), "bounds": (-1, 3)}


@pytest.mark.parametrize("attribute", cp.Variable().attributes)
def test_every_attribute_is_kept_or_named(attribute):
    later = cp.Variable((2, 2), **{attribute: SETTINGS.get(attribute, True)})

    def extreme(sign):
        entries = cp.real(later)
        loss = losses.recourse(later, sign * cp.sum(entries), lambda z: [entries <= z[0], -z[0] <= entries], 1)
        return sign * loss.value([5])[0] / 4

    if attribute in RANGES:
        assert (extreme(1), extreme(-1)) == pytest.approx(RANGES[attribute])
    else:
        with pytest.raises(wdro.UnsupportedError, match=f"is {attribute}"):
            extreme(1)


STAGE, BALL = losses.recourse(y, x + 2 * y, lambda z: x + y >= z, 1), wdro.WassersteinBall([1.0, 2.0], 0.1)
W = cp.Variable(nonneg=True)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: wdro.Problem(STAGE, BALL, [y <= 2]),
        lambda: wdro.Problem(losses.cvar(3 * STAGE, 0.5), BALL, [cp.FiniteSet(y, [0, 1])]),
        lambda: wdro.Problem(STAGE, BALL, wdro.chance_constraint(lambda z: z <= y, BALL, 0.5)),
        lambda: wdro.Problem(STAGE + y, BALL),
        lambda: wdro.Problem(losses.newsvendor(y, 1, 2) + STAGE, BALL),
        lambda: wdro.Problem(STAGE + losses.recourse(W, W, lambda z: W + y >= z, 1), BALL),
        lambda: wdro.Problem(losses.separable([STAGE, losses.linear(y)]), wdro.WassersteinBall([[1, 2]], 0)),
        lambda: wdro.Problem(losses.newsvendor(x, 1, 2), BALL, [wdro.worst_case_expectation(STAGE, BALL) <= 9, y <= 2]),
        lambda: wdro.Problem(losses.newsvendor(y, 1, 2) + wdro.worst_case_cvar(STAGE, BALL, 0.5), BALL),
        lambda: wdro.worst_case(STAGE + y, BALL),
        lambda: wdro.worst_case_expectation(STAGE + y, BALL),
    ],
)
def test_a_second_stage_variable_outside_its_stage_is_named(misuse):
    with pytest.raises(wdro.UnsupportedError, match="y is a second-stage variable"):
        misuse()


def test_a_result_has_no_value_for_a_second_stage_variable():
    with pytest.raises(KeyError, match="y is a second-stage variable"):
        wdro.Problem(STAGE, BALL).solve()[x + y]


def test_each_stage_has_its_own_copy_of_its_variables():
    twice = wdro.Problem(STAGE + losses.recourse(y, y, lambda z: y >= 2 * z, 1), BALL).solve().value
    assert twice == pytest.approx(2 + 2 * 1.5 + 0.1 * 4)
    assert wdro.Problem(losses.newsvendor(y, 1, 2), BALL, [y <= 0.5]).solve()[y] == pytest.approx(0.5)
