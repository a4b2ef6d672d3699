"""Findings in plain words, for the terminal and the report alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from wdro.studies.methods import WITHOUT_BALL

if TYPE_CHECKING:
    from wdro.problem import ChanceConstraint

METHOD_NAMES = {
    "sample-average": "Sample average",
    "wdro": "Plain WDRO",
    "filter": "Filter only",
    "filter+wdro": "Filter + WDRO",
    "outlier-robust": "Outlier-robust ball",
}


def chance_record(chance: ChanceConstraint) -> dict[str, Any]:
    settings = {name: getattr(chance, name) for name in ("kind", "exact", "risk", "radius")}
    return settings | {"violation": chance.violation_bound(), "failure_bound": chance.failure_bound()}


def chance_words(record: dict[str, Any]) -> str:
    return (
        f"Chance constraint ({record['kind']}): on any distribution in the ball it fails with probability at most "
        f"{record['violation']:.1%}, where {record['risk']:.1%} is allowed."
    )


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A comparison with headings in words, without the settings and the scores that tell nothing here."""

    def percent(name: str) -> pd.Series:
        return table[name].map(lambda share: "" if pd.isna(share) else f"{share:.1%}".replace(".0%", "%"))

    def rounded(name: str) -> pd.Series:
        return table[name].map(short)

    columns = {
        "contamination": (percent("contamination"), table["contamination"].nunique() > 1),
        "corrupted": (percent("injected"), table["injected"].any()),
        "training rows": (rounded("sample_size").replace("", "all"), table["sample_size"].notna().any()),
        "method": (table["method"].map(METHOD_NAMES), True),
        "radius": (rounded("radius_used").mask(table["method"].isin(WITHOUT_BALL), ""), True),
        "cost": (rounded("cost"), True),
        "95% interval": ((rounded("cost_low") + " to " + rounded("cost_high")).replace(" to ", ""), True),
        "cost, all rows": (rounded("cost_all_rows"), not table["cost_all_rows"].equals(table["cost"])),
        "constraint failed": (percent("violation"), table["violation"].notna().any()),
        "promised": (rounded("promised"), True),
        "promise held": (percent("promise_held"), True),
        "certified": (rounded("risk_bound"), True),
        "removed": (percent("removed"), table["removed"].any()),
        "failed": (table["failed"].astype(str) + " of " + table["trials"].astype(str), table["failed"].any()),
    }
    return pd.DataFrame({name: column for name, (column, telling) in columns.items() if telling})


def short(value: float, digits: int = 4) -> str:
    if pd.isna(value):
        return ""
    return (
        "none"
        if value == float("inf")
        else f"{value:,.0f}"
        if 10 ** (digits - 1) <= abs(value) < 1e12
        else f"{value:.{digits}g}"
    )


def verdicts(table: pd.DataFrame) -> list[str]:
    """At the least and the most corruption, how filter + WDRO did beside the sample average."""
    lines = []
    for share in sorted({table["injected"].min(), table["injected"].max()}):
        level = table[(table["injected"] == share) & (table["failed"] == 0)]
        ours, plain = (level[level["method"] == name] for name in ("filter+wdro", "sample-average"))
        if len(ours) == len(plain) == 1:
            a, b = ours.iloc[0], plain.iloc[0]
            setting = f"With {100 * share:g}% of the training rows corrupted" if share else "On the rows as they are"
            overlap = a["cost_low"] <= b["cost_high"] and b["cost_low"] <= a["cost_high"]
            lines.append(
                f"{setting}, filter + WDRO cost {short(a['cost'])} on held-out rows and the sample average "
                f"{short(b['cost'])}{'; their intervals overlap' * bool(overlap)}."
            )
    return lines
