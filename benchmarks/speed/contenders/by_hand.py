"""The same problems in cvxpy, as an expert would write them.

Penalties are in closed form, the rows meet the decision in one matrix product, sums over items stay separable, and
the multipliers of a box are shared by all the rows where they can be. The `form` says how a kink is written:

    "direct"    cvxpy's own atom on the affine residual
    "residual"  the same atom on an explicit residual variable
    "hinge"     one slack for each row: max(a, b) = a + (b − a)₊, with the mean of a taken beforehand
    "dual"      the conic dual, with one bounded variable for each row; the decision is in its multipliers
"""

import itertools

import cvxpy as cp
import numpy as np

from benchmarks.speed import specification as spec

SLOPES = {"absolute": (-1, 1), "quantile": (spec.QUANTILE - 1, spec.QUANTILE), "hinge": (0, 1)}
PIECES = {
    "l1": np.array(list(itertools.product((1, -1), repeat=3))),
    "linf": np.vstack([np.eye(3), -np.eye(3)]),
    **{family: np.array(slopes)[:, None] for family, slopes in SLOPES.items()},
}
SUPPORTS = ("box", "polyhedron", "ellipsoid")
OPTIONS = {
    "CLARABEL": {"direct_solve_method": "qdldl"},  # up to three times faster than its own choice on wide tables
    "HIGHS": {"mip_rel_gap": 1e-7},
}


