"""Change only the suspect in one example, and see whether the model's answer follows."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from xilkit import carry
from xilkit._util.arrays import evenly, grown
from xilkit.carry import Marked
from xilkit.documents import Batch
from xilkit.metrics.predictions import predict
from xilkit.task import Task

TRIES = 24


@dataclass(frozen=True)
class WhatIf:
    """With `change`, which gives the example `x`, the model says `after` in place of `before`."""

    change: str
    x: Batch
    before: int
    after: int


def what_if(model: nn.Module, task: Task, index: int, wrong: Tensor | None) -> WhatIf | None:
    """wrong: the learner's mask (1, H, W). None if nothing is painted, and the task has no square to redraw."""
    train, is_painted = task.train, wrong is not None and bool(wrong.any())
    others = evenly((train.y != train.y[index]).nonzero()[:, 0], min(TRIES, task.kind.at_once(train.x)))
    x = train.x[torch.full_like(others, index)]
    changed: Batch | None
    if not len(others):
        return None
    if task.kind.backgrounds and train.shortcut is not None:
        change, mask = (
            "On another class's background",
            wrong if wrong is not None and is_painted else train.shortcut[index],
        )
        changed = carry.background(
            Marked(x, grown(mask)), Marked(train.x[others], train.shortcut[others]), carry.nearest
        )
    elif wrong is not None and is_painted:
        change = "Without what you marked" if task.kind.is_text else "With this part from another class"
        changed = task.kind.blank(x, wrong[None], lambda: train.x[others])
    else:
        change, changed = "With another square here", None if task.kind.is_text else task.redraw(train[[index] * TRIES])
    if changed is None:
        return None
    before, after = int(predict(model, x[:1])), predict(model, changed)
    chosen = int((after != before).int().argmax())  # the first that moves the answer, if any does
    return WhatIf(change, changed[[chosen]], before, int(after[chosen]))
