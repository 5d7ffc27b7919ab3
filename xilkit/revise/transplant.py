"""Transplant: copy-paste augmentation with logit pairing. It is not in the papers."""

import torch
from torch import Tensor

from xilkit.revise.base import Term
from xilkit.revise.step import Step


class Transplant(Term):
    """Paste the painted pixels of a random annotated image onto any training image x: P = ‖z(x′) − z(x)‖².

    One mask then teaches on every image. It fits shortcuts that can be cut out and pasted, and unlearns only
    the forms that were painted.
    """

    name, explanation = "Transplant", "none"

    def value(self, step: Step) -> Tensor:
        material = step.material
        donors = material.marks[material.with_wrong[torch.randint_like(step.y, len(material.with_wrong))]]
        pasted = torch.where(donors.wrong, material.x[donors.index].to(step.x.dtype), step.x)
        change = (step.model(pasted) - step.logits).square().sum(dim=1)
        # Where nothing was pasted, the two passes could still differ by rounding.
        return (donors.wrong_weight * donors.wrong.flatten(1).any(dim=1) * change).mean()

    def applies(self, step: Step) -> bool:
        return True
