"""One plot for each experiment, with a panel for each data set. Error bars are one sd over seeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from xilkit.experiments.plans import METHODS, QUALITIES, SIGMOID
from xilkit.plots.figures import Plot, tidy
from xilkit.plots.pictures import PALETTE

# A method keeps its colour and marker in every plot.
STYLES: dict[str, dict[str, Any]] = {
    method: {"color": colour, "marker": marker}
    for method, colour, marker in zip([*METHODS[1:], SIGMOID], ["black", *PALETTE], "xos^Dv<P>", strict=True)
}


def draw(name: str, title: str, table: pd.DataFrame, runs: pd.DataFrame, datasets: Mapping[str, str]) -> Plot:
    shown = table["dataset"].unique()
    figure = Plot(title, 5 * len(shown) + 1.5, 3.7)
    panels = figure.subplots(1, len(shown), squeeze=False, sharey=True)[0]
    for axes, dataset in zip(panels, shown, strict=True):
        rows = table[table["dataset"] == dataset]
        if name == "main":
            _accuracy(axes, rows[rows["metric"] == "test_accuracy"])
        elif name == "isic":
            _pasted(axes, rows)
        elif name == "robustness":
            _gains(axes, rows[rows["method"] != "Vanilla"])
        elif name == "switch":
            _curves(axes, runs[(runs["dataset"] == dataset) & (runs["status"] == "finished")])
        else:
            _lines(axes, rows, "masks" if name == "efficiency" else "strength")
        axes.set_title(datasets[dataset], fontsize=10)
        tidy(axes)
    measure = {"robustness": "points gained over Vanilla", "isic": "recall of malignant lesions (%)"}
    panels[0].set_ylabel(measure.get(name, "test accuracy (%)"))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9)
    return figure


def _names(rows: pd.DataFrame) -> pd.Series:
    return rows["method"] + "\n" + rows["length"] if rows["length"].nunique() > 1 else rows["method"]


def _accuracy(axes: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    axes.bar(places, rows["mean"], yerr=rows["sd"].fillna(0), color=PALETTE[4], label="ours")
    axes.plot(places, rows["published"], "D", color="black", markersize=5, label="published")
    axes.set_xticks(places, _names(rows), rotation=40, ha="right", fontsize=8)


def _pasted(axes: Axes, rows: pd.DataFrame) -> None:
    for number, (metric, label) in enumerate({"recall": "as they are", "recall_pasted": "with stickers"}.items()):
        some = rows[rows["metric"] == metric]
        places = np.arange(len(some)) + (number - 0.5) * 0.4
        axes.bar(places, some["mean"], 0.4, yerr=some["sd"].fillna(0), color=PALETTE[number], label=label)
    axes.set_xticks(range(len(some)), _names(some), rotation=40, ha="right", fontsize=8)


def _gains(axes: Axes, rows: pd.DataFrame) -> None:
    names = list(_names(rows).unique())
    for number, quality in enumerate(QUALITIES):
        some = rows[rows["quality"] == quality]
        places = np.array([names.index(name) for name in _names(rows)[some.index]]) + (number - 1.5) * 0.2
        axes.bar(places, some["mean"], 0.2, yerr=some["sd"].fillna(0), color=PALETTE[number], label=quality)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", fontsize=8)


def _lines(axes: Axes, rows: pd.DataFrame, variable: str) -> None:
    for name, line in rows.groupby(_names(rows), sort=False):
        style = STYLES[line["method"].iloc[0]]
        axes.errorbar(line[variable], line["mean"], line["sd"].fillna(0), label=name, markersize=4, **style)
    axes.set(xscale="log", xlabel="λ" if variable == "strength" else "masks")


def _curves(axes: Axes, runs: pd.DataFrame) -> None:
    for name, group in runs.groupby(_names(runs), sort=False):
        curves = np.array(group["curve"].tolist())
        style = STYLES[group["method"].iloc[0]]
        axes.errorbar(curves[0, :, 0], curves[:, :, 1].mean(axis=0), label=name, markersize=4, **style)
    axes.axvline(0, color="grey", linestyle=":")
    axes.set_xlabel("steps since feedback was switched on")
