"""The seeded random problems of `benchmarks.stress`, each of which can be built in any units."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

import wdro
from wdro import losses

KINKED = ("newsvendor", "portfolio", "absolute", "quantile", "l1", "hinge")
FAMILIES = (*KINKED, "huber", "squared", "euclidean", "logistic", "two-stage")
SHAPES = ("gaussian", "skewed", "tied", "collinear", "exact", "constant", "rare")
LIMITS = ("none", "budget", "equation", "equations", "ball", "bounds", "ranked", "finite set", "integer")
EXTRAS = ("term in a constraint", "term in the cost", "chance", "exact chance")
POWERS_OF_TWO = -30, 41  # from 1e-9 to 1e12
CHOICES = np.array([-0.25, 0.25, 0.75, 1.25])  # of a first entry that is not continuous


class Units:
    """Draws a unit for whatever asks. Powers of two keep a twin the same problem to the last bit."""

    def __init__(self, rng=None):
        self.rng = rng

    def draw(self, shape=()):
        return 2.0 ** self.rng.integers(*POWERS_OF_TWO, shape) if self.rng else np.ones(shape)[()]

    def offsets(self, size):
        return np.round(self.rng.normal(size=size) * 10.0 ** self.rng.integers(0, 7)) if self.rng else np.zeros(size)

    def variable(self, shape=(), **attributes):
        """A new variable, each entry of which counts in a unit of its own."""
        return cp.multiply(self.draw(shape), cp.Variable(shape, **attributes))

    def at_most(self, left, right):
        unit = self.draw((left - right).shape)
        return cp.multiply(unit, left) <= cp.multiply(unit, right)

    def equal(self, left, right):
        unit = self.draw((left - right).shape)
        return cp.multiply(unit, left) == cp.multiply(unit, right)


@dataclass
class Built:
    """A problem, in parts. Its value over `factor`, its `decision` and its `reserve` are in the original's units."""

    loss: wdro.Loss
    factor: float
    decision: list
    ball: wdro.WassersteinBall = None
    limits: list = field(default_factory=list)
    discrete: list = field(default_factory=list)
    cover: list = field(default_factory=list)  # what the reserve has to meet
    reserve: cp.Expression = None

    def problem(self):
        return wdro.Problem(self.loss, self.ball, [self.limits, self.discrete, self.cover])


