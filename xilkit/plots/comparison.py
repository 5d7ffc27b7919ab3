"""Runs side by side: a table, wr bars, and each explainer's maps of the same images."""

import base64
import html
import math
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
from xilkit.metrics.columns import COLLAPSED, COLUMNS, OF_MAPS, OF_SENTENCES, describe, flatters_a_collapse
from xilkit.metrics.scores import PICTURES, explained, map_scores, prediction_scores
from xilkit.metrics.verdicts import Verdict, verdict
from xilkit.plots import bars, figures
from xilkit.revise import refit
from xilkit.task import Split, Task


@dataclass(repr=False, eq=False)
class Comparison:
    """The result of `compare`. As a cell's last value it shows itself.

    table: a row for each run. docs/methods.md lists the columns, such as `test_accuracy` and `wr_GradCAM`.
    maps:  maps[run][explainer] is (n, 1, H, W), for the images in `sample`
    verdict: a sentence on the last run that had feedback, or None if there is nothing to say
    """

    table: pd.DataFrame
    maps: dict[str, dict[str, Tensor]]
    sample: Split
    _shown_in_cell: int | None = None
    verdict: Verdict | None = None

    @cached_property
    def figure(self) -> Figure:
        if isinstance(self.sample.x, Documents):
            return bars.text_comparison(self._shown)
        return bars.image_comparison(self._shown, self.maps, self.sample.x[:])

    @property
    def _shown(self) -> pd.DataFrame:
        collapsed = self.table.index[self.table["collapsed"] > 0] if "collapsed" in self.table else []
        table = _without_flattery(self.table, collapsed)
        return table.rename(index={name: f"{name} (collapsed)" for name in collapsed})

    @property
    def _plain(self) -> list[str]:
        """The columns that are shown as plain numbers."""
        if isinstance(self.sample.x, Documents):
            return [name for name in self.table if name.startswith(("test_", "val_", "flip_", *OF_SENTENCES))]
        return [name for name in COLUMNS if name in self.table]

    def __repr__(self) -> str:
        shown = ["feedback", *self._plain, *(name for name in self.table if name.startswith(("wr_", "chance_")))]
        table = self._shown[shown].to_string(float_format=_number, na_rep="–")
        return f"{self.verdict}\n{table}" if self.verdict else table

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
        meanings = {describe(column)[1]: describe(column)[0].split(", ")[0] for column in plain}
        if names:
            meanings |= dict(zip(OF_MAPS.values(), ("wr", "chance", "mass", "blank"), strict=True))
        if "collapsed" in self.table:
            meanings[COLLAPSED] = "collapsed"
        legend = "".join(f"<b>{_text(name)}:</b> {_text(meaning)}<br>" for meaning, name in meanings.items())
        summary = "What these scores mean (all in percent, but blank is a count)" if names else "What these scores mean"
        head = ["", "feedback", *(describe(column)[0] for column in plain), *(f"wr, {name}" for name in names)]
        rows = ["".join(f"<th>{_text(cell)}</th>" for cell in head)]
        for run, row in self._shown.iterrows():
            cells = [_text(row["feedback"]), *(_number(row[column]) for column in plain)]
            cells += [
                f"<b>{_number(row[f'wr_{name}'])}</b><br><small>chance {_number(row[f'chance_{name}'], 0)}, "
                f"mass {_number(row[f'mass_{name}'], 0)}, blank {_number(row[f'left_out_{name}'], 0)}</small>"
                for name in names
            ]
            rows.append(f"<th>{_text(run)}</th>" + "".join(f"<td>{cell}</td>" for cell in cells))
        picture = base64.b64encode(figures.png(self.figure)).decode()
        return (
            f"<p class='tex2jax_ignore mathjax_ignore'>{_text(self.verdict or '')}</p>"
            f"<table class='tex2jax_ignore mathjax_ignore'><tr>{'</tr><tr>'.join(rows)}</tr></table>"
            f"<details><summary>{summary}</summary><small>{legend}</small></details>"
            f"<img style='max-width:100%' src='data:image/png;base64,{picture}' "
            f"alt='{_text(getattr(self.figure, 'description', ''))}'>"
        )


def _without_flattery(table: pd.DataFrame, rows: Iterable[Any]) -> pd.DataFrame:
    table = table.copy()
    for row in rows:
        table.loc[row, [column for column in table if flatters_a_collapse(column)]] = math.nan
    return table


def _number(value: float, digits: int = 1) -> str:
    return "–" if math.isnan(value) else f"{value:.{digits}f}"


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

    A sentence judges the last run that had feedback: against a run of as many steps without, or else the first.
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
    table = pd.DataFrame(rows, index=list(runs))
    said = _verdict(runs, dict(zip(runs, rows, strict=True)), task)
    if "collapsed" in table:
        table["collapsed"] = table["collapsed"].fillna(0)
        table = _without_flattery(table, [name for name in _revised(runs) if table.loc[name, "collapsed"]])
    result = Comparison(table, maps, sample[:PICTURES], verdict=said)
    if show and "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        result._ipython_display_()
    return result


def _revised(runs: Mapping[str, Any]) -> list[str]:
    return [name for name, run in runs.items() if getattr(run, "strategy", "none") not in ("none", refit.CONTROL)]


def _verdict(runs: Mapping[str, Any], rows: Mapping[str, Any], task: Task) -> Verdict | None:
    revised = _revised(runs)
    others = [name for name in runs if name not in revised]
    if not (revised and others):
        return None
    newest = revised[-1]
    controls = [name for name in others if getattr(runs[name], "steps", None) == runs[newest].steps]
    control = controls[-1] if controls else others[0]
    said = verdict(rows[newest], rows[control], task, runs[newest].strategy, f"“{control}”")
    if said.kind not in ("broken", "expected loss") and not rows[newest].keys() & {"flip_rate", "recall_lost"}:
        return None
    return Verdict(said.kind, f"{newest}. {said}")
