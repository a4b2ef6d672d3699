"""Every public atom of cvxpy, on the row, the decision or both, is read correctly or refused by name."""

import inspect
import itertools
import re

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import wdro
from wdro import Loss, losses
from wdro.losses import biaffine, tracing

pytestmark = pytest.mark.filterwarnings("ignore")

MODULES = [cp, cp.atoms, *(getattr(cp, name) for name in ("logic", "nlp") if hasattr(cp, name))]
ATOMS = {
    name: atom
    for module in MODULES
    for name, atom in vars(module).items()
    if callable(atom) and not name.startswith("_") and getattr(atom, "__module__", "").startswith("cvxpy.atoms")
}
OPTIONS = {
    "axis": [0, 1, -1, (0, 1)],
    "keepdims": [True],
    "p": [1, 2, 3, 0.5, "inf", "fro"],
    "q": [1, 2],
    "M": [0.3, 0],
    "t": [2.0],
    "k": [1, 2],
    "order": ["C", "F"],
    "approx": [False],
    "ddof": [1],
    "strict": [True],
    "shape": [(4, 1), (2, 4)],
    "axes": [(1, 0)],
    "dims": [(2, 1)],
    "alpha": [0.4],
    "beta": [0.7],
    "axis1": [0],
    "axis2": [1],
}
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(3, 4)) * [[0.1], [1], [10]]
DECISION = [0.4, 0.9, 1.3, 0.2]
X = cp.Variable(4, name="x", value=DECISION)
YES = cp.Variable(1, boolean=True, value=np.ones(1))
OPERANDS = {"row": lambda z: 0.5 + z, "decision": lambda z: X, "both": lambda z: z - X}
OPERANDS["kinked"] = lambda z: cp.abs(cp.multiply(z, X) - 0.3)
SHAPES = [lambda e: e, lambda e: cp.reshape(e, (2, 2), order="C"), lambda e: e[:1]]


def weighted(e):
    return cp.sum(cp.multiply(1 + np.arange(e.size).reshape(e.shape), e))


def calls(name):
    """Functions of one expression that call the atom with it in each place, and with each of its options."""
    atom = ATOMS[name]
    if special := {
        "einsum": [lambda e: atom("ij,jk->ki", e, np.tri(2)), lambda e: atom("i,i->", e, e)],
        "perspective": [lambda e: atom(cp.sum_squares(e), cp.Variable(nonneg=True, value=2.0))],
        "QuadForm": [lambda e: atom(e, cp.Constant(np.eye(4)))],
        "gmatmul": [lambda e: atom(np.tri(4), cp.Variable(4, pos=True, value=DECISION)) + e],
        "moveaxis": [lambda e: atom(e, [0], [1])],
        "quantum_rel_entr": [lambda e: atom(cp.diag(cp.exp(e / 100)), np.eye(4))],
        "quantum_cond_entr": [lambda e: atom(cp.diag(cp.exp(e / 100)), (2, 2))],
        "von_neumann_entr": [lambda e: atom(cp.diag(cp.exp(e / 100)))],
        "bmat": [lambda e: atom([[e, 2 * e]])],
        "Not": [lambda e: cp.multiply(atom(YES), e)],
    }.get("perspective" if name == "PerspectiveAtom" else name):
        yield from special
        return
    if name in ("And", "Or", "Xor", "implies", "iff"):
        yield lambda e: cp.multiply(atom(YES, YES), e)
        return
    parameters = inspect.signature(atom).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    places = 2 if name == "convolve" else sum(p.name not in OPTIONS or p.name == "t" for p in needed)
    settings = [p.name for p in needed if p.name in OPTIONS and p.name != "t"]
    optional = [p.name for p in parameters if p.name in OPTIONS and p.default is not p.empty]
    extras = [{}, *({key: value} for key in optional for value in OPTIONS[key])]
    extras += [{"axis": 1, "keepdims": True}] * ({"axis", "keepdims"} <= set(optional))
    for chosen, extra in itertools.product(itertools.product(*map(OPTIONS.get, settings)), extras):
        options = dict(zip(settings, chosen, strict=True)) | extra
        if needed and needed[0].name in ("arg_list", "arrays", "arg_groups"):
            yield lambda e, options=options: atom([e, 2 * e + 1], **options)
            continue
        others = [lambda e: e, lambda e: 1.5, lambda e: np.eye(2) + 1 if e.ndim == 2 else 1.0 + np.arange(e.size)]
        for place, other in itertools.product(range(places or 1), others[: 3 if places > 1 else 1]):
            yield lambda e, place=place, other=other, options=options: atom(
                *(e if k == place else other(e) for k in range(places or 1)), **options
            )


def uses(name, operand, rng):
    """The ways to apply the atom that cvxpy accepts and can evaluate, as functions of the row, in a random order."""
    ways = list(itertools.product(calls(name), SHAPES))
    for call, shape in (ways[index] for index in rng.permutation(len(ways))):

        def use(z, call=call, shape=shape):
            return call(shape(OPERANDS[operand](z)))

        try:
            values_of(lambda z: weighted(use(z)))
        except Exception:  # cvxpy rejects arguments with errors of every class
            X.value = DECISION
            continue
        yield use


def values_of(function):
    """By cvxpy's own evaluation, which shares nothing with the reading. It may write to the variables."""
    expression, found = function(z := cp.Parameter(4)), []
    for z.value in ROWS:
        found.append(np.array(expression.value, dtype=float))
        X.value = DECISION
    return np.array(found)


def names_in(expression):
    inner = (names_in(argument) for argument in expression.args if isinstance(argument, cp.Expression))
    return {type(expression).__name__}.union(*inner)


