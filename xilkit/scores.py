"""One model's row in a comparison: accuracy, flip rate, and wr under each explainer."""

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor

from xilkit import metrics
from xilkit.datasets.task import Split, Task
from xilkit.explain import Explainer, explainer, gradcam, input_gradient, lime

T = TypeVar("T")
EXPLAINERS = (input_gradient, gradcam, lime)
IMAGES = 100  # for wr; LIME needs 500 passes for each
AT_A_TIME = 5  # between yields, so that even LIME leaves the Lab responsive


def as_explainers(explainers: Iterable[Any]) -> list[Explainer]:
    """With distinct names, since those head the table's columns."""
    result = [explainer(function) for function in explainers]
    names = [each.name for each in result]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"Two explainers are called {repeated.pop()!r}. Rename one with .using(name=...).")
    return result


def scoring(
    model: Any, task: Task, split: Split, explainers: Iterable[Explainer], images: int, answers: bool = True
) -> Generator[None, None, tuple[dict[str, float], dict[str, Tensor]]]:
    """Yields often. Returns the scores, and each explainer's maps (images, 1, H, W) of the first images.

    With answers=False, only the explanations are scored.
    """
    row = {}
    if answers:
        row["val_accuracy" if split is task.val else "test_accuracy"] = metrics.accuracy(model, split)
        yield
        row["worst_group_accuracy"] = metrics.worst_group_accuracy(model, split)
        yield
        if task.redraw(split[:1]) is not None:
            row["flip_rate"] = metrics.flip_rate(model, task, split)
    sample, all_maps = split[:images], {}
    for each in explainers:
        parts = []
        for x in sample.x.split(AT_A_TIME):
            parts.append(each(model, x))
            yield
        maps = all_maps[each.name] = torch.cat(parts)
        if sample.shortcut is not None and sample.shortcut.any():
            score = metrics.wr(maps, sample.shortcut)
            row |= {f"{name}_{each.name}": float(getattr(score, name)) for name in ("wr", "chance", "left_out", "mass")}
    return row, all_maps


def drain(work: Generator[Any, None, T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
