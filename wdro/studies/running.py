"""Run cells in parallel, and show progress."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import nullcontext

from wdro.distribution.passes import one_thread
from wdro.studies.cell import Cell, Design, Entry, Record
from wdro.studies.checkpoint import library, opened

Checkpoint = str | os.PathLike[str] | None


def run(
    design: Design, cells: Sequence[Cell], n_jobs: int | None, checkpoint: Checkpoint, progress: bool
) -> list[list[Record]]:
    """The records of each cell. Those that a checkpoint holds for the same problem are not solved again."""
    import joblib
    from tqdm import tqdm

    places, done = _places(design, cells) if checkpoint else [], {}
    with opened(checkpoint) if checkpoint else nullcontext() as store:
        known = [store.entries[place] for place in places] if store else [None] * len(cells)
        tasks = (joblib.delayed(_numbered)(i, cell, design, known[i]) for i, cell in enumerate(cells))
        finished = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
        for number, entry in tqdm(
            finished, "study", len(cells), unit=" cells", disable=not progress, delay=2, mininterval=1, leave=False
        ):
            done[number] = entry.records
            if store:
                store.add(places[number], entry)
    return [done[number] for number in range(len(cells))]


def _places(design: Design, cells: Sequence[Cell]) -> list[str]:
    """For each cell, a digest of all that decides its scores besides the problem: the held-out rows and the scoring."""
    from wdro.studies.fingerprint import fingerprint  # It loads cvxpy, which `wdro filter` has no use for.

    study = fingerprint(library(), design.rows)
    return [fingerprint(study, cell) for cell in cells]


def _numbered(number: int, cell: Cell, design: Design, known: list[Entry] | None) -> tuple[int, Entry]:
    with one_thread():  # or the last digits would depend on n_jobs
        return number, cell.recall(design, known or []) or cell.run(design, is_remembered=known is not None)
