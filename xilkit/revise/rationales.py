"""Supervised attention (Zhang, Marshall and Wallace, 2016): teach a model which sentences are rationales."""

import copy
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._util.checks import one_of
from xilkit.revise.base import LossStrategy
from xilkit.revise.step import Step, TrainingData

FIRST_STAGE = 0.5  # of the steps
MANY = 100  # annotated documents
SENTENCES = 128  # of each kind, in a step


class Rationales(LossStrategy):
    """P is the cross-entropy of the model's sentence head, on a fresh 1:1:1 sample of positive rationales,
    negative rationales and neutral sentences.

    stages: 2, as published: first P alone, then the labels alone, with the head frozen. Or 1: both at once,
            so that a few highlights add to what the labels teach. By default 2, given 100 annotated documents.
    freeze: what the second stage leaves alone. "head" is the published form. With "encoder", the layers under the head
            stay too, so that it goes on reading what it was trained on; that does better on validation folds.
    """

    name, explanation, mask, reads = "Rationales", "weights", "right", ("text",)
    pools: list[tuple[Tensor, Tensor]]  # sentences, and their teachers' certainty

    def __init__(self, strength: float = 1.0, *, stages: int | None = None, freeze: str = "encoder") -> None:
        if stages not in (None, 1, 2):
            raise ValueError(f"stages must be 1 or 2, not {stages!r}.")
        super().__init__(strength)
        self.stages, self.freeze = stages, one_of("freeze", freeze, ["head", "encoder"])

    def prepared(self, material: TrainingData) -> "Rationales":
        """With the annotated documents' sentences in a pool for each class, and one for the neutral ones."""
        marks, ready, neutral = material.marks, copy.copy(self), len(material.class_start) - 1
        x: Any = material.x[marks.index]
        kinds = torch.where(marks.right, material.y[marks.index].view(-1, 1, 1, 1), neutral).cpu()
        certainty = marks.right_weight.cpu().view(-1, 1, 1, 1) * x.present
        ready.pools = [
            (x.sentences.view(x.shape)[chosen], certainty[chosen])
            for kind in range(neutral + 1)
            for chosen in [(kinds == kind) & (certainty > 0)]
        ]
        ready.stages = self.stages or (2 if marks.right_weight.count_nonzero() >= MANY else 1)
        return ready

    def alone(self, step: Step) -> bool:
        return self.stages == 2 and step.progress < FIRST_STAGE

    def applies(self, step: Step) -> bool:
        return self.stages == 1 or self.alone(step)

    def frozen(self, step: Step) -> list[Tensor]:
        encoder = getattr(step.model.module, "encoder", None)
        return list(encoder.parameters()) if encoder and self.freeze == "encoder" and not self.applies(step) else []

    def value(self, step: Step) -> Tensor:
        model: Any = step.model.module
        if not hasattr(model, "sentence_logits"):
            raise ValueError(
                "Rationales needs a model with a sentence head: ra_cnn or rationale_vote. For attention, "
                "use xk.revise.Loss(xk.explain.sentence_weights, xk.revise.energy)."
            )
        size = min(SENTENCES, max(len(sentences) for sentences, _ in self.pools))
        sample = [
            (sentences[drawn], certainty[drawn], torch.full((size,), kind))
            for kind, (sentences, certainty) in enumerate(self.pools)
            if len(sentences)
            for drawn in [torch.randint(len(sentences), (size,))]
        ]
        rows, certainty, kinds = (torch.cat(column) for column in zip(*sample, strict=True))
        x: Any = step.x
        logits = model.sentence_logits(replace(x, sentences=rows[:, None]).packed(step.model.device))
        return (certainty.to(logits) * F.cross_entropy(logits, kinds.to(logits.device), reduction="none")).mean()
