"""The loss of one step: cross-entropy + Σ λ P."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xilkit._engine.classifier import evaluating
from xilkit.revise.base import Augmentation, LossStrategy, Strategy
from xilkit.revise.step import Step, TrainingData
from xilkit.task import kind_of
from xilkit.training.presets import Preset
from xilkit.training.strength import Strength, gradient_norm


class Objective:
    def __init__(self, strategy: Strategy | None, preset: Preset, task_name: str, material: TrainingData) -> None:
        parts, marks = [part.prepared(material) for part in (strategy.parts if strategy else ())], material.marks
        self.augmentations = [part for part in parts if isinstance(part, Augmentation)]
        terms = [part for part in parts if isinstance(part, LossStrategy)]
        self.strengths = [
            Strength(term, term.fixed_strength(preset, task_name), marks.weight(term.mask), kind_of(material.x))
            for term in terms
        ]
        # The cross-entropy and each penalty, summed since they were last read, and how often each occurred.
        self.totals = torch.zeros(2, 1 + len(self.strengths), device=marks.index.device)

    def __call__(self, step: Step, measure_with: list[nn.Parameter] | None = None) -> Tensor:
        """The loss. Given the weights, it also brings each automatic λ up to date, which costs a backward pass."""
        if alone := [strength for strength in self.strengths if strength.term.alone(step)]:
            return self._total(None, {strength: strength.term.value(step) for strength in alone})
        # A pass in training mode overwrites BatchNorm's statistics, so it has to come before the penalties use them.
        # Otherwise it comes after, and shares their pass.
        answer = None if step.steady else self.cross_entropy(step)
        with evaluating(step.model.module):  # or dropout would explain another model in every step
            penalties = {s: s.term.value(step) for s in self.strengths if s.term.applies(step)}
        if answer is None:
            answer = self.cross_entropy(step)

        if measure_with and (automatic := [strength for strength in penalties if strength.automatic]):
            answer_norm = gradient_norm(answer, measure_with)
            for strength in automatic:
                strength.measure(answer_norm, gradient_norm(penalties[strength], measure_with))
        return self._total(answer, penalties)

    def _total(self, answer: Tensor | None, penalties: dict[Strength, Tensor]) -> Tensor:
        for column, value in enumerate([answer, *map(penalties.get, self.strengths)]):
            if value is not None:
                self.totals[0, column] += value.detach()
                self.totals[1, column] += 1
        terms = [strength.weigh(penalty) for strength, penalty in penalties.items()]
        return sum(terms[1:], start=terms[0]) if answer is None else sum(terms, start=answer)

    def cross_entropy(self, step: Step) -> Tensor:
        """The mean over the batch and any counterexamples."""
        class_weight = step.material.class_weight
        class_weight = None if class_weight is None else class_weight.to(step.model.dtype)
        if not (self.augmentations and len(step.marks)):
            return F.cross_entropy(step.answers(), step.y, class_weight)
        batch = step.x, step.y, torch.ones_like(step.y, dtype=torch.float32)
        x, ys, weights = zip(batch, *(each.examples(step) for each in self.augmentations), strict=True)
        if isinstance(step.x, Tensor) and not step.model.stem:  # in one pass, for BatchNorm's sake
            logits = step.model(torch.cat(x))
        else:
            logits = torch.cat([step.answers(), *map(step.model, x[1:])])
        y = torch.cat(ys)
        weight = torch.cat(weights) * (1 if class_weight is None else class_weight[y])
        return (weight * F.cross_entropy(logits, y, reduction="none")).sum() / weight.sum()

    @property
    def state(self) -> list[Tensor]:
        """All that changes during training."""
        return [self.totals, *(tensor for strength in self.strengths for tensor in (strength.value, strength.norms))]

    def read(self) -> dict[str, float]:
        """The means since the last reading, and each λ."""
        answer, *penalties = (self.totals[0] / self.totals[1].clamp(min=1)).tolist()
        record = {"cross_entropy": answer} if self.totals[1, 0] else {}
        self.totals.zero_()
        for number, (strength, penalty) in enumerate(zip(self.strengths, penalties, strict=True), start=1):
            suffix = "" if number == 1 else f"_{number}"
            record |= {f"penalty{suffix}": penalty, f"strength{suffix}": strength.value.item()}
        return record
