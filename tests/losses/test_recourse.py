"""Reading a second stage, and listing the vertices of its dual."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

import wdro
from wdro import losses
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
        ((cp.Variable(integer=True), y, lambda z: y >= z), wdro.UnsupportedError, "is integer"),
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
