"""RSOME, with the ball lifted by hand as in its user guide: one scenario for each row, and affine recourse in each."""

from rsome import E, dro, norm

from benchmarks.speed import specification as spec


def lifted(rows, family, upper, *recourse_shapes):
    n, d = rows.shape
    model = dro.Model(n)
    z, move, ball = model.rvar(d), model.rvar(), model.ambiguity()
    for i, row in enumerate(rows):
        ball[i].suppset(z >= 0, z <= upper, norm(z - row, 1) <= move)
    ball.exptset(E(move) <= spec.radius_of(family))
    ball.probset(model.p == 1 / n)
    rules = [model.dvar(shape) for shape in recourse_shapes]
    for rule in rules:
        for argument in (z, move, *range(n)):
            rule.adapt(argument)
    return model, z, ball, rules


def newsvendor(rows):
    (holding, backorder), d = spec.costs(rows.shape[1]), rows.shape[1]
    model, z, ball, (cost,) = lifted(rows, "newsvendor", spec.box(rows, "newsvendor")[1], d)
    order = model.dvar(d)
    model.minsup(E(cost.sum()), ball)
    model.st(cost >= holding * (order - z), cost >= backorder * (z - order), order >= 0)
    model.solve(display=False)
    return model.get()


def facility_location(rows):
    shipping, opening, capacity, penalty, ceiling = spec.FACILITIES.values()
    model, z, ball, (ship, unmet) = lifted(rows, "facility-location", ceiling, shipping.shape, rows.shape[1])
    opened = model.dvar(len(opening), vtype="B")
    model.minsup(opening @ opened + E((shipping * ship).sum() + penalty * unmet.sum()), ball)
    model.st(ship.sum(axis=0) + unmet >= z, ship.sum(axis=1) <= capacity * opened, ship >= 0, unmet >= 0)
    model.solve(display=False)
    return model.get()
