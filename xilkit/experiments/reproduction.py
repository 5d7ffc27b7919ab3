"""The paper's main table as a figure: ours against the published value in each cell, and the way there."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from xilkit.experiments import published
from xilkit.experiments.figures import OTHER, STYLES, legend_entries, mean_curve, row_names
from xilkit.plots.figures import Plot, tidy
from xilkit.plots.pictures import BLUE, VERMILION

POINTS, SDS = 2, 2  # a cell is far from the paper's if it is more than both of these away
HEADINGS = {"test_accuracy": "test accuracy", "wr_gradient": "wr, gradient", "wr_GradCAM": "wr, GradCAM"}
HEADINGS |= {"wr_LIME": "wr, LIME"}


def cells(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of an Outcome's table that the figure shows, with `published_sd` and whether each `is_far`."""
    shown = table[table["metric"].isin(HEADINGS)].copy()
    shown["published_sd"] = list(map(published.sd, shown["dataset"], shown["method"], shown["metric"]))
    distance = (shown["mean"] - shown["published"]).abs()
    return shown.assign(is_far=(distance > POINTS) & (distance > SDS * shown["published_sd"]))


def draw(title: str, table: pd.DataFrame, runs: pd.DataFrame, datasets: Mapping[str, str]) -> Plot:
    shown = cells(table).assign(name=row_names)
    count = shown["dataset"].nunique()
    figure = Plot(
        f"{title}: ours and the published value for each cell, and each epoch's accuracy", 10, 2.7 * count + 4
    )
    *rows, bottom = figure.subfigures(count + 1, 1, squeeze=False, height_ratios=[*[2.7] * count, 4])[:, 0]
    for row, curves, (dataset, some) in zip(
        rows, bottom.subplots(1, count, squeeze=False)[0], shown.groupby("dataset", sort=False), strict=True
    ):
        row.suptitle(datasets[dataset], x=0.01, ha="left", fontweight="bold", fontsize=11)
        for axes, (metric, heading) in zip(row.subplots(1, len(HEADINGS), sharey=True), HEADINGS.items(), strict=True):
            _against_published(axes, some[some["metric"] == metric])
            axes.set_title(f"{heading} (%)", fontsize=10)
        _by_epoch(curves, runs[(runs["dataset"] == dataset) & (runs["status"] == "finished")])
        curves.set_title(datasets[dataset], fontsize=10)
    rows[0].legend(
        *rows[0].axes[0].get_legend_handles_labels(),
        loc="upper right",
        ncols=3,
        frameon=False,
        fontsize=9,
        borderaxespad=0,
    )
    bottom.suptitle("After each epoch", x=0.01, ha="left", fontweight="bold", fontsize=11)
    bottom.legend(*legend_entries(bottom.axes), loc="outside lower center", ncols=8, frameon=False, fontsize=9)
    return figure


def _against_published(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows.reset_index(drop=True)
    axes.errorbar(
        rows["published"],
        rows.index,
        xerr=SDS * rows["published_sd"],
        fmt="|",
        color="#555555",
        markersize=11,
        label=f"published ± {SDS} sd",
    )
    for is_far, label, colour, marker in [
        (False, "ours", BLUE, "o"),
        (True, f"ours, over {POINTS} points and {SDS} sd away", VERMILION, "D"),
    ]:
        some = rows[rows["is_far"] == is_far]
        axes.errorbar(
            some["mean"], some.index, xerr=some["sd"].fillna(0), fmt=marker, color=colour, markersize=5, label=label
        )
    axes.set_yticks(rows.index, rows["name"], fontsize=9)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    tidy(axes)


def _by_epoch(axes: Axes, runs: pd.DataFrame) -> None:
    for name, group in runs.groupby(row_names(runs), sort=False):
        accuracies = mean_curve(group).reset_index(drop=True)  # it has one point for each epoch
        style = STYLES.get(group["method"].iloc[0], OTHER)
        axes.plot(accuracies.index + 1, accuracies, label=name, markersize=4, markevery=7, linewidth=1.2, **style)
    axes.set(xlabel="epoch", ylabel="test accuracy (%)")
    tidy(axes)
