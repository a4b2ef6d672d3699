"""A digest of what a problem is, which depends on neither cvxpy's ids nor the process that built it."""

from __future__ import annotations

import dataclasses
import hashlib
from numbers import Number
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

import wdro
from wdro.distribution import Samples

# These attributes hold ids or messages, or follow from the others.
IGNORED = {"id", "constr_id", "dual_variables", "_label", "words", "scores", "scorer", "removal"}


class UnknownPartError(TypeError):
    """A part has code of its own, so its attributes do not say what it does."""


def fingerprint(*items: Any) -> str:
    """A digest of problems, samples, arrays and plain values. Two that differ in any of their numbers get two."""
    reader = _Reader()
    reader.read(items)
    return reader.digest.hexdigest()


class _Reader:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # Each object is held, so that no other takes its address.
        self._variables: dict[int, int] = {}

    def read(self, item: Any) -> None:
        if item is None or isinstance(item, Number | str | bytes | slice | range | np.generic | type(...)):
            self._write(repr(item))
        elif isinstance(item, np.ndarray) and item.dtype != object:
            self._write(f"{item.dtype}{item.shape}")
            self.digest.update(item.tobytes())
        elif type(item) in (list, tuple):
            self._write(f"{len(item)} entries")
            for entry in item:
                self.read(entry)
        elif id(item) in self._seen:
            self._write(f"part {self._seen[id(item)][0]}")
        else:
            self._seen[id(item)] = len(self._seen), item
            self._write("Filtered" if isinstance(item, wdro.Filtered) else type(item).__qualname__)  # Recalled or not.
            self.read(self._parts(item))

    def _write(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode())

    def _parts(self, item: Any) -> Any:
        """What decides the meaning of an object. A variable is known by the order in which it first appears."""
        if isinstance(item, dict):
            return list(item.items())
        if isinstance(item, np.ndarray | pd.Index):
            return item.shape, repr(item.tolist())
        if sparse.issparse(item):
            entries = sparse.coo_array(item)
            return item.shape, *entries.coords, entries.data
        if isinstance(item, cp.Variable):
            return self._variables.setdefault(item.id, len(self._variables)), item.shape, list(item.attributes.items())
        if isinstance(item, cp.Constant | cp.Parameter):
            return item.value
        if type(item).__module__.partition(".")[0] not in ("cvxpy", "wdro"):
            raise UnknownPartError(f"cannot tell what a {type(item).__name__} does")
        if isinstance(item, cp.Problem):
            return item.objective, item.constraints
        if isinstance(item, wdro.Problem):
            return item.loss, item.ball, item.constraints, item.chance_constraints
        if isinstance(item, Samples):
            dates = None if item.dates is None else item.dates.to_numpy()
            return item.values, item.weights, repr(None if item.columns is None else list(item.columns)), dates
        names = [each.name for each in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else vars(item)
        return [(name, getattr(item, name)) for name in sorted(names) if name not in IGNORED and not _is_cache(name)]


def _is_cache(name: str) -> bool:
    return name.startswith("_lazy_") or name.endswith("__cache__")
