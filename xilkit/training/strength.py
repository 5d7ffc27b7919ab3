"""λ for one term of the loss: fixed, or set from the lengths of gradients."""

import torch
from torch import Tensor, nn

from xilkit.defaults import Defaults
from xilkit.revise.loss import LossStrategy

MEMORY = 0.8  # the share of a running mean that one measurement leaves in place


def gradient_norm(loss: Tensor, weights: list[nn.Parameter]) -> Tensor:
    if not loss.requires_grad:
        return torch.zeros_like(loss)
    gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.nn.utils.get_total_norm(gradients)


class Strength:
    """Automatic λ = balance × ‖∇ cross-entropy‖ / ‖∇ P‖, with running means of both norms.

    All of it stays on the device, so that no step waits for a GPU to report back.
    """

    def __init__(self, term: LossStrategy, fixed: float | None, certainty: Tensor, defaults: Defaults) -> None:
        """certainty (M,): of each mask, or 0 where an image has none of this kind."""
        self.term = term
        self.automatic = fixed is None
        self.balance = term.balance_on(defaults)
        self.balance *= certainty[certainty > 0].mean().item()  # or λ would rise to cancel a teacher's doubts
        self.value = torch.tensor(fixed or 0.0, dtype=torch.float64).float().to(certainty.device)
        self.norms = torch.zeros(2, device=certainty.device)

    def rebalance(self, cross_entropy_norm: Tensor, penalty_norm: Tensor) -> None:
        self.norms.lerp_(torch.stack([cross_entropy_norm, penalty_norm]).float(), 1 - MEMORY)
        cross_entropy_norm, penalty_norm = self.norms
        self.value.copy_(torch.where(penalty_norm > 1e-20, self.balance * cross_entropy_norm / penalty_norm, 0))

    def weigh(self, penalty: Tensor) -> Tensor:
        """λ P. Clipping rescales by a detached factor: a constant in P's place would have no gradient."""
        weighted = self.value * penalty
        if self.term.clip is None:
            return weighted
        return weighted * torch.where(weighted > self.term.clip, self.term.clip / weighted.detach(), 1)
