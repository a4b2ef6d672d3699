"""The Wasserstein ball."""

from __future__ import annotations

import copy
import math
from typing import Any, Self

import numpy as np

from wdro import checks
from wdro.ambiguity.metric import Metric
from wdro.ambiguity.supports import Box, Support
from wdro.distribution import Samples, as_samples
from wdro.distribution.labels import arranged_square
from wdro.filtering import Filtered
from wdro.losses import Loss
from wdro.losses.outer import Huber


class WassersteinBall:
    """Every distribution within a transport distance of some rows.

    Parameters
    ----------
    center : array, data frame, sparse matrix, Samples or Filtered
    radius : float or "certified", optional
        A distance, never its power. By default it is the radius that is best for new rows, which follows from the loss
        and shrinks as the rows grow in number. "certified" is τ, the certified error of the center, and is wider.
    order : 1, 2 or inf
        The radius bounds the mean move, the root-mean-square move, or the largest move.
    norm : 1, 2 or inf
        How the length of a move is measured.
    metric : float, array of shape (d,) or (d, d), optional
        A move δ costs ‖metric · δ‖ or, for a matrix, ‖metric @ δ‖; `inf` pins a column. The entry of a label
        column is the cost of flipping the label, which is pinned otherwise. See `mahalanobis`.
    support : Box, Polyhedron or Ellipsoid, optional
        It and the metric are matched to the columns by name, if they are given as series, dicts or frames.

    Examples
    --------
    >>> WassersteinBall([[1.0], [3.0]], radius=0.5, support=Box(lower=0))
    WassersteinBall(2 rows, radius=0.5, order=1, norm=2, support=Box(0.0, inf))
    """

    stated: WassersteinBall | None = None  # Where the default radius has a metric of its own, the ball for any other.

    def __init__(
        self,
        center: Any,
        radius: float | str | None = None,
        *,
        order: float | str = 1,
        norm: float | str = 2,
        metric: Any = None,
        support: Support | None = None,
    ) -> None:
        self.filtered = center if isinstance(center, Filtered) else _unfiltered(as_samples(center))
        self.radius = read_radius(radius)
        self.order = _exponent(order, "order")
        metric = arranged_square(metric, columns := self.filtered.source.columns, "metric")
        self.metric = Metric.read(metric, _exponent(norm, "norm"), self.center.dim)
        self.flip_cost = math.inf
        self._prices_last_column = np.ndim(metric) > 0
        if not isinstance(support, Support | None):
            raise TypeError(f"support must be a Box, a Polyhedron or an Ellipsoid, not {support!r}")
        self.support = support
        if support is None:
            return
        last = (np.arange(self.center.dim) == self.center.dim - 1).astype(float)
        may_be_label = not self.center.gather(lambda rows: np.any(np.abs(rows.values @ last) != 1))
        if columns is not None:
            self.support = support.for_columns(
                columns[:-1] if may_be_label and support.dim != len(columns) else columns
            )
        if not may_be_label:  # A last column of ±1 has to wait for the loss to say what it is.
            self._check_support(labelled=False)

    def __repr__(self) -> str:
        radius = f"{self.radius:.6g}" if self.is_settled else repr(self.radius)
        support = "" if self.support is None else f", support={self.support}"
        shape = f"radius={radius}, order={self.order:g}, norm={self.metric.norm:g}{support}"
        return f"{type(self).__name__}({len(self.center):,} rows, {shape})"

    @property
    def center(self) -> Samples:
        return self.filtered.distribution

    @property
    def is_settled(self) -> bool:
        """Whether the radius is a number. The default and the certified one depend on the loss."""
        return not isinstance(self.radius, str | None)

    @property
    def size(self) -> float:
        """The radius, once it is settled."""
        assert not isinstance(self.radius, str | None)
        return self.radius

    def but(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        changed = copy.copy(self)
        changed.__dict__.update(changes)
        return changed

    def for_loss(self, loss: Loss) -> Self:
        """Check the rows against the loss and the support, and settle what happens to a label."""
        loss.check(self.center)
        self._check_support(loss.labelled)
        if not loss.labelled:
            return self
        flip_cost = float(self.metric.prices[-1]) if self._prices_last_column else self.flip_cost
        return self.but(metric=self.metric.pin_last(), flip_cost=flip_cost, _prices_last_column=False)

    def typical_rows(self, loss: Loss) -> Samples:
        """The rows that the solver gets, and takes its scale from."""
        return self.center

    def obstacle(self, loss: Loss) -> str | None:
        """Why a decision for this loss on this ball has no certificate, if it has none."""
        stated = self.filtered.stated_covariance is not None  # it bounds the mean of a square
        steep = (term.outer for term in loss.terms if not term.outer.is_lipschitz)
        return next((outer.obstacle for outer in steep if not (stated and isinstance(outer, Huber))), None)

    def _check_support(self, labelled: bool) -> None:
        if (support := self.support) is None:
            return
        covers_label = isinstance(support, Box) and support.dim == self.center.dim
        dim = self.center.dim - (labelled > covers_label)
        if self.center.in_memory:
            support.require(self.filtered.source, self.filtered.kept, dim)
        else:
            self.center.gather(lambda block: support.require(block, block.weights > 0, dim))


def read_radius(radius: Any) -> float | str | None:
    """Check a radius: a number, "certified" or None."""
    if isinstance(radius, str) and radius != "certified":
        raise ValueError(f"radius must be a number, 'certified' or None, not {radius!r}")
    return radius if isinstance(radius, str | None) else checks.number(radius, "radius")


def _unfiltered(samples: Samples) -> Filtered:
    return Filtered(samples, samples.every_row(), 0 * samples.weights)


def _exponent(value: float | str, name: str) -> float:
    if isinstance(value, bool) or value not in (1, 2, math.inf, "inf"):
        raise ValueError(f"{name} must be 1, 2 or inf, not {value!r}")
    return float(value)
