"""The quick repairs of the bundled fooled models: `python benchmarks/one_mask.py [one|twenty] [val]`.

Test accuracy (with `val`, validation accuracy) as mean ± sd over seeds 0 to 4. Each seed has its own squares and its
own random images to mask.
"""

import sys

import pandas as pd
import torch
from loky import get_reusable_executor

import xilkit as xk
from xilkit.revise import CDEP, CE, RBR, RRR, Refit, Transplant

DATA = {"MNIST": xk.datasets.decoy_mnist, "Fashion": xk.datasets.decoy_fashion_mnist}
SPLIT = "val" if "val" in sys.argv else "test"


def trained(task, feedback, strategy, seed, split):
    model = xk.models.fooled(task)
    run = xk.train(model, task, feedback, strategy, seed=seed, device="cpu")
    return xk.metrics.accuracy(run, getattr(task, split))


def masks(task, seed):
    (index,) = xk.select.random(None, task, 1, seed=seed)
    square = task.train.shortcut[index]
    shift = (1 if seed & 1 else -1, 1 if seed & 2 else -1)  # which row and column a quick click misses
    return {
        "one mask": xk.Feedback(task).add(index, wrong=square),
        "9 of its 16 pixels": xk.Feedback(task).add(index, wrong=square & square.roll(shift, (1, 2))),
        "on background": xk.obtain.oracle(task, [index], quality="arbitrary"),
    }


def one(seed, split):
    torch.set_num_threads(1)
    results = {}
    for data, load in DATA.items():
        task = load(seed)
        results["The fooled model", data] = xk.metrics.accuracy(xk.models.fooled(task), getattr(task, split))
        for name, strategy in {"Refit": Refit(), "Transplant": Transplant()}.items():
            for kind, feedback in masks(task, seed).items():
                results[f"{name}: {kind}", data] = trained(task, feedback, strategy, seed, split)
    return results


def twenty(seed, split):
    torch.set_num_threads(1)
    task, results = xk.datasets.decoy_mnist(seed), {}
    feedback = xk.obtain.oracle(task, xk.select.random(None, task, 20, seed=seed))
    for strategy in (RRR(), CDEP(), CE(), RBR()):
        results[strategy.name, "MNIST"] = trained(task, feedback, strategy, seed, split)
    return results


def summary(values):
    return f"{values.mean():.2f} ± {values.std():.2f}"


if __name__ == "__main__":
    for part in [part for part in (one, twenty) if part.__name__ in sys.argv] or (one, twenty):
        seeds = pd.DataFrame(map(pd.Series, get_reusable_executor().map(part, range(5), [SPLIT] * 5)))
        print(seeds.apply(summary).unstack().fillna("").to_string(), flush=True)
