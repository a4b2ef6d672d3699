"""Every loss on every order, norm and support: the value is attained inside the ball, and nothing there does worse."""

import itertools
import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import wdro
from tests.oracles import assert_in_ball, newsvendor_pieces, optimum, primal
from wdro import losses

ORDERS = NORMS = (1, 2, np.inf)
HOLDING, BACKORDER = np.array([1.0, 2.0, 0.5]), np.array([4.0, 1.0, 3.0])


def regression(kind, targets, slopes_of=None):
    def build():
        coef, intercept = cp.Variable((3 - targets, targets)), cp.Variable(targets)

        def pieces(row):
            residual = np.hstack([-coef.value.T, np.eye(targets)])
            return np.array(slopes_of) @ residual, -np.array(slopes_of) @ intercept.value

        return losses.regression(coef, intercept, kind, quantile=0.7, threshold=0.5), [], slopes_of and pieces

    return build


def classification(family):
    def build():
        coef, intercept = cp.Variable(2), cp.Variable()

        def pieces(row):
            return np.array([[*(-row[-1] * coef.value), 0], [0, 0, 0]]), np.array([1 - row[-1] * intercept.value, 0])

        return family(coef, intercept), [], pieces if family is losses.hinge else None

    return build


def newsvendor():
    order = cp.Variable(3)
    loss = losses.newsvendor(order, HOLDING, BACKORDER)
    return loss, [cp.sum(order) <= 0.5], lambda row: newsvendor_pieces(order.value, HOLDING, BACKORDER)


def mean_cvar():
    weights = cp.Variable(3, nonneg=True)
    loss = losses.mean_cvar(weights, 0.25, 2.0)

    def pieces(row):
        return np.outer([-1, -9], weights.value), np.array([2, -6]) * loss.helpers[0].value

    return loss, [cp.sum(weights) == 1], pieces


def max_affine():
    x = cp.Variable(3)
    slopes, intercepts = cp.vstack([x, -x[::-1], np.ones(3)]), cp.hstack([0.2, x[0], -x[1]])
    return (
        losses.max_affine(slopes, intercepts),
        [cp.sum(x) == 1, cp.abs(x) <= 2],
        lambda row: (slopes.value, intercepts.value),
    )


LOSSES = {
    "newsvendor": newsvendor,
    "max-affine": max_affine,
    "mean-CVaR": mean_cvar,
    "absolute, one target": regression("absolute", 1, [[1], [-1]]),
    "quantile": regression("quantile", 1, [[0.7], [-0.3]]),
    "ℓ₁ residuals": regression("l1", 2, list(itertools.product([1, -1], repeat=2))),
    "ℓ∞ residuals": regression("linf", 2, [[1, 0], [0, 1], [-1, 0], [0, -1]]),
    "hinge": classification(losses.hinge),
    "ℓ₂ residuals": regression("absolute", 2),
    "Huber": regression("huber", 1),
    "squared": regression("squared", 1),
    "logistic": classification(losses.logistic),
}
SUPPORTS = {
    "none": lambda d: None,
    "box": lambda d: wdro.Box([-1.1, -1.2, -np.inf][:d], [1.3, 1.1, 1.2][:d]),
    "polyhedron": lambda d: wdro.Polyhedron(np.vstack([np.ones(d), -np.eye(d)]), [d, *[1.2] * d]),
    "ellipsoid": lambda d: wdro.Ellipsoid(np.full(d, 0.1), np.diag([1.0, 1.3, 0.9][:d]), radius=2),
}


def table_of(loss, seed):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (7, 3))
    rows[:, -1] = 0.7 * rows[:, 0] + 0.3 * rows[:, -1]
    if loss.labelled:
        rows[:, -1] = np.where(rows[:, -1] > 0, 1, -1) * np.array([1, 1, 1, 1, 1, 1, -1])
    return rows, rng.integers(1, 4, len(rows)).astype(float)


