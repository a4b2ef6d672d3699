import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wdro
from wdro.filtering import ContaminationWarning, w2project

pytestmark = pytest.mark.filterwarnings("error")


def removed(data):
    return np.flatnonzero(~data.kept).tolist()


def dirty(n=400, d=4, bad=40, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, d)) @ (np.eye(d) + 0.5)
    rows[:bad, 0] += 25
    return rows


@pytest.mark.parametrize("seed", range(4))
def test_restaurant_orders_survive_tenfold_rows(seed):
    rng, demand = np.random.default_rng(seed), wdro.data.restaurant().select_dtypes("number").to_numpy(float)
    train, test = np.split(demand[rng.permutation(len(demand))] if seed % 2 else demand, [600])
    spoiled = train.copy()
    spoiled[rng.choice(600, 60, replace=False)] *= 10

    def cost(rows):
        order = np.quantile(rows, 0.9, axis=0)
        return np.maximum(order - test, 9 * (test - order)).sum()

    assert cost(w2project(spoiled, 0.1).samples) < 1.02 * cost(train)
    assert w2project(train, 0.1).kept.mean() > 0.995


CLEAN = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "student": lambda rng, shape: rng.standard_t(3, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "counts": lambda rng, shape: rng.poisson(0.4, shape),
    "zero-inflated": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.15),
    "rare codes": lambda rng, shape: rng.random(shape) < 0.01,
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("shape", [(500, 1), (1000, 6), (8000, 3)])
def test_natural_tails_are_kept(kind, shape):
    assert w2project(CLEAN[kind](np.random.default_rng(1), shape), 0.2).kept.mean() > (
        0.97 if kind == "student" else 0.99
    )


@pytest.mark.parametrize("spread", [0.05, 1.0])
@pytest.mark.parametrize("n", [1000, 10_000])
def test_a_cluster_that_no_column_shows_is_removed(spread, n):
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(n, 20))
    rows[: n // 5] = spread * rows[: n // 5] + 10 / np.sqrt(20)
    kept = w2project(rows @ (np.eye(20) + 0.1 * rng.normal(size=(20, 20))), 0.2).kept
    assert not kept[: n // 5].any()
    assert kept[n // 5 :].mean() > 0.995


def test_a_few_stray_rows_of_a_large_table_are_removed():
    rows = np.random.default_rng(3).normal(size=(30_000, 3))
    rows[[5, 17, 29_000], [0, 1, 2]] = 1e300, -9999, 60
    assert removed(w2project(rows, 0.05)) == [5, 17, 29_000]


@pytest.mark.parametrize("n", [400, 5000])
def test_units_offsets_and_order_do_not_matter(n):
    rng, rows = np.random.default_rng(4), dirty(n)
    order, units = rng.permutation(n), np.array([1e-6, 1e9, -3, 1])
    first, second = w2project(rows, 0.2), w2project(((rows + 1e4) * units)[order, ::-1], 0.2)
    assert removed(first) == list(range(40))
    np.testing.assert_allclose(second.scores, first.scores[order], rtol=1e-6)


@pytest.mark.parametrize("n", [200, 5000])
def test_weights_equal_repeated_rows(n):
    rows, weights = dirty(n, bad=20), np.random.default_rng(5).integers(0, 4, n)
    weighted, repeated = w2project(rows, 0.2, sample_weight=weights), w2project(np.repeat(rows, weights, axis=0), 0.2)
    np.testing.assert_allclose(np.repeat(weighted.scores, weights), repeated.scores, rtol=1e-6)


def test_sparse_rows_give_the_dense_result():
    rows = dirty() * (np.random.default_rng(6).random((400, 4)) < 0.8)
    np.testing.assert_allclose(w2project(sparse.csr_array(rows), 0.2).scores, w2project(rows, 0.2).scores)


def test_mixed_units():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    rows[:3, 0] = 50
    assert removed(w2project(rows * [1e-6, 1e9], 0.1)) == [0, 1, 2]


def test_a_tied_majority_is_the_centre():
    rows = np.r_[np.tile([2.0, 5.0], (14, 1)), 5 * np.random.default_rng(0).normal(size=(6, 2))]
    assert removed(w2project(rows, 0.3)) == list(range(14, 20))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 9)])
def test_tiny_and_wide_tables_are_kept(shape):
    assert w2project(np.random.default_rng(0).normal(size=shape), 0.2).kept.all()


def test_nothing_is_removed_at_zero_contamination():
    assert w2project(dirty(), 0).kept.all()
    assert w2project(dirty(), 0, targets=1).kept.all()


def test_a_gap_that_the_perturbation_explains_is_no_gap():
    assert w2project(dirty(), 0.2, perturbation=15).kept.all()
    assert removed(w2project(dirty(), 0.2, perturbation=0.1)) == list(range(40))


def test_too_many_outliers_bring_a_value_that_works():
    rows = dirty(bad=140)
    with pytest.warns(ContaminationWarning, match=r"35% .* contamination=0\.37"):
        assert w2project(rows, 0.1).removed_share <= 0.16
    assert removed(w2project(rows, 0.37)) == list(range(140))


def test_a_frame_keeps_its_labels_and_explains_its_removals():
    frame = pd.DataFrame(dirty(bad=0), columns=list("abcd"), index=range(1000, 1400))
    frame.iloc[3, [1, 2]] = -500, 90
    data = pickle.loads(pickle.dumps(w2project(frame, 0.1)))
    assert data.samples.equals(frame.drop(1003))
    assert data.explain(3).value.to_dict() == {"b": -500, "c": 90}
    assert data.explain(4).empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"contamination": 0.5}, "contamination must be at least 0 and below 0.5"),
        ({"perturbation": -1}, "perturbation must be at least 0"),
        ({"sample_weight": -np.ones(400)}, r"weights\[0\] is -1"),
        ({"scale": [1, 0, 1, 1]}, "is 0 for column 1"),
        ({"scale": np.ones((4, 4))}, "singular"),
        ({"sigma": 50}, "need a stated scale"),
        ({"targets": 4}, "leave a column"),
        ({"targets": 1, "scale": 1}, "estimated scale"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        w2project(dirty(), **{"contamination": 0.1} | arguments)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 2,000 columns"):
        w2project(sparse.eye_array(2001), 0.1)
