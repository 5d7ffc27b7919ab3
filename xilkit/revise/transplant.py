"""Transplant: copy-paste augmentation with logit pairing. It is not in the papers."""

import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier
from xilkit.defaults import Defaults
from xilkit.documents import Batch, pasted
from xilkit.revise.loss import LossStrategy
from xilkit.revise.step import Step


class Transplant(LossStrategy):
    """P = ‖z(x′) − z(x)‖². z are the logits, and x′ is any training image x with a donor's masked pixels pasted on.

    The donors are the annotated images, so one mask teaches on every image. It fits shortcuts that can be cut out
    and pasted, and unlearns only the forms that were painted. Marked sentences are added to the end of a document.

    `strength`, `balance` and `clip` set λ, as in `LossStrategy`.

    Source: ours, not the papers'. Lesson 01.
    """

    name = "Transplant"
    explanation = "none"
    reads = ("images", "text")

    def mean_penalty(self, model: Classifier, x: Batch, y: Tensor, masks: Tensor) -> Tensor:
        """In a loop of your own, the batch's masked examples take turns as donors."""
        masked = masks.flatten(1).any(dim=1).nonzero()[:, 0]
        donors = masked[torch.arange(1, len(x) + 1) % len(masked)]
        changed = pasted(x, x[donors], masks[donors])
        return squared_distance(model(changed), model(x)).mean()

    def penalty_in(self, step: Step) -> Tensor:
        """In `xk.train`, each example gets a random donor from all that are annotated."""
        data = step.data
        donors = data.masks[data.with_wrong[torch.randint_like(step.y, len(data.with_wrong))]]
        changed = pasted(step.x, data.x[donors.index], donors.wrong)
        distance = squared_distance(step.model(changed), step.logits)
        was_pasted = donors.wrong.flatten(1).any(dim=1)  # if not, the two passes could still differ by rounding
        return (donors.wrong_certainty * was_pasted * distance).mean()

    def balance_on(self, defaults: Defaults) -> float:
        return defaults.transplant_balance if self.balance is None else self.balance


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """(N, K), (N, K) -> (N,)"""
    return (first - second).square().sum(dim=1)
