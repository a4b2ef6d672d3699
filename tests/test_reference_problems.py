"""Eleven small problems whose optima were each confirmed by a second route, through the public API."""

import json
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses

PROBLEMS = {p["id"]: p for p in json.loads((Path(__file__).parent / "data" / "reference_problems.json").read_text())}


def ball(d, rows, **options):
    return wdro.WassersteinBall(rows, d.rho, order=d.p, norm=d.norm, **options)


def table(d):
    return np.column_stack([d.X, d.y])


def robust_ball(d):
    return wdro.OutlierRobustBall(table(d), d.rho, d.eps, d.sigma, origin=d.z0)


def newsvendor(d):
    order = cp.Variable(3, nonneg=True)
    around = ball(d, d.Z, support=wdro.Box(0, d.ub))
    return wdro.Problem(losses.newsvendor(order, d.h, d.b), around, [d.c @ order <= d.budget])


def portfolio(d):
    weights = cp.Variable(4, nonneg=True)
    around = ball(d, d.R, support=wdro.Box(lower=d.lower))
    return wdro.Problem(losses.mean_cvar(weights, d.alpha, d.eta), around, [cp.sum(weights) == 1])


def facility(d):
    opened, ship, short = cp.Variable(3, boolean=True), cp.Variable((3, 3), nonneg=True), cp.Variable(3, nonneg=True)
    loss = losses.recourse(
        [ship, short],
        d.f @ opened + cp.sum(cp.multiply(d.C, ship)) + d.pen @ short,
        lambda z: [cp.sum(ship, axis=0) + short >= z, cp.sum(ship, axis=1) <= cp.multiply(d.cap, opened)],
        dim=3,
    )
    return wdro.Problem(loss, ball(d, d.Z, support=wdro.Box(0, d.ub)))


def knapsack(d):
    take, around = cp.Variable(4, bounds=[0, 1]), ball(d, d.Z, support=wdro.Box(0, d.ub))
    fits = wdro.chance_constraint(lambda z: z @ take <= d.capacity, around, d.alpha)
    return wdro.Problem(losses.linear(np.zeros(4), -d.r @ take), around, fits)


def joint_chance(d):
    stock, around = cp.Variable(2, nonneg=True), ball(d, d.Z)
    covered = wdro.chance_constraint(lambda z: z <= stock, around, d.alpha, exact=True)
    return wdro.Problem(losses.linear(np.zeros(2), d.c @ stock), around, covered)


def priced_last(family):
    return lambda d: wdro.Problem(family(cp.Variable(3), cp.Variable()), ball(d, table(d), metric=[1, 1, 1, d.kappa]))


def least_squares(d):
    loss = losses.regression(cp.Variable(3), cp.Variable(), "squared")
    return wdro.Problem(loss, ball(d, table(d), metric=[1, 1, 1, np.inf]))


MODELS = {
    "newsvendor_l1_p1_box": newsvendor,
    "newsvendor_l2_p2_box": newsvendor,
    "portfolio_l1_small_radius": portfolio,
    "facility_binary_two_stage_l1": facility,
    "cvar_knapsack_l2_box": knapsack,
    "joint_chance_exact": joint_chance,
    "lad_l1_label_cost": priced_last(losses.regression),
    "least_squares_l2_p2": least_squares,
    "hinge_linf_label_flip": priced_last(losses.hinge),
    "orwdro_lad": lambda d: wdro.Problem(losses.regression(cp.Variable(3)), robust_ball(d)),
    "orwdro_hinge": lambda d: wdro.Problem(losses.hinge(cp.Variable(3)), robust_ball(d)),
}


def problem(name):
    data = {key: np.array(value) if isinstance(value, list) else value for key, value in PROBLEMS[name]["data"].items()}
    return MODELS[name](SimpleNamespace(**data))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_optimum_matches_and_its_worst_case_attains_it(name):
    result, optimum = problem(name).solve(), PROBLEMS[name]["optimal_value"]
    assert result.exact
    assert abs(result.value - optimum) <= 1e-6 * min(1, abs(optimum))
    assert result.worst_case_distribution().value == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_plain_cvxpy_program_matches(name):
    program = problem(name).to_cvxpy()
    value = program.solve(solver="HIGHS" if program.is_mixed_integer() else "CLARABEL")
    assert value == pytest.approx(PROBLEMS[name]["optimal_value"], rel=1e-6)
