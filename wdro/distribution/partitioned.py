"""Samples whose rows stay on Dask's workers. Each pass runs the in-memory code on every block, and joins the results.

This is the only module that imports Dask.
"""

from __future__ import annotations

import copy
import operator
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.distribution import grid
from wdro.distribution.ranks import histogram
from wdro.distribution.samples import Samples, T, flags, is_dask
from wdro.errors import UnsupportedError

SUBSAMPLE = 30_000  # rows, on average


class Partitioned(Samples):
    """What `Samples` makes of a Dask array, data frame or series.

    `weights` and the results of `map_rows` and `select` are Dask arrays. Rows of weight zero take part in no summary.
    Whatever would bring every row to the driver raises `UnsupportedError`.
    """

    in_memory = False
    resolution = grid.RESOLUTION

    def __init__(self, values: Any, weights: Any = None, *, copy: bool = True) -> None:
        values = values.to_frame() if hasattr(values, "to_frame") else values
        self.columns, self.index = list(values.columns) if hasattr(values, "columns") else None, None
        for column, dtype in enumerate([values.dtype] if self.columns is None else values.dtypes):
            if getattr(dtype, "kind", "O") not in "biuf":
                raise TypeError(f"samples must be real numbers, but {self.column_name(column)} holds {dtype}")
        table = as_array(values.astype(np.float64))
        table = table[:, None] if table.ndim == 1 else table
        if table.ndim != 2 or 0 in table.shape:
            raise ValueError(f"samples must have at least one row and one column, not shape {table.shape}")
        self._table = table.rechunk({1: -1})
        self.weights = da.ones(len(table), chunks=table.chunks[:1])
        self._table = self._lazily(_finite, table.shape[1:])
        if weights is not None:
            self.weights = self.checked_weights(weights)

    def __len__(self) -> int:
        """The number of rows of positive weight."""
        return self._weighing[0]

    @property
    def dim(self) -> int:
        return int(self._table.shape[1])

    @property
    def total(self) -> float:
        return self._weighing[1]

    @property
    def size(self) -> float:
        count, total, squares = self._weighing
        return total if total >= count else total**2 / squares

    @property
    def subsample(self) -> Samples:
        """Rows drawn by weight from all the blocks, the same however the table is cut. A small table gives all."""
        return self._survey.subsample

    @property
    def mean(self) -> Array:
        return self._survey.mean

    @property
    def covariance(self) -> Array:
        return self._survey.covariance

    @property
    def values(self) -> NoReturn:
        raise needs_every_row()

    @property
    def probabilities(self) -> NoReturn:
        raise needs_every_row()

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        raise needs_every_row()

    def dense(self, rows: slice | Rows | Mask = slice(None)) -> Array:
        """Fetch a few rows, by their places among those of positive weight."""
        if not isinstance(rows, np.ndarray) or rows.dtype == bool:
            raise needs_every_row()
        places = (self.weights > 0).cumsum(axis=0) - 1
        positions = da.compute(*((places == row).argmax() for row in rows))
        return np.asarray(self._table[np.array(positions)])

    def table(self) -> Any:
        return self._table[self.weights > 0]

    def map_rows(self, function: Callable[[Array], Array]) -> Any:
        example = function(np.ones((1, self.dim)))
        return self._lazily(lambda block: block.map_rows(function), example.shape[1:], example.dtype)

    def average(self, function: Callable[[Array], Array]) -> Array:
        return np.asarray(self.gather(lambda block: block.total * block.average(function)) / self.total)

    def gather(self, function: Callable[[Samples], T], combine: Callable[[T, T], T] = operator.add) -> T:
        summary: T = _folded(partial(_on_weighted, function), combine, self._blocks())
        return summary

    def transformed(self, function: Callable[[Samples], Samples]) -> Samples:
        def on_weighted(block: Block) -> Array:
            values, rows = np.zeros_like(block.values), block.weights > 0
            values[rows] = function(block.take(rows)).values
            return np.asarray(values)

        return self.with_values(self._lazily(on_weighted, (self.dim,)))

    def law(self, function: Callable[[Samples], Array]) -> tuple[Array, Array]:
        codes, weights = self.gather(lambda block: grid.spread(function(block), block.weights), grid.added)
        return grid.decoded(codes), weights / self.total

    def select(self, choose: Callable[..., Mask], scores: Any, *classes: Any) -> Any:
        """Choose on a histogram of the scores. The workers hold on to the verdicts, at a byte a row."""
        keys = scores.map_blocks(grid.code_above, dtype=np.int32)
        keys = (keys + 1j * classes[0] if classes else keys).persist()  # a complex number sorts as a pair
        pairs = da.map_blocks(
            lambda *pair: pair, keys, self.weights, meta=np.empty(0, object), name=_name("weighted-scores")
        )
        bins, weights = _folded(lambda pair: histogram(*pair), grid.added, pairs)
        chosen = bins[choose(grid.decoded(bins.real), weights, *[bins.imag] * len(classes))]
        labels, first = np.unique(chosen.imag, return_index=True)
        return keys.map_blocks(partial(_at_least, labels, chosen.real[first]), dtype=bool).persist()

    def take(self, rows: Any) -> Samples:
        subset = self.reweighted(self.weights * self._aligned(rows))
        subset.columns = self.columns
        return subset

    def with_values(self, values: Any, weights: Any = None) -> Samples:
        derived = copy.copy(self)
        derived.__dict__ = {"columns": None, "index": None, "_table": values}
        derived.weights = self.weights if weights is None else weights
        return derived

    def reweighted(self, weights: Any) -> Samples:
        return self.with_values(self._table, weights)

    def joined(self, other: Samples) -> Samples:
        columns = other._table if isinstance(other, Partitioned) else other.dense()
        return self.with_values(da.hstack([self._table, self._aligned(columns)]).rechunk({1: -1}))

    @cached_property
    def _weighing(self) -> tuple[int, float, float]:
        """In one reduction. Three would leave the weights' tasks with the scheduler, to clash with the next pass's."""
        powers = da.blockwise(
            lambda w: np.array([w > 0, w, w**2]), "ji", self.weights, "i", new_axes={"j": 3}, dtype=np.float64
        )
        count, total, squares = powers.sum(axis=1).compute()
        return int(count), float(total), float(squares)

    @cached_property
    def _survey(self) -> Survey:
        survey = self.gather(partial(Survey.of, SUBSAMPLE / self.total if len(self) > SUBSAMPLE else None))
        survey.subsample.columns = self.columns
        return survey

    def _aligned(self, array: Any) -> Any:
        """An array with an entry for each row, cut as the rows are."""
        array = as_array(array)
        if array.shape[:1] != self._table.shape[:1]:
            raise ValueError(f"expected one entry for each of {len(self._table):,} rows, not shape {array.shape}")
        return array.rechunk({0: self._table.chunks[0]})

    def checked_weights(self, weights: Any) -> Any:
        weights = self._aligned(weights).astype(np.float64)
        if weights.ndim != 1:
            raise ValueError(f"weights must hold one number for each row, not shape {weights.shape}")
        bad = ~(np.isfinite(weights) & (weights >= 0))
        any_bad, first, any_positive = da.compute(bad.any(), bad.argmax(), (weights > 0).any())
        if any_bad:
            raise ValueError(
                f"weights must be finite and non-negative, but weights[{first}] is {float(weights[first])}"
            )
        if not any_positive:
            raise ValueError("weights are all zero; at least one row needs a positive weight")
        return weights

    def checked_mask(self, mask: Any, name: str) -> Any:
        return self._aligned(flags(as_array(mask), len(self._table), name))

    def _blocks(self) -> Any:
        """A lazy vector whose chunks are `Block`s."""
        positions = da.arange(len(self._table), chunks=self._table.chunks[:1], dtype=np.int64)
        inputs = (self._table, "ij", self.weights, "i", positions, "i")
        make = partial(Block.of, self.columns)
        return da.blockwise(make, "i", *inputs, concatenate=True, meta=np.empty(0, object), name=_name("block"))

    def _lazily(self, function: Callable[[Block], Array], shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
        axes, meta = dict(zip("j", shape, strict=False)), np.empty((0, *shape), dtype)
        return da.blockwise(
            function, "i" + "".join(axes), self._blocks(), "i", new_axes=axes, meta=meta, name=_name("rows")
        )


class Block(Samples):
    """Some rows on a worker, which name their cells by their place in the whole table."""

    @staticmethod
    def of(columns: Any, values: Array, weights: Array, positions: Rows) -> Block:
        block = object.__new__(Block)
        block.values, block.weights = np.ascontiguousarray(values), weights
        block.columns, block.index = columns, positions
        return block

    def __sizeof__(self) -> int:
        """Dask plans its transfers and its spilling by this."""
        return int(self.values.nbytes)

    def cell_name(self, row: int, column: int) -> str:
        return f"row {row if self.index is None else self.index[row]}, {self.column_name(column)}"


@dataclass(frozen=True)
class Survey:
    """The weight and the moments of some rows, and those of them that belong to the subsample."""

    total: float
    mean: Array
    covariance: Array
    subsample: Samples

    @staticmethod
    def of(rate: float | None, block: Samples) -> Survey:
        """Draw each row with a chance of `rate` times its weight, or without a rate, take them all."""
        subsample = block.reweighted(block.weights)
        if rate is not None:
            drawn = grid.uniform(block.index + 1) <= rate * block.weights
            subsample = block.with_values(block.values[drawn], np.maximum(rate * block.weights[drawn], 1))
        with np.errstate(over="ignore", invalid="ignore"):
            moments = block.mean, block.covariance
        return Survey(block.total, *moments, subsample)

    def __add__(self, other: Survey) -> Survey:
        share, first, second = other.total / (self.total + other.total), self.subsample, other.subsample
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            covariance = (1 - share) * (self.covariance + share * np.outer(step, step)) + share * other.covariance
        both = first.with_values(np.vstack([first.values, second.values]), np.append(first.weights, second.weights))
        return Survey(self.total + other.total, self.mean + share * step, covariance, both)


def needs_every_row() -> UnsupportedError:
    return UnsupportedError(
        "this needs every row on one machine, and these rows are in a Dask collection. If they fit in memory, call "
        ".compute() on it first; docs/scale.md lists what runs on the workers"
    )


def as_array(values: Any) -> Any:
    """A Dask array whose blocks are not empty and have known lengths, which may take a pass to count."""
    if hasattr(values, "to_dask_array"):
        array = values.optimize().to_dask_array(lengths=True)  # optimising may join partitions, so it comes first
    elif is_dask(values):
        array = values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
    else:
        array = da.from_array(np.asarray(values), name=False)
    return array.rechunk({0: tuple(filter(None, array.chunks[0]))}) if array.ndim and array.size else array


def _name(prefix: str) -> str:
    """Dask would otherwise name a task by hashing all that its function holds."""
    return f"{prefix}-{uuid.uuid4().hex}"


def _finite(block: Block) -> Array:
    block._require_finite()
    return np.asarray(block.values)


def _on_weighted(function: Callable[[Samples], T], block: Block) -> T | None:
    rows = block.weights > 0
    return function(block if rows.all() else block.take(rows)) if rows.any() else None


def _at_least(labels: Array, least: Array, keys: Any) -> Mask:
    chosen = np.zeros(len(keys), bool)
    for label, code in zip(labels, least, strict=True):
        chosen |= (keys.imag == label) & (keys.real >= code)
    return chosen


def _folded(function: Callable[[Any], Any], combine: Callable[[Any, Any], Any], chunks: Any) -> Any:
    """Summarise each chunk, and join the summaries in a tree on the workers. None stands for no rows."""

    def first(chunk: Any, **_: Any) -> dict[str, Any]:
        return {"summary": function(chunk)}

    def join(parts: Any, **_: Any) -> dict[str, Any]:
        found = [part["summary"] for part in (parts if isinstance(parts, list) else [parts])]
        found = [summary for summary in found if summary is not None]
        return {"summary": reduce(combine, found) if found else None}

    options = {"concatenate": False, "split_every": 4, "dtype": object, "meta": np.empty((), object)}
    return da.reduction(chunks, first, join, **options).compute()["summary"]
