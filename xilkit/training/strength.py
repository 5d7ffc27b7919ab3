"""λ, the strength of a penalty. It is fixed, or else set automatically from the lengths of gradients."""

import torch
from torch import Tensor, nn

from xilkit.revise.step import TrainingData
from xilkit.revise.strategy import Strategy

MEMORY = 0.8  # the share of a running mean that one measurement leaves in place


class Term:
    """One strategy's λ P in the loss. λ stays on the device, so that no step waits for a GPU to report back."""

    def __init__(self, strategy: Strategy, data: TrainingData) -> None:
        self.strategy, self.is_automatic = strategy, strategy.strength is None
        self.strength = torch.tensor(strategy.strength or 0.0, dtype=torch.float64).float().to(data.y.device)
        self.norms = torch.zeros(2, device=data.y.device)
        certainty = data.certainty.get(strategy.mask, torch.ones(1))
        sure = certainty[certainty > 0].mean().item()  # or λ would rise to cancel a teacher's doubts
        self.balance = sure * (strategy.default_balance if strategy.balance is None else strategy.balance)


def rebalance(penalties: dict[Term, Tensor], cross_entropy: Tensor, weights: list[nn.Parameter]) -> None:
    """Bring each automatic λ up to date. That costs a backward pass for each term."""
    automatic = [term for term in penalties if term.is_automatic]
    if not automatic:
        return
    of_answers = gradient_norm(cross_entropy, weights)
    for term in automatic:
        term.strength.copy_(balanced(term.balance, term.norms, of_answers, gradient_norm(penalties[term], weights)))


def gradient_norm(loss: Tensor, weights: list[nn.Parameter]) -> Tensor:
    gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.nn.utils.get_total_norm(gradients)


def balanced(balance: float, norms: Tensor, cross_entropy_norm: Tensor, penalty_norm: Tensor) -> Tensor:
    """λ = balance × ‖∇ cross-entropy‖ / ‖∇ P‖. `norms` (2,) holds the running means of both, which this updates."""
    norms.lerp_(torch.stack([cross_entropy_norm, penalty_norm]).float(), 1 - MEMORY)
    return torch.where(norms[1] > 1e-20, balance * norms[0] / norms[1], 0)
