"""An experiment's results: tidy tables, the summary beside the paper's figures, and a plot."""

import base64
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure

from xilkit.experiments import figures, published, reproduction
from xilkit.experiments.plans import EXPERIMENTS, Entry
from xilkit.experiments.store import Results
from xilkit.plots.figures import png

KEY = "Mean ± sd over seeds; in brackets, the paper's figure, for its own network and data."
SHOWS = {
    "main": "Accuracy and wr in percent, and seconds of training.",
    "robustness": "Test accuracy gained over Vanilla, in points.",
    "efficiency": "Test accuracy in percent, by the number of masks.",
    "switch": "Test accuracy in percent, after training without feedback and then as long again with it.",
    "strength": "Test accuracy in percent, by λ. Vanilla and CE have no λ.",
    "isic": "In percent, with machine-made masks. Recall is of malignant lesions, without and with stickers pasted on.",
}
METRICS = {  # the other experiments show only the test accuracy
    "main": ["train_accuracy", "test_accuracy", "flip_rate", "wr_gradient", "wr_GradCAM", "wr_LIME", "seconds"],
    "robustness": ["gain"],
    "isic": ["auc_np", "recall", "recall_pasted", "accuracy_p", "accuracy_np", "wr_gradient", "wr_GradCAM", "seconds"],
}


@dataclass(repr=False, eq=False)
class Outcome:
    """As a cell's last value it shows itself.

    runs:   a row for each run: its settings, `status`, and scores
    table:  a row for each data set, method, value of the variable and metric: mean, sd, runs, failed, published
    """

    name: str
    preset: str
    runs: pd.DataFrame

    @classmethod
    def of(cls, name: str, plan: list[Entry], results: Results) -> Self:
        rows, variable = [], EXPERIMENTS[name].variable
        for method, value, settings in plan:
            result, training = results[settings.key], settings.training
            length = f"{training.steps} steps" if training.steps else f"{training.epochs} epochs"
            row = {"dataset": settings.dataset, "method": method, "length": length, "seed": settings.seed}
            row |= {variable: value} if variable else {}
            row |= {key: result.get(key) for key in ("status", "message", "curve")} | {"test_accuracy": float("nan")}
            if result["status"] == "finished":
                row |= {"seconds": result["seconds"], **result["scores"]}
            rows.append(row)
        runs = pd.DataFrame(rows)
        if name == "robustness":
            vanilla = runs["test_accuracy"].where(runs["method"] == "Vanilla")
            alike = [runs[key] for key in ("dataset", "length", "seed")]
            runs["gain"] = runs["test_accuracy"] - vanilla.groupby(alike).transform("first")
        return cls(name, plan[0].settings.preset, runs)

    @property
    def title(self) -> str:
        return f"{EXPERIMENTS[self.name].title} ({self.preset} preset)"

    @property
    def variable(self) -> str | None:
        return EXPERIMENTS[self.name].variable

    @cached_property
    def table(self) -> pd.DataFrame:
        keys, rows = ["dataset", "method", "length", *filter(None, [self.variable])], []
        for values, runs in self.runs.groupby(keys, sort=False):
            row = dict(zip(keys, values, strict=True))
            counts = {"runs": len(runs), "failed": int((runs["status"] != "finished").sum())}
            for metric, scores in runs.reindex(columns=METRICS.get(self.name, ["test_accuracy"])).items():
                theirs, _ = published.figure(self.name, row["dataset"], row["method"], row.get("quality", metric))
                spread = {"mean": scores.mean(), "sd": scores.std()}
                rows.append(row | {"metric": metric} | spread | counts | {"published": theirs})
        return pd.DataFrame(rows)

    @cached_property
    def figure(self) -> Figure:
        if (self.name, self.preset) == ("main", "paper"):
            return reproduction.draw(self.title, self.table, self.runs)
        return figures.draw(self.name, self.title, self.table, self.runs)

    def summaries(self) -> dict[str, pd.DataFrame]:
        """For each data set, the table as it is printed."""
        summaries, column = {}, self.variable or "metric"
        for dataset, table in self.table.groupby("dataset", sort=False):
            rows = []
            for (method, length), row in table.groupby(["method", "length"], sort=False):
                cells = {_heading(cell[column]): _cell(cell) for cell in row.to_dict("records")}
                rows.append({"method": method, "length": length, "seeds": str(row["runs"].max())} | cells)
            summaries[figures.NAMES[dataset]] = pd.DataFrame(rows).fillna("")
        return summaries

    def failures(self) -> list[str]:
        failed = self.runs[self.runs["status"] != "finished"].to_dict("records")
        where = [f"{run['dataset']}, {run['method']}, seed {run['seed']}: {run['message']}" for run in failed]
        return list(dict.fromkeys(where))

    def __repr__(self) -> str:
        """Markdown, which reads well in a terminal too."""
        parts = [f"{self.title}\n{SHOWS[self.name]} {KEY}"]
        parts += [f"{dataset}\n\n{markdown(summary)}" for dataset, summary in self.summaries().items()]
        return "\n\n".join(parts + [f"Failed: {failure}" for failure in self.failures()])

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(SHOWS[self.name])} {escape(KEY)}</p>"]
        for dataset, summary in self.summaries().items():
            parts += [f"<h4>{escape(dataset)}</h4>", summary.to_html(index=False, border=0, justify="left")]
        parts += [f"<p>Failed: {escape(failure)}</p>" for failure in self.failures()]
        picture = "data:image/png;base64," + base64.b64encode(png(self.figure)).decode()
        parts.append(f'<img style="max-width:100%" alt="{escape(self.title)}" src="{picture}">')
        return "\n".join(parts)


def _heading(value: str | float) -> str:
    return value.replace("_", " ") if isinstance(value, str) else f"{value:g}"


def _cell(cell: dict[str, Any]) -> str:
    digits = 0 if cell["metric"] == "seconds" else 1
    sign = "+" if cell["metric"] == "gain" else ""
    text = "–" if pd.isna(cell["mean"]) else f"{cell['mean']:{sign}.{digits}f}"
    if pd.notna(cell["sd"]):
        text += f" ± {cell['sd']:.{digits}f}"
    if pd.notna(cell["published"]):
        text += f" [{cell['published']:{sign}.{digits}f}]"
    return f"{text} ({cell['failed']} failed)" if cell["failed"] else text


def markdown(table: pd.DataFrame) -> str:
    lines = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