class Case:
    """In an `uneven` case the columns truly differ in size: no choice of units makes all its numbers moderate."""

    def __init__(self, seed, long=False, uneven=False):
        self.rng = rng = np.random.default_rng(seed)
        self.family, self.shape = rng.choice(FAMILIES[: -1 if long or uneven else None]), rng.choice(SHAPES)
        self.n, self.d = int(rng.choice([1, 2, 5, 12, 40, 150, 700])), int(rng.integers(1, 7))
        if long:
            widest = {"newsvendor": 5, "euclidean": 8}.get(self.family, 13)
            self.n, self.d = int(rng.integers(300, 2500)), int(rng.integers(1, widest))
        if self.family == "two-stage":
            self.n, self.d = min(self.n, 40), min(self.d, 3)
        self.targets = {"newsvendor": 0, "portfolio": 0, "two-stage": 0, "l1": 2, "euclidean": 2}.get(self.family, 1)
        self.labelled = self.family in ("hinge", "logistic")
        self.rows = self._rows()
        self.weights = rng.integers(0, 4, self.n) + (np.arange(self.n) == 0) if rng.random() < 0.3 else np.ones(self.n)
        kinked = self.family in (*KINKED, "two-stage")
        self.order = rng.choice([1, 1, 2, np.inf]) if kinked else 2 if self.family == "squared" else 1
        self.norm, self.radius = rng.choice([1, 2, 2, np.inf]), rng.choice([0, 1e-4, 0.02, 0.3, 3.0])
        self.radius = self.radius or 0.01 * (self.family == "logistic")  # separable labels have no minimiser
        self.support = "none"
        if kinked and not self.labelled and self.n <= 150 and self.d <= 4 and rng.random() < 0.4 and not uneven:
            self.support = rng.choice(["box", "box", "polyhedron", "ellipsoid"]) if self.n <= 40 else "box"
        self.limit, self.costs = rng.choice(LIMITS), rng.uniform(0.5, 5, (2, self.d))
        self.extra = rng.choice(EXTRAS) if rng.random() < 0.25 and not uneven else "none"
        self.uneven, self.sizes = uneven, np.ones(self.d + self.targets)
        if self.uneven:
            self.sizes[: self.d] = np.where(rng.random(self.d) < 0.5, 1, 10 ** rng.uniform(-9, 12, self.d))
        self._mixtures = np.round(rng.normal(size=(2, self.d)) * 8) / 8
        self._others = np.round(rng.normal(size=(1200 if long else 12, 2)) * 2**16) / 2**16
        if self.extra == "exact chance":
            self._others = self._others[:12]
        self._other_ball = {"radius": rng.choice([0, 0.02, 0.3]), "order": rng.choice([1, np.inf])}

    def __str__(self):
        facts = (f"{k}={v}" for k, v in vars(self).items() if np.ndim(v) == 0 and k != "rng" and k[0] != "_")
        return ", ".join(facts)

    def _rows(self):
        rng, n, d = self.rng, self.n, self.d
        x = rng.normal(size=(n, d))
        if self.shape == "skewed":
            x = np.exp(x @ (np.eye(d) + 0.5) / 2)
        elif self.shape == "tied":
            x = np.round(x)
        elif self.shape == "collinear":
            x[:, -1] = x[:, : max(1, d - 1)].sum(axis=1)
        elif self.shape == "constant":
            x[:, 0] = 1
        elif self.shape == "rare":
            x[:, 0] = np.arange(n) < 2
        y = x @ rng.normal(size=(d, self.targets)) + (self.shape != "exact") * rng.standard_t(3, (n, self.targets))
        y = np.where(y > 0, 1.0, -1.0) if self.labelled else np.round(y) if self.shape == "tied" else y
        return np.round(np.hstack([x, y]) * 2**16) / 2**16 if self.shape != "exact" else np.hstack([x, y])

    def build(self, hostile=False):
        """The original, or its twin in hostile units, with offsets, shuffled rows and slack bounds."""
        units, width = Units(self.rng if hostile and not self.uneven else None), self.d + self.targets
        size, shift = units.draw(width), units.offsets(width) * (self.shape != "exact" and self.family != "portfolio")
        if self.labelled:
            size[-1], shift[-1] = 1, 0
        elif self.targets:
            size[self.d :] = size[-1]
        shift *= size
        built = self._loss(units, size, shift)
        money = units.draw()
        built.loss, built.factor = money * built.loss, money * built.factor
        built.ball = self._ball(units, size, shift)
        self._constrain(built, units)
        if self.extra != "none":
            self._add_reserve(built, units)
        return built

    def _loss(self, units, size, shift):
        d = self.d
        if self.family == "portfolio":
            share = units.variable(d, nonneg=self.limit != "bounds")
            return Built(losses.mean_cvar(share / size, 0.2, self.costs[0, 0]), 1, [share])
        if self.family == "newsvendor":
            order = units.variable(d)
            loss = losses.newsvendor(order, *(self.costs / size))
            return Built(loss, 1, [(order - shift) / (size * self.sizes)])
        if self.family == "two-stage":
            return self._two_stages(units, size, shift)
        coef, intercept, factor = units.variable((d, self.targets)), units.variable(self.targets), size[-1]
        decision = [cp.multiply(coef, size[:d, None] / factor), (intercept + shift[:d] @ coef - shift[d:]) / factor]
        if self.labelled:
            return Built(getattr(losses, self.family)(coef, intercept), 1, decision)
        kind = "absolute" if self.family == "euclidean" else self.family
        loss = losses.regression(coef, intercept, kind, quantile=0.8, threshold=factor)
        return Built(loss, factor ** (1 + (kind in ("huber", "squared"))), decision)

    def _two_stages(self, units, size, shift):
        """Each site's shortage is rushed in, or sent over from the next site, and what is left costs too."""
        stock = units.variable(self.d)
        rushed, sent, left = (units.variable(self.d, nonneg=True) for _ in range(3))
        cost = self.costs[0] @ rushed + self.costs[1] @ left + 0.25 * cp.sum(sent)
        net = (np.eye(self.d) - np.roll(np.eye(self.d), 1, axis=0)) @ sent
        unit = units.draw(self.d)

        def balance(z):
            return cp.multiply(unit, stock + rushed + net - left) == cp.multiply(unit / size, z - shift)

        return Built(losses.recourse(cost.variables(), cost, balance, self.d), 1, [stock])

    def _ball(self, units, size, shift):
        shuffle, distance = units.rng.permutation(self.n) if units.rng else np.arange(self.n), units.draw()
        metric = distance / size
        metric[-1] = np.inf if self.labelled else metric[-1]
        rows = wdro.Samples((self.rows * self.sizes * size + shift)[shuffle], self.weights[shuffle])
        shape = {"order": self.order, "norm": self.norm, "metric": metric, "support": self._region(size, shift)}
        return wdro.WassersteinBall(rows, self.radius * distance, **shape)

    def _region(self, size, shift):
        low, high = self.rows.min(axis=0) - 0.25, self.rows.max(axis=0) + 0.5
        if self.support == "polyhedron":
            faces = np.vstack([np.ones(len(size)), -np.eye(len(size))]) / size
            return wdro.Polyhedron(faces, np.append(self.rows.sum(axis=1).max() + 0.5, -low) + faces @ shift)
        if self.support == "ellipsoid":
            return wdro.Ellipsoid((low + high) / 2 * size + shift, np.diag(((high - low) * size) ** 2), 1.25)
        return wdro.Box(low * size + shift, high * size + shift) if self.support == "box" else None

    def _constrain(self, built, units):
        x = built.decision[0]
        column = x[:, 0] if x.ndim == 2 else x
        if self.family == "portfolio" or self.limit == "equation":
            built.limits.append(units.equal(cp.sum(x), 1))
        if self.limit == "budget" and self.family != "portfolio":
            built.limits += [units.at_most(cp.sum(x), 0.3), units.at_most(-0.5, x)]
        elif self.limit == "equations":  # which equal shares meet
            mixtures = self._mixtures[: self.d - 1]
            built.limits += [units.equal(mixtures @ column, mixtures.mean(axis=1))] if self.d > 1 else []
        elif self.limit == "ball":
            built.limits.append(units.at_most(cp.norm(cp.vec(x, order="C")), 1))
        elif self.limit == "bounds":
            built.limits += [units.at_most(-0.2, x), units.at_most(x, 1)]
        elif self.limit == "ranked" and self.d > 1:
            built.limits += [units.at_most(column[:-1], column[1:]), units.at_most(0, column[0])]
        elif self.is_discrete and self.limit == "finite set":
            unit = units.draw()
            built.discrete.append(cp.FiniteSet(unit * column[0], unit * CHOICES))
        elif self.is_discrete:
            steps = cp.Variable(integer=True, bounds=[0, len(CHOICES) - 1])
            built.discrete.append(units.equal(column[0], CHOICES[0] + steps / 2))
        if units.rng and units.rng.random() < 0.3:
            built.limits.append(x <= 1e12)

    @property
    def is_discrete(self):
        return self.limit in ("finite set", "integer") and not (self.family == "portfolio" and self.d == 1)

    def _add_reserve(self, built, units):
        """A reserve, at a cost, covers two more uncertain quantities, which have a table and a ball of their own."""
        x, size, distance, unit = built.decision[0], units.draw(2), units.draw(), units.draw()
        built.reserve = reserve = units.variable()
        first = x[0, 0] if x.ndim == 2 else x[0]
        stock = cp.hstack([reserve + first / 2, reserve])
        other = self._other_ball | {"radius": distance * self._other_ball["radius"], "metric": distance / size}
        ball = wdro.WassersteinBall(self._others * size, norm=1, **other)
        shortage = losses.newsvendor(cp.multiply(size, stock), 0, unit / size)
        built.loss += 0.25 * built.factor * reserve
        if self.extra == "term in a constraint":
            limit = 0.75 + 4 * self._other_ball["radius"]  # no reserve brings the CVaR below its second part
            built.cover = [wdro.worst_case_cvar(shortage, ball, 0.25) <= limit * unit]
        elif self.extra == "term in the cost":
            built.loss += built.factor / unit * wdro.worst_case_expectation(shortage, ball)
        else:
            exact = self.extra == "exact chance"
            built.cover = wdro.chance_constraint(lambda z: z <= cp.multiply(size, stock), ball, 0.2, exact=exact)
