import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist

from wdro.distribution import Samples
from wdro.errors import UnsupportedError
from wdro.transport import distance, wasserstein

CLOUDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(0, 6, shape).astype(float),
    "heavy": lambda rng, shape: rng.standard_t(2, shape),
}
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: np.append(1, rng.integers(0, 5, n - 1)),
    "real": lambda rng, n: rng.random(n),
}


@pytest.fixture(autouse=True)
def always_sort_in_one_dimension(monkeypatch):
    monkeypatch.setattr(distance, "SMALL_LINE", 0)


def linear_program(a, b, order, contamination):
    """The definition, given to HiGHS."""
    n, m = len(a), len(b)
    marginals = sparse.vstack([sparse.kron(sparse.eye(n), np.ones(m)), sparse.kron(np.ones(n), sparse.eye(m))])
    masses = np.concatenate([a.probabilities, b.probabilities]) * n * m
    costs = cdist(a.values, b.values).ravel() ** order
    constraints = marginals, masses, np.ones((1, n * m)), [(1 - contamination) * n * m]
    unit = linprog(costs, *constraints).fun / n / m  # its tolerances are absolute, so solve again in this unit
    return (linprog(costs / unit, *constraints).fun / n / m * unit) ** (1 / order) if unit > 0 else 0


def assert_proved_optimal(result, a, b, order, contamination):
    """A feasible plan and feasible potentials with one value are both optimal."""
    costs, plan, (f, g) = cdist(a.values, b.values) ** order, result.plan.toarray(), result.potentials
    cost = result.value**order
    assert min(plan.min(), *(left.min() for left in result.left_out)) >= 0
    assert plan.sum() == pytest.approx(1 - contamination, abs=1e-11)
    assert plan.sum(axis=1) + result.left_out[0] == pytest.approx(a.probabilities, abs=1e-11)
    assert plan.sum(axis=0) + result.left_out[1] == pytest.approx(b.probabilities, abs=1e-11)
    assert (plan * costs).sum() == pytest.approx(cost, rel=1e-10, abs=0)
    assert (f[:, None] + g <= costs + 1e-8 * cost).all()
    dual = a.probabilities @ f + b.probabilities @ g - 2 * contamination * np.abs(f).max()
    assert dual == pytest.approx(cost, rel=1e-8, abs=0)
    assert contamination == 0 or np.abs(g).max() <= np.abs(f).max() + 1e-8 * cost


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_matches_a_linear_program(dim, cloud, weights):
    rng = np.random.default_rng(dim)
    for order in (1, 1.5, 2, 3):
        for contamination in (0, 0.1, rng.random()):
            a, b = (Samples(CLOUDS[cloud](rng, (n, dim)), WEIGHTS[weights](rng, n)) for n in rng.integers(1, 25, 2))
            result = wasserstein(a, b, order, contamination)
            assert result.value == pytest.approx(linear_program(a, b, order, contamination), rel=1e-7, abs=1e-12)
            assert_proved_optimal(result, a, b, order, contamination)


@pytest.mark.parametrize("dim", [1, 2, 8])
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_larger_problems_have_no_duality_gap(dim, cloud, weights):
    rng = np.random.default_rng(dim)
    a, b = (Samples(CLOUDS[cloud](rng, (n, dim)), WEIGHTS[weights](rng, n)) for n in (700, 550))
    for order, contamination in ((1, 0.02), (2, 0), (2, 0.2)):
        assert_proved_optimal(wasserstein(a, b, order, contamination), a, b, order, contamination)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("far", [1e8, 1e15, 1e17, 1e300])
@pytest.mark.parametrize(("clean", "outliers"), [(19, 1), (71, 29), (540, 60)])
def test_far_outliers_cost_nothing(dim, order, far, clean, outliers):
    x, y = np.random.default_rng(0).normal(size=(2, clean, dim))
    costs, contamination = cdist(x, y) ** order, outliers / (clean + outliers)
    expected = (costs[linear_sum_assignment(costs)].sum() / (clean + outliers)) ** (1 / order)
    extra = np.full((outliers, dim), far)
    result = wasserstein(np.vstack([x, extra]), np.vstack([y, -extra]), order, contamination)
    assert result.value == pytest.approx(expected, rel=1e-9)
    assert result.left_out[0][clean:].sum() == pytest.approx(contamination)
    assert wasserstein(np.vstack([x, extra]), np.vstack([y, extra]), order).value == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("contamination", [0, 0.05, 0.1, 0.15])
def test_outliers_on_one_side_with_real_weights(dim, contamination):
    rng = np.random.default_rng(1)
    weights = np.concatenate([0.9 * rng.dirichlet(np.ones(30)), 0.1 * rng.dirichlet(np.ones(4))])
    a = Samples(np.vstack([rng.normal(size=(30, dim)), 1e15 * (1 + rng.random((4, dim)))]), weights)
    b = Samples(rng.normal(size=(23, dim)))
    result = wasserstein(a, b, 2, contamination)
    assert_proved_optimal(result, a, b, 2, contamination)
    if contamination >= 0.1:
        nearer = Samples(np.minimum(a.values, 100), weights)
        assert result.value == pytest.approx(linear_program(nearer, b, 2, contamination), rel=1e-7)


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1e-200, 0), (1e200, 0), (1, 1.8e9), (1, 1e15)])
@pytest.mark.parametrize("contamination", [0, 0.2])
def test_units_and_offsets(dim, unit, offset, contamination):
    rng = np.random.default_rng(2)
    x, y = rng.integers(0, 99, (20, dim)), rng.integers(0, 99, (17, dim))
    value = wasserstein(x * unit + offset, y * unit + offset, 2, contamination).value
    assert value / unit == pytest.approx(linear_program(Samples(x), Samples(y), 2, contamination), rel=1e-7)


