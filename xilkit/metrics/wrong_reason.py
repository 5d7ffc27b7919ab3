"""The wrong-reason score wr, and the scores that keep it honest. All are in percent."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from xilkit._engine.classifier import batches
from xilkit._util.work import drain
from xilkit.metrics.predictions import Answers, answering, logits_of, percent
from xilkit.task import Split, Task


@dataclass(frozen=True, repr=False)
class WrongReason:
    """wr with its companions. `float()` gives wr itself.

    chance:   the share of all pixels above the threshold: what a mask in a random place would score
    left_out: the number of maps with no positive value, which wr skips
    mass:     the share of absolute attribution inside the mask; unlike wr, it sees negative values
    """

    wr: float
    chance: float
    left_out: int
    mass: float
    maps: int

    def __float__(self) -> float:
        return self.wr

    def __format__(self, spec: str) -> str:
        return format(self.wr, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return (
            f"wr {self.wr:.1f}% (chance {self.chance:.1f}%; {self.left_out} of {self.maps} maps blank and left out; "
            f"{self.mass:.1f}% of absolute attribution in the mask)"
        )


def wr(maps: Any, masks: Any) -> WrongReason:
    """maps (N, 1, H, W), masks (N, 1, H, W) -> the share of mask pixels that the maps mark as important.

    Keep positive attributions, and scale each map to [0, 1]. The threshold α is the mean over all pixels of
    all maps. wr is the share of mask pixels above α, averaged over the images whose map is not all zero.
    Images without a mask do not count. If all maps are blank, wr is 0 and `left_out` says so.
    """
    maps, masks = _checked(maps, masks)

    def scaled(rows: slice) -> Tensor:
        positive = maps[rows].cpu().double().clamp(min=0).flatten(1)
        return positive / positive.amax(dim=1, keepdim=True).clamp(min=math.ulp(0))

    # In batches, so that nothing as large as the maps is held beside them.
    alpha = sum(scaled(rows).sum().item() for rows in batches(maps)) / maps.numel()
    per_image = []
    for rows in batches(maps):
        mask, size = masks[rows].cpu().flatten(1) != 0, maps[rows].cpu().double().abs().flatten(1)
        values = scaled(rows)
        above = (values > alpha).double()
        columns = [(above * mask).sum(1) / mask.sum(1), above.mean(1), (size * mask).sum(1) / size.sum(1)]
        per_image.append(torch.stack([*columns, (values.amax(1) == 0).double()], dim=1)[mask.any(1)])
    inside, anywhere, mass, blank = torch.cat(per_image).T
    if not len(blank):
        raise ValueError("wr needs masks, but all of these are empty.")
    kept = blank == 0
    return WrongReason(
        percent(inside[kept]), percent(anywhere[kept]), int(blank.sum()), percent(mass[~mass.isnan()]), len(blank)
    )


def _checked(maps: Any, masks: Any) -> tuple[Tensor, Tensor]:
    if masks is None:
        raise ValueError("wr needs masks of the shortcut, and this task has none.")
    maps, masks = (torch.as_tensor(values).detach() for values in (maps, masks))
    maps, masks = (values[:, None] if values.ndim == 3 else values for values in (maps, masks))
    if maps.ndim != 4 or maps.shape != masks.shape or not maps.numel():
        raise ValueError(
            f"wr needs maps and masks of one shape (N, 1, H, W), not {tuple(maps.shape)} and {tuple(masks.shape)}."
        )
    if not all(maps[rows].isfinite().all() for rows in batches(maps)):
        raise ValueError("The maps hold NaN or infinite values. Has the model diverged?")
    return maps, masks


def predict(model: Any, x: Tensor) -> Tensor:
    """(N, C, H, W) -> the predicted classes (N,), on the CPU."""
    return drain(logits_of(model, x)).argmax(dim=1)


def _answers(model: Any, split: Split) -> Answers:
    return drain(answering(model, split))


def accuracy(model: Any, split: Split) -> float:
    """Over the images that have a label."""
    return _answers(model, split).accuracy


def balanced_accuracy(model: Any, split: Split) -> float:
    """The mean of the classes' recalls. Always answering the commonest of two classes scores 50."""
    return _answers(model, split).balanced_accuracy


def recall(model: Any, split: Split, label: int = 1) -> float:
    """The share of this class's images that are recognised. Of skin lesions, class 1 is malignant."""
    return _answers(model, split).recall(label)


def auc(model: Any, split: Split) -> float:
    """For two classes: how often an image of class 1 gets a higher score than one of class 0. Chance is 50."""
    return _answers(model, split).auc


def worst_group_accuracy(model: Any, split: Split) -> float:
    """The lowest accuracy in any group. A group is a class, split by whether the shortcut points to it."""
    return _answers(model, split).worst_group_accuracy


def flip_rate(model: Any, task: Task, split: Split | None = None) -> float:
    """How often the prediction changes when only the decoy is redrawn; by default on the test images."""
    split = task.test if split is None else split
    redrawn = task.redraw(split)
    if redrawn is None:
        raise ValueError(f"The flip rate needs a shortcut that can be redrawn, and {task.name!r} has none.")
    return percent(predict(model, split.x) != predict(model, redrawn))
