"""Counterexamples: change what is irrelevant, and keep the label."""

import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier
from xilkit._util.checks import number, one_of, whole_number
from xilkit.documents import Batch, as_images
from xilkit.revise.step import Step, TrainingData
from xilkit.revise.strategy import Strategy

FILLS = ("noise", "value", "same_class", "any_class")


class CE(Strategy):
    """Adds copies (1 − M) x + M r of each annotated image x, drawn afresh in every step. M is its mask.

    fill:   what r is
            "value":      one other value, random unless `value` is given
            "noise":      a random value for each pixel, as in the typology's experiments
            "same_class": the same region of another image of this class; that keeps a decoy's shade
            "any_class":  the same region of any other image
    copies: how many for each correction

    The copies of a document lack its marked sentences, and so are all alike. One stands for them.

    Source: Teso and Kersting (2019). Lesson 03.
    """

    title, order, is_published = "counterexamples", 15, True
    about = "Adds copies of your examples, with what you marked changed or left out."
    explanation = "LIME"  # what Teso and Kersting show the teacher; training needs no explainer
    reads = ("images", "text")

    def __init__(self, fill: str = "value", copies: int = 2, *, value: float | None = None) -> None:
        self.fill = one_of("fill", fill, FILLS)
        self.copies = whole_number("copies", copies, 1, 1000)
        if value is not None and fill != "value":
            raise ValueError('value= goes with fill="value".')
        self.value = None if value is None else number("value", value, most=1)

    def prepare(self, model: Classifier, data: TrainingData) -> None:
        self._by_class = data.y.argsort(stable=True)  # those without a label come first, and are never drawn
        self._starts = torch.searchsorted(data.y[self._by_class], torch.arange(model.classes + 1, device=model.device))
        self._copies = 1 if data.kind.is_text else self.copies

    def examples(self, step: Step) -> tuple[Batch, Tensor, Tensor] | None:
        marked = step.marked
        if not len(marked.y):
            return None
        again = torch.arange(len(marked.y), device=marked.x.device).repeat(self._copies)
        x, y = marked.x[again], marked.y[again]
        copies = step.data.kind.blank(x, marked.wrong[again], lambda: self.donors(as_images(x), y, step.data))
        return copies, y, marked.certainty("wrong")[again]

    def donors(self, x: Tensor, y: Tensor, data: TrainingData) -> Batch:
        """r, in a shape that broadcasts to x's (E, C, H, W)."""
        if self.fill == "noise":
            return torch.rand_like(x)
        if self.fill == "value":
            return torch.rand_like(x[:, :, :1, :1]) if self.value is None else torch.full_like(x, self.value)
        starts = self._starts
        first, end = (starts[y], starts[y + 1]) if self.fill == "same_class" else (starts[0], starts[-1])
        return data.x[self._by_class[first + torch.randint_like(y, 2**31) % (end - first)]]
