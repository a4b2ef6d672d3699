"""Samples whose rows stay on Dask's workers. Each pass runs the in-memory code on every block, and joins the results.

Only this module and `lazy_arrays` import Dask.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from wdro.checks import Array, Mask, Rows
from wdro.distribution import grid, lazy_arrays
from wdro.distribution.labels import are_names, as_pandas, listing
from wdro.distribution.lazy_arrays import aligned, as_array, by_block, is_fixed, task_name
from wdro.distribution.ranks import histogram
from wdro.distribution.samples import Samples, T, flags, is_dask
from wdro.distribution.survey import Survey
from wdro.errors import UnsupportedError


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
        self._table, self._frame = table.rechunk({1: -1}), None if self.columns is None else values
        self._pairings = list[Pairing]()  # All that is derived from these rows shares the list.
        self.weights = lazy_arrays.ones_beside(self._table)
        self._table = self._lazily(_finite, table.shape[1:])
        if weights is not None:
            self.weights = self.checked_weights(weights)

    def __len__(self) -> int:
        """The number of rows of positive weight."""
        return self._survey.count

    @property
    def dim(self) -> int:
        return int(self._table.shape[1])

    @property
    def total(self) -> float:
        return self._survey.total

    @property
    def size(self) -> float:
        return self.total if self.total >= len(self) else self.total**2 / self._survey.squares

    @cached_property
    def subsample(self) -> Samples:
        """Rows drawn by weight from all the blocks, whatever their order. A small table gives all."""
        rows = self._survey.subsample()
        rows.columns = self.columns
        return rows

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
        raise needs_every_row()

    def row(self, position: int) -> Array | None:
        """The row at a position in the whole table, or None if it has no weight."""
        starts = self._starts()
        number = int(starts.searchsorted(position, "right")) - 1
        place = slice(position - starts[number], position - starts[number] + 1)
        both = by_block(lambda block: (block.values[place], block.weights[place]), self._blocks())
        cells, weight = _folded(tuple, operator.add, both.blocks[number])
        if not len(weight):
            raise lazy_arrays.changing_order()
        return np.array(cells[0]) if weight[0] else None

    def table(self) -> Any:
        return self._table[self.weights > 0]

    def map_rows(self, function: Callable[[Array], Array]) -> Any:
        example = function(np.ones((1, self.dim)))
        return self._lazily(
            lambda block: block.map_rows(function) if len(block) else example[:0], example.shape[1:], example.dtype
        )

    def average(self, function: Callable[[Array], Array]) -> Array:
        def weighed(block: Samples) -> tuple[Array, float]:
            return block.total * block.average(function), block.total

        sums, total = self.gather(weighed, lambda first, second: (first[0] + second[0], first[1] + second[1]))
        return np.asarray(sums / total)

    def gather(self, function: Callable[[Samples], T], combine: Callable[[T, T], T] = operator.add) -> T:
        summary: T = self._pass(partial(_on_weighted, function), combine, self._blocks())
        return summary

    def tally(self, function: Callable[[Samples, Mask], T], mask: Any) -> T:
        pairs = by_block(lambda *pair: pair, self._blocks(), mask)
        summary: T = self._pass(lambda pair: function(*pair), operator.add, pairs)
        return summary

    def transformed(self, function: Callable[[Samples], Samples]) -> Samples:
        def on_weighted(block: Block) -> Array:
            values, rows = np.zeros_like(block.values), block.weights > 0
            if rows.any():
                values[rows] = function(block.take(rows)).values
            return np.asarray(values)

        return self.with_values(self._lazily(on_weighted, (self.dim,)))

    def law(self, function: Callable[[Samples], Array]) -> tuple[Array, Array]:
        codes, weights = self.gather(lambda block: grid.spread(function(block), block.weights), grid.added)
        return grid.decoded(codes), weights / weights.sum()

    def select(self, choose: Callable[..., Mask], scores: Any, *classes: Any) -> Any:
        """Choose on a histogram of the scores, and return the verdicts as a function of each row's own score.

        Only if the rows always come in one order do the workers hold on to the verdicts, at a byte a row.
        """
        keys = scores.map_blocks(grid.code_above, dtype=np.int32)
        keys = keys + 1j * classes[0] if classes else keys  # a complex number sorts as a pair
        keys = _held_if_fixed(keys)
        bins, weights = self._pass(tuple, grid.added, by_block(histogram, keys, self.weights))
        chosen = bins[choose(grid.decoded(bins.real), weights, *[bins.imag] * len(classes))]
        if not len(chosen):
            return None
        labels, first = np.unique(chosen.imag, return_index=True)
        return _held_if_fixed(keys.map_blocks(partial(_at_least, labels, chosen.real[first]), dtype=bool))

    def take(self, rows: Any) -> Samples:
        subset = self.reweighted(self.weights * aligned(rows if is_dask(rows) else self._paired(rows), self._table))
        subset.columns = self.columns
        return subset

    def with_values(self, values: Any, weights: Any = None) -> Samples:
        derived = copy.copy(self)
        shared = {"_frame": self._frame, "_pairings": self._pairings}
        derived.__dict__ = {"columns": None, "index": None, "_table": values, **shared}
        derived.weights = self.weights if weights is None else weights
        return derived

    def reweighted(self, weights: Any) -> Samples:
        return self.with_values(self._table, weights)

    def joined(self, other: Samples) -> Samples:
        columns = self._paired(other._table if isinstance(other, Partitioned) else other.dense())
        return self.with_values(self._lazily(_side_by_side, (self.dim + other.dim,), np.float64, columns))

    def checked_weights(self, weights: Any) -> Any:
        weights = self._per_row(weights, "weights")
        if weights.ndim != 1:
            raise ValueError(f"weights must hold one number for each row, not shape {weights.shape}")
        weights = aligned(weights.astype(np.float64), self._table)
        if not _folded(bool, operator.or_, by_block(_any_weight, weights, self._lazy_starts())):
            raise ValueError("weights are all zero; at least one row needs a positive weight")
        return self._paired(weights)

    def checked_mask(self, mask: Any, name: str) -> Any:
        if (mask := self._per_row(mask, name)).shape != (len(self._table),):
            flags(mask, len(self._table), name)
        return self._paired(mask.map_blocks(lambda block: flags(block, len(block), name), meta=np.empty(0, bool)))

    @cached_property
    def _survey(self) -> Survey:
        return self.gather(partial(Survey.of, len(self._table)))

    def _per_row(self, values: Any, name: str) -> Any:
        """An argument as a Dask array. A pandas series is matched to a frame's rows by label, if they have labels."""
        values, frame = as_pandas(values), self._frame
        if frame is not None and hasattr(values, "iloc") and not is_dask(values) and values.ndim == 1:
            index, is_numbered = values.index, frame.divisions[:: frame.npartitions] == (0, len(values) - 1)
            if index.is_unique and index.dtype.kind == frame.index.dtype.kind and (is_numbered or are_names(index)):
                if len(values) > len(self._table):
                    raise ValueError(f"{name} has {len(values):,} labels, but there are {len(self._table):,} rows")
                values = frame.map_partitions(partial(_by_label, values, name), meta=values.iloc[:0])
        return as_array(values)

    def _paired(self, values: Any) -> Any:
        """An array in the same blocks as the rows. Every pass will check that each row meets the same entry in it."""
        array = aligned(values if is_dask(values) else as_array(values), self._table)
        array = lazy_arrays.with_length_checked(array, self._table)
        if not (is_fixed(array) and is_fixed(self._table)):
            self._pairings.append(Pairing(by_block(lazy_arrays.pairing, self._table, array)))
        return array

    def _pass(self, function: Callable[[Any], Any], combine: Callable[[Any, Any], Any], chunks: Any) -> Any:
        """As `_folded`, where None stands for no rows. It checks that what was paired with the rows is still so."""

        def first(parts: tuple[Any, ...]) -> tuple[Any, Any]:
            return function(parts[0]), np.array(parts[1:], np.uint64)

        def join(one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
            found = [summary for summary in (one[0], other[0]) if summary is not None]
            return reduce(combine, found) if found else None, one[1] + other[1]

        pairings = list(self._pairings)
        summary, sums = _folded(first, join, by_block(lambda *parts: parts, chunks, *(p.checksums for p in pairings)))
        for pairing, checksum in zip(pairings, sums.tolist(), strict=True):
            pairing.confirm(checksum)
        return summary

    def _starts(self) -> Rows:
        return np.cumsum([0, *self._table.chunks[0][:-1]])

    def _lazy_starts(self) -> Any:
        return da.from_array(self._starts(), chunks=1, name=task_name(lazy_arrays.FIXED))

    def _blocks(self) -> Any:
        """A lazy vector whose chunks are `Block`s."""
        return by_block(partial(Block.of, self.columns), self._table, self.weights, self._lazy_starts())

    def _lazily(
        self, function: Callable[..., Array], shape: tuple[int, ...], dtype: Any = np.float64, *beside: Any
    ) -> Any:
        """What a function makes of each block, and of the same block of other arrays, as an array."""
        blocks, axes = by_block(function, self._blocks(), *beside), dict(zip("j", shape, strict=False))
        options = {"new_axes": axes, "meta": np.empty((0, *shape), dtype), "name": task_name("rows")}
        return da.blockwise(
            np.asarray, "i" + "".join(axes), blocks, "i", adjust_chunks={"i": self._table.chunks[0]}, **options
        )


class Pairing:
    """Each block's checksum of an array beside the rows, and their sum on the first pass."""

    def __init__(self, checksums: Any) -> None:
        self.checksums, self._seen = checksums, set[int]()

    def confirm(self, checksum: int) -> None:
        self._seen.add(checksum)
        if len(self._seen) > 1:
            raise lazy_arrays.changing_order()


class Block(Samples):
    """Some rows on a worker, which name their cells by their place in the whole table."""

    @staticmethod
    def of(columns: Any, values: Array, weights: Array, start: Rows) -> Block:
        block = object.__new__(Block)
        block.values, block.weights = np.ascontiguousarray(values), weights
        block.columns, block.index = columns, start + np.arange(len(values))
        return block

    def __sizeof__(self) -> int:
        """Dask plans its transfers and its spilling by this."""
        return int(self.values.nbytes)

    def cell_name(self, row: int, column: int) -> str:
        return f"row {row if self.index is None else self.index[row]}, {self.column_name(column)}"


def needs_every_row() -> UnsupportedError:
    return UnsupportedError(
        "this needs every row on one machine, and these rows are in a Dask collection. If they fit in memory, call "
        ".compute() on it first; docs/scale.md lists what runs on the workers"
    )


def _held_if_fixed(array: Any) -> Any:
    return (
        array.map_blocks(np.asarray, meta=array, name=task_name(lazy_arrays.FIXED)).persist()
        if is_fixed(array)
        else array
    )


def _by_label(series: Any, name: str, partition: Any) -> Any:
    places = series.index.get_indexer(partition.index)
    if (places < 0).any():
        raise ValueError(f"{name} must have each of the rows' labels (missing: {listing(partition.index[places < 0])})")
    return series.iloc[places]


def _any_weight(weights: Array, start: Rows) -> bool:
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(f"weights must be finite and non-negative, but weights[{start[0] + row}] is {weights[row]}")
    return bool(weights.any())


def _side_by_side(block: Block, columns: Array) -> Array:
    return np.hstack([block.values, columns])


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
    """Summarise each chunk, and join the summaries in a tree on the workers."""

    def first(chunk: Any, computing_meta: bool = False, **_: Any) -> Any:
        return chunk if computing_meta else {"summary": function(chunk)}

    def join(parts: Any, **_: Any) -> dict[str, Any]:
        return {
            "summary": reduce(combine, [part["summary"] for part in (parts if isinstance(parts, list) else [parts])])
        }

    options = {"concatenate": False, "split_every": 4, "dtype": object, "meta": np.empty((), object)}
    return da.reduction(chunks, first, join, name=task_name("fold"), **options).compute()["summary"]
