"""The figure and the tables of docs/reproduction.md, from data/results.jsonl.

python benchmarks/reproduction.py [FOLDER]     with a folder, it makes the runs there, which takes hours
"""

import sys
import zlib
from pathlib import Path

import pandas as pd

import xilkit as xk
from xilkit.experiments.outcome import markdown
from xilkit.experiments.plans import METHODS
from xilkit.experiments.reproduction import HEADINGS, cells

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "reproduction.png"
DATA = {"mnist": "digits", "fashion_mnist": "clothes"}
# For each run that has a far cell, what was tried: another seed, or one more epoch.
TRIALS = {("mnist", "HINT"): {"seeds": [10]}}
TRIALS |= {(dataset, method): {"length": 51} for dataset in DATA for method in ("RBR", "CDEP")}
TRIALS |= {("fashion_mnist", method): {"length": 51} for method in ("Vanilla", "CE")}


def bench(name, results, **options):
    return xk.experiments.bench(name, preset="paper", results=results, progress=False, **{"seeds": 1} | options)


def main_table(results):
    return bench("main", results, methods=[method for method in METHODS if method != "Transplant"])


def compared(main):
    return cells(main.table).dropna(subset="published")


def far_cells(main, results):
    runs, rows = main.runs.set_index(["dataset", "method"]), []
    for cell in compared(main).query("is_far").itertuples():
        run, trial, tried = runs.loc[cell.dataset, cell.method], TRIALS.get((cell.dataset, cell.method)), "–"
        if trial:
            again = bench("main", results, datasets=[cell.dataset], methods=[cell.method], **trial).runs
            tried = f"{'Epoch 51' if 'length' in trial else 'Seed 10'}: {again[cell.metric].item():.1f}"
        if cell.metric == "test_accuracy":
            last = [accuracy for _, accuracy in run["curve"][-10:]]
            ours = f"{cell.mean:.1f} ({min(last):.1f} to {max(last):.1f})"
        else:
            ours = f"{cell.mean:.1f} ± {run[cell.metric.replace('wr_', 'error_')]:.1f}"
        name, theirs = f"{cell.method}, {DATA[cell.dataset]}", f"{cell.published:.1f} ± {cell.published_sd:.1f}"
        rows.append({"run": name, "score": HEADINGS[cell.metric], "ours": ours, "published": theirs, "tried": tried})
    return pd.DataFrame(rows)


def counts(main):
    agree = ~compared(main).set_index("metric")["is_far"]
    accuracies, wr = agree["test_accuracy"], agree.drop("test_accuracy")
    return f"{accuracies.sum()} of the {len(accuracies)} test accuracies and {wr.sum()} of the {len(wr)} values of wr"


def tables(main, results):
    masks = bench("robustness", results, datasets=["mnist"], methods=["CDEP"], qualities=["correct", "arbitrary"])
    frames = [*main.summaries().values(), far_cells(main, results), *masks.summaries().values()]
    shown = [markdown(frame.drop(columns=["length", "seeds", "seconds"], errors="ignore")) for frame in frames]
    return [counts(main), *shown]


def fingerprint(outcome):
    """Kept in the figure, so that a test can tell whether it shows today's runs."""
    return str(zlib.crc32(str(outcome.runs["curve"].tolist()).encode()))


if __name__ == "__main__":
    results = sys.argv[1] if sys.argv[1:] else xk.experiments.BUNDLED
    main = main_table(results)
    print("\n\n".join(tables(main, results)))
    main.figure.savefig(FIGURE, dpi=100, metadata={"Software": None, "Source": fingerprint(main)})
