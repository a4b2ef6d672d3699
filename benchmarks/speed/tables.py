"""Seeded inputs. Both environments build them from here, so this file needs only numpy."""

import tempfile

import numpy as np

SHAPES = ("gaussian", "correlated", "skewed", "tied")
DIRTY = 0.05


def features(n, d, shape, rng):
    x = rng.normal(size=(n, d))
    if shape in ("correlated", "skewed"):
        x = x @ np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(range(d), range(d)))).T
    return np.exp(x) - 1 if shape == "skewed" else np.round(x) if shape == "tied" else x


def demands(n, d, shape):
    return np.maximum(0, 20 + 4 * features(n, d, shape, np.random.default_rng(0)))


def returns(n, d, shape):
    level = np.linspace(1, 2, d)
    return np.maximum(-0.9, 0.01 * level - 0.02 * level * features(n, d, shape, np.random.default_rng(0)))


def responses(n, d, shape, targets=1):
    rng = np.random.default_rng(0)
    x = features(n, d, shape, rng)
    y = 1 + x @ rng.normal(size=(d, targets)) + rng.standard_t(5, (n, targets))
    return np.hstack([x, np.round(y) if shape == "tied" else y])


def three_responses(n, d, shape):
    return responses(n, d, shape, targets=3)


def classes(n, d, shape):
    rng = np.random.default_rng(0)
    x = features(n, d, shape, rng)
    score = x @ rng.normal(size=d)
    return np.column_stack([x, np.where(2 * (score - score.mean()) / score.std() > rng.logistic(size=n), 1.0, -1.0)])


def dirty(rows, columns=slice(None)):
    """Shift a twentieth of the rows far away."""
    rows[:: round(1 / DIRTY), columns] += 10 * rows[:1000, columns].std(axis=0)
    return rows


def dirty_features(n, d, shape):
    return dirty(features(n, d, shape, np.random.default_rng(0)))


def dirty_responses(n, d, shape):
    return dirty(responses(n, d, shape))


def dirty_classes(n, d, shape):
    return dirty(classes(n, d, shape), slice(-1))


def demand_file(n, d, shape):
    """A CSV file with the columns c0, c1, ..., which lasts as long as the returned object."""
    file = tempfile.NamedTemporaryFile(suffix=".csv")  # noqa: SIM115
    header = ",".join(f"c{j}" for j in range(d))
    np.savetxt(file.name, dirty(demands(n, d, shape)), fmt="%.4f", delimiter=",", header=header, comments="")
    return file


def clouds(n, d, shape):
    """Two Gaussian samples: of equal or unequal size, with far outliers, or shifted along one axis."""
    rng = np.random.default_rng(0)
    shift = 3 * np.eye(d)[0] if shape == "one-axis" else 0.5
    x, y = rng.normal(size=(n, d)), rng.normal(shift, size=(n * 3 // 4 if shape == "unequal" else n, d))
    if shape == "far":
        x[: n // 10], y[: n // 10] = 1e8, -1e8
    return x, y
