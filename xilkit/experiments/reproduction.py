"""The paper's main table as a figure: ours against the published value in each cell, and the way there."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from xilkit.experiments import published
from xilkit.experiments.figures import NAMES, legend_entries, mean_curves, row_names
from xilkit.plots.figures import Plot, tidy
from xilkit.plots.pictures import BLUE, VERMILION

POINTS, SDS = 2, 2  # a cell is far from the paper's if it is more than both of these away
HEADINGS = {"test_accuracy": "test accuracy", "wr_gradient": "wr, gradient", "wr_GradCAM": "wr, GradCAM"}
HEADINGS |= {"wr_LIME": "wr, LIME"}
OURS: dict[bool, dict[str, Any]] = {  # by whether the cell is far
    False: {"fmt": "o", "color": BLUE, "label": "ours"},
    True: {"fmt": "D", "color": VERMILION, "label": f"ours, over {POINTS} points and {SDS} sd away"},
}


def cells(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of an Outcome's table that the figure shows, with `published_sd` and whether each `is_far`."""
    shown = table[table["metric"].isin(HEADINGS)].copy()
    where = zip(shown["dataset"], shown["method"], shown["metric"], strict=True)
    shown["published_sd"] = [published.figure("main", *cell)[1] for cell in where]
    distance = (shown["mean"] - shown["published"]).abs()
    return shown.assign(is_far=(distance > POINTS) & (distance > SDS * shown["published_sd"]))


def draw(title: str, table: pd.DataFrame, runs: pd.DataFrame) -> Plot:
    shown = cells(table).assign(name=row_names)
    count = shown["dataset"].nunique()
    description = f"{title}: ours and the published value for each cell, and each epoch's accuracy"
    figure = Plot(description, 10, 2.7 * count + 4)
    *rows, bottom = figure.subfigures(count + 1, 1, squeeze=False, height_ratios=[*[2.7] * count, 4])[:, 0]
    for number, (dataset, some) in enumerate(shown.groupby("dataset", sort=False)):
        rows[number].suptitle(NAMES[dataset], x=0.01, ha="left", fontweight="bold", fontsize=11)
        for axes, metric in zip(rows[number].subplots(1, len(HEADINGS), sharey=True), HEADINGS, strict=True):
            _against_published(axes, some[some["metric"] == metric].reset_index())
            axes.set_title(f"{HEADINGS[metric]} (%)", fontsize=10)
        axes = bottom.add_subplot(1, count, number + 1, xlabel="epoch", ylabel="test accuracy (%)")
        for curve, style in mean_curves(runs, dataset):  # each has one point for each epoch
            axes.plot(range(1, len(curve) + 1), curve, markevery=7, linewidth=1.2, **style)
        axes.set_title(NAMES[dataset], fontsize=10)
        tidy(axes)
    rows[0].legend(
        *legend_entries(rows[0].axes), loc="upper right", ncols=3, frameon=False, fontsize=9, borderaxespad=0
    )
    bottom.suptitle("After each epoch", x=0.01, ha="left", fontweight="bold", fontsize=11)
    bottom.legend(*legend_entries(bottom.axes), loc="outside lower center", ncols=8, frameon=False, fontsize=9)
    return figure


def _against_published(axes: Axes, rows: pd.DataFrame) -> None:
    theirs, spread, label = rows["published"], SDS * rows["published_sd"], f"published ± {SDS} sd"
    axes.errorbar(theirs, rows.index, xerr=spread, fmt="|", color="#555555", markersize=11, label=label)
    for is_far, style in OURS.items():
        some = rows[rows["is_far"] == is_far]
        axes.errorbar(some["mean"], some.index, xerr=some["sd"].fillna(0), markersize=5, **style)
    axes.set_yticks(rows.index, rows["name"], fontsize=9)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    tidy(axes)
