"""One self-contained HTML page about a decision."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any

import pandas as pd

import wdro
from wdro.display import figure
from wdro.studies import wording
from wdro.studies.removals import EXPLAINED, removed_rows

FORMAT_VERSION = 1


def report(
    problem: wdro.Problem,
    result: wdro.Result,
    comparison: pd.DataFrame | None = None,
    radii: pd.DataFrame | None = None,
    *,
    title: str = "Decision study",
    settings: Mapping[str, object] | None = None,
    row_names: Mapping[Any, str] | None = None,
    cautions: Sequence[str] = (),
) -> str:
    """The page's HTML: the decision, its certificate, the removed rows, the comparisons and the plots.

    Parameters
    ----------
    problem, result
        The decision to present.
    comparison, radii : data frames from `compare`, optional
        One of methods, and one of radii.
    settings : dict, optional
        Facts to list at the end, such as the source of the data.
    row_names : dict, optional
        Words to show beside the labels of removed rows.
    cautions : list of str
        Warnings for the top of the page, such as the filter's.

    Examples
    --------
    >>> problem = wdro.models.newsvendor(wdro.data.restaurant(), holding=1, backorder=9)
    >>> "steak" in report(problem, problem.solve())
    True
    """
    import jinja2

    from wdro import plots
    from wdro.certificates.wording import conditions, footing, statements  # This loads cvxpy, which is slow.

    data, certificate = problem.ball.filtered, result.certificate()
    removed = removed_rows(data)
    charts = {
        "rows": _chart(plots.rows, data) if data.contamination else None,
        "spectrum": _chart(plots.spectrum, data) if len(removed) else None,
        "tau": _chart(plots.tau, certificate),
        "worst_case": _worst_case_chart(problem, result),
        "injected": _cost_chart(comparison, "injected"),
        "sample_size": _cost_chart(comparison, "sample_size"),
        "radius": _cost_chart(radii, "radius"),
    }
    tables = {"comparison": comparison, "radii": radii}
    given = {name: table for name, table in tables.items() if table is not None}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": figure, "short": wording.short}
    return environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8")).render(
        title=title,
        settings={**(settings or {}), "wdro": wdro.__version__},
        format_version=FORMAT_VERSION,
        decisions={name: _as_table(name, value) for name, value in wdro.models.decisions(problem, result).items()},
        result=result,
        chances=[wording.chance_words(wording.chance_record(c)) for c in problem.chance_constraints],
        certificate=certificate,
        guaranteed=certificate.risk_bound < float("inf"),
        statements=statements(certificate),
        conditions=conditions(certificate),
        footing=footing(certificate),
        data=data,
        removed=removed,
        cautions=cautions,
        shown=removed[:EXPLAINED],
        row_names=row_names or {},
        tables={name: wording.readable(table) for name, table in given.items()},
        verdicts=[] if comparison is None else wording.verdicts(comparison),
        errors=sorted({error for table in given.values() for error in table["error"] if error}),
        explanation=problem.explain(),
        charts=charts,
    )


def _as_table(name: str, value: Any) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value.rename_axis(columns=name)
    return pd.DataFrame({name: value}, [""] if isinstance(value, float) else None).rename_axis(columns="")


def _cost_chart(table: pd.DataFrame | None, against: str) -> dict[str, str] | None:
    return None if table is None or table[against].nunique() < 2 else _chart(wdro.plots.cost, table, against)


def _worst_case_chart(problem: wdro.Problem, result: wdro.Result) -> dict[str, str] | None:
    if not result.radius or problem.chance_constraints:
        return None
    try:
        return _chart(wdro.plots.worst_case, result.worst_case_distribution(), problem.ball.filtered)
    except wdro.UnsupportedError:
        return None


def _chart(plot: Callable[..., Any], *subject: Any) -> dict[str, str]:
    """A plot as an image that can run no script, with its text left for the browser's fonts to draw."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "wdro"}):
        ax = plot(*subject, ax=Figure((5.2, 3.7), layout="constrained").subplots())
        ax.figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return {"title": ax.get_title(), "data": base64.b64encode(image.getvalue()).decode()}
