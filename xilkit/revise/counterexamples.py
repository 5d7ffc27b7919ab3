"""Counterexamples (Teso and Kersting, 2019): change what is irrelevant, and keep the label."""

import torch
from torch import Tensor

from xilkit._util.checks import number, one_of, whole_number
from xilkit.documents import Documents
from xilkit.revise.base import Augmentation
from xilkit.revise.step import Step, TrainingData

FILLS = ("noise", "value", "same_class", "any_class")


class CE(Augmentation):
    """Adds copies (1 − M) x + M r of each annotated image, drawn afresh in every step.

    fill:   what r is
            "value":      one other value, random unless `value` is given
            "noise":      a random value for each pixel, as in the typology's experiments
            "same_class": the same region of another image of this class; that keeps a decoy's shade
            "any_class":  the same region of any other image
    copies: how many for each correction

    A document gets one copy, without its marked sentences.
    """

    name, explanation = "CE", "LIME"  # what Teso and Kersting show the teacher; training needs no explainer
    reads = ("images", "text")

    def __init__(self, fill: str = "value", copies: int = 2, *, value: float | None = None) -> None:
        self.fill = one_of("fill", fill, FILLS)
        self.copies = whole_number("copies", copies, 1, 1000)
        if value is not None and fill != "value":
            raise ValueError('value= goes with fill="value".')
        self.value = None if value is None else number("value", value, most=1)

    def examples(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        if isinstance(step.x, Documents):
            return step.x[step.annotated].keeping(~step.marks.wrong), step.y[step.annotated], step.marks.wrong_weight
        rows = step.x[step.annotated], step.y[step.annotated], step.marks.wrong, step.marks.wrong_weight
        x, y, wrong, weight = (torch.cat([tensor] * self.copies) for tensor in rows)
        return torch.where(wrong, self.replacement(x, y, step.material), x), y, weight

    def replacement(self, x: Tensor, y: Tensor, material: TrainingData) -> Tensor:
        """r, in a shape that broadcasts to x's (E, C, H, W)."""
        if self.fill == "noise":
            return torch.rand_like(x)
        if self.fill == "value":
            return torch.rand_like(x[:, :, :1, :1]) if self.value is None else torch.full_like(x, self.value)
        start = material.class_start
        first, end = (start[y], start[y + 1]) if self.fill == "same_class" else (start[0], start[-1])
        chosen = first + torch.randint_like(y, 2**31) % (end - first)
        return material.x[material.by_class[chosen]].to(x.dtype)
