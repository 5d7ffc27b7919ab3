"""CDEP: penalise the part of the logits that comes from the masked pixels."""

from typing import Any

from torch import Tensor

from xilkit._util.checks import one_of
from xilkit.explain import Trace
from xilkit.explain.decomposition import RELU_RULES, decompose
from xilkit.revise.loss import LossStrategy


class CDEP(LossStrategy):
    """Contextual Decomposition Explanation Penalization: P = Σₖ |βₖ|, where βₖ is the masked pixels' part of logit k.

    relu:    the rule for ReLU, "difference" or "own" (the authors'); see explain/decomposition.py
    sigmoid: the authors' P, the mean over classes of sigmoid(β − γ). Raising all logits lowers it, and it
             acts even on an empty mask.
    `strength`, `balance` and `clip` set λ, as in `LossStrategy`.

    Source: Rieger et al. (2020). Lesson 03.
    """

    name = "CDEP"
    explanation = "decomposition"

    def __init__(
        self, strength: float | None = None, *, relu: str = "difference", sigmoid: bool = False, **options: Any
    ) -> None:
        super().__init__(strength, **options)
        self.relu = one_of("ReLU rule", relu, RELU_RULES)
        self.sigmoid = sigmoid

    def per_example(self, trace: Trace[Tensor], masks: Tensor) -> Tensor:
        logits = decompose(trace, masks, self.relu)
        if self.sigmoid:
            return (logits.beta - logits.gamma).sigmoid().mean(dim=1)
        return logits.beta.abs().sum(dim=1)

    def published_strength(self, task_name: str) -> float | None:
        # The paper's λ is this large because its sigmoid saturates. It says nothing about Σ |β|.
        return 1e6 if self.sigmoid and task_name in ("decoy_mnist", "decoy_fashion_mnist") else None
