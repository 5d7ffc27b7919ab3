"""One model's row in a comparison: how often it is right, how much the shortcut moves it, and wr."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from xilkit import metrics
from xilkit._util.work import Work
from xilkit.explain import (
    Explainer,
    contribution,
    explainer,
    gradcam,
    input_gradient,
    lime,
    sentence_weights,
    top_sentences,
)
from xilkit.metrics import paste
from xilkit.metrics.predictions import answering, logits_of, percent
from xilkit.metrics.sentences import erasing
from xilkit.obtain.feedback import Feedback
from xilkit.task import Split, Task, kind_of

# By the kind of task. LIME needs 500 passes for each image, which takes seconds for a photograph.
EXPLAINERS = {
    "small": (input_gradient, gradcam, lime),
    "photo": (input_gradient, gradcam),
    "text": (sentence_weights, contribution),
}
IMAGES = {"small": 100, "photo": 24, "text": 200}  # whose maps are scored
AT_A_TIME = 5  # between yields, so that even LIME leaves the Lab responsive
Scores = dict[str, float]


def as_explainers(explainers: Iterable[Any]) -> list[Explainer]:
    """With distinct names, since those head the table's columns."""
    result = [explainer(function) for function in explainers]
    names = [each.name for each in result]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"Two explainers are called {repeated.pop()!r}. Rename one with .using(name=...).")
    return result


def answer_scores(model: Any, task: Task, split: Split, name: str = "test") -> Work[Scores]:
    answers = yield from answering(model, split)
    row = {f"{name}_accuracy": answers.accuracy, "worst_group_accuracy": answers.worst_group_accuracy}
    row["balanced_accuracy"] = answers.balanced_accuracy
    if len(task.classes) == 2 and answers.has_two_classes:
        row |= {"recall": answers.recall(1), "auc": answers.auc}
    for part, rows in task.subsets(split).items():
        if (some := answers[rows]).has_two_classes:
            row |= {f"{each}_{part}": getattr(some, each) for each in ("accuracy", "balanced_accuracy", "auc")}
    if (redrawn := task.redraw(split)) is not None:
        before, after = (yield from logits_of(model, split.x)), (yield from logits_of(model, redrawn))
        row["flip_rate"] = percent(before.argmax(dim=1) != after.argmax(dim=1))
    elif len(paste.donors(task, None, split)):
        row |= yield from paste_scores(model, task, None, split)
    return row


def paste_scores(model: Any, task: Task, feedback: Feedback | None, split: Split) -> Work[Scores]:
    result = yield from paste.pasting(model, task, feedback, split)
    return {"recall_pasted": result.after, "recall_lost": result.lost}


def explained(task: Task, split: Split, images: int) -> Split:
    """The first images; only those with the shortcut, if some are known to have it."""
    if task.kind == "text" and split.object is None and task.val.object is not None:
        split = task.val  # the reviews' test fold has no rationales
    rows = torch.arange(len(split))
    if split.suggests is not None and (split.suggests >= 0).any():
        rows = rows[split.suggests >= 0]
    return split[rows[:images]]


def map_scores(model: Any, sample: Split, each: Explainer) -> Work[tuple[Scores, Tensor]]:
    """wr and its companions, if the shortcut is known; and the maps (N, 1, H, W)."""
    parts, is_text = [], kind_of(sample.x) == "text"
    size = 5 * AT_A_TIME if is_text else AT_A_TIME
    for start in range(0, len(sample), size):
        parts.append(each(model, sample.x[start : start + size]))
        yield
    maps = torch.cat(parts)
    if is_text:
        scores = yield from _sentence_scores(model, sample, maps)
        return {f"{name}_{each.name}": value for name, value in scores.items()}, maps
    if sample.shortcut is None or not (masks := sample.shortcut[:]).any():
        return {}, maps
    score = metrics.wr(maps, masks)
    return {f"{name}_{each.name}": float(getattr(score, name)) for name in ("wr", "chance", "left_out", "mass")}, maps


def _sentence_scores(model: Any, sample: Any, maps: Tensor) -> Work[Scores]:
    scores = yield from erasing(model, maps, sample.x)
    if sample.object is not None and sample.object.any():
        scores |= vars(metrics.precision_at_k(maps, sample.x, sample.object))
    if sample.shortcut is not None:  # the wr of text: how often the wrong sentence is among the top three
        scores["shortcut"] = percent((top_sentences(maps, sample.x) & sample.shortcut).flatten(1).any(dim=1))
    return scores
