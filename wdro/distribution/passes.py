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

_borrowed = ContextVar("borrowed", default=1)


class _BlasLimit:
    """BLAS's thread count is the whole process's, so it is restored only when the last of its holders has left."""

    def __init__(self) -> None:
        self._lock, self._holders, self._counts = threading.Lock(), 0, list[tuple[Any, int]]()

    @contextmanager
    def held(self) -> Iterator[int]:
        """Keep BLAS to one thread, and yield the number that this took from it."""
        with self._lock:
            libraries = _libraries("blas", len(sys.modules)).lib_controllers
            taken = [(library, count) for library in libraries if (count := library.num_threads or 1) > 1]
            for library, _ in taken:
                library.set_num_threads(1)
            self._holders, self._counts = self._holders + 1, self._counts + taken
        try:
            yield max((count for _, count in taken), default=1)
        finally:
            with self._lock:
                self._holders -= 1
                while self._counts and not self._holders:
                    library, count = self._counts.pop()
                    library.set_num_threads(count)


_blas_limit = _BlasLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS, OpenMP and the passes to one thread. OpenMP's count belongs to the calling thread alone."""
    with _blas_limit.held(), _libraries("openmp", len(sys.modules)).limit(limits=1):
        yield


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
        if (threads := undo.enter_context(_blas_limit.held())) > 1:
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


@lru_cache(maxsize=2)
def _libraries(kind: str, modules: int) -> Any:
    """Looked up again after an import, which may have brought a library of its own."""
    return ThreadpoolController().select(user_api=kind)
