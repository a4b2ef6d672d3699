"""What a certificate reports, and what it does not depend on."""

import json
import math
import pickle

import cvxpy as cp
import numpy as np
import pytest

import wdro
from wdro import losses

ROWS = 10 + np.random.default_rng(0).normal(size=(200, 3)) @ np.array([[1, 0.5, 1], [0, 2, -1], [0, 0, 0.5]])
LABELLED = np.column_stack([ROWS[:, :2], np.where(ROWS[:, 2] > 10, 1, -1)])


def solved(loss, rows=ROWS, constraints=(), **ball):
    return wdro.Problem(loss, wdro.WassersteinBall(rows, **{"radius": "certified"} | ball), constraints).solve()


def newsvendor():
    return losses.newsvendor(cp.Variable(3), holding=[1, 5, 1], backorder=[9, 1, 3])


def regression(kind="absolute"):
    return losses.regression(cp.Variable(2), cp.Variable(), kind)


@pytest.mark.parametrize(("scale", "radius"), [(None, None), (None, "certified"), (3.0, "certified")])
@pytest.mark.parametrize(
    ("loss", "options"),
    [
        (newsvendor(), {}),
        (newsvendor(), {"norm": 1}),
        (newsvendor(), {"norm": "inf"}),
        (newsvendor(), {"metric": [1, 2, 3]}),
        (regression(), {}),
        (regression("huber"), {"metric": wdro.mahalanobis(np.cov(ROWS.T))}),
        (losses.regression(cp.Variable((1, 2)), cp.Variable(2)), {}),
    ],
)
def test_the_papers_bound_holds_at_the_default_radius_and_at_tau(loss, options, scale, radius):
    result = solved(loss, wdro.w2project(ROWS, 0.1, 0.05, scale=scale), radius=radius, **options)
    certificate = result.certificate()
    assert certificate.tau == pytest.approx(sum(certificate.terms.values()))
    assert result.radius == certificate.tau if radius else result.radius <= certificate.tau
    assert certificate.excess_risk <= certificate.lipschitz_bound == 2 * certificate.lipschitz * certificate.tau
    assert certificate.basis["lipschitz_bound"] != "unproved"


@pytest.mark.parametrize("loss", [newsvendor(), regression()])
def test_so_does_a_stated_lipschitz_constant(loss):
    certificate = solved(loss).certificate(lipschitz=50)
    assert certificate.excess_risk < certificate.lipschitz_bound == 100 * certificate.tau


def test_it_says_where_the_papers_bound_is_not_proved():
    rows = np.column_stack([ROWS[:, 0], ROWS[:, 0] + 0.1 * ROWS[:, 1]])
    loss = losses.regression(cp.Variable(1), cp.Variable())
    certificate = solved(loss, np.tile(rows, (50, 1)), radius=5.0).certificate()
    assert loss.value(rows).mean() - 0.2 > certificate.lipschitz_bound
    assert certificate.basis["lipschitz_bound"] == "unproved"
    assert "is not proved here" in str(certificate)


def test_a_scale_that_the_rows_exceed_does_not_shrink_the_bounds():
    data = wdro.w2project(ROWS, 0.0, scale=1e-3)
    assert solved(newsvendor(), data).certificate().tau > 0.8 * solved(newsvendor()).certificate().tau
    squared = solved(regression("squared"), data, radius=0).certificate()
    assert squared.risk_bound > squared.mean_loss


def test_the_terms_are_those_of_the_formula():
    kept = np.arange(200) >= 10
    data = wdro.Filtered(wdro.Samples(ROWS), kept, np.zeros(200), 0.1, 0.2, 9 * np.eye(3))
    certificate = solved(newsvendor(), data).certificate()
    assert certificate.terms["hidden_outliers"] == pytest.approx(math.sqrt(0.1 * ROWS[kept].var(axis=0).sum() / 0.85))
    assert certificate.terms["lost_rows"] == pytest.approx(math.sqrt(0.15 * 27 / 0.85))
    assert certificate.terms["perturbation"] == pytest.approx(0.2 / 0.85)
    assert certificate.tau - certificate.terms["sampling"] == pytest.approx(data.error_bound(3))


def test_the_rivals_are_all_decisions_where_their_slope_is_bounded():
    certificate = solved(newsvendor()).certificate()
    assert (certificate.lipschitz, certificate.basis["lipschitz"]) == (pytest.approx(math.hypot(9, 5, 3)), "proved")
    weights = cp.Variable(3, nonneg=True)
    certificate = solved(losses.mean_cvar(weights, 0.1, 2), ROWS, [cp.sum(weights) == 1]).certificate()
    assert (certificate.lipschitz, certificate.basis["lipschitz"]) == (pytest.approx(1 + 2 / 0.1), "proved")