class Model:
    def __init__(self, rows, family, setting, form, radius):
        self.rows, self.family, self.setting, self.form = rows, family, setting, form
        self.radius = spec.radius_of(family, setting, rows) if radius is None else radius
        self.n, self.constraints = len(rows), []
        self.dual_norm = "inf" if spec.norm_of(setting) == 1 else 2

    def decision(self, shape):
        x = cp.Variable(shape)
        self.constraints += spec.constraints(x, self.family, self.setting)
        return x

    def named(self, expression):
        variable = cp.Variable(expression.shape)
        self.constraints.append(variable == expression)
        return variable

    def residual(self, slope, offset, rows):
        direct = rows @ slope + offset
        return self.named(direct) if self.form == "residual" else direct

    def two_pieces(self, slope, offset, rows, low, high):
        """The mean of max(low · e, high · e), for e = rows @ slope + offset, summed over the columns of e."""
        e = self.residual(slope, offset, rows)
        if self.form != "hinge":
            return cp.sum(cp.abs(e) if low == -high else cp.maximum(low * e, high * e)) / self.n
        return low * cp.sum(rows.mean(axis=0) @ slope + offset) + (high - low) * cp.sum(cp.pos(e)) / self.n

    def in_box(self, pieces, rows):
        """Order 1 and norm 1, for the largest of some pieces (slope, offset)."""
        (lower, upper), price, values = spec.box(self.rows, self.family, self.setting), cp.Variable(nonneg=True), []
        for slope, offset in pieces:
            up, down = (cp.Variable(len(lower), nonneg=True) if np.isfinite(end[0]) else 0 for end in (upper, lower))
            faces = -down @ lower + (up @ upper if np.isfinite(upper[0]) else 0)
            moved = self.named(slope - up + down)
            self.constraints += [moved <= price, moved >= -price]
            values.append(rows @ moved + self.named(offset + faces))
        return self.radius * price + cp.sum(cp.maximum(*values)) / self.n

    def in_support(self, pieces, rows):
        """Norm 2, for the largest of some pieces. Each row has its own force from the support, on each piece."""
        cost, values = cp.Variable(nonneg=True), []  # the price of distance, times the radius to the order
        for slope, offset in pieces:
            force, resisted = self.resistance(rows)
            net = self.radius * (np.ones((self.n, 1)) @ cp.reshape(slope, (1, slope.size), order="C") - force)
            if spec.order_of(self.family, self.setting) == 1:
                self.constraints.append(cp.SOC(cost * np.ones(self.n), net, axis=1))
            else:
                gain = cp.Variable((self.n, 1))
                self.constraints.append(cp.SOC(gain[:, 0] + cost, cp.hstack([net, gain - cost]), axis=1))
                resisted += gain[:, 0]
            values.append(rows @ cp.vec(slope, order="C") + cp.sum(offset) + resisted)
        return cost + cp.sum(cp.maximum(*values)) / self.n

    def resistance(self, rows):
        if self.setting.startswith("ellipsoid"):
            (center, shape), force = spec.ellipsoid(rows), cp.Variable(rows.shape)
            reach = cp.norm(force @ np.linalg.cholesky(shape), 2, axis=1)
            return force, reach + cp.sum(cp.multiply(force, center - rows), axis=1)
        if self.setting.startswith("box"):
            faces, bound = -np.eye(rows.shape[1]), -spec.box(rows, self.family)[0]  # a portfolio's has no upper end
        else:
            faces, bound = spec.polyhedron(rows)
        pressure = cp.Variable((self.n, len(faces)), nonneg=True)
        return pressure @ faces, cp.sum(cp.multiply(pressure, bound - rows @ faces.T), axis=1)

    def supported(self, pieces, rows):
        return (self.in_box if spec.norm_of(self.setting) == 1 else self.in_support)(pieces, rows)

    def newsvendor(self):
        z, (holding, backorder) = self.rows, spec.costs(self.rows.shape[1])
        order = self.decision(z.shape[1])
        if self.setting == "box":
            price, (lower, upper) = cp.Variable(nonneg=True), spec.box(z, self.family)
            over = cp.multiply(holding, order - z) + cp.multiply(cp.pos(holding - price), z - lower)
            under = cp.multiply(backorder, z - order) + cp.multiply(cp.pos(backorder - price), upper - z)
            return self.radius * price + cp.sum(cp.maximum(over, under)) / self.n
        if self.setting == "order-2":  # each piece rises by its slope², times `rise`
            rise = cp.Variable(nonneg=True)
            level = self.named(order + (holding - backorder) * rise)
            mean = holding @ (order - z.mean(axis=0)) + cp.sum(cp.pos(z - level) @ (holding + backorder)) / self.n
            return mean + holding @ holding * rise + self.radius**2 / 4 * cp.inv_pos(rise)
        mean = holding @ (order - z.mean(axis=0)) + cp.sum(cp.pos(z - order) @ (holding + backorder)) / self.n
        return mean + self.radius * cp.norm(np.maximum(holding, backorder), self.dual_norm).value

    def portfolio(self):
        x, at_risk = self.decision(self.rows.shape[1]), cp.Variable()
        steep, base = spec.RISK_AVERSION / spec.TAIL, spec.RISK_AVERSION * at_risk
        if self.setting.startswith(SUPPORTS):
            return self.supported([(-x, base), (-(1 + steep) * x, base - steep * at_risk)], self.rows)
        if self.setting == "cvar-limit":
            spread = cp.Variable()
            excess = self.two_pieces(-x, -at_risk, self.rows, 0, 1) + self.radius * spread
            self.constraints += [cp.norm(x) <= spread, at_risk + excess / spec.TAIL <= spec.cvar_limit(self.rows)]
            return self.radius * spread - self.rows.mean(axis=0) @ x
        if self.setting == "order-2":  # each piece rises by its slope², times `rise`
            cost, rise = cp.Variable(), cp.Variable()
            self.constraints.append(cp.quad_over_lin(self.radius * x / 2, cost) <= rise)
            excess = self.two_pieces(-x, self.named((2 + steep) * rise - at_risk), self.rows, 0, steep)
            return cost + rise + base - self.rows.mean(axis=0) @ x + excess
        mean = base - self.rows.mean(axis=0) @ x + self.two_pieces(-x, -at_risk, self.rows, 0, steep)
        return mean + self.radius * (1 + steep) * cp.norm(x, self.dual_norm)

    def predictor(self):
        """Regression and classification, through e = y − x @ coef − intercept or e = 1 − y (x @ coef + intercept)."""
        family, k = self.family, spec.TARGETS.get(self.family, 1)
        x, y = self.rows[:, :-k], self.rows[:, -k:]
        coef, intercept = self.decision((x.shape[1], k)), cp.Variable((1, k))
        if family in spec.LABELLED:
            rows, slope, offset = x * y, -coef, (family == "hinge") - y @ intercept
        else:
            rows, slope, offset = self.rows, cp.vstack([-coef, np.eye(k)]), -intercept
        if self.setting.startswith(SUPPORTS):
            return self.supported([(slope @ piece, offset @ piece) for piece in PIECES[family]], rows)
        if family == "squared":  # its square root; the rows enter through the factor R of a QR decomposition
            factor = np.linalg.qr(np.column_stack([rows, np.ones(self.n)]), mode="r") / np.sqrt(self.n)
            return cp.norm(factor @ cp.vstack([slope, offset])) + self.radius * cp.norm(slope[:, 0], self.dual_norm)
        return self.mean_loss(slope, offset, rows) + (self.radius and self.radius * self.lipschitz(slope))

    def mean_loss(self, slope, offset, rows):
        if self.family in (*SLOPES, "l1"):
            return self.two_pieces(slope, offset, rows, *SLOPES.get(self.family, (-1, 1)))
        atoms = {
            "huber": lambda e: cp.huber(e, spec.THRESHOLD) / 2,
            "logistic": cp.logistic,
            "euclidean": lambda e: cp.norm(e, 2, axis=1),
            "linf": lambda e: cp.norm(e, "inf", axis=1),
        }
        return cp.sum(atoms[self.family](self.residual(slope, offset, rows))) / self.n

    def lipschitz(self, slope):
        if self.family == "euclidean":
            return cp.sigma_max(slope) if self.dual_norm == 2 else cp.max(cp.norm(slope, 2, axis=1))
        if self.family in ("l1", "linf"):  # the pieces come in opposite pairs
            half = PIECES[self.family][: len(PIECES[self.family]) // 2]
            return cp.max(cp.norm(slope @ half.T, self.dual_norm, axis=0))
        steepest = {"quantile": spec.QUANTILE, "huber": spec.THRESHOLD}.get(self.family, 1)
        return steepest * cp.norm(slope[:, 0], self.dual_norm)

    def dual(self):
        """The negated dual of an unconstrained absolute, quantile or hinge loss."""
        x, y, (low, high) = self.rows[:, :-1], self.rows[:, -1], SLOPES[self.family]
        u, spare = cp.Variable(self.n, bounds=[low, high]), cp.Variable(1)
        if self.family == "hinge":
            self.constraints += [y @ u == 0, cp.norm(self.named((x.T * y) @ u)) <= self.n * self.radius]
            return -cp.sum(u) / self.n
        length = cp.norm(cp.hstack([self.named(x.T @ u), spare]))
        self.constraints += [cp.sum(u) == 0, length <= self.n * self.radius * high]
        return -(y @ u + spare[0]) / self.n


def solve(rows, family, setting="plain", radius=None, form="residual", solver="CLARABEL"):
    model = Model(rows, family, setting, form, radius)
    objective = model.dual() if form == "dual" else getattr(model, family, model.predictor)()
    problem = cp.Problem(cp.Minimize(objective), model.constraints)
    options = {} if family == "euclidean" else OPTIONS.get(solver, {})  # a semidefinite cone is dense
    value = problem.solve(solver, canon_backend="SCIPY", **options)
    return -value if form == "dual" else value**2 if family == "squared" else value
