"""Every case, by section. A name reads task/rows x columns/data."""

import itertools
from dataclasses import replace

from benchmarks.speed.harness import Case, Contender
from benchmarks.speed.tables import SHAPES

TABLES = {
    "newsvendor": "demands",
    "portfolio": "returns",
    **dict.fromkeys(("absolute", "quantile", "huber", "squared"), "responses"),
    **dict.fromkeys(("euclidean", "l1", "linf"), "three_responses"),
    **dict.fromkeys(("hinge", "logistic"), "classes"),
}
KINKED, SMOOTH = ("absolute", "quantile", "hinge"), ("logistic", "huber", "euclidean")
CURVED = (*SMOOTH, "squared")  # these have no exact form in a box
SETTINGS = ("plain", "box", "constraints", "integers")
BOXES = ("box", "box-order-2")
SIZES = ((200, 5), (4000, 8), (400, 40))
BY_HAND = "cvxpy"
NO_FILTER = "has no filter, ball or certificate"
BOUND = "gives an upper bound"


def formulations(family, setting):
    """The ways to write a problem by hand that win somewhere, as (form, solver); the best at 100,000 rows is first."""
    solver = "CLARABEL" if setting != "integers" else "SCIP" if family in CURVED else "HIGHS"
    if setting in ("box", "box-binds"):
        return [("direct", solver), ("direct", "HIGHS")]
    if setting.startswith(("box", "polyhedron", "ellipsoid")):
        return [("direct", solver)]
    if setting in ("order-2", "cvar-limit"):
        return [("hinge", solver)]
    if family in KINKED and setting == "plain":
        return [("residual", solver), ("dual", solver), ("hinge", solver)]
    if family in (*KINKED, "l1"):
        return [("residual", solver), ("hinge", solver)]
    if family == "newsvendor" and setting != "integers":
        return [("hinge", solver), ("hinge", "HIGHS")]
    if family in ("portfolio", "newsvendor"):
        return [("hinge", solver)]
    return [("residual" if family == "linf" else "direct", solver)]


def ours(function, **options):
    return Contender("wdro", f"ours.{function}", options)


def alone(family, setting, n, d, shape="gaussian"):
    return Case(f"{family}/{setting}", TABLES[family], n, d, shape, ours("solve", family=family, setting=setting))


def against(case, *peers, limit=10):
    return replace(case, peers=(*case.peers, *peers), limit=limit)


def by_hand(family, setting, n, d, shape="gaussian", limit=2):
    """Large tables get fewer formulations, since each takes long."""
    tries = formulations(family, setting)[: 1 if n >= 100_000 else 2 if n >= 10_000 else None]
    options = ({"family": family, "setting": setting, "form": form, "solver": solver} for form, solver in tries)
    peers = (Contender(BY_HAND, "by_hand.solve", each) for each in options)
    return against(alone(family, setting, n, d, shape), *peers, limit=limit)


def tenfold(case):
    return replace(case, n=10 * case.n, peers=())


def grid():
    for (i, family), (j, setting), (k, size) in itertools.product(*map(enumerate, (TABLES, SETTINGS, SIZES))):
        if setting == "box" and family in CURVED:
            continue
        no_peer = (setting, family) == ("integers", "logistic")  # no open solver takes integers with exponential cones
        yield (alone if no_peer else by_hand)(family, setting, *size, SHAPES[(i + j + k) % len(SHAPES)])


def at_scale():
    sizes = [(KINKED, 2000, 20), (KINKED, 10_000, 100), (KINKED, 100_000, 50), (SMOOTH, 20_000, 20)]
    for families, n, d in sizes:
        for family in families:
            yield (case := by_hand(family, "plain", n, d, limit=60))
            yield tenfold(case)
    yield by_hand("absolute", "constraints", 100_000, 50, limit=60)
    yield from (alone(family, "plain", 100_000, 50, shape) for family, shape in zip(KINKED, SHAPES[1:], strict=True))
    for family, setting in itertools.product(("newsvendor", "portfolio"), BOXES):
        yield replace(alone(family, setting, 100_000, 10, "correlated"), limit=20)