def is_supported(name, order, norm, support):
    loss = LOSSES[name]()[0]
    region = SUPPORTS[support](3 - loss.labelled)
    try:
        wdro.Problem(loss, wdro.WassersteinBall(table_of(loss, 0)[0], 0.1, order=order, norm=norm, support=region))
    except wdro.UnsupportedError:
        return False
    return True


CELLS = [cell for cell in itertools.product(LOSSES, ORDERS, NORMS, SUPPORTS) if is_supported(*cell)]


@pytest.mark.parametrize(("name", "order", "norm", "support"), CELLS)
def test_cell(name, order, norm, support):
    seed = CELLS.index((name, order, norm, support))
    loss, constraints, pieces = LOSSES[name]()
    rows, weights = table_of(loss, seed)
    metric = [np.eye(3), np.diag([0.7, np.inf, 1.5]), np.array([[1, 0.4, 0], [-0.2, 1.5, 0], [0, 0, 0.8]])][
        seed % 5 % 3
    ]
    if loss.labelled:
        metric[-1, -1] = np.inf
    radius = [0.05, 0.2, 0.6][seed % 7 % 3]
    shape = {"order": order, "norm": norm, "metric": metric, "support": SUPPORTS[support](3 - loss.labelled)}
    problem = wdro.Problem(loss, wdro.WassersteinBall(wdro.Samples(rows, weights), radius, **shape), constraints)
    result = problem.solve()

    worst = result.worst_case_distribution()
    assert_in_ball(worst, rows, radius, weights=weights, **shape)
    assert worst.weights @ loss.value(worst.samples) == pytest.approx(result.value, rel=1e-6, abs=1e-6)
    if pieces:
        assert primal(pieces, rows, radius, weights=weights, **shape) == pytest.approx(result.value, rel=1e-6, abs=1e-6)
    else:
        assert best_of_a_search(loss, rows, weights, radius, order, norm, metric) <= result.value + 1e-7
    assert optimum(problem.to_cvxpy()) == pytest.approx(result.value, rel=1e-7, abs=1e-7)


def best_of_a_search(loss, rows, weights, radius, order, norm, metric):
    """Weak duality over a grid of moves: an LP picks the worst mixture of them that the radius affords."""
    from scipy import optimize

    rng, weights = np.random.default_rng(0), weights / weights.sum()
    moves = np.vstack([rng.normal(size=(150, 3)), list(itertools.product([-1, 0, 1], repeat=3))])
    moves = moves * np.isfinite(metric.diagonal())
    moves = moves[moves.any(axis=1)]
    moves /= np.linalg.norm(moves @ np.where(np.isinf(metric), 0, metric).T, norm, axis=1, keepdims=True)
    lengths = radius * np.array([0, 1] if order == np.inf else [0, 0.3, 0.6, 1, 1.4, 2, 3, 1000])
    points = rows[:, None, None] + lengths[:, None, None] * moves
    values = loss.value(points.reshape(-1, 3)).reshape(points.shape[:3]).max(axis=2)
    costs = np.tile(0 * lengths if order == np.inf else (lengths / radius) ** order, len(rows))
    marginals = np.kron(np.eye(len(rows)), np.ones(len(lengths)))
    return -optimize.linprog(-values.ravel(), [costs], [1], marginals, weights).fun


def test_the_table_in_the_manual_is_the_grid():
    text = (Path(__file__).parents[2] / "docs" / "modelling.md").read_text(encoding="utf-8")
    for name in LOSSES:
        cells = re.search(rf"^\| {re.escape(name)} \|(.*)\|$", text, re.MULTILINE).group(1).split("|")
        for support, cell in zip(SUPPORTS, cells, strict=True):
            listed = {float(order.replace("∞", "inf")) for order in re.findall("[12∞]", cell)}
            assert {c for c in CELLS if c[::3] == (name, support)} == set(
                itertools.product([name], listed, NORMS, [support])
            )
