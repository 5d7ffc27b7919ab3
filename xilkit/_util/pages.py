"""A self-contained HTML page."""

from collections.abc import Iterable
from html import escape

STYLE = """
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.45 system-ui, sans-serif; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 9px; border-bottom: 1px solid #ddd; text-align: left; }
h2 { margin-top: 2.5rem; }
"""


def page(title: str, parts: Iterable[str]) -> str:
    """`parts` are HTML, in which any text of a user's has been escaped."""
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{STYLE}</style>'
    return "\n".join([head, f"<h1>{escape(title)}</h1>", *parts])
