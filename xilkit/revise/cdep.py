"""Contextual Decomposition Explanation Penalization (Rieger et al., 2020)."""

from typing import Any

from torch import Tensor

from xilkit._engine.layer_walk import decompose
from xilkit._util.checks import one_of
from xilkit.explain.decomposition import RELU_RULES
from xilkit.revise.base import LossStrategy
from xilkit.revise.step import Step


class CDEP(LossStrategy):
    """P = Σₖ |βₖ|, where β is the part of the logits that comes from the masked pixels.

    relu:    the rule for ReLU, "difference" or "own" (the authors'); see `explain/decomposition.py`
    sigmoid: the authors' P, the mean over classes of sigmoid(β − γ). Raising all logits lowers it, and it
             acts even on an empty mask.
    """

    name, explanation = "CDEP", "decomposition"

    def __init__(
        self, strength: float | None = None, *, relu: str = "difference", sigmoid: bool = False, **options: Any
    ) -> None:
        super().__init__(strength, **options)
        self.relu, self.sigmoid = one_of("ReLU rule", relu, RELU_RULES), sigmoid

    def per_example(self, step: Step) -> Tensor:
        logits = decompose(step.trace, step.marks.wrong, self.relu)
        if self.sigmoid:
            return (logits.beta - logits.gamma).sigmoid().mean(dim=1)
        return logits.beta.abs().sum(dim=1)

    def published_strength(self, task_name: str) -> float | None:
        # The paper's λ is this large because its sigmoid saturates. It says nothing about Σ |β|.
        return 1e6 if self.sigmoid and task_name in ("decoy_mnist", "decoy_fashion_mnist") else None
