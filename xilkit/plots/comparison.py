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

from xilkit._util.checks import one_of, whole_number
from xilkit._util.work import drain
from xilkit.documents import Documents
from xilkit.explain import Explainer, named
from xilkit.explain.base import as_explainers
from xilkit.metrics.columns import HEADINGS, OF_SENTENCES, WR_LEGEND, describe
from xilkit.metrics.scores import PICTURES, explained, map_scores, prediction_scores
from xilkit.plots import bars, figures
from xilkit.task import Split, Task


@dataclass(repr=False, eq=False)
class Comparison:
    """The result of `compare`. As a cell's last value it shows itself.

    table: a row for each run. docs/methods.md lists the columns, such as `test_accuracy` and `wr_GradCAM`.
    maps:  maps[run][explainer] is (n, 1, H, W), for the images in `sample`
    """

    table: pd.DataFrame
    maps: dict[str, dict[str, Tensor]]
    sample: Split
    _shown_in_cell: int | None = None

    @cached_property
    def figure(self) -> Figure:
        if isinstance(self.sample.x, Documents):
            return bars.text_comparison(self.table)
        return bars.image_comparison(self.table, self.maps, self.sample.x[:])

    @property
    def _plain(self) -> list[str]:
        """The columns that are shown as plain numbers."""
        if isinstance(self.sample.x, Documents):
            return [name for name in self.table if name.startswith(("test_", "val_", "flip_", *OF_SENTENCES))]
        return [name for name in HEADINGS if name in self.table]

    def __repr__(self) -> str:
        shown = ["feedback", *self._plain, *(name for name in self.table if name.startswith(("wr_", "chance_")))]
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
        plain = self._plain
        legend = " ".join(dict.fromkeys(["All in percent.", *(describe(column)[1] for column in plain)]))
        if names:
            legend += WR_LEGEND
        head = ["", "feedback", *(describe(column)[0] for column in plain), *(f"wr, {name}" for name in names)]
        rows = ["".join(f"<th>{_text(cell)}</th>" for cell in head)]
        for run, row in self.table.iterrows():
            cells = [_text(row["feedback"]), *(f"{row[column]:.1f}" for column in plain)]
            cells += [
                f"<b>{row[f'wr_{name}']:.1f}</b><br><small>chance {row[f'chance_{name}']:.0f}, "
                f"mass {row[f'mass_{name}']:.0f}, blank {row[f'left_out_{name}']:.0f}</small>"
                for name in names
            ]
            rows.append(f"<th>{_text(run)}</th>" + "".join(f"<td>{cell}</td>" for cell in cells))
        picture = base64.b64encode(figures.png(self.figure)).decode()
        return (
            f"<table class='tex2jax_ignore mathjax_ignore'><tr>{'</tr><tr>'.join(rows)}</tr></table>"
            f"<p><small>{legend}</small></p><img style='max-width:100%' src='data:image/png;base64,{picture}' "
            f"alt='{_text(getattr(self.figure, 'description', ''))}'>"
        )


def _text(value: Any) -> str:
    return html.escape(str(value))


def compare(
    runs: Mapping[str, Any],
    task: Task,
    explainers: Iterable[Explainer] | None = None,
    *,
    images: int | None = None,
    split: str = "test",
    show: bool = True,
) -> Comparison:
    """Score Runs or models, by name. wr is taken on the split's first `images` images, the rest on all of it.

    By default that is 100 images under the gradient, GradCAM and LIME; of photographs, 24 without LIME.
    Of text, the top three sentences of 200 documents are scored, under `sentence_weights` and `contribution`.

    While you are still choosing settings, pass split="val". In a notebook the result is shown, unless show=False.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise ValueError('Give the runs by name, such as compare({"before": fooled, "after": fixed}, task).')
    data: Split = getattr(task, one_of("split", split, ["test", "val"]))
    explainers = as_explainers(named(*task.defaults.explainers) if explainers is None else explainers)
    sample = explained(task, data, None if images is None else whole_number("images", images, 1))
    rows: list[dict[str, Any]] = []
    maps: dict[str, dict[str, Tensor]] = {}
    for name, run in runs.items():
        row = drain(prediction_scores(run, task, data, split))
        maps[name] = {}
        for each in explainers:
            scores, all_maps = drain(map_scores(run, sample, each))
            row |= scores
            maps[name][each.name] = all_maps[:PICTURES].clone()
        rows.append({"feedback": getattr(run, "feedback", ""), **row})
    result = Comparison(pd.DataFrame(rows, index=list(runs)), maps, sample[:PICTURES])
    if show and "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        result._ipython_display_()
    return result
