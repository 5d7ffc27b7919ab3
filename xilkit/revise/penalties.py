"""A penalty compares maps (N, C, h, w) with masks (N, 1, h, w), and gives one number per example, (N,).

Each of ours stands in the file of the strategy that it comes from.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._util.checks import one_of
from xilkit.obtain.feedback import KINDS


@dataclass(frozen=True)
class Penalty:
    function: Callable[[Tensor, Tensor], Tensor]
    name: str
    mask: str  # "wrong" for a penalty proper, "right" for a reward
    shrink: Callable[[Tensor, Any], Tensor] = F.adaptive_max_pool2d  # fits a mask to a small map, and loses no pixel

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.function.__doc__)

    def __call__(self, maps: Tensor, mask: Tensor) -> Tensor:
        if torch.is_grad_enabled() and not maps.requires_grad:
            warnings.warn(
                f"These maps are detached, so adding {self.name} of them to a loss trains nothing. In a loop of your "
                "own, call a strategy: xk.revise.RRR()(model, x, y, wrong=wrong), or xk.revise.Loss(explainer, "
                "penalty) in the same way. If you only want the number, work inside `with torch.no_grad():`.",
                stacklevel=2,
            )
        mask = mask.to(maps.dtype)
        if mask.shape[2:] != maps.shape[2:]:
            mask = self.shrink(mask, maps.shape[2:])
        values = self.function(maps, mask)
        if not isinstance(values, Tensor) or values.shape != (len(maps),):
            got = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"{self.name} must return one number per example, ({len(maps)},), but returned {got}. "
                "Sum over dim=(1, 2, 3)."
            )
        if maps.requires_grad and not values.requires_grad:
            raise ValueError(f"{self.name} has no gradient. Avoid detach(), comparisons and NumPy on the maps.")
        return values


def penalty(function: Any = None, *, mask: str = "wrong", name: str | None = None) -> Any:
    """A decorator that makes `function(maps, mask) -> (N,)` a penalty, or with mask="right" a reward.

    @xk.revise.penalty
    def absolute(maps, wrong):
        return (wrong * maps).abs().sum(dim=(1, 2, 3))
    """
    if function is None:
        return lambda function: penalty(function, mask=mask, name=name)
    if isinstance(function, Penalty):
        return function
    if not callable(function):
        raise TypeError(f"A penalty is a function of maps and masks, such as xk.revise.squared, not {function!r}.")
    return Penalty(function, name or getattr(function, "__name__", "penalty"), one_of("mask", mask, KINDS))
