"""Which images go into which step. It depends on the seed and the step alone, so a run can resume."""

import warnings

import torch
from torch import Tensor

from xilkit._util.randomness import generator
from xilkit.obtain.feedback import MASK_NAMES, Feedback
from xilkit.revise.base import Strategy
from xilkit.revise.step import Marks, TrainingData
from xilkit.task import UNLABELLED, Task
from xilkit.training.presets import Preset


class Batches:
    def __init__(
        self, task: Task, feedback: Feedback, strategy: Strategy | None, preset: Preset, seed: int, device: torch.device
    ) -> None:
        self.preset, self.seed, self.device = preset, seed, device
        y = feedback.labels(task)
        self.labelled = (y != UNLABELLED).nonzero()[:, 0]
        if not len(self.labelled):
            raise ValueError("No training image has a label.")
        masked = _masked_images(feedback, strategy, y)
        marks = Marks.of(task, feedback, masked, device)
        # Images with both kinds of mask are drawn once; otherwise each kind gets its own places.
        self.groups = [torch.tensor(group) for group in dict.fromkeys(map(tuple, masked.values()))]
        self.row_in_marks = torch.full_like(y, -1)
        self.row_in_marks[marks.index.cpu()] = torch.arange(len(marks))

        by_class = self.labelled[y[self.labelled].argsort(stable=True)]
        class_start = torch.searchsorted(y[by_class], torch.arange(len(task.classes) + 1))
        with_wrong = self.row_in_marks[masked.get("wrong", [])]
        y, by_class, class_start, with_wrong = (tensor.to(device) for tensor in (y, by_class, class_start, with_wrong))
        class_weight = 1 / class_start.diff().clamp(min=1) if preset.class_weights else None
        self.material = TrainingData(task.train.x.to(device), y, marks, by_class, class_start, with_wrong, class_weight)
        self.size = min(preset.batch_size, len(self.labelled))
        self.per_epoch = -(-len(self.labelled) // self.size)
        self._epoch = -1

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        """The step's images (B,), annotated ones last, and those ones' rows in the marks (M,)."""
        epoch, row = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._plan(epoch)
        return self._images[row], self._marks[row, self._first_annotated[row] :]

    def _plan(self, epoch: int) -> None:
        """A whole epoch at once, so that a GPU gets one upload and no step waits for it."""
        random = generator(self.seed, "epoch", epoch)
        images = self._deal(self.labelled, self.size, random)
        if self.preset.annotated:
            extra = [self._deal(group, min(self.preset.annotated, len(group)), random) for group in self.groups]
            images = torch.cat([images, *extra], dim=1)
            self._first_annotated = [self.size] * self.per_epoch
        else:
            annotated = self.row_in_marks[images] >= 0
            images = images.gather(1, annotated.byte().argsort(dim=1, stable=True))
            self._first_annotated = (~annotated).sum(dim=1).tolist()
        plan = torch.stack([images, self.row_in_marks[images]])
        if self.device.type == "cuda":
            plan = plan.pin_memory()
        self._images, self._marks = plan.to(self.device, non_blocking=self.device.type == "cuda")
        self._epoch = epoch

    def _deal(self, images: Tensor, size: int, random: torch.Generator) -> Tensor:
        """(steps, size): shuffle, and deal round and round, so that the last batch is full too."""
        shuffled = images[torch.randperm(len(images), generator=random)]
        return shuffled[torch.arange(self.per_epoch * size) % len(images)].view(self.per_epoch, size)


def _masked_images(feedback: Feedback, strategy: Strategy | None, y: Tensor) -> dict[str, list[int]]:
    """For each kind of mask that the strategy needs, the images that have one."""
    masked: dict[str, list[int]] = {}
    for part in strategy.parts if strategy else ():
        if part.mask in masked:
            continue
        images = masked[part.mask] = feedback.masked(part.mask)
        what = "what the model should ignore" if part.mask == "wrong" else "what the model should look at"
        advice = f"Paint {what} with the {MASK_NAMES[part.mask]} ink, or add {part.mask}= masks to the feedback."
        if not images:
            raise ValueError(f"{part.name} needs {MASK_NAMES[part.mask]} masks, and there are none. {advice}")
        if not any(getattr(feedback[index], part.mask).any() for index in images):
            warnings.warn(f"All {MASK_NAMES[part.mask]} masks are empty. {advice}", stacklevel=5)
        if unlabelled := torch.tensor(images)[y[images] == UNLABELLED].tolist():
            raise ValueError(f"Image {unlabelled[0]} has a mask but no label. Give it one, or remove the mask.")
    return masked
