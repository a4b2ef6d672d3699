import numpy as np
import pytest

from wdro.transport import contamination_curve, wasserstein

OUTLIERS = {
    "cluster": lambda rng, shape: rng.normal(12, size=shape),
    "scattered": lambda rng, shape: rng.uniform(10, 100, shape) * rng.choice([-1, 1], shape),
    "two scales": lambda rng, shape: np.where(np.arange(shape[0])[:, None] % 2, 1e15, 15) * np.ones(shape),
}


@pytest.mark.parametrize("dim", [1, 5])
@pytest.mark.parametrize("kind", OUTLIERS)
@pytest.mark.parametrize(("count", "order"), [(0, 1), (0, 2), (11, 2), (40, 1)])
def test_the_elbow_is_the_share_of_outliers(dim, kind, count, order):
    rng = np.random.default_rng(count)
    x, y = rng.normal(size=(200, dim)), rng.normal(size=(90, dim))
    x[:count] = OUTLIERS[kind](rng, (count, dim))
    curve = contamination_curve(x, y, order)
    assert count / 200 <= curve.elbow <= count / 200 + 0.011
    assert (np.diff(curve.values) <= 0).all()
    assert curve.values[7] == wasserstein(x, y, order, curve.levels[7]).value


@pytest.mark.parametrize("shift", [0, 100])
def test_a_shift_is_no_contamination(shift):
    x = np.random.default_rng(0).normal(size=(50, 2))
    assert contamination_curve(x, x + shift).elbow == 0


@pytest.mark.parametrize("levels", [[0, 0.1], [0, 0.2, 0.1], [0, 0.5, 1], [-0.1, 0, 0.1]])
def test_bad_levels(levels):
    with pytest.raises(ValueError, match="levels must be"):
        contamination_curve([1], [2], levels=levels)
