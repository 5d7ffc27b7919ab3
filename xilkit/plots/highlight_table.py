"""Documents' top sentences as a table for a notebook. The text is escaped, so markup in it stays text."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import torch
from torch import Tensor

from xilkit.documents import Documents
from xilkit.explain.sentences import TOP, top_sentences


@dataclass(repr=False)
class Highlights:
    names: list[str]
    rows: list[list[list[str]]]  # by document, then by name: the sentences

    def __repr__(self) -> str:
        lines = [f"{name}: {' | '.join(top)}" for row in self.rows for name, top in zip(self.names, row, strict=True)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        style = "style='text-align:left;vertical-align:top'"
        head = "".join(f"<th scope='col' {style}>{escape(name)}</th>" for name in self.names)
        body = [
            "".join(f"<td {style}><ul>{''.join(f'<li>{escape(each)}</li>' for each in top)}</ul></td>" for top in row)
            for row in self.rows
        ]
        return f"<table class='tex2jax_ignore mathjax_ignore'><tr>{'</tr><tr>'.join([head, *body])}</tr></table>"


def highlights(x: Documents, columns: Mapping[str, Tensor], k: int = TOP) -> Highlights:
    """A row for each of the documents x, and a column for each named set of maps or masks (N, 1, 1, S)."""
    chosen = []
    for maps in columns.values():
        top = top_sentences(maps.float(), x, k)
        chosen.append(top & maps if maps.dtype == torch.bool else top)
    rows = [[x.keeping(mask).text(row) for mask in chosen] for row in range(len(x))]
    return Highlights(list(map(str, columns)), rows)
