"""How results look in a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape


def card(title: str, facts: Mapping[str, object], note: str = "") -> str:
    """HTML for a titled table of facts, with a note below it. Every name and value stays text."""
    cell = '<{0} style="text-align:left;white-space:pre-wrap">{1}</{0}>'.format
    rows = (cell("th", escape(name)) + cell("td", escape(figure(value))) for name, value in facts.items())
    table = "".join(f"<tr>{row}</tr>" for row in rows)
    below = f'<p style="white-space:pre-wrap">{escape(note)}</p>' if note else ""
    return f"<div><strong>{escape(title)}</strong><table>{table}</table>{below}</div>"


def figure(value: object) -> str:
    """A number as people read it, to about six digits; anything else as it prints."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value + 0.0:,.6g}"
