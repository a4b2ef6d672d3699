"""The pilot fit for a class: a linear discriminant, and the odds by which it judges rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.filtering.coherence import binomial_evidence
from wdro.filtering.constants import EVIDENCE
from wdro.filtering.cuts import Distance, lengths
from wdro.filtering.projection_pursuit import FLOOR, inverse_root


@dataclass(frozen=True)
class Discriminant:
    """The classes, their weights, and their means in coordinates that whiten the rows within a class."""

    classes: Array
    counts: Array
    means: Array
    whitening: Distance

    @staticmethod
    def fit(rows: Array, weights: Array, measured: Mask) -> Discriminant:
        features, (classes, own) = rows[:, :-1], np.unique(rows[:, -1], return_inverse=True)
        members = (own == np.arange(len(classes))[:, None]) * weights
        counts = members.sum(axis=1) + 1e-12
        means = members @ features / counts[:, None]
        centred = (features - means[own]) * np.sqrt(weights / weights.sum())[:, None]
        within = centred.T @ centred
        within += np.diag(within.diagonal() * len(within) / len(rows) + 1e-9 + FLOOR * ~measured[:-1])
        whitening = Distance(counts @ means / counts.sum(), inverse_root(within))
        return Discriminant(classes, counts, whitening.coordinates(means), whitening)

    def misfit(self, rows: Array) -> Array:
        """The log-odds of the likeliest other class against the row's own, less two standard errors.

        A label is not held against a row for being rare. The result is 0 for a class that the fit has not seen.
        """
        white, own = self.whitening.coordinates(rows[:, :-1]), self._positions(rows)
        scores, priors = self._scores(white), np.log(self.counts + 0.5)
        leads = scores - scores[np.arange(len(rows)), own, None] + np.minimum(priors - priors[own, None], 0)
        leads -= 2 * lengths(white)[:, None] * np.sqrt(1 / self.counts + 1 / self.counts[own, None])
        leads[np.arange(len(rows)), own] = -np.inf
        return np.where((self.classes[own] == rows[:, -1]) & (len(self.classes) > 1), leads.max(axis=1), 0)

    def follows_trend(self, group: Array) -> bool:
        """Whether the predicted class is right more often than for labels drawn at random."""
        predicted = self._scores(self.whitening.coordinates(group[:, :-1])).argmax(axis=1)
        hits = np.sum(self.classes[predicted] == group[:, -1])
        chance = np.mean(self.counts[predicted] + 0.5) / np.sum(self.counts + 0.5)
        return bool(hits > chance * len(group) and binomial_evidence(hits, len(group), chance) > EVIDENCE / 2)

    def _scores(self, white: Array) -> Array:
        return np.asarray(white @ self.means.T - np.vecdot(self.means, self.means) / 2)

    def _positions(self, rows: Array) -> Rows:
        return np.minimum(self.classes.searchsorted(rows[:, -1]), len(self.classes) - 1)
