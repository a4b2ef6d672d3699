"""Ways to spoil the rows `bad` of a table, in place."""

import numpy as np
from sklearn.linear_model import LinearRegression


def measured(X):
    """Columns that hold measurements rather than codes."""
    return np.flatnonzero([len(np.unique(column)) > 5 for column in X.T])


def strongest(X, y):
    return int(max(measured(X), key=lambda j: abs(np.corrcoef(X[:, j], y)[0, 1])))


def least_squares(X, y):
    model = LinearRegression().fit(X, y)
    return model, float(np.std(y - model.predict(X)))


def units(X, y, bad, rng):
    X[bad, strongest(X, y)] *= 100


def sentinel(X, y, bad, rng):
    X[bad, rng.choice(measured(X), len(bad))] = -9999


def swapped_columns(X, y, bad, rng):
    j = strongest(X, y)
    others = [k for k in measured(X) if k != j] or [(j + 1) % X.shape[1]]
    k = rng.choice(others)
    X[np.ix_(bad, [j, k])] = X[np.ix_(bad, [k, j])]


def wrong_targets(X, y, bad, rng):
    y[bad] = rng.permutation(y)[: len(bad)]


def raised_targets(X, y, bad, rng):
    y[bad] += 8 * least_squares(X, y)[1] * (1 + rng.random(len(bad)))


def clump(X, bad, centre, rng):
    columns = measured(X)
    spread = 0.05 * X[:, columns].std(axis=0)
    X[bad] = centre
    X[np.ix_(bad, columns)] += spread * rng.standard_normal((len(bad), len(columns)))


def leverage_cluster(X, y, bad, rng):
    model, noise = least_squares(X, y)
    j, centre = strongest(X, y), rng.choice(X)
    centre[j] += 4 * X[:, j].std()
    target = model.predict([centre])[0] - 10 * noise * np.sign(model.coef_[j])
    clump(X, bad, centre, rng)
    y[bad] = target + 0.1 * noise * rng.standard_normal(len(bad))


def stretch(X, bad, factor):
    columns = measured(X)
    mean = X[:, columns].mean(axis=0)
    X[np.ix_(bad, columns)] = mean + factor * (X[np.ix_(bad, columns)] - mean)


def mirrored_plane(X, y, bad, rng):
    model, noise = least_squares(X, y)
    stretch(X, bad, 3)
    y[bad] = 2 * y.mean() - model.predict(X[bad]) + noise * rng.standard_normal(len(bad))


def flipped_far(X, y, bad, rng):
    stretch(X, bad, 6)
    y[bad] = 1 - y[bad]


def flipped_cluster(X, y, bad, rng):
    clump(X, bad, X[y == 1].mean(axis=0) + 3 * (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)), rng)
    y[bad] = 0


def tenfold_rows(Z, _, bad, rng):
    Z[bad] *= 10


def wild_cells(Z, _, bad, rng):
    Z[bad, rng.integers(Z.shape[1], size=len(bad))] = 1000 * Z.std(axis=0).mean()


def shifted_rows(Z, _, bad, rng):
    Z[bad] += 6 * Z.std(axis=0)


def column_units(Z, _, bad, rng):
    Z[bad, Z.std(axis=0).argmin()] *= 100


def missing_as_zero(X, y, bad, rng):
    X[bad, strongest(X, y)] = 0


def target_units(X, y, bad, rng):
    y[bad] *= 10


def noise_rows(X, y, bad, rng):
    columns = measured(X)
    X[np.ix_(bad, columns)] += 4 * X[:, columns].std(axis=0) * rng.standard_normal((len(bad), len(columns)))


def other_population(X, y, bad, rng):
    noise, columns = least_squares(X, y)[1], measured(X)
    X[np.ix_(bad, columns)] += 2 * X[:, columns].std(axis=0) * rng.choice([-1, 1], len(columns))
    y[bad] -= 6 * noise


def repeated_record(X, y, bad, rng):
    noise, row = least_squares(X, y)[1], rng.integers(len(X))
    X[bad], y[bad] = X[row], y[row] + 6 * noise


def two_clusters(X, y, bad, rng):
    for half in np.array_split(bad, 2):
        leverage_cluster(X, y, half, rng)


def mislabelled_record(X, y, bad, rng):
    row = rng.integers(len(X))
    X[bad], y[bad] = X[row], 1 - y[row]


def one_sided_labels(X, y, bad, rng):
    stretch(X, bad, 3)
    y[bad] = y.mean() < 0.5


def tripled_rows(Z, _, bad, rng):
    Z[bad] *= 3


def sentinel_rows(Z, _, bad, rng):
    Z[bad] = 20 * np.abs(Z).max()


def several_clusters(X, y, bad, rng):
    """Four tight clusters, each five deviations out along a column of its own, with a target that does not fit."""
    columns, spread, clean = measured(X), X.std(axis=0), X.copy()
    model, noise = least_squares(X, y)
    labels = len(np.unique(y)) <= 2
    for part in np.array_split(bad, 4):
        centre, j = rng.choice(clean), rng.choice(columns)
        centre[j] += 5 * spread[j]
        X[part] = centre
        X[np.ix_(part, columns)] += 0.1 * spread[columns] * rng.standard_normal((len(part), len(columns)))
        fitted = model.predict([centre])[0]
        y[part] = fitted < 0.5 if labels else fitted + noise * (8 * rng.choice([-1, 1]) + rng.normal(0, 0.2, len(part)))


def local_and_global(X, y, bad, rng):
    """Nietert, Goldfeld and Shafiee's model: every row moves 0.1 deviations, and the bad ones are replaced."""
    columns, labels = measured(X), len(np.unique(y)) <= 2
    steps = rng.standard_normal((len(X), len(columns))) + 1
    X[:, columns] += 0.1 * X[:, columns].std(axis=0) * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    stretch(X, bad, -100 if labels else 8)
    if not labels:
        y[bad] = y.mean() - 64 * (y[bad] - y.mean())


def slipped_decimals(X, y, bad, rng):
    X[bad, rng.choice(measured(X), len(bad))] *= rng.choice([10, 100, 1000], len(bad))


def shifted_fields(X, y, bad, rng):
    cells = np.ix_(bad, measured(X))
    X[cells] = np.roll(X[cells], 1, axis=1)


def stuck_target(X, y, bad, rng):
    y[bad] = y.max()


TYPING_ERRORS = [units, sentinel, swapped_columns, wrong_targets]
UNSEEN = [several_clusters, local_and_global, slipped_decimals, shifted_fields]
REGRESSION = {
    "standard": [*TYPING_ERRORS, raised_targets, leverage_cluster, mirrored_plane],
    "extended": [missing_as_zero, target_units, noise_rows, other_population, repeated_record, two_clusters],
    "held-out": [*UNSEEN, stuck_target],
}
CLASSIFICATION = {
    "standard": [*TYPING_ERRORS, flipped_far, flipped_cluster],
    "extended": [missing_as_zero, noise_rows, mislabelled_record, one_sided_labels],
    "held-out": UNSEEN,
}
DECISIONS = {
    "standard": [tenfold_rows, wild_cells, shifted_rows, column_units],
    "extended": [tripled_rows, sentinel_rows, noise_rows],
    "held-out": [several_clusters, local_and_global, slipped_decimals],
}
