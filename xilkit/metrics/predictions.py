"""A model's answers on a split, computed once, and the scores that follow from them. All are in percent."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier, batches
from xilkit._util.work import Work
from xilkit.task import UNLABELLED, Split


def percent(values: Tensor) -> float:
    return 100 * values.double().mean().item() if len(values) else 0.0


@dataclass(frozen=True)
class Answers:
    """logits (N, K), y (N,), and misled (N,): whether the shortcut points elsewhere than to y, or is absent."""

    logits: Tensor
    y: Tensor
    misled: Tensor

    def __getitem__(self, rows: Tensor) -> "Answers":
        return Answers(self.logits[rows], self.y[rows], self.misled[rows])

    @property
    def correct(self) -> Tensor:
        return self.logits.argmax(dim=1) == self.y

    @property
    def accuracy(self) -> float:
        return percent(self.correct)

    def recall(self, label: int) -> float:
        if not (self.y == label).any():
            raise ValueError(f"This split has nothing of class {label!r}.")
        return percent(self.correct[self.y == label])

    @property
    def balanced_accuracy(self) -> float:
        recalls = [self.recall(label) for label in self.y.unique().tolist()]
        return sum(recalls) / len(recalls)

    @property
    def worst_group_accuracy(self) -> float:
        groups = 2 * self.y + self.misled
        return min(percent(self.correct[groups == group]) for group in groups.unique())

    @property
    def has_two_classes(self) -> bool:
        return self.y.unique().tolist() == [0, 1]

    @property
    def auc(self) -> float:
        if not self.has_two_classes:
            raise ValueError(f"AUC needs the two classes 0 and 1, but this split has {self.y.unique().tolist()[:10]}.")
        score = self.logits[:, 1] - self.logits[:, 0]
        negative, positive = score[self.y == 0].sort().values, score[self.y == 1]
        below, not_above = (torch.searchsorted(negative, positive, side=side) for side in ("left", "right"))
        return percent((below + not_above).double() / 2 / len(negative))  # a tie counts half


def logits_of(model: Any, x: Tensor) -> Work[Tensor]:
    """(N, C, H, W) -> (N, K), on the CPU."""
    classifier, parts = model if isinstance(model, Classifier) else Classifier(model, x), []
    for rows in batches(x):
        parts.append(classifier.logits(x[rows]).cpu())
        yield
    return torch.cat(parts)


def answering(model: Any, split: Split) -> Work[Answers]:
    """For the examples that have a label."""
    if not (labelled := split.y != UNLABELLED).any():
        raise ValueError("This split has no labelled images.")
    misled = torch.ones_like(labelled) if split.suggests is None else split.suggests != split.y
    return Answers((yield from logits_of(model, split.x)), split.y, misled)[labelled]
