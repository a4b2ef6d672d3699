"""Weighted samples in memory, and the passes over their rows."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from wdro import checks
from wdro.checks import Array, Mask, Rows
from wdro.distribution.labels import arranged, as_frame_if_alike, positions
from wdro.distribution.passes import slices, stacked, summed

T = TypeVar("T")


class Samples:
    """A table of rows with a weight for each: a distribution with finitely many points.

    Parameters
    ----------
    values : array, data frame, sparse matrix or Dask collection of shape (n, d)
        One sample a row; a vector is one column. It is copied, unless ``copy=False``. Dask's rows stay where they are.
    weights : array of shape (n,), optional
        A weight of 3 means that the row was seen three times. Weights that sum to less than the number of
        weighted rows are read as proportions. A series is matched to a frame's rows by label.

    Examples
    --------
    >>> Samples([[0.0], [4.0]], weights=[3, 1]).mean
    array([1.])
    """

    in_memory = True
    dates: Any = None  # A DatetimeIndex of local times, if the rows have dates.
    resolution = 0.0  # the relative error of the values that `law` returns

    def __new__(cls, values: Any = None, *_: Any, **__: Any) -> Samples:
        if is_dask(values):
            from wdro.distribution.partitioned import Partitioned

            return object.__new__(Partitioned)
        return object.__new__(cls)

    def __init__(self, values: Any, weights: Any = None, *, copy: bool = True) -> None:
        values = checks.unmasked(as_frame_if_alike(values))
        if hasattr(values, "to_frame"):
            values = values.to_frame()
        self.columns: Sequence[Hashable] | None = getattr(values, "columns", None)
        self.index: Any = getattr(values, "index", None) if self.columns is not None else None
        self.dates = _local_dates(self.index)
        self.values: Any = self._floats(values, copy)  # an Array, or a sparse.csr_array
        if self.values.ndim != 2 or 0 in self.values.shape:
            raise ValueError(f"samples must have at least one row and one column, not shape {self.values.shape}")
        self._require_finite()
        self.weights: Array = np.ones(len(self)) if weights is None else self.checked_weights(weights)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __repr__(self) -> str:
        return f"Samples({len(self):,} rows, {self.dim} columns)"

    @property
    def dim(self) -> int:
        return int(self.values.shape[1])

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def subsample(self) -> Samples:
        """Rows in memory that stand for these."""
        return self

    @property
    def size(self) -> float:
        """The number of observations that the rows stand for."""
        total = self.total
        if total >= np.count_nonzero(self.weights):
            return total
        return float(1 / (self.probabilities @ self.probabilities))

    @cached_property
    def probabilities(self) -> Array:
        return np.asarray(self.weights / self.weights.sum())

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.probabilities @ self.values) if self._is_sparse else self.average(lambda block: block)

    @cached_property
    def covariance(self) -> Array:
        mean, roots = self.mean, np.sqrt(self.probabilities)

        def part(rows: slice) -> Array:
            centred = self.dense(rows) - mean
            centred *= roots[rows, None]
            return np.asarray(centred.T @ centred)

        return np.asarray(summed(part, slices(len(self), self.dim)))

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield all the rows as dense blocks, each with its position."""
        return ((rows, self.dense(rows)) for rows in slices(len(self), self.dim))

    def map_rows(self, function: Callable[[Array], Array]) -> Array:
        """Apply a function that treats each row on its own to all the rows, in dense blocks and maybe in threads."""
        return stacked(lambda rows: function(self.dense(rows)), len(self), self.dim)

    def average(self, function: Callable[[Array], Array]) -> Array:
        """The weighted mean of what `map_rows` would return."""
        chances = self.probabilities
        return np.asarray(summed(lambda rows: chances[rows] @ function(self.dense(rows)), slices(len(self), self.dim)))

    def gather(self, function: Callable[[Samples], T], combine: Callable[[T, T], T] = operator.add) -> T:
        """Summarise the rows. Where they come in parts, `combine` joins the summaries of two parts."""
        return function(self)

    def tally(self, function: Callable[[Samples, Mask], T], mask: Mask) -> T:
        """As `gather`, for a function that is also given a mask, and the rows of weight zero. Its results add up."""
        return function(self, mask)

    def transformed(self, function: Callable[[Samples], Samples]) -> Samples:
        """Apply a function that changes each row on its own, and keeps the columns and the weights."""
        return function(self)

    def law(self, function: Callable[[Samples], Array]) -> tuple[Array, Array]:
        """The values that a number computed for each row takes, and their probabilities."""
        return function(self), self.probabilities

    def select(self, choose: Callable[..., Mask], scores: Array, *classes: Array) -> Mask | None:
        """The rows that `choose(scores, weights, *classes)` picks, if any: in each class, those above some score."""
        chosen = choose(scores, self.weights, *classes)
        return chosen if chosen.any() else None

    def every_row(self) -> Mask:
        """A mask of all the rows. It is computed from them, since a Dask block's length can change between passes."""
        return self.weights >= 0

    def dense(self, rows: slice | Rows | Mask = slice(None)) -> Array:
        """Return some rows as a dense array, which may share memory with the table."""
        if self._is_sparse:
            return np.asarray(self.values[rows].toarray())
        if isinstance(rows, np.ndarray) and rows.dtype != bool and self.values.flags.c_contiguous:
            return np.asarray(self.values.take(rows, axis=0))  # far quicker than indexing where rows are short
        return np.asarray(self.values[rows])

    def take(self, rows: Rows | Mask) -> Samples:
        """Return some rows, with their weights and labels."""
        rows = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows
        values = self.values[rows] if self._is_sparse else stacked(lambda at: self.dense(rows[at]), len(rows), self.dim)
        subset = self.with_values(values, self.weights[rows])
        subset.columns, subset.index = self.columns, None if self.index is None else self.index[rows]
        subset.dates = None if self.dates is None else self.dates[rows]
        return subset

    def arranged(self, columns: Any, what: str) -> Samples:
        """These rows with their columns in the order of another table's. One column matches any other one."""
        if columns is None:
            return self
        order = positions(self.columns, columns, f"the columns of {what}", strict=self.dim > 1 or len(columns) > 1)
        if order is None:
            return self
        matched = self.with_values(self.map_rows(lambda block: block[:, order]))
        matched.columns, matched.index, matched.dates = columns, self.index, self.dates
        return matched

    def with_values(self, values: Any, weights: Array | None = None) -> Samples:
        """Return unlabelled samples from numbers that were derived from these, and so need no check or copy."""
        derived = copy.copy(self)
        derived.__dict__ = {"columns": None, "index": None, "values": values}
        derived.weights = self.weights if weights is None else weights
        return derived

    def reweighted(self, weights: Array) -> Samples:
        return self.with_values(self.values, weights)

    def joined(self, other: Samples) -> Samples:
        """These rows and their weights, with another table's columns after their own."""
        if self._is_sparse:
            return self.with_values(sparse.hstack([self.values, sparse.csr_array(other.values)], format="csr"))
        return Joined(self, other)

    def group_means(self, groups: Rows) -> Samples:
        """Merge the rows that share a group number, from 0 up, into their mean, which takes their total weight."""
        weights = np.bincount(groups, self.weights).astype(np.float64)
        shape = (len(weights), len(self))
        average = sparse.csc_array((self.weights / weights[groups], groups, np.arange(len(self) + 1)), shape=shape)
        return self.with_values(average @ self.values, weights)

    def table(self) -> Any:
        """Return the rows in the form that they came in: a data frame, a sparse matrix or an array."""
        if self.columns is None:
            return self.values
        import pandas as pd

        return pd.DataFrame(self.values, index=self.index, columns=list(self.columns))

    def column_name(self, column: int) -> str:
        return f"column {column}" if self.columns is None else f"column {self.columns[column]!r}"

    def cell_name(self, row: int, column: int) -> str:
        label = "" if self.index is None or self.index[row] == row else f" (labelled {self.index[row]})"
        return f"row {row}{label}, {self.column_name(column)}"

    @property
    def _is_sparse(self) -> bool:
        return bool(sparse.issparse(self.values))

    def _floats(self, values: Any, copy: bool) -> Any:
        if sparse.issparse(values):
            return sparse.csr_array(values, dtype=np.float64, copy=copy)
        for column, dtype in enumerate(getattr(values, "dtypes", ())):
            if getattr(dtype, "kind", None) in ("m", "M"):
                raise TypeError(f"samples must be numbers, but {self.column_name(column)} holds dates or times")
        try:
            table = np.asarray(values)
        except ValueError:
            raise ValueError("samples must be a table, but its rows differ in length") from None
        table = table[:, None] if table.ndim == 1 else table
        if table.dtype.kind not in "biuf" and table.ndim == 2:
            for (row, column), cell in np.ndenumerate(table):
                if isinstance(cell, str | bytes | complex | np.datetime64) or not hasattr(cell, "__float__"):
                    shown = repr(str(cell)) if isinstance(cell, str) else cell
                    raise ValueError(f"samples must be real numbers, but {self.cell_name(row, column)} is {shown}")
        if copy and table.ndim == 2 and table.size:
            table = stacked(lambda rows: table[rows].astype(np.float64, copy=False), *table.shape)
        floats = np.asarray(table, dtype=np.float64).view()
        floats.flags.writeable = False
        return floats

    def _require_finite(self) -> None:
        cells = self.values.data[:, None] if self._is_sparse else self.values
        if not summed(lambda rows: not np.isfinite(cells[rows]).all(), slices(*cells.shape)):
            return
        for rows, block in self.blocks():
            for row, column in np.argwhere(~np.isfinite(block)):
                cell = "NaN" if np.isnan(block[row, column]) else "infinite"
                raise ValueError(f"samples must be finite, but {self.cell_name(rows.start + row, column)} is {cell}")

    def checked_weights(self, weights: Any) -> Array:
        if is_dask(weights):
            raise TypeError("the weights are a Dask collection but the rows are not; call .compute() on the weights")
        checked = checks.numbers(arranged(weights, self.index, "weights", axis=0), "weights", nonnegative=True)
        if checked.shape != (len(self),):
            raise ValueError(f"weights must hold one number for each of {len(self)} rows, not shape {checked.shape}")
        if not checked.any():
            raise ValueError("weights are all zero; at least one row needs a positive weight")
        return checked

    def checked_mask(self, mask: Any, name: str) -> Mask:
        """True or False for each row. A series with the rows' labels in another order is matched by label."""
        if is_dask(mask):
            raise TypeError(f"{name} is a Dask collection but the rows are not; call .compute() on it")
        mask = checks.unmasked(arranged(mask, self.index, name, axis=0))
        return np.array(flags(np.asarray(mask), len(self), name))


