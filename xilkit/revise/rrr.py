"""RRR and RBR: penalise the input gradient where the teacher has marked a wrong reason."""

from typing import Any, ClassVar

from torch import Tensor

from xilkit.explain import Trace, explainer, influence, input_gradient
from xilkit.revise.loss import Loss
from xilkit.revise.penalties import penalty

# To convert the paper's λ. Its pixels run to 255 and its penalties are sums over a batch of 256; ours run to 1,
# and are means.
BATCH, WHITE = 256, 255


@penalty
def squared(maps: Tensor, wrong: Tensor) -> Tensor:
    """Σ (M e)² over the pixels of each map e: (N, C, H, W), (N, 1, H, W) -> (N,). Source: RRR. Lesson 03."""
    return (wrong * maps).square().sum(dim=(1, 2, 3))


class RRR(Loss):
    """Right for the Right Reasons: P = Σ (M g)², summed over the pixels.

    M is 1 where the model should ignore the image, and g = ∇ₓ Σₖ log pₖ is the input gradient
    (explain/input_gradient.py). g depends on the weights, so a backward pass through P changes them until the
    masked pixels no longer move the answer. `Loss` (revise/loss.py) applies `squared` to g, and takes the mean.

    strength: λ, which is automatic by default. `balance` and `clip` are those of `LossStrategy`.

    Source: Ross, Hughes and Doshi-Velez (2017). Lesson 03.
    """

    default_balance = 0.75
    paper_strength: ClassVar = {"decoy_mnist": 10 * BATCH / WHITE**2, "decoy_fashion_mnist": 100 * BATCH / WHITE**2}

    def __init__(self, strength: float | None = None, **options: Any) -> None:
        super().__init__(input_gradient, squared, strength, name="RRR", **options)


@explainer(name="influence")
def influence_times_gradient(trace: Trace[Tensor]) -> Tensor:
    """h g, (N, C, H, W)"""
    return influence.attribute(trace) * input_gradient.attribute(trace)


class RBR(Loss):
    """Right for Better Reasons: P = Σ (M h g)². It is RRR, with each pixel weighted by its influence h.

    strength: λ, which is automatic by default. `balance` and `clip` are those of `LossStrategy`.

    Source: Shao et al. (2021). Lesson 03.
    """

    default_balance = 0.5
    # The paper's h is that of the batch's mean loss. Its pixel scale cancels in h, between ∇ₓ and ∂/∂θ.
    paper_strength: ClassVar = dict.fromkeys(["decoy_mnist", "decoy_fashion_mnist"], 1e5 / BATCH / WHITE**2)

    def __init__(self, strength: float | None = None, **options: Any) -> None:
        super().__init__(influence_times_gradient, squared, strength, name="RBR", **options)
