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


def radius_of(family, setting="plain", rows=None):
    """Where the box is to bind, it is more than the steepest rows can spend on their steepest columns."""
    if setting == "box-binds":
        ranges = np.ptp(rows, axis=0)
        return 0.6 * (TAIL * ranges if family == "portfolio" else ranges[-TARGETS.get(family, 1) :]).sum()
    return RADIUS.get(family, 0.02)


def order_of(family, setting):
    return 2 if family == "squared" or setting.endswith("order-2") else 1


def norm_of(setting):
    """The 1-norm keeps boxes and integers within linear programming."""
    return 1 if setting in ("box", "box-binds", "integers") else 2


def costs(items):
    """Holding and backorder costs."""
    return np.linspace(1, 2, items), np.linspace(6, 3, items)


def box(rows, family, setting="box"):
    """The lower and upper ends of the support, over the columns that can move."""
    if setting == "box-binds":
        return rows.min(axis=0), rows.max(axis=0)
    if family == "portfolio":
        return np.full(rows.shape[1], -1.0), np.full(rows.shape[1], np.inf)
    if family == "newsvendor":
        return np.zeros(rows.shape[1]), np.ceil(rows.max(axis=0))
    reach = np.abs(rows[:, :-1] if family in LABELLED else rows).max(axis=0)
    return -reach, reach


def polyhedron(rows):
    """The matrix and bound of four faces that touch the rows: on their first column, and on their sum."""
    faces = np.array([np.eye(rows.shape[1])[0], np.ones(rows.shape[1])])
    faces = np.vstack([faces, -faces])
    return faces, (faces @ rows.T).max(axis=1)


def ellipsoid(rows):
    """The center and shape of the ellipsoid, shaped like the covariance, that touches the farthest row."""
    center, shape = rows.mean(axis=0), np.cov(rows.T)
    return center, shape * ((rows - center) @ np.linalg.inv(shape) * (rows - center)).sum(axis=1).max()


def cvar_limit(rows):
    """A little more than the worst-case CVaR of equal weights."""
    worst = np.sort(-rows.mean(axis=1))[-round(TAIL * len(rows)) :].mean()
    return worst + 0.003 + radius_of("portfolio") / TAIL / np.sqrt(rows.shape[1])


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
