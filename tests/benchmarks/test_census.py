import pytest

from benchmarks.census.methods import METHODS
from benchmarks.census.tasks import TABLES, Failure, cases

DIAMONDS = next(table for table in TABLES if table["item"] == "diamonds")


def test_a_peer_that_fails_is_scored_by_the_plain_method():
    def failing(X, y):
        raise Failure

    plain, failed = (list(cases({"mean": learner}, DIAMONDS, 0)) for learner in (METHODS["plain"]["mean"], failing))
    assert [case[3:] for case in failed] == [(0, True), (plain[1][3], True)]


@pytest.mark.parametrize("task", ["median", "quantile", "mean", "splines", "orders"])
def test_large_diamonds_cost_nothing_on_a_clean_table(task):
    _, _, corruption, score, _ = next(cases({task: METHODS["wdro"][task]}, DIAMONDS, 0))
    assert corruption == "clean"
    assert score < 5
