"""One model's row in a comparison: how often it is right, how much the shortcut moves it, and wr."""

from typing import Any

import torch
from torch import Tensor

from xilkit._engine.placing import logits_of, placed
from xilkit._util.arrays import percent
from xilkit._util.work import Work
from xilkit.defaults import defaults_for
from xilkit.documents import Documents
from xilkit.explain import Explainer, top_sentences
from xilkit.metrics import paste
from xilkit.metrics.backgrounds import testing_backgrounds
from xilkit.metrics.predictions import predicting
from xilkit.metrics.sentences import erasing, precision_at_k
from xilkit.metrics.wrong_reason import wr
from xilkit.obtain.feedback import Feedback
from xilkit.task import Split, Task

Scores = dict[str, float]
PICTURES = 2  # the first examples, whose maps are shown beside the scores


def prediction_scores(
    model: Any, task: Task, split: Split, name: str = "test", painted: Feedback | None = None
) -> Work[Scores]:
    """With `painted`, the paste test uses those masks, and is made even where there is a flip rate."""
    model = placed(model, split.x)
    predictions = yield from predicting(model, split)
    row = {
        f"{name}_accuracy": predictions.accuracy,
        "worst_group_accuracy": predictions.worst_group_accuracy,
        "balanced_accuracy": predictions.balanced_accuracy,
    }
    if predictions.collapsed:
        row["collapsed"] = 1.0
    if len(task.classes) == 2 and predictions.has_two_classes:
        row |= {"recall": predictions.recall(1), "auc": predictions.auc}
    for part, rows in task.subsets(split).items():
        subset = predictions[rows]
        if subset.has_two_classes:
            row |= {f"{score}_{part}": getattr(subset, score) for score in ("accuracy", "balanced_accuracy", "auc")}
    redrawn = task.redraw(split)
    if redrawn is not None:
        before = predictions.logits if len(predictions.y) == len(split) else (yield from logits_of(model, split.x))
        after = yield from logits_of(model, redrawn)
        row["flip_rate"] = percent(before.argmax(dim=1) != after.argmax(dim=1))
    if task.defaults.backgrounds:
        moved = yield from testing_backgrounds(model, task, None, split)
        row |= {"other_background": moved.after, "own_background": moved.control}
    elif painted is not None or (redrawn is None and len(paste.donors(task, None, split))):
        row |= yield from paste_scores(model, task, painted, split)
    return row


def paste_scores(model: Any, task: Task, feedback: Feedback | None, split: Split) -> Work[Scores]:
    result = yield from paste.pasting(model, task, feedback, split)
    return {"recall_pasted": result.after, "recall_lost": result.lost, "recall_covered": result.control}


def explained(task: Task, split: Split, images: int | None = None) -> Split:
    """The first images, whose maps are scored; only those with the shortcut, if some are known to have it."""
    if task.defaults.is_text and split.object is None and task.val.object is not None:
        split = task.val  # the reviews' test fold has no rationales
    rows = torch.arange(len(split))
    if split.suggests is not None and (split.suggests >= 0).any():
        rows = rows[split.suggests >= 0]
    return split[rows[: images or task.defaults.explained]]


def map_scores(
    model: Any, sample: Split, explainer: Explainer, from_minimum: bool = False
) -> Work[tuple[Scores, Tensor]]:
    """wr and its companions, if the shortcut is known; and the maps (N, 1, H, W)."""
    parts, size = [], defaults_for(sample.x).explained_at_once
    model = explainer.place(model, sample.x)
    for start in range(0, len(sample), size):
        parts.append(explainer(model, sample.x[start : start + size]))
        yield
    maps = torch.cat(parts)
    scores: Scores = {}
    if isinstance(sample.x, Documents):
        scores = yield from _sentence_scores(model, sample.x, sample, maps)
    elif sample.shortcut is not None and sample.shortcut[:].any():
        score = wr(maps, sample.shortcut[:], from_minimum=from_minimum)
        scores = {name: float(getattr(score, name)) for name in ("wr", "chance", "left_out", "mass", "error")}
    return {f"{name}_{explainer.name}": value for name, value in scores.items()}, maps


def _sentence_scores(model: Any, x: Documents, sample: Split, maps: Tensor) -> Work[Scores]:
    scores = yield from erasing(model, maps, x)
    if sample.object is not None and sample.object[:].any():
        scores |= vars(precision_at_k(maps, x, sample.object[:]))
    if sample.shortcut is not None:  # the wr of text: how often the wrong sentence is among the top three
        scores["shortcut"] = percent((top_sentences(maps, x) & sample.shortcut[:]).flatten(1).any(dim=1))
    return scores