class Joined(Samples):
    """Two tables side by side. They are joined a block at a time, and as a whole only if `values` is read."""

    _is_sparse = False

    def __init__(self, left: Samples, right: Samples) -> None:
        self._left, self._right = left, right
        self.weights, self.columns, self.index = left.weights, None, None

    def __len__(self) -> int:
        return len(self._left)

    @property
    def dim(self) -> int:
        return self._left.dim + self._right.dim

    @cached_property
    def values(self) -> Any:
        return stacked(self.dense, len(self), self.dim)

    @cached_property
    def mean(self) -> Array:
        return np.append(self._left.mean, self._right.reweighted(self.weights).mean)

    def dense(self, rows: slice | Rows | Mask = slice(None)) -> Array:
        left = self._left.dense(rows)
        return np.concatenate([left, self._right.dense(rows)], axis=1, out=np.empty((len(left), self.dim)))

    def with_values(self, values: Any, weights: Array | None = None) -> Samples:
        return self._left.with_values(values, self.weights if weights is None else weights)

    def reweighted(self, weights: Array) -> Samples:
        return Joined(self._left.reweighted(weights), self._right)


def _local_dates(index: Any) -> Any:
    """An index of dates or periods as local times; None for any other index."""
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    return index.tz_localize(None) if hasattr(index, "day_of_week") else None


def flags(mask: Any, count: int, name: str) -> Any:
    """An array of True and False, or of 1 and 0, as booleans."""
    if mask.shape != (count,):
        raise ValueError(f"{name} must hold True or False for each of {count:,} rows, not shape {mask.shape}")
    if mask.dtype != bool and (mask.dtype.kind not in "iuf" or not ((mask == 0) | (mask == 1)).all()):
        raise ValueError(f"{name} must hold only True and False, not row numbers, text or missing values")
    return mask.astype(bool)


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def as_samples(samples: Any, weights: Any = None) -> Samples:
    """Accept a table or `Samples` wherever rows are wanted."""
    if not isinstance(samples, Samples):
        return Samples(samples, weights)
    if weights is not None:
        raise ValueError("these Samples carry their own weights; leave sample_weight out")
    return samples