def test_no_cancellation_or_wrapping():
    assert wasserstein([1.7e9], [1.7e9 + 1], order=2).value == 1
    assert wasserstein([[1.7e9, 5]], [[1.7e9 + 1, 5]], order=2).value == 1
    assert wasserstein(np.uint8([30, 27]), np.uint8([33, 30])).value == 3


def test_no_iteration_cap():
    x = np.random.default_rng(3).normal(size=(3500, 10))
    y = np.random.default_rng(4).normal(size=(3500, 10))
    costs = cdist(x, y, "sqeuclidean")
    assert wasserstein(x, y, 2).value ** 2 == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=1e-9)


def test_weights_are_repeated_rows():
    rng = np.random.default_rng(5)
    x, y, counts = rng.normal(size=(12, 2)), rng.normal(size=(9, 2)), rng.integers(1, 9, 12)
    repeated = wasserstein(np.repeat(x, counts, axis=0), y, 1, 0.3).value
    assert wasserstein(Samples(x, counts), y, 1, 0.3).value == pytest.approx(repeated, rel=1e-10)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("seed", range(15))
def test_is_an_approximate_quasi_metric(dim, seed):
    rng = np.random.default_rng(seed)
    points, order = rng.normal(size=(12, dim)), rng.choice([1, 2])
    a, b, c = (Samples(points, rng.random(12)) for _ in range(3))
    variation = np.abs(a.probabilities - b.probabilities).sum() / 2
    assert wasserstein(a, b, order, variation).value == 0
    assert wasserstein(a, b, order, variation - 1e-4).value > 0
    first, second = rng.random(2) * variation / 2
    assert wasserstein(a, b, order, first).value == pytest.approx(wasserstein(b, a, order, first).value, rel=1e-9)
    detour = wasserstein(a, c, order, first).value + wasserstein(c, b, order, second).value
    assert wasserstein(a, b, order, first + second).value <= detour + 1e-12


@pytest.mark.parametrize("order", [1, 2])
def test_long_lines_have_no_duality_gap(order):
    rng = np.random.default_rng(6)
    x, y = np.append(rng.normal(size=47_500), np.full(2500, 1e15)), rng.normal(0.5, size=40_000)
    result = wasserstein(x, y, order, 0.1)
    f, g = result.potentials
    assert f.mean() + g.mean() - 0.2 * np.abs(f).max() == pytest.approx(result.value**order, rel=1e-9)
    assert (f[::251, None] + g <= np.abs(x[::251, None] - y) ** order + 1e-9).all()


def test_map_recovers_a_shift_and_brings_outliers_home():
    x = np.random.default_rng(7).normal(size=(45, 2))
    a, b = np.vstack([x, np.tile([1e200, 0], (5, 1))]), np.vstack([x + 2, np.full((5, 2), -1e9)])
    result = pickle.loads(pickle.dumps(wasserstein(a, b, 2, 0.1)))
    assert result.map()[:45] == pytest.approx(x + 2)
    assert result.map()[45] == pytest.approx(x[x[:, 0].argmax()] + 2)
    assert result.map(x + 1e-6) == pytest.approx(x + 2)
    with pytest.raises(ValueError, match="points must have 2 columns"):
        result.map([1.0, 2.0])


@pytest.mark.parametrize(("rows", "columns"), [(10_000, 10_000), (100_000, 5)])
def test_too_large_a_problem_is_refused(rows, columns):
    with pytest.raises(UnsupportedError, match=f"{rows:,} × {columns:,}"):
        wasserstein(np.zeros((rows, 2)), np.ones((columns, 2)))


def test_nearly_weightless_rows_keep_the_potentials_feasible():
    a, b = Samples([0, 1, 2, 3], [1, 1e-14, 1, 0]), Samples([0.5, 1, 3, 2.5], [1, 1e-14, 1e-30, 1])
    assert_proved_optimal(wasserstein(a, b, 1, 0.25), a, b, 1, 0.25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [2, np.nan]), "b: .* row 1, column 0 is NaN"),
        (([], [1]), "a: .* at least one row"),
        (([[1, 2]], [1]), "same number of columns, not 2 and 1"),
        (([1], [2], 0.5), "order must be at least 1"),
        (([1], [2], np.inf), "order must be"),
        (([1], [2], 1, 1.0), "contamination must be .* below 1"),
        (([1, 1e308], [2]), "row 1, column 0 is beyond"),
        ((pd.DataFrame({"u": [1], "v": [2]}), pd.DataFrame({"v": [2], "w": [1]})), "missing: .u.; extra: .w."),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        wasserstein(*arguments)


def test_heavy_libraries_stay_unloaded_and_pot_stays_whole():
    script = """
import importlib.util, sys, wdro.transport
assert not {"ot", "torch"} & set(sys.modules)
assert wdro.transport.wasserstein([[0, 0]], [[3, 4]]).value == 5
assert "torch" not in sys.modules
import ot
assert ot.emd2([1.0], [1.0], [[2.0]]) == 2
assert bool(ot.backend.torch) == bool(importlib.util.find_spec("torch"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
