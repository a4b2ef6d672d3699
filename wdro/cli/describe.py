"""What a command found, as JSON values and as paragraphs."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

import wdro
from wdro.checks import Array, Mask
from wdro.cli import output
from wdro.cli.options import CONTAMINATION
from wdro.cli.output import Part
from wdro.cli.table import Table
from wdro.display import figure
from wdro.studies.removals import EXPLAINED, listing
from wdro.studies.wording import chance_record, chance_words


def removals(data: wdro.Filtered, source: Table) -> Part:
    return removed_of(data.kept, data.scores, data.explain, data.removal, data.source.index, source)


def removed_of(
    kept: Mask, scores: Array, explain: Callable[[int], Any], removal: wdro.Removal | None, labels: Any, source: Table
) -> Part:
    total, contamination, as_json = len(kept), source.options.contamination, source.options.json
    removed = listing(kept, scores, explain, labels, EXPLAINED if as_json else output.SHOWN_ROWS)
    every = output.records(removed.reset_index()) if as_json else None
    record = {"rows": total, "contamination": contamination, "removed": every, "removal": removal and removal.to_dict()}
    if removed.empty:
        why = "" if contamination else " The filter is off, since --contamination is 0."
        return record, f"Kept all {total:,} rows.{why}"
    shown = pd.DataFrame({"data row": removed.index, "": source.row_names(removed.index), "why": removed["reason"]})
    listed = output.aligned(shown if shown[""].any() else shown.drop(columns=""), limit=output.SHOWN_ROWS)
    return record, f"{removal}\n{listed}\nIf any of these rows is real, vouch for it with --keep."


def decision(problem: wdro.Problem, result: wdro.Result) -> Part:
    """The decision, what it may cost, and its guarantee."""
    values, blocks = named_values(wdro.models.decisions(problem, result))
    figures = {"value": result.value, "gap": result.gap, "radius": result.radius}
    chances = [chance_record(chance) for chance in problem.chance_constraints]
    lines = [f"Worst-case expected cost: {figure(result.value)}, at a radius of {figure(result.radius)}."]
    lines += [f"This is not proved optimal: the optimum may be up to {figure(result.gap)} lower."] * (not result.exact)
    lines += (textwrap.fill(chance_words(chance), 100) for chance in chances)
    record = {"decision": values, **figures, "exact": result.exact} | (
        {"chance_constraints": chances} if chances else {}
    )
    return record, "\n\n".join([blocks, "\n".join(lines)])


def certificate(guarantee: wdro.Certificate, source: Table) -> Part:
    words = str(replace(guarantee, removal=None))  # The paragraph before this one says what was removed.
    removed = guarantee.removal.share if guarantee.removal else 0.0
    if (
        source.options.contamination == CONTAMINATION
        and removed < CONTAMINATION / 2
        and guarantee.risk_bound < math.inf
    ):
        words += "\nIf you know that fewer rows can be bad, a smaller --contamination narrows these bounds greatly."
    return {"certificate": guarantee.to_dict()}, f"Certificate:\n{textwrap.indent(words, '  ')}"


def named_values(values: dict[str, Any]) -> Part:
    record, blocks = {}, []
    for name, value in values.items():
        if isinstance(value, float):
            record[name], block = value, f" {figure(value)}"
        else:
            record[name] = value.to_dict("index") if value.ndim == 2 else value.to_dict()
            table = pd.DataFrame(value).rename(index=str).reset_index(names=" ")
            block = "\n" + output.aligned(table, header=value.ndim == 2)
        blocks.append(f"{name}:{block}")
    return record, "\n\n".join(blocks)
