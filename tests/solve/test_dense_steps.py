"""The interior-point and active-set methods, on their own, against cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import optimum
from wdro import losses
from wdro.losses.outer import Max
from wdro.solve import interior, merging
from wdro.solve.active import exactly
from wdro.solve.backends import estimate
from wdro.solve.compiling import Compiled
from wdro.solve.conic import Guess
from wdro.solve.groups import Merger, group_far_rows
from wdro.solve.interior import solve_interior
from wdro.solve.parts import Part

SIZE = 6
MODELS = {
    "free": lambda x: (0, []),
    "norm": lambda x: (0.1 * cp.norm(x - 1), []),
    "simplex": lambda x: (0, [x >= 0, cp.sum(x) == 1]),
    "two cones": lambda x: (0.1 * cp.norm(x[:3] - 1), [cp.norm(x[2:] - 1) <= 1, x[0] == x[1]]),
    "semidefinite": lambda x: (0.1 * cp.sigma_max(cp.reshape(x, (2, 3), order="C") + np.eye(2, 3) * [5, 1, 0]), []),
    "quadratic": lambda x: (cp.sum_squares(x - 1), [x <= 0.8]),
}


def compiled(name):
    """The model's variable, cost and constraints; its conic form; and the matrix that reads the variable from it."""
    x = cp.Variable(SIZE)
    cost, constraints = MODELS[name](x)
    program = Compiled(cp.Constant(0.0) + cost, constraints, [x])
    return x, cost, constraints, program, program.read(x)[0]


