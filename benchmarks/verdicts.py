"""Judge the verdict against the truth: `python benchmarks/verdicts.py [FIRST SEED [STRATEGY...]]`.

Each planted kind of shortcut, on digits and on clothes, is revised with ten masks of four qualities. `xk.compare` sees
what a user has: a test set that shares the shortcut, and no answer key. The truth comes from what it does not see: the
true masks of other images, and a second test set in which the shortcut is random and can be redrawn.

A verdict is right if what it says of the marked thing is true. The last lines also count what it cannot see.
Transplant is the default strategy. The verdict was worked out on seeds 0 to 10, so the default seeds are 11 to 14.
"""

import sys
import warnings
from collections import Counter, defaultdict
from itertools import product

import pandas as pd
import torch
from loky import get_reusable_executor

import xilkit as xk
from xilkit.datasets import Split, Task
from xilkit.datasets.shortcuts import PAINTABLE

QUALITIES = {"correct": "correct", "half": "incomplete", "background": "arbitrary"}
RIGHT = {
    "gone": {"repaired", "expected loss"},
    "less": {"partly", "still cheats"},
    "as before": {"nothing", "still cheats"},
    "never used": {"nothing"},
    "too weak alone": {"unclear", "repaired", "expected loss", "partly"},  # half of a shortcut is not "never used"
}


def as_a_user_has_it(planted):
    """All three parts come from the training images, so the shortcut follows the label in each."""
    images = Split(planted.train.x, planted.train.y)
    return Task(planted.name, planted.classes, images[:8000], images[:0], images[8000:])


def true_masks(planted, quality):
    """bool (N, 1, H, W): what a teacher of this quality would paint on each training image."""
    if quality == "object":
        return planted.without_decoy().train.object
    return xk.obtain.oracle(planted, quality=QUALITIES[quality]).masks("wrong", range(len(planted.train)))


def true_reliance(model, planted, masks):
    """Written apart from the library's: each held-out image gets a part of two others, by those ones' true masks."""
    x, y, masks = planted.train.x[8000:], planted.train.y[8000:], masks[8000:]
    has_one, random = masks.flatten(1).any(dim=1), torch.Generator().manual_seed(0)
    same = y[:, None] == y
    other, own = ((torch.rand(same.shape, generator=random) + fits).argmax(dim=1) for fits in (~same & has_one, same))
    own_masks = torch.where(has_one[own].view(-1, 1, 1, 1), masks[own], masks[other])
    pasted = torch.where(own_masks, x[own], x), torch.where(masks[other], x[other], x)
    control, misled = ((xk.metrics.predict(model, each) == y)[y[other] != y].float().mean() for each in pasted)
    return 100 * (control - misled).item()


def change(before, after):
    if before <= 5:
        return "never used"
    return "gone" if after <= max(5, 0.2 * before) else "less" if after <= 0.8 * before else "as before"


def judged(planted, task, start, quality, strategy, controls, seed):
    masks, feedback = true_masks(planted, quality), xk.Feedback(task)
    for row in masks.flatten(1).any(dim=1).nonzero()[:10, 0].tolist():
        feedback.add(row, wrong=masks[row])
    if planted.shortcuts == ("tint",) and quality == "correct":  # no mask covers a colour, so one has to name it
        feedback, strategy = None, xk.revise.Invariance("colour")
    run = xk.train(start, task, feedback, strategy, seed=seed)
    if run.preset not in controls:
        controls[run.preset] = xk.train(start, task, preset=run.preset, seed=seed)
    said = xk.compare({"start": start, "control": controls[run.preset], "run": run}, task, []).verdict

    flips = [xk.metrics.flip_rate(each, planted) for each in (start, run)]
    marked = flips if quality == "correct" else [true_reliance(each, planted, masks) for each in (start, run)]
    gain = xk.metrics.accuracy(run, planted.test) - xk.metrics.accuracy(controls[run.preset], planted.test)
    truth = "too weak alone" if quality == "half" and change(*marked) == "never used" else change(*marked)
    is_right = gain < 0 if said.kind == "broken" else said.kind in RIGHT[truth]
    print(
        f"{' ' if is_right else '✗'} seed {seed}, {planted.name[6:]}, {quality}, {run.strategy}: {said.kind}. "
        f"Truly {marked[0]:.0f} → {marked[1]:.0f}; flip rate {flips[0]:.0f} → {flips[1]:.0f}; accuracy {gain:+.0f}",
        flush=True,
    )
    is_repair, is_harm = change(*flips) == "gone" and gain > 0, gain < -5
    return {
        "runs": 1,
        "right verdicts": is_right,
        "true repairs": is_repair,
        "of those, called useless": is_repair and said.kind in ("nothing", "broken"),
        "harmful runs": is_harm,
        "of those, called harmful": is_harm and said.kind == "broken",
        "or left open": is_harm and "cannot show which model is better" in said.text,
    }


def one_seed(seed, strategies):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # of the runs that collapse
    counts = defaultdict(Counter)
    for make in (xk.datasets.decoy_mnist, xk.datasets.decoy_fashion_mnist):
        for kind in [*PAINTABLE, "tint"]:
            planted = xk.datasets.with_shortcut(make().without_decoy(), kind, seed=seed)
            task = as_a_user_has_it(planted)
            start, controls = xk.train(xk.models.lesson_cnn(task, seed), task, steps=300, seed=seed), {}
            for quality, name in product([*QUALITIES, "object"], strategies or ["Transplant"]):
                counts[quality].update(
                    judged(planted, task, start, quality, getattr(xk.revise, name)(), controls, seed)
                )
    return pd.DataFrame(counts).astype(int)


def main(first="11", *strategies):
    table = sum(get_reusable_executor().map(one_seed, range(int(first), int(first) + 4), [strategies] * 4))
    print(table.assign(all=table.sum(axis=1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