def balls():
    """At 100,000 rows, cvxpy runs only where it takes a few seconds."""
    for family, setting, middle, shape in (
        ("portfolio", "box-binds", 4000, "gaussian"),
        ("absolute", "box-binds", 4000, "correlated"),
        ("l1", "box-binds", 1000, "tied"),
        ("portfolio", "box-order-2", 1000, "skewed"),
        ("absolute", "polyhedron", 1000, "skewed"),
        ("portfolio", "polyhedron", 1000, "tied"),
        ("quantile", "ellipsoid", 1000, "gaussian"),
        ("portfolio", "ellipsoid-order-2", 1000, "correlated"),
        ("newsvendor", "order-2", 4000, "skewed"),
        ("portfolio", "order-2", 4000, "gaussian"),
        ("portfolio", "cvar-limit", 4000, "correlated"),
    ):
        yield from (by_hand(family, setting, *size, shape, limit=3) for size in ((200, 5), (middle, 8)))
    for setting, shape in (("order-2", "gaussian"), ("cvar-limit", "correlated")):
        yield by_hand("portfolio", setting, 100_000, 10, shape, limit=15)
    for family, setting, d, shape in (
        ("portfolio", "box-binds", 10, "gaussian"),
        ("absolute", "box-binds", 10, "correlated"),
        ("absolute", "polyhedron", 10, "skewed"),
        ("quantile", "ellipsoid", 10, "gaussian"),
        ("portfolio", "ellipsoid-order-2", 10, "correlated"),
        ("portfolio", "cvar-limit", 50, "gaussian"),
    ):
        yield alone(family, setting, 100_000, d, shape)


def packages():
    yield against(by_hand("portfolio", "box", 2000, 10), Contender("skfolio", "skfolio.portfolio"), limit=40)
    yield against(by_hand("newsvendor", "box", 200, 5), Contender("RSOME", "rsome.newsvendor", {}, BOUND), limit=40)
    rsome = Contender("RSOME", "rsome.facility_location", {}, BOUND)
    yield Case("facility-location", "demands", 200, 4, "gaussian", ours("facility_location"), (rsome,), 40)
    for family in ("hinge", "logistic"):
        yield against(alone(family, "plain", 5000, 20), Contender("dro", "dro.classify", {"family": family}))
    for family in ("squared", "logistic"):
        options = ({"family": family, "solver": solver} for solver in ("dedicated", "entropic_torch"))
        peers = (Contender("skwdro", "skwdro.fit", each, "has its own transport cost") for each in options)
        yield against(alone(family, "plain", 1000, 10), *peers, limit=3)
    median = ours("solve", family="absolute", radius=0)
    quantreg = [Contender("quantreg", "commands.r", {"fit": method}) for method in ("pfn", "fn")]
    scikit = Contender("QuantileRegressor", "scikit.median_regression", {"solver": "highs-ipm"})
    yield Case("absolute/radius-0", "responses", 2000, 20, "skewed", median, (*quantreg, scikit))
    yield Case("absolute/radius-0", "responses", 100_000, 50, "gaussian", median, tuple(quantreg))


def filters():
    peers = (Contender("MinCovDet", "scikit.min_cov_det", {}, "is another estimator"),)
    for n, d, shape in ((200, 5, "tied"), (5000, 20, "skewed"), (100_000, 50, "gaussian")):
        yield (case := Case("w2project", "dirty_features", n, d, shape, ours("w2project"), peers, 20))
    yield tenfold(case)
    yield from (replace(case, shape=shape, peers=()) for shape in SHAPES[1:])
    for family, n, d in (("absolute", 200, 5), ("absolute", 100_000, 50), ("newsvendor", 100_000, 10)):
        yield Case(f"certificate/{family}", TABLES[family], n, d, "correlated", ours("certificate", family=family))


