"""What the contenders have to agree on: costs, radii, supports and constraints."""

import numpy as np

RADIUS = {"newsvendor": 8.0, "facility-location": 5.0, "portfolio": 0.002}
QUANTILE, THRESHOLD, TAIL, RISK_AVERSION, CONTAMINATION = 0.8, 1.0, 0.05, 1.0, 0.1
TARGETS = {"euclidean": 3, "l1": 3, "linf": 3}
LABELLED = ("hinge", "logistic")
FACILITIES = {
    "shipping": np.array([[4.0, 2, 5, 3], [3, 6, 1, 4], [1, 4, 6, 2]]),
    "opening": np.array([40.0, 55, 35]),
    "capacity": np.array([45.0, 60, 30]),
    "penalty": 12.0,
    "ceiling": 45.0,
}


def radius_of(family):
    return RADIUS.get(family, 0.02)


def order_of(family, setting):
    return 2 if family == "squared" or setting == "box-order-2" else 1


def norm_of(setting):
    """The 1-norm keeps boxes and integers within linear programming."""
    return 1 if setting in ("box", "integers") else 2


def costs(items):
    """Holding and backorder costs."""
    return np.linspace(1, 2, items), np.linspace(6, 3, items)


def box(rows, family):
    """The lower and upper ends of the support, over the columns that can move."""
    if family == "portfolio":
        return np.full(rows.shape[1], -1.0), np.full(rows.shape[1], np.inf)
    if family == "newsvendor":
        return np.zeros(rows.shape[1]), np.ceil(rows.max(axis=0))
    reach = np.abs(rows[:, :-1] if family in LABELLED else rows).max(axis=0)
    return -reach, reach


def constraints(x, family, setting):
    """Constraints that bind, on a cvxpy variable. With integers, three of its entries lie on a grid."""
    import cvxpy as cp

    x = cp.vec(x, order="F")
    always = {"portfolio": [x >= 0, cp.sum(x) == 1], "newsvendor": [x >= 0]}.get(family, [])
    if setting not in ("constraints", "integers"):
        return always
    limits = {"portfolio": [x <= 2 / x.size], "newsvendor": [cp.sum(x) <= 20 * x.size]}
    step = {"portfolio": 0.02, "newsvendor": 1}.get(family, 0.25)
    grid = [x[:3] == step * cp.Variable(3, integer=True)] if setting == "integers" else []
    return always + limits.get(family, [x >= -1, x <= 1, cp.sum(x) == 1]) + grid
