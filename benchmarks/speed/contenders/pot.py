"""POT, from the samples. It gets scipy's `cdist` and no iteration cap, so that it solves the same problem."""

import numpy as np
import ot
from scipy.spatial.distance import cdist


def distance(clouds, order, contamination):
    """The quickest exact route that POT has for the case."""
    (x, y), (n, m) = clouds, map(len, clouds)
    if x.shape[1] == 1 and contamination == 0:
        return ot.wasserstein_1d(x[:, 0], y[:, 0], p=order) ** (1 / order)
    if x.shape[1] == 1 and order == 1 and n == m:
        return ot.partial.partial_wasserstein_1d(x[:, 0], y[:, 0], round((1 - contamination) * n))[2].sum() / n
    problem = np.full(n, 1 / n), np.full(m, 1 / m), cdist(x, y) ** order
    if contamination == 0:
        return ot.emd2(*problem, numItermax=10**9) ** (1 / order)
    return ot.partial.partial_wasserstein2(*problem, 1 - contamination, numItermax=10**9) ** (1 / order)


def max_sliced(clouds):
    return ot.max_sliced_wasserstein_distance(*clouds, n_projections=1000, p=1, seed=0)
