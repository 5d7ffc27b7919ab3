"""Figures. They are made without pyplot, which keeps global state and is not safe off the main thread."""

import io
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from xilkit.metrics.scores import EXPLAINERS, as_explainers
from xilkit.plots.pictures import PALETTE, overlay, peak
from xilkit.task import kind_of

KEY = "orange: positive   blue: negative   each map has its own scale"


class Plot(Figure):
    """A Figure that a notebook shows as a cell's last value, with a description for screen readers."""

    def __init__(self, description: str, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained", facecolor="white")
        self.description = description

    def _repr_png_(self) -> tuple[bytes, dict[str, str]]:
        return png(self), {"alt": self.description}

    def __repr__(self) -> str:
        return f"<Plot: {self.description}>"


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90, metadata={"Software": None})
    return buffer.getvalue()


def label(text: Any, width: int = 18) -> str:
    """Wrapped, and with no $ for Matplotlib to read as a formula."""
    return textwrap.fill(str(text), width, max_lines=4, break_long_words=len(str(text)) > 24).replace("$", r"\$")


def _picture(axes: Axes, image: Tensor, map: Tensor | None = None) -> None:
    axes.imshow(overlay(image, map), interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    if map is not None:
        axes.set_xlabel(peak(map), fontsize=7.5, labelpad=1.5)


def _cell(x: Tensor) -> tuple[float, float]:
    """The width and height of one picture, in inches."""
    if kind_of(x) == "text":
        raise ValueError("These are documents. Show their sentences with xk.plots.highlights.")
    scale = (1 if kind_of(x) == "small" else 1.6) / max(x.shape[2:])
    return max(scale * x.shape[3], 1), max(scale * x.shape[2], 0.5)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def images(x: Tensor, titles: Iterable[Any] = (), columns: int | None = None) -> Plot:
    """x (N, C, H, W), which may also be masks."""
    width, height = _cell(x)
    columns = min(columns or round(10 / width), len(x))
    rows = -(-len(x) // columns)
    titles = list(map(str, titles.tolist() if isinstance(titles, Tensor) else titles))
    described = f"{len(x)} images" + f", captioned: {', '.join(titles[:20])}" * bool(titles)
    figure = Plot(described, columns * (width + 0.05), rows * (height + 0.25))
    captions = iter(titles)
    for number, image in enumerate(x, start=1):
        axes = figure.add_subplot(rows, columns, number)
        _picture(axes, image)
        axes.set_title(label(next(captions, ""), 14), fontsize=9)
    return figure


def maps(x: Tensor, rows: Mapping[str, Tensor]) -> Plot:
    """The images x (N, C, H, W), and under them a row for each named set of maps (N, 1, H, W)."""
    width, height = _cell(x)
    size = max(len(x) * (width + 0.1) + 1.2, 5), (len(rows) + 1) * (height + 0.2) + 0.15
    figure = Plot(f"{len(x)} images, and under them a row of maps for each of: {', '.join(rows)}", *size)
    grid = figure.subplots(1 + len(rows), len(x), squeeze=False)
    for line, (name, row) in zip(grid, [("image", None), *rows.items()], strict=True):
        for column, axes in enumerate(line):
            _picture(axes, x[column], None if row is None else row[column])
        line[0].set_ylabel(label(name, 14), rotation=0, ha="right", va="center", fontsize=9)
    figure.supxlabel(KEY, fontsize=8)
    return figure


def explanations(model: Any, x: Tensor, explainers: Iterable[Any] | None = None) -> Plot:
    """One model's maps of x (N, C, H, W), a row for each explainer."""
    explainers = EXPLAINERS[kind_of(x)] if explainers is None else explainers
    return maps(x, {each.name: each(model, x) for each in as_explainers(explainers)})


def lines(table: pd.DataFrame, ylabel: str = "accuracy (%)", *, log: bool = False) -> Plot:
    """A line for each column of the table, against its index."""
    figure = Plot(f"{ylabel} against {table.index.name}: {', '.join(map(str, table))}", 7.5, 3.2)
    axes = figure.subplots()
    for name, colour, marker in zip(table, cycle(PALETTE), cycle("os^Dv<P>X")):
        column = table[name].dropna()
        axes.plot(column.index, column, color=colour, marker=marker, markersize=4, label=label(name, 24))
    axes.set(xlabel=label(table.index.name or "", 60), ylabel=label(ylabel, 40), xscale="log" if log else "linear")
    tidy(axes)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def comparison(table: pd.DataFrame, maps: Mapping[str, Mapping[str, Tensor]], x: Tensor) -> Plot:
    """Grouped wr bars, beside a grid of runs × explainers on the images x (n, C, H, W)."""
    names = list(next(iter(maps.values())))
    scored = [name for name in names if f"wr_{name}" in table]
    width, height = _cell(x)
    widths = [3.2] * bool(scored) + [width] * (len(x) * max(len(names), 1))
    figure = Plot(
        "Each run's maps of the same images" + ", beside bars of the wr scores in the table" * bool(scored),
        sum(widths) * 1.05 + 1.3,
        len(table) * (max(height, 1) + 0.2) + 0.9,
    )
    grid = figure.subplots(len(table), len(widths), squeeze=False, width_ratios=widths)
    longest = max([table[f"{part}_{name}"].max() for name in scored for part in ("wr", "chance")] + [50])
    for line, (run, row) in zip(grid, table.iterrows(), strict=True):
        if scored:
            _bars(line[0], row, scored, longest, last=run == table.index[-1])
        cells = [(name, image) for name in names or [""] for image in range(len(x))]
        for axes, (name, image) in zip(line[bool(scored) :], cells, strict=True):
            _picture(axes, x[image], maps[run][name][image] if name else None)
            if run == table.index[0]:
                axes.set_title(label(name, 13), fontsize=9)
        line[0].set_ylabel(label(run), rotation=0, ha="right", va="center", fontsize=9, fontweight="bold", labelpad=10)
    if scored:
        grid[0, 0].set_title("wr (%); the black tick is chance", fontsize=9)
    figure.supxlabel(KEY, fontsize=8)
    return figure


def text_comparison(table: pd.DataFrame) -> Plot:
    """A panel for each score of sentences, with a bar for each run and explainer."""
    titles = {
        "precision": "precision@3 (%)",
        "shortcut": "shortcut in the top three (%)",
        "comprehensiveness": "comprehensiveness",
    }
    panels = {score: [name for name in table if name.startswith(f"{score}_")] for score in titles}
    panels = {score: columns for score, columns in panels.items() if columns} or {"accuracy": [table.columns[1]]}
    figure = Plot(
        f"Bars of each run's {' and '.join(panels)}, as in the table", 3.6 * len(panels) + 2.6, 0.5 * len(table) + 1.2
    )
    grid = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
    for axes, (score, columns) in zip(grid, panels.items(), strict=True):
        for number, (column, colour) in enumerate(zip(columns, cycle(PALETTE))):
            places = np.arange(len(table)) + (number + 0.5) * 0.8 / len(columns) - 0.4
            axes.barh(places, table[column], 0.8 / len(columns), color=colour, label=label(column.partition("_")[2]))
        if score == "precision":
            for baseline, name, style in (("random", "3 at random", ":"), ("last", "the last 3", "--")):
                axes.axvline(
                    table[columns[0].replace(score, baseline, 1)].iloc[0], color="black", linestyle=style, label=name
                )
        axes.set_title(titles.get(score, score), fontsize=10)
        tidy(axes)
    grid[0].set_yticks(range(len(table)), [label(run) for run in table.index])
    grid[0].invert_yaxis()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9)
    return figure


def _bars(axes: Axes, row: pd.Series, names: Sequence[str], longest: float, last: bool) -> None:
    places = np.arange(len(names))
    wr, chance = ([row[f"{part}_{name}"] for name in names] for part in ("wr", "chance"))
    axes.barh(places, wr, color=[colour for colour, _ in zip(cycle(PALETTE), names)], height=0.75)
    axes.vlines(chance, places - 0.45, places + 0.45, color="black", linewidth=1.5)
    axes.set_yticks(places, [label(name, 16) for name in names], fontsize=8)
    for place, value in enumerate(wr):  # in a column of their own: beside a bar, they would seem to label the tick
        axes.text(longest * 1.15, place, f"{value:.0f}", ha="right", va="center", fontsize=8, fontweight="bold")
    axes.set(xlim=(0, longest * 1.15), ylim=(len(names) - 0.4, -0.6))
    axes.tick_params(axis="x", labelbottom=last, labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
