"""Problems, their results, and worst cases as terms of other programs."""

from wdro.problem.chance import ChanceConstraint, chance_constraint
from wdro.problem.fixed_decision import WorstCase, worst_case
from wdro.problem.problem import Problem
from wdro.problem.regularizer import wasserstein_regularizer
from wdro.problem.result import Result
from wdro.problem.terms import worst_case_cvar, worst_case_expectation

__all__ = [
    "ChanceConstraint",
    "Problem",
    "Result",
    "WorstCase",
    "chance_constraint",
    "wasserstein_regularizer",
    "worst_case",
    "worst_case_cvar",
    "worst_case_expectation",
]
