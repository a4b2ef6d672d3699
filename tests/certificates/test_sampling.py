"""The estimated part of τ against true distances, and a quick part of the coverage study."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import wdro
from benchmarks import coverage, theory_sampling
from wdro import losses, transport
from wdro.certificates import Error


@pytest.mark.parametrize("population", coverage.POPULATIONS)
@pytest.mark.parametrize("size", [30, 400])
def test_the_sampling_error_covers_the_true_distance_on_a_line(population, size):
    rng, draw, loss = np.random.default_rng(0), coverage.POPULATIONS[population], losses.linear(cp.Variable(1))
    quantiles = np.sort(draw(rng, 1_200_000)).reshape(12_000, 100).mean(axis=1)
    ratios = []
    for rows in np.sort(draw(rng, (200, size))):
        distance = np.abs(np.repeat(rows, 12_000 // size) - quantiles).mean()
        ratios.append(Error.measure(loss, wdro.WassersteinBall(rows)).terms(0.95)["sampling"] / distance)
    assert np.mean(np.greater(ratios, 1)) >= 0.95
    assert np.median(ratios) < 4


@pytest.mark.parametrize("population", coverage.POPULATIONS)
def test_it_covers_the_worst_direction_and_exceeds_resampling(population):
    rng, draw = np.random.default_rng(0), coverage.POPULATIONS[population]
    rows = draw(rng, (150, 12))
    formula = theory_sampling.closed_form(rows, 1)
    assert transport.max_sliced(rows, draw(rng, (3000, 12))).value < formula
    assert formula / 5 < transport.max_sliced(rows, rng.choice(rows, 150)).value < formula


@pytest.mark.parametrize("rank", [2, 5])
def test_it_covers_what_losses_of_a_higher_rank_can_see(rank):
    rng = np.random.default_rng(0)
    rows, reference = rng.normal(size=(300, 6)), rng.normal(size=(20_000, 6))
    assert theory_sampling.seen_by_losses(rows, reference, rank, rng) < theory_sampling.closed_form(rows, rank)


def test_a_part_of_the_coverage_study():
    cells = itertools.product(["newsvendor", "absolute", "hinge"], coverage.POPULATIONS, coverage.SCALES)
    cells = itertools.product(cells, coverage.ADVERSARIES)
    runs = pd.DataFrame([coverage.run(*cell, attack, seed, 20_000) for seed, (cell, attack) in enumerate(cells, 1)])
    assert runs["risk held"].mean() >= 0.95
    assert runs["excess held"].mean() >= 0.95
    assert runs["ratio"][runs["ε"] <= 0.1].median() <= 3
