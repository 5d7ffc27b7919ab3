"""Transplant: copy-paste augmentation with logit pairing. It is not in the papers."""

import torch
from torch import Tensor

from xilkit.documents import pasted
from xilkit.revise.base import LossStrategy
from xilkit.revise.step import Step


class Transplant(LossStrategy):
    """Paste the painted pixels of a random annotated image onto any training image x: P = ‖z(x′) − z(x)‖².

    One mask then teaches on every image. It fits shortcuts that can be cut out and pasted, and unlearns only
    the forms that were painted. Marked sentences are added to the end of any training document.
    """

    name, explanation, reads = "Transplant", "none", ("images", "text")

    def balance_on(self, kind: str) -> float:
        # Where the model has yet to learn anything but the shortcut, equal gradients end in a stalemate.
        return 4.0 if self.balance is None and kind != "small" else super().balance_on(kind)

    def value(self, step: Step) -> Tensor:
        material = step.material
        donors = material.marks[material.with_wrong[torch.randint_like(step.y, len(material.with_wrong))]]
        changed = pasted(step.x, material.x[donors.index], donors.wrong)
        change = (step.model(changed) - step.logits).square().sum(dim=1)
        # Where nothing was pasted, the two passes could still differ by rounding.
        return (donors.wrong_weight * donors.wrong.flatten(1).any(dim=1) * change).mean()

    def applies(self, step: Step) -> bool:
        return True
