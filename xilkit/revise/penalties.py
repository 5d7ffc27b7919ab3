"""A penalty compares maps (N, C, h, w) with masks (N, 1, h, w), and gives one number per example, (N,)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from xilkit._util.checks import one_of
from xilkit.obtain.feedback import KINDS

EPSILON = 1e-6
PIXELS = (1, 2, 3)


@dataclass(frozen=True)
class Penalty:
    function: Callable[[Tensor, Tensor], Tensor]
    name: str
    mask: str  # "wrong" for a penalty proper, "right" for a reward

    def __call__(self, maps: Tensor, mask: Tensor) -> Tensor:
        mask = mask.to(maps.dtype)
        if mask.shape[2:] != maps.shape[2:]:
            mask = shrink(mask, maps.shape[2], maps.shape[3])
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


def shrink(mask: Tensor, height: int, width: int) -> Tensor:
    """By max-pooling, so that no marked pixel is lost."""
    return F.adaptive_max_pool2d(mask, (height, width))


def scale(maps: Tensor) -> Tensor:
    """ê = |e| / (max |e| + ε), from 0 to 1"""
    size = maps.abs().sum(dim=1, keepdim=True)
    return size / (size.amax(dim=PIXELS, keepdim=True) + EPSILON)


@penalty
def squared(maps: Tensor, wrong: Tensor) -> Tensor:
    """Σ (M e)²"""
    return (wrong * maps).square().sum(dim=PIXELS)


@penalty(name="scaled squared")
def scaled_squared(maps: Tensor, wrong: Tensor) -> Tensor:
    """Σ (M ê)². Shrinking the whole map does not lower it."""
    return (wrong * scale(maps)).square().sum(dim=PIXELS)


@penalty(mask="right")
def mismatch(maps: Tensor, right: Tensor) -> Tensor:
    """Σ (ê − R)²: the map should be 1 on all of the mask, and 0 elsewhere."""
    return (scale(maps) - right).square().sum(dim=PIXELS)


@penalty(mask="right")
def energy(maps: Tensor, right: Tensor) -> Tensor:
    """1 − Σ R |e| / Σ |e|: the map should stay inside the mask, and need not fill it."""
    size = scale(maps)
    return 1 - (right * size).sum(dim=PIXELS) / (size.sum(dim=PIXELS) + EPSILON)
