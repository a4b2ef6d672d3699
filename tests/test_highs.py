"""HiGHS holds the program that it was given, or the error says why not."""

import numpy as np
import pytest

from wdro import SolverError, highs


def solution(*program, **options):
    solver = highs.load(*program, **options)
    solver.run()
    return list(solver.getSolution().col_value)


@pytest.mark.parametrize("entry", [1e-10, 1e16])
def test_entries_outside_the_default_range_are_kept(entry):
    assert solution([1], [[entry]], (2 * max(entry, 1), np.inf), (0, np.inf)) == pytest.approx([2 * max(1, 1 / entry)])


def test_a_huge_bound_is_not_taken_for_none():
    assert solution([-1], [[1]], (0, np.inf), (0, 1e25)) == [1e25]


def test_integers_are_whole():
    assert solution([1, 3], [[1, 1]], (1.2, np.inf), (0, 9), [True, False]) == pytest.approx([1, 0.2])


def test_rounding_error_may_be_dropped():
    assert solution([1, 1], [[1, 1e-17], [0, 1]], (1, np.inf), (0, np.inf)) == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("entry", "lower", "options", "words"),
    [
        (1e-13, 1, {}, "drop a coefficient of 1.0e-13"),
        (np.nan, 1, {}, "not a number"),
        (1, np.inf, {}, "a bound"),
        (1, 1, {"time_limit": -1.0}, "option time_limit"),
    ],
)
def test_a_program_that_does_not_load_whole_is_refused(entry, lower, options, words):
    with pytest.raises(SolverError, match=words):
        highs.load([1, 1], [[1, entry]], (lower, np.inf), (0, np.inf), **options)


def test_a_huge_entry_beside_integers_is_refused():
    with pytest.raises(SolverError, match=r"1\.0e\+16; tighten any big-M"):
        highs.load([1, 1], [[1, -1e16]], (-np.inf, 0), (0, 1), [False, True])
