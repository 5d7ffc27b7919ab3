"""The update of the weights: by Adam, by SGD with momentum, or by Muon (Jordan et al., 2024).

Muon takes small networks as far in 100 steps as Adam does in 500. PyTorch's own takes no convolutions.
The classes of `torch.optim` load PyTorch's compiler, which costs 150 MB and over a second. Its functions do not.
"""

import math
from collections.abc import Collection
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adam import adam

MOMENTUM, ROUNDS = 0.7, 4  # of Muon
WIDE = 64  # outputs of a layer
adam_step = partial(adam, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False, fused=True)


class Optimiser:
    """Adam; or SGD, if it has a `momentum`. The weights in `by_muon` take Muon's steps, of `ratio` × the learning rate.

    state: for each of `weights`, what it remembers of earlier gradients
    """

    def __init__(
        self, weights: list[Tensor], momentum: float | None = None, by_muon: Collection[Tensor] = (), ratio: float = 1
    ) -> None:
        self.momentum, self.by_muon, self.ratio = momentum, set(by_muon), ratio
        self.weights = sorted(weights, key=lambda weight: weight in self.by_muon)  # the order in a checkpoint
        self.state = [self._first_state(weight) for weight in self.weights]

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        if weight in self.by_muon:
            return {"velocity": torch.zeros_like(weight)}
        if self.momentum is not None:
            return {"momentum_buffer": torch.zeros_like(weight)}
        step = torch.zeros((), device=weight.device)
        return {"exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight), "step": step}

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, rate: float | Tensor) -> None:
        """`rate` is the learning rate. It is a tensor if the step is to be replayed as a CUDA graph."""
        for_adam = []
        for weight, state in zip(self.weights, self.state, strict=True):
            if weight.grad is None:
                continue
            if weight in self.by_muon:
                weight -= muon_step(weight.grad, state["velocity"], self.ratio * rate)
            elif self.momentum is not None:
                weight -= rate * state["momentum_buffer"].mul_(self.momentum).add_(weight.grad)
            else:
                for_adam.append((weight, weight.grad, *state.values()))
        if for_adam:  # in one call, which is faster
            weights, gradients, means, squares, steps = map(list, zip(*for_adam, strict=True))
            adam_step(weights, gradients, means, squares, [], steps, lr=rate)


def muon_step(gradient: Tensor, velocity: Tensor, size: float | Tensor) -> Tensor:
    """The two tensors and the result have the shape of a layer's weight. This also updates `velocity`."""
    velocity.copy_(F.hardshrink(velocity.lerp_(gradient, 1 - MOMENTUM), 1e-25))  # see `orthogonalised`
    ahead = gradient.lerp(velocity, MOMENTUM)  # Nesterov's form
    width = math.sqrt(min(len(gradient), WIDE) / WIDE)  # narrow layers do better with shorter steps
    return orthogonalised(ahead.flatten(1)).view_as(gradient) * (width * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same directions, with all singular values near 1, by Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    # A dead unit's row fades away, and a CPU is ten times slower on numbers that are nearly too small for a float.
    x = F.hardshrink(matrix / (matrix.norm() + 1e-20), 1e-9)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x