def radii():
    for family, n, d, settings in (
        ("absolute", 100_000, 50, ("plain", "filtered", "order-2", "box")),
        ("hinge", 2000, 20, ("plain", "filtered")),
        ("logistic", 20_000, 20, ("plain", "filtered")),
        ("newsvendor", 2000, 10, ("plain", "order-2")),
        ("squared", 20_000, 20, ("plain",)),
    ):
        for setting in settings:
            name = f"path/{family}" if setting == "plain" else f"path-{setting}/{family}"
            path = Case(name, TABLES[family], n, d, "gaussian", ours("path", family=family, setting=setting))
            for case in (alone(family, setting, n, d), path):
                yield from (case, *[tenfold(case)] * (n < 100_000))
    for family in ("newsvendor", "portfolio"):
        yield Case(f"select-radius/{family}", TABLES[family], 1000, 8, "skewed", ours("select_radius", family=family))


def estimators():
    huber, ransac, svc, logistic = (
        Contender(name, "scikit.fit", {"estimator": name}, NO_FILTER)
        for name in ("HuberRegressor", "RANSACRegressor", "LinearSVC", "LogisticRegression")
    )
    every = (huber, ransac, Contender("lmrob", "commands.r", {"fit": "lmrob"}, "is another estimator"))
    for n, d, shape in ((200, 5, "tied"), (5000, 20, "skewed"), (100_000, 50, "gaussian"), (1_000_000, 50, "gaussian")):
        yield Case("regressor", "dirty_responses", n, d, shape, ours("regressor"), every[: 1 if n > 1e5 else 3], 40)
    yield Case("regressor", "dirty_responses", 100_000, 50, "correlated", ours("regressor"), (huber,))
    yield Case("regressor/cv", "dirty_responses", 5000, 20, "gaussian", ours("regressor", radius="cv"))
    for (loss, peer), size in itertools.product((("hinge", svc), ("logistic", logistic)), ((200, 5), (100_000, 50))):
        yield Case(f"classifier/{loss}", "dirty_classes", *size, "correlated", ours("classifier", loss=loss), (peer,))


def command_line():
    def case(task, n, arguments, *peers):
        command = Contender("wdro", "commands.wdro", {"arguments": arguments})
        return Case(f"command/{task}", "demand_file", n, 7, "skewed", command, peers)

    solve = "solve newsvendor {file} --holding 1 --backorder 9 --contamination 0.1"
    yield case("help", 1, "--help")
    yield case("solve", 1000, solve, Contender("pandas and cvxpy", "commands.script", {}, NO_FILTER))
    yield case("solve", 100_000, solve)
    yield case("fit", 100_000, "fit {file} --target c0")


def transport():
    for n, d, shape, order, contamination in (
        (200, 2, "gaussian", 1, 0.1),
        (2000, 2, "gaussian", 2, 0),
        (2000, 2, "unequal", 1, 0),
        (2000, 2, "gaussian", 2, 0.1),
        (2000, 10, "gaussian", 1, 0.1),
        (3500, 10, "gaussian", 2, 0),
        (3500, 10, "gaussian", 2, 0.1),
        (1000, 10, "far", 2, 0.1),
        (1_000_000, 1, "gaussian", 1, 0),
        (100_000, 1, "gaussian", 1, 0.1),
        (2000, 1, "unequal", 2, 0.1),
    ):
        options, task = {"order": order, "contamination": contamination}, f"W{order}{'-robust' * bool(contamination)}"
        peers = (Contender("POT", "pot.distance", options),)
        yield Case(f"transport/{task}", "clouds", n, d, shape, ours("distance", **options), peers)
    peers = (Contender("POT", "pot.max_sliced", {}, "tries 1,000 random directions"),)
    yield Case("transport/max-sliced", "clouds", 2000, 100, "one-axis", ours("max_sliced"), peers)


SECTIONS = {
    "Large problems": at_scale,
    "Supports, order 2 and CVaR limits": balls,
    "Other packages": packages,
    "The filter and the certificate": filters,
    "Radius paths and selection": radii,
    "Estimators": estimators,
    "The command line": command_line,
    "Transport": transport,
    "Every loss in every setting": grid,
}


def all_cases():
    """Each case by its name, with its section; of two with one name, the first."""
    cases = {}
    for section, make in SECTIONS.items():
        for case in make():
            cases.setdefault(case.name, (section, case))
    return cases
