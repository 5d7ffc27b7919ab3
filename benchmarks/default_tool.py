"""Lessons 06 to 08 with the Lab's first tool and all settings left alone: `python benchmarks/default_tool.py [07 ...]`.

A simulated learner clicks once on each shortcut. No mask that was trained on is used in the test.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

import xilkit as xk
from xilkit._util.randomness import generator, seeded

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def clicked(task, shortcuts, seed):
    """shortcuts: by image, the true mask (H, W). Each click lands on a random pixel of it."""
    feedback = xk.Feedback(task)
    for index, mask in shortcuts.items():
        pixels = mask.nonzero()
        row, column = pixels[torch.randint(len(pixels), (), generator=generator(seed, index))].tolist()
        feedback.add(index, wrong=xk.obtain.patch_at(task.train.x[index], row, column))
    return feedback


def lesions(seed, folder):
    task = xk.datasets.isic()
    chosen = xk.select.random(None, task, 10, set(range(len(task.train))) - set(task.with_stickers), seed)
    feedback = clicked(task, {index: task.train.shortcut[index, 0] for index in chosen}, seed)
    return task, xk.train(xk.models.resnet18(task, seed), task, seed=seed), feedback, None


def shop(seed, folder):
    from networks import shop_network

    task = xk.datasets.from_folder(xk.datasets.example_folder(folder / "shop", seed=seed), size=128, seed=seed)
    red = task.train.x[:, 0] - task.train.x[:, 1] > 0.5
    badges = red.flatten(1).any(dim=1).nonzero()[:16, 0].tolist()
    teaching, testing = (
        clicked(task, {index: red[index] for index in some}, seed) for some in (badges[:8], badges[8:])
    )
    with seeded(seed):
        return task, xk.train(shop_network(), task, seed=seed), teaching, testing


def reviews(seed, folder):
    task = xk.datasets.movie_reviews(planted=True, seed=seed)
    four = [index for label in (0, 1) for index in (task.train.y == label).nonzero()[:2, 0].tolist()]
    return task, xk.train(xk.models.ra_cnn(task, seed), task, steps=100, seed=seed), xk.obtain.oracle(task, four), None


def one_seed(lesson, seed):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        task, plain, feedback, held_out = lesson(seed, Path(folder))
        lab = xk.Lab(task, plain, file=Path(folder, "lab.xilkit"), seed=seed)
        lab.add(feedback)
        run = lab.train()
    control = xk.train(plain, task, preset=run.preset, seed=seed)
    if task.kind.is_text:
        behaviour = "flip rate {:.0f} against {:.0f}".format(*(xk.metrics.flip_rate(m, task) for m in (run, control)))
    else:
        pasted = [xk.metrics.paste_test(model, task, held_out) for model in (run, control)]
        behaviour = (
            f"pasted recall {pasted[0].after:.0f} (unpasted {pasted[0].before:.0f}) against {pasted[1].after:.0f}"
        )
    balanced = [xk.metrics.balanced_accuracy(model, task.test) for model in (run, control)]
    return f"seed {seed}: {behaviour}; balanced accuracy {balanced[0]:.0f} against {balanced[1]:.0f}. {run.message}"


if __name__ == "__main__":
    lessons = {"06": lesions, "07": shop, "08": reviews}
    jobs = [(number, seed) for number in sys.argv[1:] or lessons for seed in range(5)]
    lines = ProcessPoolExecutor(2, get_context("spawn")).map(
        one_seed, *zip(*[(lessons[number], seed) for number, seed in jobs], strict=True)
    )
    for (number, _), line in zip(jobs, lines, strict=True):
        print(f"Lesson {number}, {line}", flush=True)
