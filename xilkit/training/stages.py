"""Training on text, which `Rationales` can cut into two stages: first its penalty alone, then all else."""

from typing import Any

from torch import nn

from xilkit.revise.rationales import Rationales
from xilkit.revise.step import Step, TrainingData
from xilkit.training.objective import Losses, Objective

FIRST_STAGE = 0.5  # of the steps
MANY = 100  # annotated documents; with fewer, one stage is the default


class StagedObjective(Objective):
    def __init__(self, model: nn.Module, data: TrainingData, *arguments: Any) -> None:
        """The further arguments are those of `Objective`."""
        super().__init__(*arguments)
        usual_stages = 2 if data.masks.right_certainty.count_nonzero() >= MANY else 1
        self.first, self.second = [], []
        self.frozen: set[nn.Parameter] = set()  # in the second stage
        for strength in self.strengths:
            term = strength.term
            if isinstance(term, Rationales) and (term.stages or usual_stages) == 2:
                self.first.append(strength)
                if term.freeze == "encoder" and hasattr(model, "encoder"):
                    self.frozen = set(model.get_submodule("encoder").parameters())
            else:
                self.second.append(strength)

    def losses(self, step: Step, progress: float) -> Losses:
        if self.first and progress < FIRST_STAGE:
            return Losses(None, self._penalties(step, self.first))
        return self._losses(step, self.second)

    def trained(self, weights: list[nn.Parameter], progress: float) -> list[nn.Parameter]:
        return weights if progress < FIRST_STAGE else [weight for weight in weights if weight not in self.frozen]
