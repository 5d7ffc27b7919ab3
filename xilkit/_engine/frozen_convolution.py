"""PyTorch's second derivative of a convolution always includes the weights' part. For frozen weights that is wasted.

Leaving it out saves a third of the time of RRR and RBR on a pretrained network, and changes no result.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_input


class Linear(torch.autograd.Function):
    """A fixed linear function. Its derivative is its transpose, whose derivative is the function again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, function: Callable[..., Tensor], transpose: Callable[..., Tensor]) -> Tensor:
        ctx.reversed = transpose, function
        return function(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return Linear.apply(gradient, *ctx.reversed), None, None


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any, **named: Any) -> Tensor:
    if weight.requires_grad or named or len(options) != 4 or isinstance(options[1], str):
        return F.conv2d(x, weight, bias, *options, **named)
    shape = x.shape
    y = Linear.apply(
        x, lambda x: F.conv2d(x, weight, None, *options), lambda y: conv2d_input(shape, weight, y, *options)
    )
    return y if bias is None else y + bias[:, None, None]
