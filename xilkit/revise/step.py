"""What a strategy is given in one step of training."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier, evaluating
from xilkit.explain.trace import Trace
from xilkit.obtain.feedback import Feedback
from xilkit.task import Task


@dataclass(frozen=True)
class Marks:
    """Feedback as tensors, a row for each annotated image.

    index:                    int64 (M,), the image's place in the training set
    wrong, right:             bool (M, 1, H, W), all False where there is no such mask
    wrong_weight, right_weight: float (M,), the teacher's certainty, or 0 where there is no such mask
    """

    index: Tensor
    wrong: Tensor
    right: Tensor
    wrong_weight: Tensor
    right_weight: Tensor

    @classmethod
    def of(cls, task: Task, feedback: Feedback, masked: dict[str, list[int]], device: torch.device) -> "Marks":
        """`masked` lists the images for each kind of mask that is needed."""
        indices = sorted(set().union(*masked.values()))
        blank = torch.zeros(1, *task.shape[1:], dtype=torch.bool)
        columns = {"index": torch.tensor(indices, dtype=torch.long)}
        for kind in ("wrong", "right"):
            has = set(masked.get(kind, ()))
            masks = [getattr(feedback[index], kind) if index in has else blank for index in indices]
            columns[kind] = torch.stack(masks) if masks else blank[None][:0]
            columns[f"{kind}_weight"] = torch.tensor([feedback[i].certainty if i in has else 0.0 for i in indices])
        return cls(**{name: column.to(device) for name, column in columns.items()})

    def __getitem__(self, rows: Tensor) -> "Marks":
        return Marks(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.index)

    def mask(self, kind: str) -> Tensor:
        return getattr(self, kind)

    def weight(self, kind: str) -> Tensor:
        return getattr(self, f"{kind}_weight")


@dataclass(frozen=True)
class TrainingData:
    """All that there is to learn from, on the training device.

    x (N, C, H, W), y (N,): the training set, with corrected labels
    by_class (L,):          the labelled images' indices, sorted by class
    class_start (K + 1,):   where each class begins in `by_class`
    with_wrong (M',):       the rows of `marks` that have a "wrong" mask
    class_weight (K,):      of each class in the cross-entropy, or None
    """

    x: Tensor
    y: Tensor
    marks: Marks
    by_class: Tensor
    class_start: Tensor
    with_wrong: Tensor
    class_weight: Tensor | None = None


@dataclass
class Step:
    """One batch: x (B, C, H, W), y (B,). Its last len(marks) rows are annotated."""

    model: Classifier
    x: Tensor
    y: Tensor
    marks: Marks
    material: TrainingData
    steady: bool  # whether the model computes the same in training as in evaluation mode
    progress: float = 0.0  # the share of the run's steps that is done
    is_first: bool = False  # of those with annotated images: the time for checks that cost something
    to_pixels: bool = True  # see Strategy

    @property
    def annotated(self) -> slice:
        return slice(len(self.x) - len(self.marks), None)

    @cached_property
    def trace(self) -> Trace:
        """The pass through the annotated images that all explainers share."""
        return Trace(
            self.model, self.x[self.annotated], self.y[self.annotated], training=True, to_pixels=self.to_pixels
        )

    @cached_property
    def logits(self) -> Tensor:
        """(B, K) in evaluation mode. What an explainer has already computed is used again."""
        with evaluating(self.model.module):
            if not self.trace.has_run:
                return self.model(self.x, recurring=True)
            rest = self.x[: self.annotated.start]
            return torch.cat([self.model(rest, recurring=True), self.trace.logits]) if len(rest) else self.trace.logits

    def reaches_weights(self, maps: Tensor) -> bool:
        weights = [weight for weight in self.model.module.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(maps.sum(), weights, retain_graph=True, allow_unused=True)
        return any(gradient is not None for gradient in gradients)

    def answers(self) -> Tensor:
        """(B, K): the logits for the cross-entropy, with dropout and batch statistics if the model has them."""
        return self.logits if self.steady else self.model(self.x, recurring=True)
