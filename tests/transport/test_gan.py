import runpy
from pathlib import Path

import numpy as np
import pytest

from wdro.transport import robust_gan_objective, wasserstein

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("contamination", [0, 0.1, 0.3])
def test_the_best_critic_scores_the_robust_distance(contamination):
    rng = np.random.default_rng(0)
    real, fake = np.append(rng.normal(size=18), [50, 60]), rng.normal(1, size=15)
    exact = wasserstein(real, fake, 1, contamination)
    g = exact.potentials[1]

    def critic(points):
        return torch.tensor(np.minimum((np.abs(points[:, None] - fake) - g).min(axis=1), exact.potentials[0].max()))

    assert robust_gan_objective(critic(real), critic(fake), contamination).item() == pytest.approx(exact.value)
    assert robust_gan_objective(-torch.tensor(real), -torch.tensor(fake), contamination).item() <= exact.value


def test_gradients():
    scores = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in ([0, 3, 1], [2, -1])]
    assert torch.autograd.gradcheck(lambda real, fake: robust_gan_objective(real, fake, 0.2), scores)


def test_bad_input():
    with pytest.raises(TypeError, match="real_scores must be a torch"):
        robust_gan_objective([1.0], torch.ones(1), 0.1)
    with pytest.raises(ValueError, match="fake_scores is empty"):
        robust_gan_objective(torch.ones(1), torch.ones(0), 0.1)


def test_the_example_generates_far_fewer_outliers():
    results = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "robust_gan.py"))["compare"](0)
    (plain_outliers, plain_distance), (outliers, distance) = results["plain"], results["robust"]
    assert outliers < plain_outliers / 5
    assert distance < plain_distance / 2