def test_the_rivals_are_otherwise_as_steep_as_the_unshrunk_fit_or_as_stated():
    coef = cp.Variable(2)
    loss = losses.regression(coef, cp.Variable())
    unshrunk, result = solved(loss, radius=0)[coef], solved(loss, radius=1.0)
    certificate = result.certificate()
    assert certificate.fitted_lipschitz < certificate.lipschitz == pytest.approx(math.hypot(1, *unshrunk), rel=0.02)
    assert certificate.basis["lipschitz"] == "estimated"
    assert result.certificate(lipschitz=10).basis["lipschitz"] == "stated"
    assert result.certificate(lipschitz=10).lipschitz_bound > certificate.lipschitz_bound


def test_classes_that_a_plane_separates_have_a_certificate():
    rows = np.column_stack([ROWS[:, :2], np.where(ROWS[:, 0] > 10, 1, -1)])
    certificate = solved(losses.logistic(cp.Variable(2), cp.Variable()), rows, radius=0.05).certificate()
    assert certificate.fitted_lipschitz <= certificate.lipschitz < math.inf


def figures(certificate):
    return [certificate.tau, certificate.risk_bound, certificate.excess_risk]


@pytest.mark.parametrize("scale", [None, 3.0])
def test_weights_equal_repeats_in_any_order(scale):
    rng = np.random.default_rng(1)
    rows, weights = np.vstack([ROWS, ROWS[:5] * 100]), rng.integers(0, 4, 205)
    weighted = wdro.w2project(rows, 0.1, scale=scale, sample_weight=weights)
    repeated = wdro.w2project(rng.permutation(np.repeat(rows, weights, axis=0)), 0.1, scale=scale)
    first, second = (figures(solved(regression(), data).certificate()) for data in (weighted, repeated))
    assert first == pytest.approx(second, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_bounds_follow_the_units(unit):
    plain = solved(newsvendor(), wdro.w2project(ROWS, 0.1, 0.1, scale=3.0)).certificate()
    scaled = solved(newsvendor(), wdro.w2project(ROWS * unit, 0.1, 0.1 * unit, scale=3 * unit)).certificate()
    assert np.divide(figures(scaled), unit) == pytest.approx(figures(plain), rel=1e-5)


def test_a_classifiers_bounds_do_not_depend_on_the_origin():
    moved, loss = LABELLED + np.array([1e4, -50, 0]), losses.hinge(cp.Variable(2), cp.Variable())
    first, second = (figures(solved(loss, rows, radius=0.1).certificate()) for rows in (LABELLED, moved))
    assert first == pytest.approx(second, rel=1e-4)


def test_columns_that_the_loss_does_not_read_cost_nothing():
    loss = wdro.Loss.from_function(lambda z: cp.abs(z[0] - cp.Variable()), dim=3)
    first, second = (solved(loss, ROWS * [1, unit, unit]).certificate() for unit in (1, 1e6))
    assert figures(first) == pytest.approx(figures(second))


def test_more_confidence_costs_more():
    result = solved(newsvendor())
    bounds = np.array([figures(result.certificate(confidence=level)) for level in (0.6, 0.95, 0.999)])
    assert (np.diff(bounds, axis=0) > 0).all()


def test_it_prints_a_few_plain_lines_and_survives_json_and_pickle():
    result = solved(regression(), wdro.w2project(ROWS, 0.1, 0.25))
    certificate = result.certificate()
    lines = str(certificate).splitlines()
    assert len(lines) <= 12
    assert lines[0].startswith(f"The true average cost is at most {certificate.risk_bound:.4g};")
    assert "  - at most 10% of the rows are bad, and the others are off by at most 0.25 on average" in lines
    assert json.loads(json.dumps(certificate.to_dict(), allow_nan=False))["tau"] == certificate.tau
    assert pickle.loads(pickle.dumps(result)).certificate() == certificate
    assert f"{certificate.risk_bound:.4g}" in certificate._repr_html_()


def test_it_says_when_the_data_refutes_the_stated_contamination():
    data = wdro.w2project(np.vstack([ROWS, ROWS[:16] * 1000]), 0.05, scale=3.0)
    assert "THE DATA SAYS OTHERWISE: 7.41%" in solved(newsvendor(), data).certificate().assumptions[0]


@pytest.mark.parametrize(
    ("loss", "rows", "options", "cause"),
    [
        (regression("squared"), ROWS, {"order": 2}, "A squared loss"),
        (newsvendor(), ROWS[:1], {}, "One row"),
        (newsvendor(), wdro.Filtered(wdro.Samples(ROWS), np.arange(200) < 60, np.zeros(200), 0.4), {}, "so many rows"),
    ],
)
def test_it_says_why_there_is_no_guarantee(loss, rows, options, cause):
    certificate = solved(loss, rows, radius=0.1, **options).certificate()
    assert certificate.risk_bound == certificate.excess_risk == math.inf
    assert str(certificate).startswith("No guarantee.")
    assert cause in str(certificate)
    assert certificate.to_dict()["risk_bound"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 1}, "confidence must lie strictly between"),
        ({"lipschitz": -1}, "lipschitz must be at least 0"),
        ({"lipschitz": 1}, "covers none"),
        ({"tails": "light"}, "tails must be 'sub-gaussian', 'log-concave' or"),
        ({"tails": 1.5}, "tails must be at least 2"),
        ({"tails": 4}, "needs scale="),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solved(newsvendor()).certificate(**options)
