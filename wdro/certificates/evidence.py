"""The rows and the statements, as the sharp bounds read them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from wdro.ambiguity.supports import Support
from wdro.certificates.error import Error
from wdro.certificates.observations import Draw
from wdro.certificates.tails import Tails
from wdro.certificates.terms import KURTOSIS, Spread, deviation_allowance
from wdro.checks import Array, Rows
from wdro.losses.expressions import evaluate
from wdro.losses.loss import Term

ROUNDING = 1e-15  # of a covariance; a residual's variance is a difference of its entries, and can vanish in it
DRAWN = 5000  # Estimated bounds read at most so many rows, and allow for the sampling error of those.
CELLS = 5_000_000  # Proved bounds sort a table of up to this size whole.
ROWS_PER_NUMBER = 8  # With fewer rows for each fitted number, the sharp estimates are not used; see docs/theory.md.


class Features(NamedTuple):
    """A term's features as slope @ centred row[columns] + offset, and a bound on their covariance.

    With a label, that is a bound on their second moments about the offset.
    """

    slope: Array
    offset: Array
    columns: Rows
    covariance: Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """`confidence` is that of the scale and of the mean's error, and `failure` the chance left to one sharp bound."""

    error: Error
    confidence: float
    failure: float
    tails: Tails | None = None
    support: Support | None = None

    @cached_property
    def table(self) -> Draw:
        """All the rows, removed ones too."""
        source = self.error.data.source
        return Draw.of(source, self.error.moments.observations, max(DRAWN, CELLS // source.dim))

    @cached_property
    def kept_table(self) -> Draw:
        return Draw.of(self.error.data.distribution, self.error.size, len(self.table.rows))

    @cached_property
    def drawn(self) -> Draw:
        """Some or all of the rows, removed ones too."""
        return Draw.of(self.error.data.source, self.error.moments.observations, DRAWN)

    @cached_property
    def kept(self) -> Draw:
        """Some or all of the kept rows."""
        return Draw.of(self.error.data.distribution, self.error.size, DRAWN)

    @property
    def bad(self) -> float:
        """The share of the rows that may have been replaced, if all that were removed are among them."""
        return max(self.error.data.contamination, self.error.data.removed_share)

    @cached_property
    def drift(self) -> float:
        """How many deviations the true mean of a score can be from its mean on the kept rows."""
        return 0.0 if self.error.labelled else sum(self.error.steps(Spread(1, 1, 0, 0, 1), self.confidence).values())

    def unseen(self, size: float) -> float:
        """The share of the population that is taken to lie anywhere: z² / 2 rows, as in Wilson's interval."""
        return float(special.ndtri(self.failure) ** 2 / 2 / size)

    def centred(self, draw: Draw, columns: Rows) -> Array:
        """Some columns of z − mean or, with a label, of y · (x − mean, 1)."""
        rows = draw.rows[:, columns] - self.error.data.distribution.mean[columns]
        if self.error.labelled:
            rows[:, -1] = 1
            rows *= draw.rows[:, -1:]
        return np.asarray(rows)

    def features(self, frozen: Term) -> Features:
        """An estimated covariance is raised to its upper confidence limit, and a stated one to the kept rows'."""
        error, moments = self.error, self.error.moments
        slope, offset, columns = error.centred(evaluate(frozen.slope, {}), evaluate(frozen.offset, {}), frozen.columns)
        kept, *bounds = (covariance_of(slope, columns, each) for each in (moments.kept, *moments.bounds))
        covariance = min(bounds, key=np.trace)
        if not (total := covariance.trace()):
            return Features(slope, offset, columns, covariance)
        if error.data.stated_covariance is not None:
            return Features(slope, offset, columns, covariance * max(1, kept.trace() / total))
        squares = ((self.centred(self.kept, columns) @ slope.T / math.sqrt(total)) ** 2).sum(axis=1)
        kurtosis = max(KURTOSIS, float(np.mean(squares**2) / (np.mean(squares) ** 2 or 1.0)))
        return Features(
            slope, offset, columns, covariance * deviation_allowance(error.size, self.confidence, kurtosis) ** 2
        )


def covariance_of(slope: Array, columns: Rows, covariance: Array) -> Array:
    """The covariance of slope @ z[columns], with an allowance for what rounding can take from it."""
    covariance = covariance[np.ix_(columns, columns)]
    rounding = ROUNDING * (np.abs(slope) @ np.sqrt(covariance.diagonal())) ** 2
    return np.asarray(slope @ covariance @ slope.T + np.diag(rounding))


def square_root(covariance: Array) -> Array:
    """A matrix R of full column rank with R Rᵀ = covariance, whatever the units of the columns."""
    deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    variances, axes = np.linalg.eigh(covariance / deviations / deviations[:, None])
    real = variances > 1e-13
    return np.asarray(deviations[:, None] * axes[:, real] * np.sqrt(variances[real]))
