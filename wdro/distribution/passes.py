"""Passes over a table in blocks that fit the processor's cache. A long pass shares the blocks among threads."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from wdro.checks import Array

BLOCK_CELLS = 2**17
RUN = 4  # blocks that a thread takes at a time, so that two threads seldom wait for the same fresh page
THREADED_FROM = 4  # runs
SLIGHT = 2**17  # multiplications
WIDE = 150  # columns from which BLAS's own threads speed up the work on a table
MOST_THREADS = 8  # more would only queue for the interpreter

_borrowing = threading.Lock()  # BLAS's limit is the whole process's, so only one caller at a time may change it
_borrowed = ContextVar("borrowed", default=1)


@contextmanager
def borrowed_threads(work: float = math.inf) -> Iterator[None]:
    """Keep BLAS to one thread, and give the passes as many as it had. Whatever limits BLAS then limits them too.

    On small matrices BLAS's threads gain nothing, and they lose much when another program has one of the cores.
    Where the `work` of the largest product is too slight to start them, BLAS is left alone.
    """
    if work < SLIGHT:
        yield
        return
    with ExitStack() as undo:
        blas = _blas(len(sys.modules))
        threads = max((library.num_threads for library in blas.lib_controllers), default=1)
        if threads > 1 and _borrowing.acquire(blocking=False):
            undo.callback(_borrowing.release)
            undo.enter_context(blas.limit(limits=1))
            undo.callback(_borrowed.reset, _borrowed.set(min(threads, MOST_THREADS)))
        yield


def threads_for_table(count: int, width: int) -> AbstractContextManager[None]:
    """Borrow the threads for many small products on a table, unless it is wide enough for BLAS to use them well."""
    return borrowed_threads(100 * count * width) if width < WIDE else nullcontext()


def slices(count: int, width: int) -> list[slice]:
    step = max(256, BLOCK_CELLS // width)
    return [slice(start, start + step) for start in range(0, count, step)]


def summed(function: Callable[[slice], Any], blocks: list[slice]) -> Any:
    """Add up a function of the blocks, in an order that does not depend on the number of threads."""
    runs, context = [blocks[start : start + RUN] for start in range(0, len(blocks), RUN)], copy_context()

    def total(run: list[slice]) -> Any:
        return context.copy().run(sum, map(function, run))  # the context holds numpy's errstate

    if len(runs) < THREADED_FROM:
        return sum(map(total, runs))
    with borrowed_threads(), ThreadPoolExecutor(threads := _borrowed.get()) as pool:
        return sum((pool.map if threads > 1 else map)(total, runs))


def stacked(function: Callable[[slice], Array], count: int, width: int) -> Array:
    """Put what a function gives for each block of `count` rows into one new array."""
    first, *others = slices(max(count, 1), width)
    head = function(first)
    whole = np.empty((count, *head.shape[1:]), head.dtype)
    whole[first] = head

    def fill(rows: slice) -> int:
        whole[rows] = function(rows)
        return 0

    summed(fill, others)
    return whole


@lru_cache(maxsize=1)
def _blas(modules: int) -> Any:
    """Looked up again after an import, which may have brought a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas")
