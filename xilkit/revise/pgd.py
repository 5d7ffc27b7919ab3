"""PGD-Ex: train on the worst that can be done to the masked pixels. It is not in the papers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._util.checks import number, whole_number
from xilkit.documents import as_images
from xilkit.explain.trace import CUT_OFF
from xilkit.revise.step import Step
from xilkit.revise.strategy import Strategy


class PGDEx(Strategy):
    """P = the cross-entropy of x + M δ, where δ is chosen to raise it, with |δ| ≤ ε in each pixel.

    δ starts at 0, and takes a few steps along the sign of its gradient (projected gradient descent). It then
    counts as a constant, so no second derivative is needed, and any architecture will do.

    epsilon: ε. With 1, the masked pixels can take any value.
    steps:   how many; each costs a pass forward and back
    `strength`, `balance` and `clip` set λ, as in `Strategy`.

    Source: Heo et al. (2023); it is not in the typology. Lesson 03.
    """

    name, title, order = "PGD-Ex", "the worst change", 21
    about = "Trains on the most misleading pixels that it finds for what you marked. It is an addition to the typology."

    def __init__(self, strength: float | None = None, *, epsilon: float = 1.0, steps: int = 3, **options: Any) -> None:
        super().__init__(strength, **options)
        self.epsilon = number("epsilon", epsilon, most=1)
        self.steps = whole_number("steps", steps, 1, 100)

    def penalty(self, step: Step) -> Tensor:
        if not step.model.found.reaches_pixels:
            raise ValueError(f"PGD-Ex cannot find its δ. {CUT_OFF}")
        x, y, masks = as_images(step.marked.x), step.marked.y, step.marked.wrong

        def cross_entropies(delta: Tensor) -> Tensor:
            return F.cross_entropy(step.model(x + masks * delta), y, reduction="none")

        def projected(delta: Tensor) -> Tensor:
            """Within ε, and so that the pixels stay between 0 and 1."""
            return (x + delta.clamp(-self.epsilon, self.epsilon)).clamp(0, 1) - x

        delta = torch.zeros_like(x)
        for _ in range(self.steps):
            (slope,) = torch.autograd.grad(cross_entropies(delta.requires_grad_()).sum(), delta)
            delta = projected(delta.detach() + self.epsilon / self.steps * slope.sign())
        return cross_entropies(delta)
