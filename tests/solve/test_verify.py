"""The last check, in the modeler's own terms, and what is done when an answer fails it."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses
from wdro.problem.model import Model
from wdro.solve.verify import Verifier

# Each holds with no slack at x = (1, 2, 3), and fails as the last entry grows.
TIGHT = {
    "inequality": lambda x: x[2] <= x[0] + x[1],
    "equation": lambda x: np.array([1, 1, -1]) @ x == 0,
    "quotient": lambda x: x[2] / 3 - x[0] <= 0,
    "non-negative cone": lambda x: cp.NonNeg(3 * x[0] - x[2]),
    "zero cone": lambda x: cp.Zero(3 * x[0] - x[2]),
    "norm": lambda x: cp.norm(cp.hstack([x[2], 2 * x[1]])) <= 5 * x[0],
    "kink": lambda x: cp.pos(x[2] - 3 * x[0]) <= 0,
    "concave": lambda x: cp.geo_mean(cp.hstack([x[0], 9 * x[0]])) >= x[2],
    "second-order cones": lambda x: cp.SOC(cp.hstack([5 * x[0], 5 * x[1]]), cp.vstack([x[1:], 2 * x[:2]])[::-1, ::-1]),
    "semidefinite": lambda x: cp.bmat([[x[0], x[2]], [x[2], 9 * x[0]]]) >> 0,
    "exponential cone": lambda x: cp.ExpCone(x[2], x[0], np.exp(3) * x[0]),
    "power cone": lambda x: cp.PowCone3D(x[0], 9 * x[0], x[2], 0.5),
    "wide power cone": lambda x: cp.PowConeND(cp.hstack([x[0], 9 * x[0]]), x[2], np.array([0.5, 0.5])),
    "finite set": lambda x: cp.FiniteSet(x[2] - 3 * x[0], [0.0, -1e30]),
}


@pytest.mark.parametrize("kind", TIGHT)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_constraint_is_held_against_its_own_terms(kind, unit):
    x, sizes = cp.Variable(3), np.array([1e-9, 1e12, 1])
    constraint = TIGHT[kind](unit * cp.multiply(sizes, x))
    verdicts = [Verifier({x.id: np.array([1, 2, 3 + error]) / sizes}, None).holds(constraint) for error in (1e-9, 1e-4)]
    assert verdicts == [True, False]


def test_a_large_entry_does_not_excuse_a_small_one():
    x = cp.Variable(2)
    assert not Verifier({x.id: np.array([1e12, 2e-9])}, None).holds(x <= np.array([1e12, 1e-9]))
    assert Verifier({x.id: np.array([1e12, 2e-9])}, None).holds(x <= np.inf)


@pytest.mark.parametrize(
    ("attributes", "good", "bad"),
    [
        ({"nonneg": True}, 0, -1e-30),
        ({"neg": True}, -1, 1e-30),
        ({"integer": True}, 3, 3.0000001),
        ({"bounds": [0, 1e-9]}, 1e-9, 1.001e-9),
        ({}, 1, np.nan),
    ],
)
def test_a_variable_keeps_its_attributes(attributes, good, bad):
    x = cp.Variable(**attributes)
    assert [Verifier({x.id: np.array(float(value))}, None).allows(x) for value in (good, bad)] == [True, False]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda found, x: replace(found, values=found.values | {x.id: np.array(26.0)}), r"breaks constraints\[0\]"),
        (lambda found, x: replace(found, values=found.values | {x.id: np.array(-1.0)}), "attributes forbid"),
        (lambda found, x: replace(found, values=found.values | {x.id: np.array(24.0)}), "said to cost 17.33"),
        (lambda found, x: replace(found, value=found.value + 0.01), "gives 17.33"),
    ],
)
def test_a_wrong_answer_is_solved_again_or_refused(fault, words, monkeypatch):
    order, optimize, spoilt = cp.Variable(nonneg=True), Model.optimize_by, {False}

    def faulty(model, minimize, constraints, solver):
        found = optimize(model, minimize, constraints, solver)
        return fault(found, order) if solver.equilibrated in spoilt else found

    monkeypatch.setattr(Model, "optimize_by", faulty)
    problem = wdro.Problem(losses.newsvendor(order, 1, 4), wdro.WassersteinBall([10, 20, 30], 1), [order <= 25])
    for result in (problem.solve(), *problem.path([1])):
        assert (result[order], result.value) == (25, pytest.approx(52 / 3))
    spoilt.add(True)
    with pytest.raises(wdro.SolverError, match=words):
        problem.solve()
    assert order.value == 25
