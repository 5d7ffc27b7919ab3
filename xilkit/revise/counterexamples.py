"""Counterexamples: change what is irrelevant, and keep the label."""

import torch
from torch import Tensor

from xilkit._util.checks import number, one_of, whole_number
from xilkit.documents import Batch, Documents, as_images
from xilkit.revise.step import Step, TrainingData
from xilkit.revise.strategy import Augmentation

FILLS = ("noise", "value", "same_class", "any_class")


class CE(Augmentation):
    """Adds copies (1 − M) x + M r of each annotated image x, drawn afresh in every step. M is its mask.

    fill:   what r is
            "value":      one other value, random unless `value` is given
            "noise":      a random value for each pixel, as in the typology's experiments
            "same_class": the same region of another image of this class; that keeps a decoy's shade
            "any_class":  the same region of any other image
    copies: how many for each correction

    A document gets one copy, without its marked sentences.

    Source: Teso and Kersting (2019). Lesson 03.
    """

    name = "CE"
    explanation = "LIME"  # what Teso and Kersting show the teacher; training needs no explainer
    reads = ("images", "text")

    def __init__(self, fill: str = "value", copies: int = 2, *, value: float | None = None) -> None:
        self.fill = one_of("fill", fill, FILLS)
        self.copies = whole_number("copies", copies, 1, 1000)
        if value is not None and fill != "value":
            raise ValueError('value= goes with fill="value".')
        self.value = None if value is None else number("value", value, most=1)

    def examples(self, step: Step) -> tuple[Batch, Tensor, Tensor]:
        x, y = step.trace.x, step.trace.y  # the annotated ones
        wrong, certainty = step.masks.wrong, step.masks.wrong_certainty
        if isinstance(x, Documents):
            return x.keeping(~wrong), y, certainty
        x, y, wrong, certainty = (torch.cat([each] * self.copies) for each in (x.detach(), y, wrong, certainty))
        return torch.where(wrong, self.replacement(x, y, step.data), x), y, certainty

    def replacement(self, x: Tensor, y: Tensor, data: TrainingData) -> Tensor:
        """r, in a shape that broadcasts to x's (E, C, H, W)."""
        if self.fill == "noise":
            return torch.rand_like(x)
        if self.fill == "value":
            return torch.rand_like(x[:, :, :1, :1]) if self.value is None else torch.full_like(x, self.value)
        if self.fill == "same_class":
            first, end = data.class_start[y], data.class_start[y + 1]
        else:
            first, end = data.class_start[0], data.class_start[-1]
        chosen = first + torch.randint_like(y, 2**31) % (end - first)
        return as_images(data.x[data.by_class[chosen]]).to(x.dtype)
