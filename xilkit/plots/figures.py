"""Figures. They are made without pyplot, which keeps global state and is not safe off the main thread."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from xilkit._engine.class_order import matched
from xilkit.documents import Inputs, as_images
from xilkit.explain import named
from xilkit.explain.base import as_explainers
from xilkit.kinds import kind_of
from xilkit.metrics.predictions import predict
from xilkit.plots.pictures import ORANGE, PALETTE, SKY, is_speckled, overlay, peak, with_mask
from xilkit.rows import Rows
from xilkit.task import UNLABELLED, Split

COLUMNS = 12  # of a table, at most
KEY = "orange: above 0   blue: below 0   blank map: 0 everywhere   each map has its own scale"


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


def draw(axes: Axes, image: Tensor, map: Tensor | None = None, ink: str = "wrong") -> None:
    """An image (C, H, W), with a map (1, H, W) over it and that map's scale below. A bool map is a mask, in `ink`."""
    axes.set(xticks=[], yticks=[])
    if map is not None and map.dtype == torch.bool:
        axes.imshow(with_mask(image, map, ink))
        return
    axes.imshow(overlay(image, map), interpolation="nearest")
    if map is not None:
        axes.set_xlabel(peak(map) + (", size only" if is_speckled(map) else ""), fontsize=7.5, labelpad=1.5)


def picture_size(x: Inputs) -> tuple[float, float]:
    """The width and height of one picture, in inches."""
    if not kind_of(x).has_pixels:
        raise ValueError("These are no images. Show sentences with xk.plots.highlights, and rows with their .frame.")
    scale = kind_of(x).inches / max(x.shape[2:])
    return max(scale * x.shape[3], 1), max(scale * x.shape[2], 0.5)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def images(x: Tensor, titles: Iterable[Any] = (), columns: int | None = None) -> Plot:
    """x (N, C, H, W), which may also be masks."""
    width, height = picture_size(x)
    if not len(x):
        raise ValueError("There are no images to show.")
    columns = min(columns or round(10 / width), len(x))
    rows = math.ceil(len(x) / columns)
    titles = list(map(str, titles.tolist() if isinstance(titles, Tensor) else titles))
    described = f"{len(x)} images, captioned: {', '.join(titles[:20])}" if titles else f"{len(x)} images"
    figure = Plot(described, columns * (width + 0.05), rows * (height + 0.25))
    captions = iter(titles)
    for number, image in enumerate(x, start=1):
        axes = figure.add_subplot(rows, columns, number)
        draw(axes, image)
        axes.set_title(label(next(captions, ""), 14), fontsize=9)
    return figure


def maps(x: Inputs, rows: Mapping[str, Tensor], titles: Iterable[Any] = (), *, right: Iterable[str] = ()) -> Plot:
    """The images x (N, C, H, W), and under them a row for each named set of maps (N, 1, H, W).

    A row of bool is drawn as masks: in the ink of "ignore this", or of "look here" if `right` names it.
    The rows of a table get a bar for each column.
    """
    if isinstance(x, Rows):
        return column_bars(x, rows, titles)
    width, height = picture_size(x)
    titles, right = list(titles), [right] if isinstance(right, str) else list(right)
    size = max(len(x) * (width + 0.1) + 1.2, 5), (len(rows) + 1) * (height + 0.2) + (0.45 if titles else 0.15)
    figure = Plot(f"{len(x)} images, and under them a row for each of: {', '.join(rows)}", *size)
    grid = figure.subplots(1 + len(rows), len(x), squeeze=False)
    for line, (name, row) in zip(grid, [("image", None), *rows.items()], strict=True):
        ink = "right" if name in right else "wrong"
        for column, axes in enumerate(line):
            draw(axes, as_images(x[column]), None if row is None else row[column], ink)
        line[0].set_ylabel(label(name, 14), rotation=0, ha="right", va="center", fontsize=9)
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(label(title, 12), fontsize=9)
    if any(row.dtype != torch.bool for row in rows.values()):
        figure.supxlabel(KEY, fontsize=8)
    return figure


