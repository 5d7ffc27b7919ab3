"""λ for one term of the loss: fixed, or set from the lengths of gradients."""

import torch
from torch import Tensor, nn

from xilkit.revise.base import LossStrategy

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

    def __init__(self, term: LossStrategy, fixed: float | None, certainty: Tensor, kind: str) -> None:
        """certainty (M,): of each mask, or 0 where an image has none of this kind."""
        self.term, device = term, certainty.device
        self.automatic = fixed is None
        self.balance = term.balance_on(kind)
        self.balance *= certainty[certainty > 0].mean().item()  # or λ would rise to cancel a teacher's doubts
        self.value = torch.tensor(fixed or 0.0, dtype=torch.float64).float().to(device)
        self.norms = torch.zeros(2, device=device)

    def measure(self, answer_norm: Tensor, penalty_norm: Tensor) -> None:
        self.norms.lerp_(torch.stack([answer_norm, penalty_norm]).float(), 1 - MEMORY)
        answer, penalty = self.norms
        self.value.copy_(torch.where(penalty > 1e-20, self.balance * answer / penalty, 0))

    def weigh(self, penalty: Tensor) -> Tensor:
        """λ P. Clipping rescales by a detached factor: a constant in P's place would have no gradient."""
        weighted = self.value * penalty
        if self.term.clip is None:
            return weighted
        return weighted * torch.where(weighted > self.term.clip, self.term.clip / weighted.detach(), 1)
