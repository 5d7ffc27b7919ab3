"""Contextual decomposition (Murdoch, Liu and Yu, 2018; Singh, Murdoch and Yu, 2019).

Split each activation a into β, which comes from a chosen region of the image, and the rest, γ = a − β.
The rules for single layers are here; `layers.py` walks through a model and applies them.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from xilkit._engine.kernels import max_pool_winners

EPSILON = 1e-12
RELU_RULES = ("difference", "own")


@dataclass
class Parts:
    """An activation a and its β. After a linear layer, a = Wβ + Wγ + b: `own` is Wβ, and `bias` is b."""

    a: Tensor
    own: Tensor
    bias: Tensor | None = None

    @property
    def beta(self) -> Tensor:
        """The bias is shared in proportion: β ← Wβ + b |Wβ| / (|Wβ| + |Wγ| + ε)."""
        if self.bias is not None:
            mine, rest = self.own.abs(), (self.a - self.bias - self.own).abs()
            self.own, self.bias = self.own + self.bias * mine / (mine + rest + EPSILON), None
        return self.own

    @property
    def gamma(self) -> Tensor:
        return self.a - self.beta


def relu(parts: Parts, rule: str) -> Parts:
    """By "difference", β ← ReLU(a) − ReLU(γ). By "own", β ← ReLU(β), as in the code of Rieger et al."""
    a = parts.a.relu()
    return Parts(a, a - parts.gamma.relu() if rule == "difference" else parts.beta.relu())


def max_pool(parts: Parts, *args: Any, **options: Any) -> Parts:
    """β is taken where a wins. A convolution's bias is shared afterwards, among a quarter as many values."""
    a, pick = max_pool_winners(parts.a, *args, **options)
    return Parts(a, pick(parts.own), parts.bias)