def column_bars(x: Rows, maps: Mapping[str, Tensor], titles: Iterable[Any] = ()) -> Plot:
    """A line of panels for each of the rows x, with a panel for each named set of maps (N, 1, 1, F)."""
    count = min(COLUMNS, len(x.columns))
    size = 2.2 * len(maps) + 2.8, len(x) * (0.17 * count + 0.45) + 0.55
    figure = Plot(f"For {len(x)} rows, a bar for each column under each of: {', '.join(maps)}", *size)
    grid, captions = figure.subplots(len(x), len(maps), squeeze=False, sharey="row"), iter(titles)
    for row, line in enumerate(grid):
        values = torch.stack([each[row].flatten().float().cpu() for each in maps.values()])
        shares = values.abs() / values.abs().amax(dim=1, keepdim=True).clamp(min=1e-30)
        shown, cells = shares.amax(dim=0).topk(count).indices.sort().values, x.text(row)
        for axes, name, bars in zip(line, maps, values[:, shown].tolist(), strict=True):
            axes.barh(range(count), bars, color=[ORANGE if bar > 0 else SKY for bar in bars])
            axes.set_title(label(name, 24) * (row == 0), fontsize=9)
            axes.tick_params(labelsize=8)
            tidy(axes)
        line[0].set_yticks(range(count), [label(f"{x.columns[at][:24]} = {cells[at][:12]}", 40) for at in shown])
        line[0].set_ylabel(label(next(captions, ""), 16), fontsize=9)
        line[0].invert_yaxis()
    which = f"   the {count} strongest of {len(x.columns)} columns" * (count < len(x.columns))
    figure.supxlabel(
        f"orange: for the answer   blue: against it   a gradient's bars show only its size{which}", fontsize=8
    )
    return figure


def explanations(
    model: Any, x: Inputs | Split, explainers: Iterable[Any] | None = None, *, classes: Sequence[str] = ()
) -> Plot:
    """One model's answers and maps of x (N, C, H, W), a row for each explainer.

    x:       may be a part of a task, such as `task.test[:8]`, whose labels are then shown too
    classes: their names, such as `task.classes`
    """
    x, labels = (x.x, x.y.tolist()) if isinstance(x, Split) else (x, [])
    model = matched(model, classes, x)
    explainers = named(*kind_of(x).explainers) if explainers is None else explainers
    names = dict(enumerate(classes)) | {UNLABELLED: "?"}
    titles = [f"says {names.get(answer, answer)}" for answer in predict(model, x).tolist()]
    if labels:
        titles = [f"label {names.get(y, y)}, {says}" for y, says in zip(labels, titles, strict=True)]
    return maps(x, {each.name: each(model, x) for each in as_explainers(explainers)}, titles)


def lines(table: pd.DataFrame, ylabel: str = "accuracy (%)", *, log: bool = False) -> Plot:
    """A line for each column of the table, against its index."""
    figure = Plot(f"{ylabel} against {table.index.name}: {', '.join(map(str, table))}", 7.5, 3.2)
    axes, names = figure.subplots(), None
    if not pd.api.types.is_numeric_dtype(table.index):
        names, table = table.index, table.set_axis(pd.RangeIndex(len(table), name=table.index.name))
    for name, colour, marker in zip(table, cycle(PALETTE), cycle("os^Dv<P>X")):
        column = table[name].dropna()
        axes.plot(column.index, column, color=colour, marker=marker, markersize=4)
    axes.set(xlabel=label(table.index.name or "", 60), ylabel=label(ylabel, 40), xscale="log" if log else "linear")
    if names is not None:
        axes.set_xticks(table.index, [label(name, 24) for name in names])
    tidy(axes)
    entries = [label(name, 24) for name in table]  # given outright, or one that starts with _ would be left out
    figure.legend(axes.lines, entries, loc="outside right center", frameon=False, fontsize=9)
    return figure
