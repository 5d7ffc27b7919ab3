"""One plot for each experiment, with a panel for each data set. Error bars are one sd over seeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from xilkit.experiments.plans import METHODS, QUALITIES, SIGMOID
from xilkit.plots.figures import Plot, tidy
from xilkit.plots.pictures import PALETTE

NAMES = {"mnist": "Decoy MNIST", "fashion_mnist": "Decoy Fashion-MNIST", "isic": "ISIC"}
# A method keeps its colour and marker in every plot.
STYLES: dict[str, dict[str, Any]] = {
    method: {"color": colour, "marker": marker}
    for method, colour, marker in zip([*METHODS[1:], SIGMOID], ["black", *PALETTE], "xos^Dv<P>", strict=True)
}
OTHER: dict[str, Any] = {"color": "#777777", "linestyle": "--"}


def draw(name: str, title: str, table: pd.DataFrame, runs: pd.DataFrame) -> Plot:
    shown = table["dataset"].unique()
    figure = Plot(title, 5 * len(shown) + 1.5, 3.7)
    panels = figure.subplots(1, len(shown), squeeze=False, sharey=True)[0]
    for axes, dataset in zip(panels, shown, strict=True):
        rows = table[table["dataset"] == dataset]
        if name == "main":
            _bars(axes, rows, "metric", {"test_accuracy": "ours"}, PALETTE[4:])
            theirs = rows.loc[rows["metric"] == "test_accuracy", "published"].to_numpy()
            axes.plot(theirs, "D", color="black", markersize=5, label="published")
        elif name == "isic":
            _bars(axes, rows, "metric", {"recall": "as they are", "recall_pasted": "with stickers"}, PALETTE)
        elif name == "robustness":
            _bars(axes, rows[rows["method"] != "Vanilla"], "quality", {each: each for each in QUALITIES}, PALETTE)
            axes.axhline(0, color="black", linewidth=0.8)
        elif name == "switch":
            for curve, style in mean_curves(runs, dataset):
                axes.plot(curve, **style)
            axes.axvline(0, color="grey", linestyle=":")
            axes.set_xlabel("steps since feedback was switched on")
        else:
            _lines(axes, rows, "masks" if name == "efficiency" else "strength")
        axes.set_title(NAMES[dataset], fontsize=10)
        tidy(axes)
    measure = {"robustness": "points gained over Vanilla", "isic": "recall of malignant lesions (%)"}
    panels[0].set_ylabel(measure.get(name, "test accuracy (%)"))
    figure.legend(*legend_entries(panels), loc="outside right center", frameon=False, fontsize=9)
    return figure


def legend_entries(panels: Sequence[Axes]) -> tuple[list[Any], list[str]]:
    """Handles and labels, each label once. In an unfinished sweep, one panel may show what another lacks."""
    found = {label: handle for axes in panels for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    return list(found.values()), list(found)


def row_names(rows: pd.DataFrame) -> pd.Series:
    return rows["method"] + "\n" + rows["length"] if rows["length"].nunique() > 1 else rows["method"]


def mean_curves(runs: pd.DataFrame, dataset: str) -> Iterator[tuple[pd.Series, dict[str, Any]]]:
    """For each method: its test accuracy by step, as the mean over its runs, and how to draw that."""
    runs = runs[(runs["dataset"] == dataset) & (runs["status"] == "finished")]
    for name, group in runs.groupby(row_names(runs), sort=False):
        points = pd.DataFrame([point for curve in group["curve"] for point in curve], columns=["step", "accuracy"])
        yield points.groupby("step")["accuracy"].mean(), _style(name, group)


def _style(name: str, rows: pd.DataFrame) -> dict[str, Any]:
    return STYLES.get(rows["method"].iloc[0], OTHER) | {"label": name, "markersize": 4}


def _bars(axes: Axes, rows: pd.DataFrame, column: str, labels: Mapping[str, str], colours: Sequence[str]) -> None:
    """A group of bars for each method, with a bar for each value of `column` that has a label."""
    names = row_names(rows)
    groups, colour_of = pd.Index(names.unique()), dict(zip(labels, colours, strict=False))
    present = [value for value in labels if (rows[column] == value).any()]
    for number, value in enumerate(present):
        some, width = rows[rows[column] == value], 0.8 / len(present)
        places = groups.get_indexer(names[some.index]) + (number - (len(present) - 1) / 2) * width
        axes.bar(places, some["mean"], width, yerr=some["sd"].fillna(0), color=colour_of[value], label=labels[value])
    axes.set_xticks(range(len(groups)), groups, rotation=40, ha="right", fontsize=8)


def _lines(axes: Axes, rows: pd.DataFrame, variable: str) -> None:
    for name, line in rows.groupby(row_names(rows), sort=False):
        axes.errorbar(line[variable], line["mean"], line["sd"].fillna(0), **_style(name, line))
    axes.set(xscale="log", xlabel="λ" if variable == "strength" else "masks")
