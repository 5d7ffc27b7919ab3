"""Make the bundled subsets and the fooled weights: `python data/make.py`.

The full sets come from XILKIT_DATA or are downloaded.
"""

from pathlib import Path

import numpy as np

import xilkit as xk
from xilkit._readers import idx

HERE = Path(__file__).parent
SIZES = {"train": 11_000, "test": 2_000}  # the last 1,000 training images are for validation


def subset(source: str) -> dict[str, np.ndarray]:
    full = idx.load(source)
    arrays = {}
    for part, size in SIZES.items():
        # A random draw, since the first half of MNIST's test set is harder than the second.
        rows = np.random.default_rng(0).permutation(len(full[f"{part}_y"]))[:size]
        arrays |= {name: full[name][rows] for name in (f"{part}_x", f"{part}_y")}
    return arrays


if __name__ == "__main__":
    for source, load in (("mnist", xk.datasets.decoy_mnist), ("fashion_mnist", xk.datasets.decoy_fashion_mnist)):
        np.savez_compressed(HERE / f"{source}.npz", **subset(source))
        task = load(seed=0)
        run = xk.train(xk.models.lesson_cnn(task), task, seed=0, device="cpu")
        weights = {name: tensor.numpy() for name, tensor in run.model.state_dict().items()}
        np.savez_compressed(HERE / f"fooled_{task.name}.npz", **weights)
        print(task, f"validation accuracy {xk.metrics.accuracy(run, task.val):.1f}%")
