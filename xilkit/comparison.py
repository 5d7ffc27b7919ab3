"""Runs side by side: a table, wr bars, and each explainer's maps of the same images."""

import base64
import html
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from xilkit import plots
from xilkit.checks import one_of, whole_number
from xilkit.datasets.task import Split, Task
from xilkit.explain import Explainer
from xilkit.scores import EXPLAINERS, IMAGES, as_explainers, drain, scoring

PICTURES = 2
HEADINGS = {
    "test_accuracy": "test accuracy",
    "val_accuracy": "validation accuracy",
    "worst_group_accuracy": "worst group",
    "flip_rate": "flip rate",
}
LEGEND = (
    "All in percent. Flip rate: predictions that change when only the decoy is redrawn. Chance: the wr of a mask "
    "in a random place. Mass: absolute attribution inside the mask. Blank: maps with nothing positive, left out of wr."
)


@dataclass(repr=False, eq=False)
class Comparison:
    """The result of `compare`. As a cell's last value it shows itself.

    table: a row for each run. Besides `test_accuracy`, `worst_group_accuracy` and `flip_rate`, it has
           `wr_NAME`, `chance_NAME`, `left_out_NAME` and `mass_NAME` for each explainer.
    maps:  maps[run][explainer] is (n, 1, H, W), for the images in `sample`
    """

    table: pd.DataFrame
    maps: dict[str, dict[str, Tensor]]
    sample: Split
    _shown_in_cell: int | None = None

    @cached_property
    def figure(self) -> Figure:
        return plots.comparison(self.table, self.maps, self.sample.x)

    def __repr__(self) -> str:
        shown = [column for column in self.table if not column.startswith(("mass_", "left_out_"))]
        return self.table[shown].round(1).to_string()

    def _ipython_display_(self) -> None:
        """At most once in a cell, since `compare` shows its result even when that is assigned to a name."""
        from IPython import get_ipython
        from IPython.display import display

        cell = get_ipython().execution_count
        if cell != self._shown_in_cell:
            self._shown_in_cell = cell
            display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)

    def _repr_html_(self) -> str:
        names = [column.removeprefix("wr_") for column in self.table if column.startswith("wr_")]
        plain = [column for column in HEADINGS if column in self.table]
        head = ["", "feedback", *(HEADINGS[column] for column in plain), *(f"wr, {name}" for name in names)]
        rows = ["".join(f"<th>{_text(cell)}</th>" for cell in head)]
        for run, row in self.table.iterrows():
            cells = [_text(row["feedback"]), *(f"{row[column]:.1f}" for column in plain)]
            cells += [
                f"<b>{row[f'wr_{name}']:.1f}</b><br><small>chance {row[f'chance_{name}']:.0f}, "
                f"mass {row[f'mass_{name}']:.0f}, blank {row[f'left_out_{name}']:.0f}</small>"
                for name in names
            ]
            rows.append(f"<th>{_text(run)}</th>" + "".join(f"<td>{cell}</td>" for cell in cells))
        picture = base64.b64encode(plots.png(self.figure)).decode()
        return (
            f"<table class='tex2jax_ignore mathjax_ignore'><tr>{'</tr><tr>'.join(rows)}</tr></table>"
            f"<p><small>{LEGEND}</small></p><img style='max-width:100%' src='data:image/png;base64,{picture}' "
            "alt='Bars of the wr scores in the table, and each run&#39;s maps of the same images'>"
        )


def _text(value: Any) -> str:
    return html.escape(str(value))


def compare(
    runs: Mapping[str, Any],
    task: Task,
    explainers: Iterable[Explainer] = EXPLAINERS,
    *,
    images: int = IMAGES,
    split: str = "test",
    show: bool = True,
) -> Comparison:
    """Score Runs or models, by name. wr is taken on the split's first `images` images, the rest on all of it.

    While you are still choosing settings, pass split="val". In a notebook the result is shown, unless show=False.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise ValueError('Give the runs by name, such as compare({"before": fooled, "after": fixed}, task).')
    data: Split = getattr(task, one_of("split", split, ["test", "val"]))
    explainers, images = as_explainers(explainers), whole_number("images", images, 1)
    rows, maps = [], {}
    for name, run in runs.items():
        row, all_maps = drain(scoring(run, task, data, explainers, images))
        rows.append({"feedback": getattr(run, "feedback", ""), **row})
        maps[name] = {explainer: each[:PICTURES].clone() for explainer, each in all_maps.items()}
    result = Comparison(pd.DataFrame(rows, index=list(runs)), maps, data[: min(PICTURES, images)])
    if show and "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        result._ipython_display_()
    return result
