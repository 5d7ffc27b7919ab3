"""Penalties on derivatives for the input."""

from typing import Any, ClassVar

from torch import Tensor

from xilkit.explain import Trace, explainer, influence, input_gradient
from xilkit.revise.base import Loss
from xilkit.revise.penalties import squared

# The paper's pixels run to 255 and its penalties are sums over a batch of 256; ours run to 1, and are means.
BATCH, WHITE = 256, 255


class RRR(Loss):
    """Right for the Right Reasons (Ross, Hughes and Doshi-Velez, 2017): P = Σ (M g)²."""

    default_balance = 0.75
    paper_strength: ClassVar = {"decoy_mnist": 10 * BATCH / WHITE**2, "decoy_fashion_mnist": 100 * BATCH / WHITE**2}

    def __init__(self, strength: float | None = None, **options: Any) -> None:
        super().__init__(input_gradient, squared, strength, name="RRR", **options)


@explainer(name="influence")
def influence_times_gradient(trace: Trace) -> Tensor:
    """h g, (N, C, H, W)"""
    return influence.attribute(trace) * input_gradient.attribute(trace)


class RBR(Loss):
    """Right for Better Reasons (Shao et al., 2021): P = Σ (M h g)²."""

    default_balance = 0.5
    # The paper's h is that of the batch's mean loss. Its pixel scale cancels in h, between ∇ₓ and ∂/∂θ.
    paper_strength: ClassVar = dict.fromkeys(["decoy_mnist", "decoy_fashion_mnist"], 1e5 / BATCH / WHITE**2)

    def __init__(self, strength: float | None = None, **options: Any) -> None:
        super().__init__(influence_times_gradient, squared, strength, name="RBR", **options)