def read_or_refused(read, function):
    try:
        return read(function)
    except wdro.UnsupportedError as error:
        message = str(error)
    assert "cannot be read" not in message  # the comparison at random points is only a safety net
    assert set(re.findall(r"cvxpy's (\w+)", message)) & {"abs", *names_in(function(cp.Parameter(4)))}


def as_loss(function):
    return Loss.from_function(function, 4).value(ROWS)


def as_second_stage(function):
    y = cp.Variable()
    return losses.recourse(y, y, lambda z: y >= function(z), 4).value(ROWS)


def as_chance_constraint(function):
    """The excess over a level of zero, as the constraint has read it."""
    level = cp.Variable()
    covered = wdro.chance_constraint(lambda z: function(z) <= level, wdro.WassersteinBall(ROWS, 0), 0.5)
    (part,), level.value = covered._parts, 0
    return part.features(ROWS)[0]


def assert_right_or_refused(read, function):
    if (values := read_or_refused(read, function)) is not None:
        assert X.value.tolist() == DECISION
        assert values == pytest.approx(values_of(function), rel=1e-9, abs=1e-12, nan_ok=True), function(X)


SURROUNDINGS = [lambda e: -weighted(e), lambda e: weighted(cp.abs(e)), lambda e: cp.pos(weighted(e) - 1)]
USES_TRIED = 2  # of each atom on each kind of operand, drawn at random; None tries them all


@pytest.mark.parametrize("name", ATOMS)
def test_an_atom_is_read_correctly_or_refused(name):
    rng, count = np.random.default_rng(0), 0
    for operand in OPERANDS:
        for index, use in enumerate(itertools.islice(uses(name, operand, rng), USES_TRIED)):
            count, around = count + 1, SURROUNDINGS[rng.integers(len(SURROUNDINGS))]
            assert_right_or_refused(as_loss, lambda z: weighted(use(z)))  # noqa: B023
            assert_right_or_refused(as_loss, lambda z: around(use(z)))  # noqa: B023
            if not index:
                read = [as_second_stage, as_chance_constraint][rng.integers(2)]
                assert_right_or_refused(read, lambda z: weighted(use(z)))  # noqa: B023
    assert count, f"no call of {name} is valid: add its arguments to OPTIONS or to calls"


def square(z):
    return cp.reshape(z - X, (2, 2), order="C")


@pytest.mark.parametrize(
    "function",
    [
        lambda z: cp.sum(cp.conv(np.array([1.0, 2]), cp.abs(z - X))),
        lambda z: weighted(cp.abs(cp.convolve(np.array([1.0, -2]), z - X))),
        lambda z: weighted(cp.sum_squares(square(z), axis=0)),
        lambda z: weighted(cp.quad_over_lin(square(z), 3, axis=1, keepdims=True)),
        lambda z: weighted(cp.norm(square(z), 2, axis=1)) + weighted(cp.norm(square(z), 1, axis=0)),
        lambda z: weighted(cp.max(cp.broadcast_to(square(z), (3, 2, 2)), axis=(0, 2))),
        lambda z: weighted(cp.cumsum(cp.pos(square(z)), axis=1)) + cp.norm(square(z), "fro"),
        lambda z: weighted(sparse.csr_array(np.tri(4)) @ cp.pos(sparse.eye_array(4) @ z - X)),
        lambda z: weighted(cp.multiply(sparse.csr_array(np.tri(2)), cp.huber(square(z), 0.3))),
        lambda z: weighted(cp.power(z - X, 2, approx=False)) + cp.sum(cp.inv_pos(X)) - cp.sum(cp.log(X)),
    ],
)
def test_known_atoms_are_read_with_their_options(function):
    assert as_loss(function) == pytest.approx(values_of(function), rel=1e-9)


TWO = cp.Parameter(pos=True, value=2.0, name="two")


@pytest.mark.parametrize("read", [as_loss, as_second_stage, as_chance_constraint])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda z: X[0] - cp.cumprod(1 + z)[-1], "cumprod"),
        (lambda z: cp.abs(X[0] - cp.cumprod(1 + z)[-1]), "cumprod|abs"),
        (lambda z: cp.power(z[0], TWO), "Power"),
        (lambda z: cp.huber(z[0], TWO), "(?i)huber"),
        (lambda z: cp.quad_over_lin(z, TWO), "quad_over_lin"),
        (lambda z: cp.perspective(cp.square(X[0] - z[0]), cp.Variable(nonneg=True)), "(?i)perspective"),
        (lambda z: cp.real(1j * z[0] * 1j), "complex"),
        (lambda z: type("shifted", (cp.abs,), {})(z[0]), "shifted"),
    ],
)
def test_a_refusal_names_the_atom(read, function, words):
    with pytest.raises(wdro.UnsupportedError, match=words):
        read(function)


@pytest.mark.parametrize("read", [as_loss, as_second_stage, as_chance_constraint])
def test_a_misread_atom_is_caught_at_random_points(monkeypatch, read):
    for module in (biaffine, tracing):
        monkeypatch.setattr(module, "LINEAR_ATOMS", biaffine.LINEAR_ATOMS | {cp.cumprod})
    with pytest.raises(wdro.UnsupportedError, match=r"cannot be read.*cumprod"):
        read(lambda z: X[0] - cp.cumprod(1 + z)[-1])


@pytest.mark.parametrize("read", [as_loss, as_second_stage, as_chance_constraint])
def test_a_slope_that_is_zero_for_some_parameters_is_kept(read):
    def function(z):
        return cp.pos(TWO - 1.999) * z[0] + cp.minimum(1 - TWO / 1.999, 0) * X[1] * z[1] + z[2]

    assert read(function) == pytest.approx(values_of(function), rel=1e-9)
    assert TWO.value == 2
