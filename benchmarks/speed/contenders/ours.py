"""Each task through wdro's public API."""

import time

import cvxpy as cp
import numpy as np

import wdro
from benchmarks.speed import specification as spec
from wdro import estimators, losses, models, studies, transport


def loss_of(family, width):
    """The loss on rows of this width, and the variable that the constraints apply to."""
    if family in ("newsvendor", "portfolio"):
        x = cp.Variable(width)
        if family == "newsvendor":
            return losses.newsvendor(x, *spec.costs(width)), x
        return losses.mean_cvar(x, spec.TAIL, spec.RISK_AVERSION), x
    k = spec.TARGETS.get(family, 1)
    coef, intercept = cp.Variable((width - k, k) if k > 1 else width - 1), cp.Variable(k)
    if family in spec.LABELLED:
        return getattr(losses, family)(coef, intercept), coef
    kind = "absolute" if family == "euclidean" else family
    return losses.regression(coef, intercept, kind, quantile=spec.QUANTILE, threshold=spec.THRESHOLD), coef


def support_of(rows, family, setting):
    if setting.startswith("polyhedron"):
        return wdro.Polyhedron(*spec.polyhedron(rows))
    if setting.startswith("ellipsoid"):
        return wdro.Ellipsoid(*spec.ellipsoid(rows))
    return wdro.Box(*spec.box(rows, family, setting)) if setting.startswith("box") else None


def problem(rows, family, setting="plain", radius=None, center=None):
    loss, x = loss_of(family, rows.shape[1])
    if setting == "filtered":
        labels = family in spec.LABELLED
        center = wdro.w2project(rows, spec.CONTAMINATION, targets=int(not labels), labels=labels)
    ball = wdro.WassersteinBall(
        rows if center is None else center,
        spec.radius_of(family, setting, rows) if radius is None else radius,
        order=spec.order_of(family, setting),
        norm=spec.norm_of(setting),
        support=support_of(rows, family, setting),
    )
    constraints = spec.constraints(x, family, setting)
    if setting == "cvar-limit":
        loss = losses.linear(-x)
        constraints.append(wdro.worst_case_cvar(loss, ball, spec.TAIL) <= spec.cvar_limit(rows))
    return wdro.Problem(loss, ball, constraints)


def solve(rows, **options):
    return problem(rows, **options).solve().value


def path(rows, family, setting="plain"):
    """Twenty radii, from a hundredth of the usual one to ten times it."""
    problem(rows, family, setting).path(spec.radius_of(family) * np.geomspace(0.01, 10, 20))


def select_radius(rows, family):
    studies.select_radius(problem(rows, family), progress=False)


def certificate(rows, family):
    """Only the certificate is timed, after a filter and a solve."""
    result = problem(rows, family, center=wdro.w2project(rows, spec.CONTAMINATION)).solve()
    start = time.perf_counter()
    str(result.certificate())
    return {"seconds": time.perf_counter() - start, "memory": None}


def facility_location(rows):
    return models.facility_location(rows, spec.radius_of("facility-location"), **spec.FACILITIES).solve().value


def w2project(rows):
    wdro.w2project(rows, spec.CONTAMINATION)


def regressor(rows, **options):
    estimators.WassersteinRegressor(**options).fit(rows[:, :-1], rows[:, -1])


def classifier(rows, loss):
    estimators.WassersteinClassifier(loss=loss).fit(rows[:, :-1], rows[:, -1])


def distance(clouds, order, contamination):
    return transport.wasserstein(*clouds, order, contamination).value


def max_sliced(clouds):
    return transport.max_sliced(*clouds).value
