"""The thresholds of the filter's verdicts for an estimated scale, each with its source.

"Measured" means chosen on the census and on the gauntlet's standard set, which docs/accuracy.md describes. What only
tunes one procedure stands beside that procedure.
"""

import math

EVIDENCE = 8.0
"""The log-likelihood ratio that establishes a finding. Chance gives e⁸ about once in the 3,000 rows of a sketch."""

DEVIATIONS = 3.0
"""A residual of this many robust standard deviations is large: the usual cutoff of reweighted robust estimators."""

REACH = 6.0
"""Half of a group must lie this many median distances out, or 4 Gaussian deviations, and its gap half as far.
Measured: at 5, orders lose half as much again on clean tables."""

CLEAR_DROP = 2.0
"""A gap is clear if the tail inside it would have fallen by the factor e² across it. Measured: narrower gaps are
common in single columns of real tables."""

WIDE_GAP = 1.5
"""A gap is wide if its far end is e^1.5 = 4.5 times as far out as its near end. Measured: real groups beyond such a
gap differ from the table in several columns."""

GROSS_GAP = math.log(10)
"""A gap is gross if it spans a factor of ten, as a slipped decimal point does."""

COPY_SCATTER = 0.5
"""A group is a moved or rescaled copy of the table if the logarithms of its columns' spreads, over the table's, scatter
by less than this. Measured: at 0.4, tenfold rows of counts stay."""

TIGHT = 0.1
"""Near-duplicates vary by less than this share of a column's standard deviation. Measured: at 0.2, real units that
are observed many times pass for them."""

TREND = 0.45
"""A group's targets follow the fit if the mean product of their ranks and those of its predictions, both from −1 to 1,
exceeds this. A perfect fit to a random sample gives 1/3, so the group must be extreme in both."""

CONTRADICTION = 1.5
"""A target contradicts its prediction if they lie this many deviations from the median on opposite sides, which is
half of `DEVIATIONS` for each."""

LOG_ODDS = 2.5
"""A label contradicts the fit if the log-odds against it exceed this, which is 12 to 1. Measured: flat from 2 to 3."""

LEAST_SHARE = 0.01
"""Rows that contradict the fit, but leave no gap, are removed only if they are this share of the table. Fewer are as
many as `DEVIATIONS` leaves in a real tail."""

OVERDRAFT = 1.3
"""A group of errors may be this multiple of the stated contamination, since a cut also takes the real rows among
them. A larger group is either real or more than the user has allowed for."""
