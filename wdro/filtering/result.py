"""The outcome of filtering."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from wdro.checks import Array, Mask
from wdro.display import card
from wdro.distribution import Samples
from wdro.filtering.attribution import Reasons
from wdro.filtering.bounds import corruption_bound, foreign_share, tail_allowance, top_variance
from wdro.filtering.removal import Removal, with_removal
from wdro.filtering.scorer import Scorer


@dataclass(frozen=True, eq=False, repr=False)
class Filtered:
    """The rows that a filter kept, with what is assumed of their corruption.

    Attributes
    ----------
    source : Samples
        All the rows, kept or not.
    kept : boolean array of shape (n,)
    scores : array of shape (n,)
        How outlying each row is; larger is farther out. With an estimated scale, the rows above 1 are outliers.
        For a Dask collection, `kept`, `scores` and `samples` are Dask arrays.
    contamination, perturbation : float
        The stated ε and ρ.
    stated_covariance : array of shape (d, d), or None
        The user's bound on the clean covariance, if there is one.
    scorer : function or None
        With an estimated scale, what gives `scores` for an array or a frame of new rows, whose dates it is not told.
    vouched : boolean array of shape (n,), or None
        The rows that `keep` vouched for.
    removal : Removal or None
        What was removed, as a share of the rows, of each total and of each class; None if nothing was.
    """

    source: Samples
    kept: Mask
    scores: Array
    contamination: float = 0.0
    perturbation: float = 0.0
    stated_covariance: Array | None = None
    scorer: Scorer | None = None
    vouched: Mask | None = None
    removal: Removal | None = None

    def __repr__(self) -> str:
        return with_removal(f"Filtered(kept {self._count()} rows, contamination={self.contamination:g})", self.removal)

    def _repr_html_(self) -> str:
        stated = {"contamination": self.contamination, "perturbation": self.perturbation}
        scale = "estimated" if self.stated_covariance is None else "stated"
        return card("Filtered rows", {"kept": self._count(), **stated, "scale": scale}, str(self.removal or ""))

    def _count(self) -> str:
        count = int(self.kept.sum()) if self.removal is None else self.removal.rows - self.removal.count
        return f"{count:,} of {len(self.kept):,}"

    @cached_property
    def distribution(self) -> Samples:
        """The kept rows that have a positive weight."""
        if not self.source.in_memory:  # To look at the mask would take a pass.
            return self.source if self.removal is None else self.source.take(self.kept)
        rows = self.kept & (self.source.weights > 0)
        return self.source if rows.all() else self.source.take(rows)

    @property
    def samples(self) -> Any:
        """The kept rows: a data frame if one was filtered, else an array."""
        return (self.source.take(self.kept) if self.source.in_memory else self.distribution).table()

    @cached_property
    def removed_share(self) -> float:
        """δ, the share of the weight that was removed."""
        if not self.source.in_memory:
            return 0.0 if self.removal is None else self.removal.share
        return float((self.source.weights * ~self.kept).sum()) / self.source.total

    @cached_property
    def foreign_share(self) -> float:
        """The share of the weight that was removed and lies too far out to be good, if a stated scale holds."""
        return foreign_share(self)

    @property
    def is_refuted(self) -> bool:
        """Whether more rows are foreign than `contamination` allows, so that it or the scale is too small."""
        return self.foreign_share > self.contamination + 1e-9

    @property
    def hidden_share(self) -> float:
        """The largest share of the weight that can be bad and still kept."""
        return self.contamination if self.is_refuted else max(0.0, self.contamination - self.foreign_share)

    @property
    def clean_covariance(self) -> Array:
        """The stated bound on the clean covariance, or else an estimate from the kept rows."""
        if self.stated_covariance is not None:
            return self.stated_covariance
        return tail_allowance(self.contamination) * self.distribution.covariance

    def error_bound(self, rank: int = 1) -> float:
        """Bound W_{1,rank} between the kept rows and the sample before its corruption, in data units.

        This is proved if `scale` was stated and holds, and rests on an estimate of the clean covariance
        otherwise. A certificate's τ adds the sampling error to it.
        """
        if not isinstance(rank, Integral) or rank < 1:
            raise ValueError(f"rank must be a positive whole number, not {rank!r}")
        kept, clean = (top_variance(c, rank) for c in (self.distribution.covariance, self.clean_covariance))
        return corruption_bound(self.hidden_share, self.removed_share, self.perturbation, kept, clean).total

    def explain(self, row: int) -> Any:
        """Say which cells made the row at this position an outlier.

        Returns
        -------
        pandas.DataFrame
            The fewest columns without which the row is ordinary, worst first. Each has its `value`, the value
            `expected` from the row's other cells, and the `deviations` between the two. Empty for a kept row.

        Examples
        --------
        >>> from wdro import w2project
        >>> rows = [[day % 7, day % 5] for day in range(35)] + [[3, 900]]
        >>> w2project(rows, contamination=0.1).explain(35).round().to_dict("index")
        {1: {'value': 900.0, 'expected': 2.0, 'deviations': 635.0}}
        """
        return self.reasons(row)

    @cached_property
    def reasons(self) -> Reasons:
        """`explain` as a function that can be stored without the kept rows."""
        return Reasons(self.source, self.kept, self.distribution)