@pytest.mark.parametrize("name", ["norm", "two cones", "semidefinite"])
def test_a_tangent_has_the_derivatives_of_its_values(name):
    conic, rng = compiled(name)[3].conic, np.random.default_rng(0)
    x, step = rng.normal(size=len(conic.cost)), 1e-4 * rng.normal(size=len(conic.cost))
    before, here, after = (conic.boundary.at(x + sign * step) for sign in (-1, 0, 1))
    multipliers = rng.uniform(1, 2, len(here.values))
    np.testing.assert_allclose(here.gradients @ step, (after.values - before.values) / 2, atol=1e-10)
    bend = multipliers @ (after.gradients - before.gradients) / 2
    np.testing.assert_allclose(here.curvature(multipliers) @ step, bend, atol=1e-10)
    duals = conic.boundary.duals(here, multipliers)
    np.testing.assert_allclose(duals @ conic.matrix, multipliers @ here.gradients, atol=1e-12)
    np.testing.assert_allclose(conic.boundary.multipliers(duals), multipliers)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_active_set_steps_follow_a_changed_objective(name, seed):
    (x, cost, constraints, program, read), rng = compiled(name), np.random.default_rng(seed)
    root, slope = rng.normal(size=(20, SIZE)) / 4, rng.normal(size=SIZE)
    hessian, zero = (root @ read).T @ (root @ read), np.zeros(read.shape[1])
    start = estimate(program.conic.plus(slope @ read, hessian, zero))
    changed = program.conic.plus((slope := slope + 0.1 * rng.normal(size=SIZE)) @ read, hessian, zero)
    answer = exactly(changed, start)
    best = optimum(cp.Problem(cp.Minimize(cost + slope @ x + cp.sum_squares(root @ x) / 2), constraints))
    assert changed.objective(answer.x) + program.constant == pytest.approx(best, abs=1e-8)
    np.testing.assert_allclose(read @ answer.x, x.value, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("counts", [(2,), (5,), (1, 2, 3)])
def test_the_interior_point_method_finds_the_optimum_and_its_multipliers(name, counts):
    (x, cost, constraints, program, read), rng = compiled(name), np.random.default_rng(len(counts))
    parts, zero = [], np.zeros(read.shape[1])
    for count in counts:
        rows = wdro.Samples(rng.normal(size=(80, 9)), rng.uniform(0.2, 1, 80) / (50 if count > 1 else 500))
        pieces = np.vstack([np.eye(3), -np.eye(3)])[[0, 3, 1, 4, 2][:count]]
        jacobian, constant = rng.normal(size=(30, SIZE)) / 3, rng.normal(size=30)
        parts.append(Part(Max(pieces), rows, jacobian @ read, constant, np.arange(len(zero))))
        features = cp.reshape(jacobian @ x + constant, (3, 10), order="C") @ np.c_[rows.values, np.ones(80)].T
        cost = cost + cp.max(pieces @ features, axis=0) @ rows.weights
    start = estimate(program.conic.plus(zero, (read.T @ read).toarray(), zero))
    answer = solve_interior(program.conic, parts, start)
    value = program.conic.objective(answer.x) + program.constant + sum(part.value(answer.x) for part in parts)
    assert value == pytest.approx(optimum(cp.Problem(cp.Minimize(cost), constraints)), abs=1e-8)
    assert answer.gap <= 1e-9
    duals = program.unpack(answer.x, answer.duals)[1]
    for constraint in constraints:
        np.testing.assert_allclose(duals[constraint.dual_variables[0].id], constraint.dual_value, atol=1e-4)


def test_an_answer_is_audited_from_the_rows_and_not_from_the_running_slacks():
    (*_, program, read), rng = compiled("free"), np.random.default_rng(0)
    rows, zero = wdro.Samples(rng.normal(size=(50, SIZE))), np.zeros(read.shape[1])
    jacobian = np.insert(read.toarray(), 0, 0, axis=0)
    part = Part(Max(np.array([[1.0], [-1.0]])), rows, jacobian, np.eye(SIZE + 1)[0], np.arange(len(zero)))
    point = interior._Point(program.conic, interior._Rows([part], zero), Guess(zero, np.zeros(0)))
    while point.complementarity > 1e-11:
        point.advance()
    assert point.audited() is not None
    point._x = point._x + 1e-4  # as rounding would leave it after a long excursion
    assert point.audited() is None


def test_an_unbounded_program_gets_no_answer():
    _, _, _, program, read = compiled("free")
    rows = wdro.Samples(np.random.default_rng(0).normal(size=(50, SIZE - 1)))
    rising = Part(Max(np.array([[1.0], [2.0]])), rows, read.toarray(), np.zeros(SIZE), np.arange(read.shape[1]))
    assert solve_interior(program.conic, [rising], Guess(np.zeros(read.shape[1]), np.zeros(0))) is None


@pytest.mark.parametrize("radius", [0.02, 5.0])
def test_clarabel_takes_over_where_the_dense_method_gives_up(radius, monkeypatch):
    """At the larger radius the classifier is constant, which is the tip of the norm's cone."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 12))
    rows = np.column_stack([x, np.sign(x[:, 0] + rng.normal(size=1500))])
    problem = wdro.Problem(losses.hinge(cp.Variable(12), cp.Variable()), wdro.WassersteinBall(rows, radius))
    best = optimum(problem.to_cvxpy())
    assert problem.solve().value == pytest.approx(best, rel=1e-7)
    monkeypatch.setattr(merging, "solve_interior", lambda *_: None)
    assert problem.solve().value == pytest.approx(best, rel=1e-7)


def test_merging_again_gives_the_means_of_the_new_groups():
    rng = np.random.default_rng(0)
    rows = wdro.Samples(1e3 + rng.normal(size=(20_000, 8)), rng.uniform(0.5, 2, 20_000))
    merger, groups = Merger(rows), rng.integers(1, 4, 20_000)
    for turn in range(6):
        groups = np.where(groups == 4, 1, groups)  # a group is emptied, and others are founded
        groups[rng.choice(20_000, 50)] = rng.integers(0, 4 + turn, 50)
        merged, labels = merger.merged(groups), np.unique(groups[groups > 0])
        means = [np.average(rows.values[groups == g], axis=0, weights=rows.weights[groups == g]) for g in labels]
        np.testing.assert_allclose(merged.values, np.vstack([rows.values[groups == 0], means]), rtol=1e-10)
        assert merged.total == pytest.approx(rows.total)


@pytest.mark.parametrize("order", ["shuffled", "sorted", "periodic"])
def test_the_rows_left_alone_are_those_nearest_the_kink(order):
    features = np.random.default_rng(0).normal(size=50_000)
    features = {"shuffled": features, "sorted": np.sort(features)}.get(
        order, features * (1e-3 + np.arange(50_000) % 16)
    )
    groups = group_far_rows(Max(np.array([[1.0], [-1.0]])), features[None], kept=100)
    assert set(np.flatnonzero(groups == 0)) == set(np.argsort(np.abs(features))[:100])
    assert set(groups[features > 0.1]) == {1}
