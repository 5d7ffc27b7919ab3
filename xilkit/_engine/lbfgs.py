"""L-BFGS, for Refit's small problem. PyTorch's own would load its compiler: see optimiser.py."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


def minimise(loss: Callable[[], Tensor], weights: Sequence[Tensor], iterations: int) -> None:
    """Change the weights so that the loss falls, by SciPy's L-BFGS."""
    from scipy.optimize import minimize  # it is slow to load

    def take(values: np.ndarray) -> None:
        for weight, part in zip(weights, torch.tensor(values).split([*map(torch.numel, weights)]), strict=True):
            weight.data.copy_(part.view_as(weight))

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        take(values)
        with torch.enable_grad():
            value = loss()
        return value.item(), flat(torch.autograd.grad(value, weights))

    def flat(tensors: Iterable[Tensor]) -> np.ndarray:
        return torch.cat([each.detach().cpu().flatten() for each in tensors]).double().numpy()

    found = minimize(loss_and_gradient, flat(weights), jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    take(found.x)  # its last try may not have been its best
