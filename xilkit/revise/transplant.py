"""Transplant: copy-paste augmentation with logit pairing. It is not in the papers."""

import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier
from xilkit.defaults import Defaults
from xilkit.documents import Batch, pasted
from xilkit.revise.loss import LossStrategy
from xilkit.revise.step import Step, TrainingData
from xilkit.revise.variation import varied


class Transplant(LossStrategy):
    """P = ‖z(x′) − z(x)‖². z are the logits, and x′ is any training image x with a donor's masked pixels pasted on.

    The donors are the annotated images, so one mask teaches on every image. It fits shortcuts that can be cut out
    and pasted. Marked sentences are added to the end of a document.

    vary: grow, mirror and shade each patch first (revise/variation.py), so that one mask stands for every corner and
          shade. Without this, it unlearns only the forms that were painted.
    `strength`, `balance` and `clip` set λ, as in `LossStrategy`.

    A model that always gives the same logits has P = 0, so pairing alone can collapse. With preset="quick", P also
    holds the cross-entropy of x′, which only a model that has learned the object can lower.

    Source: ours, not the papers'. Lesson 01.
    """

    name = "Transplant"
    explanation = "none"
    reads = ("images", "text")

    def __init__(
        self,
        strength: float | None = None,
        *,
        balance: float | None = None,
        clip: float | None = None,
        vary: bool = False,
    ) -> None:
        super().__init__(strength, balance=balance, clip=clip)
        self.vary = bool(vary)

    def mean_penalty(self, model: Classifier, x: Batch, y: Tensor, masks: Tensor) -> Tensor:
        """In a loop of your own, the batch's masked examples take turns as donors."""
        masked = masks.flatten(1).any(dim=1).nonzero()[:, 0]
        donors = masked[torch.arange(1, len(x) + 1) % len(masked)]
        patches = varied(x[donors], masks[donors]) if self.vary else (x[donors], masks[donors])
        return squared_distance(model(pasted(x, *patches)), model(x)).mean()

    def penalty_in(self, step: Step) -> Tensor:
        """In `xk.train`, each example gets a random donor from all that are annotated."""
        copied = slice(step.data.copies)
        changed, certainty = transplanted(step.x[copied], step.data, self.vary)
        logits = step.model(changed)
        penalties = squared_distance(logits, step.logits[copied])
        if step.data.copies:
            penalties = penalties + step.data.cross_entropies(logits, step.y[copied])
        return (certainty * penalties).mean()

    def balance_on(self, defaults: Defaults) -> float:
        return defaults.transplant_balance if self.balance is None else self.balance


def transplanted(x: Batch, data: TrainingData, vary: bool) -> tuple[Batch, Tensor]:
    """x′ for each of x (N, C, H, W), and its teacher's certainty (N,), which is 0 for an empty mask."""
    drawn = torch.randint(len(data.with_wrong), (len(x),), device=data.with_wrong.device)
    donors = data.masks[data.with_wrong[drawn]]
    patches = varied(data.x[donors.index], donors.wrong) if vary else (data.x[donors.index], donors.wrong)
    return pasted(x, *patches), donors.wrong_certainty * donors.wrong.flatten(1).any(dim=1)


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """(N, K), (N, K) -> (N,)"""
    return (first - second).square().sum(dim=1)
