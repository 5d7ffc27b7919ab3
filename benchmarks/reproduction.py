"""The figure and the tables of docs/reproduction.md, from data/results.jsonl.

python benchmarks/reproduction.py [FOLDER]     with a folder, it makes the runs there, which takes hours
"""

import sys
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

import xilkit as xk
from xilkit.experiments import published
from xilkit.experiments.outcome import NAMES, markdown
from xilkit.experiments.plans import METHODS, SEEDS, base
from xilkit.experiments.settings import DATASETS
from xilkit.experiments.store import Store
from xilkit.experiments.sweep import sweep
from xilkit.revise.rrr import BATCH, WHITE

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "reproduction.png"
SCORES = ("train_accuracy", "test_accuracy", "flip_rate")


def varied(dataset, method, seed=1, **options):
    """A run of the main table, with something changed."""
    run = base("paper", dataset, method, seed, None)
    return replace(run, options=tuple((dict(run.options) | options).items()))


def with_seeds(count, dataset, method, **options):
    """The same, for the first of the paper's seeds."""
    return [varied(dataset, method, seed, **options) for seed in SEEDS["paper"][:count]]


MENDED = {
    "λ ÷ 256": [varied(dataset, "RRR-G (weak)") for dataset in DATASETS],
    "the mask shrunk to 8×8": [varied(dataset, "HINT (shrunk mask)") for dataset in DATASETS],
    "the same, and λ ÷ 256": [varied("mnist", "HINT (shrunk mask)", strength=1000 / 64 / 256)],
}
STILL_FAR = [
    ("–", with_seeds(5, "mnist", "Vanilla")),
    ("1e6, the paper's", with_seeds(3, "fashion_mnist", "CDEP")),
    ("2e6, the script's", with_seeds(3, "fashion_mnist", "CDEP", strength=2e6)),
    ("1e5, the paper's", with_seeds(2, "fashion_mnist", "RBR")),
    ("1e6, the script's", with_seeds(2, "fashion_mnist", "RBR", strength=1e6 / BATCH / WHITE**4, clip=None)),
]


def bench(name, results, **options):
    return xk.experiments.bench(name, preset="paper", seeds=1, results=results, progress=False, **options)


def main_table(results):
    return bench("main", results, methods=[method for method in METHODS if method != "Transplant"])


def results_of(runs, results):
    made = sweep(runs, Store(results), explain=True, workers=None, scheduler=None, device=None, progress=False)
    return [made[run] for run in runs]


def mended(results):
    rows = []
    for change, runs in MENDED.items():
        for run, result in zip(runs, results_of(runs, results), strict=True):
            scores = {name.replace("_", " "): f"{result['scores'][name]:.1f}" for name in SCORES}
            rows.append({"data": NAMES[run.dataset], "method": run.method, "with": change} | scores)
    return pd.DataFrame(rows)


def still_far(results):
    rows = []
    for strength, runs in STILL_FAR:
        dataset, method, made = runs[0].dataset, runs[0].method, results_of(runs, results)
        last = pd.Series([result["scores"]["test_accuracy"] for result in made])
        all_epochs = pd.Series([accuracy for result in made for _, accuracy in result["curve"]])
        theirs = published.figures("main", dataset, method, None)["test_accuracy"]
        rows.append(
            {
                "cell": f"{method}, {'digits' if dataset == 'mnist' else 'clothes'}",
                "λ": strength,
                "last epoch, by seed": ", ".join(f"{accuracy:.1f}" for accuracy in last),
                "mean": f"{last.mean():.1f}",
                "published": f"{theirs:.1f} ± {published.sd(dataset, method, 'test_accuracy'):.1f}",
                "median of all epochs": f"{all_epochs.median():.1f}",
            }
        )
    return pd.DataFrame(rows)


def tables(main, results):
    masks = bench("robustness", results, datasets=["mnist"], methods=["CDEP"], qualities=["correct", "arbitrary"])
    frames = [*main.summaries().values(), mended(results), still_far(results), *masks.summaries().values()]
    return [markdown(frame.drop(columns=["length", "seeds", "seconds"], errors="ignore")) for frame in frames]


def fingerprint(outcome):
    """Kept in the figure, so that a test can tell whether it shows today's runs."""
    return str(zlib.crc32(str(outcome.runs["curve"].tolist()).encode()))


if __name__ == "__main__":
    results = sys.argv[1] if sys.argv[1:] else xk.experiments.BUNDLED
    main = main_table(results)
    print("\n\n".join(tables(main, results)))
    main.figure.savefig(FIGURE, dpi=100, metadata={"Software": None, "Source": fingerprint(main)})
