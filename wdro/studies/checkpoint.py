"""The file in which a study remembers its finished cells.

A cell's `place` is a digest of the table, the settings and the split. Each entry at a place holds the records of one
problem, which is known by its fingerprint, and the verdicts of the filter, so that the problem is quickly built again.
The table `cells` of version 0.1.0 does not say which problems were solved, so it is kept but never read.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import wdro
from wdro.studies.cell import Entry

FORMAT_VERSION = 1


class Checkpoint:
    def __init__(self, store: sqlite3.Connection) -> None:
        self._store = store
        self.entries = defaultdict[str, list[Entry]](list)
        for place, problem, records, training, kept in store.execute("select * from entries"):
            self.entries[place].append(Entry(json.loads(records), problem, training, kept))

    def add(self, place: str, entry: Entry) -> None:
        """Remember a cell, unless it failed or its problem cannot be recognised."""
        if entry.problem and entry not in self.entries[place] and not any(each["error"] for each in entry.records):
            row = place, entry.problem, json.dumps(entry.records), entry.training, entry.kept
            self._store.execute("insert or replace into entries values (?, ?, ?, ?, ?)", row)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as store:
            if not store.execute("select * from sqlite_master").fetchall():
                store.executescript(
                    f"begin; pragma user_version = {FORMAT_VERSION};"
                    "create table cells (key text primary key, records text); commit;"
                )
            if (version := store.execute("pragma user_version").fetchone()[0]) != FORMAT_VERSION:
                raise sqlite3.DatabaseError(f"its format version is {version}, not {FORMAT_VERSION}")
            store.execute("select key, records from cells limit 0")  # Another program's database fails here, unchanged.
            store.execute(
                "create table if not exists entries (place text, problem text, records text, training text, kept blob, "
                "primary key (place, problem, training))"
            )
            yield Checkpoint(store)
    except sqlite3.DatabaseError as error:
        raise ValueError(f"cannot use {path} as a checkpoint ({error}); name a new file") from None


@functools.cache
def library() -> str:
    """A digest of wdro's own source, which decides the filter's verdicts, the solution and the scores.

    The models are left out. They are known by the problems that they build, and a checkout holds only a link to them.
    """
    root = Path(wdro.__file__).parent
    files = sorted(file for file in root.glob("**/*.py") if not file.is_relative_to(root / "models"))
    return hashlib.sha256(wdro.__version__.encode() + b"".join(file.read_bytes() for file in files)).hexdigest()
