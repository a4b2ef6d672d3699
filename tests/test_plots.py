import functools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import wdro
from wdro import plots

MODEL = functools.partial(wdro.models.newsvendor, holding=1, backorder=4)
ROWS = pd.DataFrame(np.random.default_rng(0).uniform(10, 20, (50, 2)), columns=["<a>", "b"])
DIRTY, SPOILED = wdro.studies.corrupt(ROWS, 0.1, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def data():
    return wdro.w2project(DIRTY, 0.1)


def test_rows(data, ax):
    kept, removed = plots.rows(data, ax).lines
    np.testing.assert_array_equal(removed.get_xdata(), np.flatnonzero(SPOILED))
    np.testing.assert_array_equal(kept.get_ydata(), data.scores[~SPOILED])


def test_spectrum(data, ax):
    before, after = plots.spectrum(data, ax).lines
    np.testing.assert_allclose(after.get_ydata() ** 2, np.linalg.eigvalsh(ROWS[~SPOILED].corr())[::-1])
    assert before.get_ydata()[0] > 10


def test_cost(ax):
    table = wdro.studies.compare(MODEL, ROWS, methods=["wdro", "filter"], injected=[0.1, 0], splits="holdout")
    lines = {line.get_label(): line.get_xydata() for line in plots.cost(table, "injected", ax).lines}
    np.testing.assert_array_equal(lines["wdro"], table.loc[table["method"] == "wdro", ["injected", "cost"]][::-1])


def test_the_worst_case_lies_to_the_right_for_a_newsvendor_who_fears_shortage(data, ax):
    rows, worst = plots.worst_case(MODEL(data, 1).solve().worst_case_distribution(), data, ax=ax).lines
    assert worst.get_xdata().max() > rows.get_xdata().max()
    assert rows.get_ydata()[[0, -1]] == pytest.approx([1, 1 / 45])


def test_the_terms_of_tau_add_up(data, ax):
    certificate = MODEL(data).solve().certificate()
    assert sum(bar.get_width() for bar in plots.tau(certificate, ax).patches) == pytest.approx(certificate.tau)


def test_notebook_display(data):
    choice = wdro.studies.select_radius(MODEL(data), [1], folds=2)
    for shown, words in (
        (data, "45 of 50"),
        (choice.result, "order"),
        (choice.result.certificate(), "τ"),
        (choice, "cost"),
    ):
        assert "<table" in shown._repr_html_()
        assert words in shown._repr_html_()
