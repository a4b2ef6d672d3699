"""Run cells in parallel, show progress, and remember the finished ones."""

from __future__ import annotations

import functools
import inspect
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

import wdro
from wdro.studies.cell import Cell, Design, Record

FORMAT_VERSION = 1
Checkpoint = str | os.PathLike[str] | None


def run(
    design: Design, cells: Sequence[Cell], n_jobs: int | None, checkpoint: Checkpoint, progress: bool
) -> list[list[Record]]:
    """The records of each cell. A checkpoint knows a cell by all that its records depend on; failures are retried."""
    import joblib
    from tqdm import tqdm

    study = joblib.hash((wdro.__version__, _essence(_inputs(design)))) if checkpoint else ""
    keys = [joblib.hash((study, vars(cell))) if checkpoint else str(i) for i, cell in enumerate(cells)]
    with _opened(checkpoint) as store:
        done = {key: json.loads(records) for key, records in store.execute("select key, records from cells")}
        waiting = {key: cell for key, cell in zip(keys, cells, strict=True) if key not in done}
        tasks = (joblib.delayed(_keyed)(key, cell, design) for key, cell in waiting.items())
        finished = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
        count = {"total": len(cells), "initial": len(cells) - len(waiting)}
        for key, records in tqdm(
            finished, "study", unit=" cells", disable=not progress, delay=2, mininterval=1, leave=False, **count
        ):
            done[key] = records
            if not any(record["error"] for record in records):
                store.execute("insert or replace into cells values (?, ?)", (key, json.dumps(records)))
    return [done[key] for key in keys]


def _keyed(key: str, cell: Cell, design: Design) -> tuple[str, list[Record]]:
    with threadpool_limits(1):  # or the last digits would depend on n_jobs
        return key, cell.run(design)


@contextmanager
def _opened(checkpoint: Checkpoint) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(checkpoint or ":memory:", isolation_level=None)) as store:
            if not store.execute("select * from sqlite_master").fetchall():
                store.executescript(
                    f"begin; pragma user_version = {FORMAT_VERSION};"
                    "create table cells (key text primary key, records text); commit;"
                )
            if (version := store.execute("pragma user_version").fetchone()[0]) != FORMAT_VERSION:
                raise sqlite3.DatabaseError(f"its format version is {version}, not {FORMAT_VERSION}")
            yield store
    except sqlite3.DatabaseError as error:
        raise ValueError(f"cannot use {checkpoint} as a checkpoint ({error}); name a new file") from None


def _inputs(design: Design) -> dict[str, Any]:
    rows = design.rows
    names = None if rows.columns is None else list(rows.columns)
    inputs = vars(design) | {"rows": (rows.values, rows.weights, names), "dates": rows.dates}
    # What was not given stays out of the key, so that the key of such a study is the one that it was stored under.
    return {name: value for name, value in inputs.items() if value is not None or name not in ("keep", "dates")}


def _essence(item: Any, seen: tuple[Any, ...] = ()) -> Any:
    """Stand in for a function by its code and the values that it reads, so that an edited model is run again."""
    import joblib

    if isinstance(item, list | tuple | dict):
        return [_essence(entry, seen) for entry in (item.items() if isinstance(item, dict) else item)]
    if isinstance(item, functools.partial):
        return _essence([item.func, item.args, item.keywords], seen)
    if inspect.iscode(item):
        return [item.co_code, item.co_names, _essence(item.co_consts)]
    if inspect.isfunction(item) and item not in seen and not str(item.__module__).startswith("wdro."):
        enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
        read = [item.__globals__[name] for name in _names(item.__code__) if name in item.__globals__]
        own = [value for value in read if not callable(value) or getattr(value, "__module__", "") == item.__module__]
        return _essence([item.__code__, item.__defaults__, item.__kwdefaults__, *enclosed, *own], (*seen, item))
    named = inspect.isfunction(item) or inspect.ismodule(item) or inspect.isclass(item)
    return joblib.hash(getattr(item, "__qualname__", item.__name__) if named else item)


def _names(code: Any) -> list[str]:
    return [*code.co_names, *(name for inner in code.co_consts if inspect.iscode(inner) for name in _names(inner))]
