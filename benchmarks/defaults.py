"""Does any strategy collapse a model when it is given no options?

python benchmarks/defaults.py [digits|clothes|shop|lesions|sentence ...]

Each strategy that learns from masks gets ten correct ones, with seeds 0 to 2. A cell is the lowest and the highest
balanced test accuracy, and then the number of runs that collapsed or diverged, if any did.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import torch

import xilkit as xk
from xilkit._util.randomness import seeded
from xilkit.metrics.predictions import predictions
from xilkit.revise.catalogue import built_in

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def decoys(load, seed):
    task = load(seed)
    return xk.models.fooled(task), task, xk.obtain.oracle(task, xk.select.random(None, task, 10, seed=seed))


def shop(seed):
    from networks import shop_network

    with tempfile.TemporaryDirectory() as folder:
        task = xk.datasets.from_folder(xk.datasets.example_folder(folder), size=128, lazy=False)
    feedback = xk.Feedback(task)
    for index in xk.select.random(None, task, 60, seed=seed):
        image = task.train.x[index]
        red = image[0] - image[1]
        if red.max() > 0.6 and len(feedback) < 10:
            badge = xk.obtain.patch_at(image, *divmod(int(red.argmax()), red.shape[1]))
            feedback.add(index, wrong=badge, right=image.amax(dim=0) < 0.7)  # the garment is darker than the wall
    with seeded(seed):
        return xk.train(shop_network(), task, seed=seed), task, feedback


def lesions(seed):
    task = xk.datasets.isic()
    ten = task.with_stickers[10 * seed : 10 * seed + 10]
    return xk.train(xk.models.resnet18(task, seed), task, seed=seed), task, xk.obtain.oracle(task, ten)


def sentence(seed):
    task = xk.datasets.movie_reviews(planted=True)
    ten = xk.select.random(None, task, 10, seed=seed)
    return xk.train(xk.models.ra_cnn(task, seed), task, steps=100, seed=seed), task, xk.obtain.oracle(task, ten)


SETS = {
    "digits": lambda seed: decoys(xk.datasets.decoy_mnist, seed),
    "clothes": lambda seed: decoys(xk.datasets.decoy_fashion_mnist, seed),
    "shop": shop,
    "lesions": lesions,
    "sentence": sentence,
}


def runs(name, seed):
    start, task, feedback = SETS[name](seed)
    offered = [strategy for each in built_in() for strategy in each.offered(task, start)]
    for strategy in [None, *(each for each in offered if each.needs_masks and feedback.masked(each.mask))]:
        run = xk.train(start, task, feedback, strategy, seed=seed) if strategy else start
        found = predictions(run, task.test)
        failed = found.collapsed or getattr(run, "status", "finished") != "finished"
        row = {"data": name, "strategy": strategy.name if strategy else "none", "accuracy": found.balanced_accuracy}
        print(*row.values(), f"seed {seed}", "FAILED" * failed, file=sys.stderr, flush=True)
        yield row | {"failed": failed}


def cell(rows):
    failed = rows["failed"].sum()
    return f"{rows['accuracy'].min():.0f}–{rows['accuracy'].max():.0f}" + (f" ({failed})" if failed else "")


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    table = pd.DataFrame(row for name in sys.argv[1:] or SETS for seed in range(3) for row in runs(name, seed))
    print(table.groupby(["strategy", "data"], sort=False).apply(cell).unstack(sort=False).fillna("–").to_string())
