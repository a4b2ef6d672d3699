"""Seeded faults, to see how a method stands up to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from wdro import checks
from wdro.checks import Array, Mask
from wdro.distribution import Samples

Corruption = Callable[[Array, Array, Generator], Array]  # (the rows to spoil, all the rows, rng) -> the spoiled rows


def _tenfold(rows: Array, table: Array, rng: Generator) -> Array:
    return 10 * rows


def _units(rows: Array, table: Array, rng: Generator) -> Array:
    return rows * np.where(np.arange(rows.shape[1]) == rng.integers(rows.shape[1]), 100, 1)


def _wild(rows: Array, table: Array, rng: Generator) -> Array:
    hit = np.arange(rows.shape[1]) == rng.integers(rows.shape[1], size=(len(rows), 1))
    return np.asarray(rows + 1000 * hit * table.std(axis=0))


def _shifted(rows: Array, table: Array, rng: Generator) -> Array:
    return np.asarray(rows + 6 * table.std(axis=0))


def _cluster(rows: Array, table: Array, rng: Generator) -> Array:
    offset = 6 * _direction(rows.shape[1], rng) + 0.05 * rng.standard_normal(rows.shape)
    return np.asarray(table.mean(axis=0) + offset * table.std(axis=0))


CORRUPTIONS: dict[str, Corruption] = {
    "tenfold": _tenfold,
    "units": _units,
    "wild": _wild,
    "shifted": _shifted,
    "cluster": _cluster,
}


def corrupt(
    rows: Any, share: float, kind: str | Corruption = "tenfold", *, shift: float = 0.0, random_state: Any = None
) -> tuple[Any, Mask]:
    """Return a copy of a table with a share of its rows spoiled, and the mask of those rows.

    Two-valued columns, such as labels, are left as they are.

    Parameters
    ----------
    rows : array or data frame
    share : float
        The global corruption: this share of the rows, rounded down, is spoiled.
    kind : str or function
        "tenfold" (the row times 10), "units" (one column times 100), "wild" (one cell of each row up by 1,000
        deviations), "shifted" (each cell up by 6 deviations), "cluster" (a tight clump 6 deviations from the
        mean), or a function (rows to spoil, all rows, generator) -> spoiled rows.
    shift : float
        The local corruption: all the other rows move this far, in one random direction.

    Examples
    --------
    >>> dirty, spoiled = corrupt([1, 2, 3, 4], 0.25, random_state=0)
    >>> dirty.ravel(), spoiled
    (array([ 1., 20.,  3.,  4.]), array([False,  True, False, False]))
    """
    samples, rng, spoil = Samples(rows), np.random.default_rng(random_state), resolve(kind)
    share, shift = checks.number(share, "share", below=1), checks.number(shift, "shift")
    values = samples.dense().copy()
    measured = ((values != values.min(axis=0)) & (values != values.max(axis=0))).any(axis=0)
    measured |= not measured.any()
    table = values[:, measured]
    spoiled = rng.permutation(len(table)) < math.floor(share * len(table) + 1e-9)
    if spoiled.any():
        values[np.ix_(spoiled, measured)] = spoil(table[spoiled], table, rng)
    values[np.ix_(~spoiled, measured)] += shift * _direction(table.shape[1], rng)
    samples.values = values
    return samples.table(), spoiled


def resolve(kind: str | Corruption) -> Corruption:
    if not callable(kind) and kind not in CORRUPTIONS:
        raise ValueError(f"a corruption is a function or one of {', '.join(CORRUPTIONS)}, not {kind!r}")
    return kind if callable(kind) else CORRUPTIONS[kind]


def _direction(dim: int, rng: Generator) -> Array:
    direction = rng.standard_normal(dim)
    return direction / np.linalg.norm(direction)
