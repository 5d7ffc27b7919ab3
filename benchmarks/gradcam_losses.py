"""Why RRR-G and HINT fail on lesson_cnn: `python benchmarks/gradcam_losses.py [PART ...]`.

Each row changes only what it names. 300 steps from scratch with all masks; means of seeds 0 to 2, on validation images.
"""

import sys
from functools import cache
from itertools import product

import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

import xilkit as xk
from xilkit.revise import HINT, RRRG, Loss, mismatch, scaled_squared
from xilkit.revise.gradcam_losses import scaled


def cam(averaged, rectified):
    @xk.explain.explainer
    def variant(trace):
        features = trace.features()
        weights = trace.gradient(trace.score, features)
        maps = ((weights.mean(dim=(2, 3), keepdim=True) if averaged else weights) * features).sum(dim=1, keepdim=True)
        return maps.relu() if rectified else maps

    return variant


@cache
def masks(seed, wide):
    """`wide` masks cover every cell of the last feature map that can see the square."""
    task = xk.datasets.decoy_mnist(seed)
    wrong = F.max_pool2d(task.train.shortcut.float(), 9, 1, 4).bool() if wide else task.train.shortcut
    pairs = zip(wrong, task.train.object & ~wrong, strict=True)
    return task, xk.Feedback(task).update({i: xk.obtain.Correction(*pair) for i, pair in enumerate(pairs)})


def unpadded(task, seed):
    model = xk.models.lesson_cnn(task, seed)
    model.conv1.padding = model.conv2.padding = (0, 0)
    model.hidden.weight = nn.Parameter(model.hidden.weight[:, : 16 * 5 * 5].clone())
    return model


def row(name, strategy, wide=False, network=xk.models.lesson_cnn):
    scores = []
    for seed in range(3):
        task, feedback = masks(seed, wide)
        run = xk.train(
            network(task, seed), task, feedback if strategy else None, strategy, steps=300, preset="lesson", seed=seed
        )
        blank = (xk.explain.gradcam(run, task.val.x[:200]).flatten(1).amax(dim=1) == 0).float().mean().item()
        scores.append([xk.metrics.accuracy(run, task.val), xk.metrics.flip_rate(run, task, task.val), 100 * blank])
    scores = pd.DataFrame(scores)
    cells = (f"{mean:.1f} ± {sd:.1f}" for mean, sd in zip(scores.mean(), scores.std(), strict=True))
    print("{:44} accuracy {:12} flip rate {:12} blank {}".format(name, *cells), flush=True)


def of_the_map():
    row("no feedback", None)
    for wide, averaged, rectified in product([False, True], [True, False], [True, False]):
        changes = {"wide masks": wide, "no average": not averaged, "no ReLU": not rectified}
        name = ", ".join(change for change, is_made in changes.items() if is_made) or "RRR-G"
        row(name, Loss(cam(averaged, rectified), scaled_squared, balance=RRRG.default_balance), wide)


def of_the_authors_form():
    row("the authors' form", RRRG(signed=True, constant_weights=True))
    row("the authors' form, wide masks", RRRG(signed=True, constant_weights=True), wide=True)


def of_hint():
    row("HINT", HINT())
    row("HINT, R kept away from the square", HINT(), wide=True)
    local = Loss(cam(averaged=False, rectified=False), mismatch, balance=HINT.default_balance)
    row("HINT, no average, no ReLU", local)
    row("HINT, both", local, wide=True)


def of_the_reward():
    """If the square is a mere trifle in HINT's penalty, more weight on it should help."""

    @xk.revise.penalty(mask="right")
    def corners_count(maps, right):
        weights = torch.ones_like(right)
        weights[:, :, [[0], [1], [2], [3], [-4], [-3], [-2], [-1]], [0, 1, 2, 3, -4, -3, -2, -1]] = 20
        return (weights * (scaled(maps) - right).square()).sum(dim=(1, 2, 3))

    row("HINT, the corners count 20-fold", Loss(xk.explain.gradcam, corners_count, balance=HINT.default_balance))
    row(
        "the same, no average, no ReLU",
        Loss(cam(averaged=False, rectified=False), corners_count, balance=HINT.default_balance),
    )


def of_the_network():
    for strategy in (None, RRRG(), HINT()):
        row(f"without padding, {strategy.name if strategy else 'no feedback'}", strategy, network=unpadded)


if __name__ == "__main__":
    parts = {"map": of_the_map, "authors": of_the_authors_form, "hint": of_hint, "reward": of_the_reward}
    parts["network"] = of_the_network
    for part in sys.argv[1:] or parts:
        parts[part]()
