"""Plots on matplotlib axes. Each function draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wdro.certificates import Certificate
from wdro.certificates.certificate import TERMS
from wdro.checks import Array, Rows
from wdro.distribution import Samples
from wdro.filtering import Filtered
from wdro.problem import WorstCase

BLUE, ORANGE = "#0072b2", "#d55e00"
MAX_POINTS = 2000  # of each kind; more are thinned evenly
STYLES = {
    "sample-average": ("#777777", "s", ":"),
    "wdro": ("#e69f00", "^", "--"),
    "filter": ("#009e73", "x", "-."),
    "outlier-robust": ("#cc79a7", "d", "-"),
}


def rows(data: Filtered, ax: Axes | None = None) -> Axes:
    """Each row's outlier score against its position, with the removed rows marked.

    Examples
    --------
    >>> import wdro
    >>> rows(wdro.w2project([*range(30), 900], contamination=0.1)).get_title()
    'Kept and removed rows'
    """
    ax = _axes(ax, "Kept and removed rows", "position in the table", "outlier score")
    for name, mask, colour, marker in (("kept", data.kept, BLUE, "."), ("removed", ~data.kept, ORANGE, "x")):
        shown = _thinned(np.flatnonzero(mask))
        ax.plot(shown, data.scores[shown], marker, color=colour, markersize=4, label=f"{name} ({mask.sum():,})")
    if data.scores.max() > 10 * (usual := data.scores[data.kept].max()) > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)), linscale=2)
    ax.set_ylim(bottom=0)
    return _with_legend(ax)


def spectrum(data: Filtered, ax: Axes | None = None) -> Axes:
    """The deviation along each principal direction, before and after filtering, in deviations of the kept columns."""
    ax = _axes(ax, "Spread before and after filtering", "principal direction", "standard deviation")
    unit = np.sqrt(data.distribution.covariance.diagonal())
    for name, samples, colour in (("all rows", data.source, ORANGE), ("kept rows", data.distribution, BLUE)):
        values = np.clip((samples.dense() - data.distribution.mean) / np.where(unit > 0, unit, 1), -1e100, 1e100)
        variances = np.linalg.eigvalsh(samples.with_values(values).covariance)[::-1]
        deviations = np.sqrt(np.maximum(variances, 0))
        ax.plot(range(1, samples.dim + 1), deviations, "o-", color=colour, markersize=4, label=name)
    if ax.get_ylim()[1] > 30:
        ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(ax)


def cost(table: pd.DataFrame, against: str = "injected", ax: Axes | None = None) -> Axes:
    """The held-out cost of each method, with its interval, against a column of a `wdro.studies.compare` table.

    `against` is "radius", "injected", "contamination" or "sample_size".
    Other settings that vary get lines of their own.
    """
    labels = {
        "radius": "radius",
        "injected": "share of training rows corrupted",
        "contamination": "stated contamination",
        "sample_size": "training rows",
    }
    if against not in labels:
        raise ValueError(f"against must be one of {', '.join(labels)}, not {against!r}")
    ax = _axes(ax, f"Cost against {labels[against]}", labels[against], "cost on held-out rows")
    x = "radius_used" if against == "radius" else against
    for method, own in table.groupby("method", sort=False):
        colour, marker, dashes = STYLES.get(str(method), (BLUE, "o", "-"))
        varying = [name for name in labels if name != against and own[name].nunique(dropna=False) > 1]
        for (_, *values), line in own.sort_values(x).groupby(["method", *varying], dropna=False):
            label = ", ".join(
                [str(method), *(f"{name} {value:g}" for name, value in zip(varying, values, strict=True))]
            )
            drawn = ax.plot(line[x], line["cost"], marker=marker, linestyle=dashes, label=label)[0]
            drawn.set_color(drawn.get_color() if varying else colour)
            ax.fill_between(line[x], line["cost_low"], line["cost_high"], color=drawn.get_color(), alpha=0.12, lw=0)
    if against == "radius" and (table[x] > 0).any():
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(table[x][table[x] > 0].min())), linscale=0.5)
        ax.set_xlim(left=0)
    elif against in ("injected", "contamination"):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(ax)


def worst_case(distribution: WorstCase, data: Any, column: int | None = None, ax: Axes | None = None) -> Axes:
    """The share of outcomes at or above each value of a column, on the ball's center `data` and in the worst case.

    `column` is a position; by default it is the column whose mean the worst case moves most, in deviations.
    """
    center = data.distribution if isinstance(data, Filtered) else data if isinstance(data, Samples) else Samples(data)
    worst = Samples(distribution.samples, distribution.weights).arranged(center.columns, "the worst case")
    if column is None:
        deviations = np.sqrt(center.covariance.diagonal())
        column = int(np.argmax(np.abs(worst.mean - center.mean) / np.where(deviations > 0, deviations, np.inf)))
    name = f"column {column}" if center.columns is None else str(center.columns[column])
    ax = _axes(ax, "The worst case" + " (only approached)" * (not distribution.attained), name, "share at or above")
    for label, samples, colour in (("the rows", center, BLUE), ("worst case", worst, ORANGE)):
        values, above = _survival(samples, column)
        ax.step(values, above, where="pre", color=colour, label=label)
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return _with_legend(ax)


def tau(certificate: Certificate, ax: Axes | None = None) -> Axes:
    """The terms of τ, each marked as proved, stated or estimated."""
    ax = _axes(ax, f"What makes up τ = {certificate.tau:.4g}", "distance", "")
    sizes = {name: size for name, size in reversed(certificate.terms.items()) if np.isfinite(size)}
    names = [f"{TERMS[name]}\n({certificate.basis[name]})" for name in sizes]
    ax.bar_label(ax.barh(names, list(sizes.values()), color=BLUE), fmt="%.3g", padding=3)
    ax.margins(x=0.15)
    return ax


def _survival(samples: Samples, column: int) -> tuple[Array, Array]:
    """Without the vanishing masses that stand in for a limit."""
    values, masses = samples.dense()[:, column], samples.probabilities
    order = np.argsort(values)
    order = order[masses[order] > 1e-6 / len(masses)]
    shown = _thinned(np.arange(len(order)))
    return values[order][shown], np.cumsum(masses[order][::-1])[::-1][shown]


def _thinned(positions: Rows) -> Rows:
    return positions.take(np.linspace(0, len(positions) - 1, min(len(positions), MAX_POINTS), dtype=np.intp))


def _axes(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(title=title, ylabel=y)
    ax.set_xlabel(x, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _with_legend(ax: Axes) -> Axes:
    ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=4, frameon=False)
    return ax
