"""Dask collections as arrays with an entry for each row, which may come in another order on every computation.

After a merge, a groupby or a shuffle, a partition can differ from pass to pass in its order and even in its length.
Arrays that come from one frame still agree within one computation, provided that they share the frame's tasks and
are combined block by block. So such an array is never optimised on its own, cut anew, or stored.
"""

from __future__ import annotations

import uuid
from typing import Any

import dask.array as da
import numpy as np

from wdro import checks
from wdro.checks import Array
from wdro.distribution import grid
from wdro.distribution.samples import is_dask

# The name of an array's first task says what is known of its rows.
FIXED = "fixed"  # They come in the same order on every computation.
COUNTED = "counted"  # They may not, and the lengths of the blocks are only those of one computation.

IGNORED_BITS = 12  # Of a single-precision number's 23, since a sum's last digits depend on the order of its terms.


def as_array(values: Any) -> Any:
    """A Dask array whose blocks have known lengths, which may take a pass to count. A masked cell is NaN."""
    if not is_dask(values):
        return da.from_array(np.asarray(checks.unmasked(values)), name=task_name(FIXED))
    if hasattr(values, "to_dask_array"):
        return _partitions(values).compute_chunk_sizes()
    is_unknown = np.isnan(values.shape).any()
    name, meta = task_name(COUNTED if is_unknown else "unmasked"), np.empty((0,) * values.ndim, values.dtype)
    array = values.map_blocks(checks.unmasked, meta=meta, name=name)
    return array.compute_chunk_sizes() if is_unknown else array


def aligned(array: Any, table: Any) -> Any:
    """An array with an entry for each row of a table, in the same blocks."""
    if array.shape[:1] != table.shape[:1]:
        raise ValueError(f"expected one entry for each of {len(table):,} rows, not shape {array.shape}")
    if array.numblocks[0] == table.numblocks[0] and is_counted(array) and is_counted(table):
        return da.Array(array.dask, array.name, (table.chunks[0], *array.chunks[1:]), meta=array)
    return array.rechunk({0: table.chunks[0]})


def is_fixed(array: Any) -> bool:
    """Whether all that an array is computed from is known to come in one order."""
    return all(name.startswith(FIXED) for name, inputs in array.dask.dependencies.items() if not inputs)


def is_counted(array: Any) -> bool:
    """Whether an array's blocks may change their lengths."""
    return any(name.startswith(COUNTED) for name in array.dask.layers)


def ones_beside(table: Any) -> Any:
    """A one for each row. The table is read for them only if its blocks may change their lengths."""
    if is_counted(table):
        return table.map_blocks(lambda rows: np.ones(len(rows)), drop_axis=1, meta=np.empty(0))
    return da.ones(len(table), chunks=table.chunks[:1], name=task_name(FIXED))


def with_length_checked(array: Any, table: Any) -> Any:
    """An aligned array whose blocks fail with a clear error if the table's no longer have their lengths."""
    if not (is_counted(array) or is_counted(table)):
        return array
    axes, options = "ik"[: array.ndim], {"concatenate": True, "meta": array, "name": task_name("checked")}
    return da.blockwise(_same_length, axes, array, axes, table, "ij", **options)


def by_block(function: Any, *arrays: Any) -> Any:
    """A lazy vector whose chunks are what a function returns for the same block of each array."""
    inputs = [part for array in arrays for part in (array, "ij"[: array.ndim])]
    options = {"concatenate": True, "align_arrays": False, "meta": np.empty(0, object), "name": task_name("block")}
    return da.blockwise(function, "i", *inputs, **options)


def pairing(rows: Array, beside: Array) -> int:
    """A checksum of which entries stand beside which rows, whatever the order of the pairs. Those of blocks add up."""
    with np.errstate(over="ignore"):
        bits = [np.column_stack([part]).astype(np.float32).view(np.uint32) >> IGNORED_BITS for part in (rows, beside)]
    hashes = grid.row_hashes(np.column_stack([part.sum(axis=1, dtype=np.float64) for part in bits]))
    return int(grid.uniform(hashes).view(np.uint64).sum())


def changing_order() -> ValueError:
    return ValueError(
        "the rows of this Dask collection change their order between passes, as after a merge or a shuffle, so they "
        "cannot be matched by position. Take the features, the target, the weights and keep as columns of one Dask "
        "data frame, or persist the collection first"
    )


def task_name(prefix: str) -> str:
    """Dask would otherwise name a task by hashing all that its function holds."""
    return f"{prefix}-{uuid.uuid4().hex}"


def _same_length(block: Any, rows: Array) -> Any:
    if len(block) != len(rows):
        raise changing_order()
    return block


def _partitions(frame: Any) -> Any:
    """A block for each partition. Dask's optimiser would give each selection of columns a shuffle of its own."""
    if is_stored := _reads_files_in_order(frame):
        frame = frame.optimize()  # It then reads only the columns that it needs.
    name, meta = task_name(FIXED if is_stored else COUNTED), np.asarray(frame._meta)
    blocks = {(name, i, *[0] * (frame.ndim - 1)): (np.asarray, key) for i, key in enumerate(frame.__dask_keys__())}
    chunks = (np.nan,) * len(blocks), *((width,) for width in meta.shape[1:])
    return da.Array({**frame.__dask_graph__(), **blocks}, name, chunks, meta=meta)


def _reads_files_in_order(frame: Any) -> bool:
    """Whether a frame only reads Parquet or CSV files or a pandas frame, computes cell by cell, and drops rows."""
    from dask.dataframe.dask_expr._expr import DropnaFrame, Elemwise, Filter
    from dask.dataframe.dask_expr.io import FromMap, FromPandas, ReadParquet

    def reads_csv(step: Any) -> bool:
        return isinstance(step, FromMap) and getattr(step.func, "func", step).__module__ == "dask.dataframe.io.csv"

    in_order = Elemwise | Filter | DropnaFrame | FromPandas | ReadParquet
    return all(isinstance(step, in_order) or reads_csv(step) for step in frame.expr.walk())
