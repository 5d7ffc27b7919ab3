"""A convolution and its max-pooling in one go, for the long runs of the paper's network on a CPU. It needs Numba.

Pooling drops three of four outputs, and ReLU most of the rest, so PyTorch's derivatives mostly multiply by zero.
These visit only the winners. The results are the same, up to rounding.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import Function

from xilkit._engine import kernels
from xilkit._engine.classifier import Classifier
from xilkit._engine.kernels import IMAGE, OUTPUT, WEIGHT
from xilkit._engine.sparse_loops import at_winners, pooling
from xilkit._engine.vectors import REGISTER

PLACES = ((0, 0), (0, 1), (1, 0), (1, 1))  # in a block
UNUSED = torch.empty(0).numpy()  # for an argument that a loop does not read


@contextmanager
def sparse_pooling(model: Classifier, relu_first: bool) -> Iterator[None]:
    """Within the block, `model` takes this route. It must be a float32 `paper_cnn` on the CPU.

    No convolution then has an output to look at, so GradCAM has to use `weighted_maps`.
    With `relu_first`, a block with nothing above 0 is a tie, as it would be after a ReLU, and its first place wins.
    """
    cam_layer, model.cam_layer = model.cam_layer, None
    weights = {layer.weight for layer in model.module.modules() if isinstance(layer, nn.Conv2d)}

    def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
        return (
            Convolved(input, weight, bias, relu_first) if weight in weights else F.conv2d(input, weight, bias, *options)
        )

    token = kernels.preferred.set({F.conv2d: conv2d, F.relu: _relu})
    torch.set_flush_denormal(True)  # Adam's means for dead units sink below 1e-38, where arithmetic is very slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        kernels.preferred.reset(token)
        model.cam_layer = cam_layer


def _relu(input: Any, inplace: bool = False) -> Tensor:
    opening = input.detach()
    return _Gate.apply(input.convolved.at(input.survivors, opening) if hasattr(input, "convolved") else input, opening)


class _Gate(Function):
    """`values` where `opening` is above 0. Unlike PyTorch's ReLU, its higher derivatives send no zeros round."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, opening: Tensor) -> Tensor:
        ctx.opening = opening
        return torch.ops.aten.threshold_backward(values, opening, 0)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        return _Gate.apply(incoming, ctx.opening), None


@dataclass
class Convolved:
    """In place of a convolution's output (N, O, 2h, 2w), which is never needed as a whole."""

    image: Tensor
    weight: Tensor
    bias: Tensor | None
    relu_first: bool

    def pool(self) -> tuple[Tensor, Callable[[Any], Tensor]]:
        """As `kernels.max_pool_winners`: (N, O, h, w), and a function that picks the same places from another."""
        maps, channels, rows, columns = self.weight.shape
        count, _, height, width = self.image.shape
        pooled = _blank((count, maps, (height - rows + 1) // 2, (width - columns + 1) // 2))
        winners, survivors = (torch.empty_like(pooled, dtype=torch.uint8) for _ in range(2))
        with torch.no_grad():
            if channels == 1:  # PyTorch's own convolution is slow for grey images, so the loop convolves those
                loop, source = pooling(maps, (rows + 1, columns + 1)), self.image
                weight = _moved(self.weight).permute(2, 0, 1).contiguous().numpy()
                bias = (torch.zeros(maps) if self.bias is None else self.bias).repeat(4).numpy()
            else:
                loop, weight, bias = pooling(maps), UNUSED, UNUSED
                source = torch.convolution(self.image, self.weight, self.bias, (1, 1), (0, 0), (1, 1), False, (0, 0), 1)
        loop(_array(source), weight, bias, *map(_array, (pooled, winners, survivors)))
        winners = winners * (pooled > 0) if self.relu_first else winners
        result: Any = self.at(winners, None if self.relu_first else pooled)
        result.convolved, result.survivors = self, survivors
        return result, lambda other: other.at(winners)

    def at(self, winners: Tensor, known: Tensor | None = None) -> Tensor:
        """The convolution at these places, (N, O, h, w). If its values are `known`, only its derivatives are new."""
        route = AtWinners((self.image.shape, self.weight.shape, winners.shape), winners, known)
        return kernels.convolve([self.image, self.weight, None], self.bias, route)

    def weighted_maps(self, alpha: Tensor) -> Tensor:
        """Σ α A over the output's maps A: (N, O) -> (N, 1, 2h, 2w). That is one convolution, with Σ α kernel."""
        _, channels, rows, columns = self.weight.shape
        count, _, height, width = self.image.shape
        mixed = (alpha @ self.weight.flatten(1)).view(count, channels, rows * columns)
        products = self.image.permute(0, 2, 3, 1).flatten(1, 2) @ mixed  # of each pixel and each place in the kernel
        maps = products.flatten(1) @ _adding_up(height, width, rows, columns)
        if self.bias is not None:
            maps = maps + (alpha @ self.bias)[:, None]
        return maps.view(count, 1, height - rows + 1, width - columns + 1)


@cache
def _adding_up(height: int, width: int, rows: int, columns: int) -> Tensor:
    """(pixels × places in the kernel, outputs): 1 where that product belongs to that output."""
    one_pixel_each = torch.eye(height * width).view(-1, 1, height, width)
    return F.unfold(one_pixel_each, (rows, columns)).flatten(0, 1)


@dataclass
class AtWinners:
    """A route for `kernels.Convolution`, whose output here is the pooled one."""

    shapes: tuple[torch.Size, torch.Size, torch.Size]
    winners: Tensor
    known: Tensor | None

    def __call__(self, image: Any, weight: Any, output: Any, bias: Tensor | None) -> Tensor:
        if self.known is not None:
            known, self.known = self.known, None
            return known.detach()
        wanted = IMAGE if image is None else WEIGHT if weight is None else OUTPUT
        maps, channels, rows, columns = self.shapes[WEIGHT]
        image, weight, output = (
            _blank(shape).zero_() if tensor is None else tensor
            for tensor, shape in zip((image, weight, output), self.shapes, strict=True)
        )
        moved = _moved(weight)
        loop = at_winners(wanted, maps, rows + 1, (columns + 1) * channels, channels, moved.shape[2])
        loop(_array(image), moved.numpy(), _array(output), _array(self.winners))
        if wanted == WEIGHT:
            return torch.stack(_kernels_in(moved, weight.shape)).sum(dim=0)
        if wanted == IMAGE:
            return image
        return output if bias is None else output.add_(bias.view(-1, 1, 1))


def _moved(weight: Tensor) -> Tensor:
    """(O, C, k, k) -> (4, O, size): for each place in a block, the kernel where it lies in the block's patch."""
    maps, channels, rows, columns = weight.shape
    size = (rows + 1) * (columns + 1) * channels
    moved = torch.zeros(len(PLACES), maps, size + -size % REGISTER)
    for kernel in _kernels_in(moved, weight.shape):
        kernel.copy_(weight)
    return moved


def _kernels_in(moved: Tensor, shape: torch.Size) -> list[Tensor]:
    """Views (O, C, k, k), one for each place."""
    _, channels, rows, columns = shape
    patches = moved[:, :, : (rows + 1) * (columns + 1) * channels].unflatten(2, (rows + 1, columns + 1, channels))
    return [patches[place, :, i : i + rows, j : j + columns].movedim(3, 1) for place, (i, j) in enumerate(PLACES)]


def _blank(shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, memory_format=torch.channels_last)


def _array(tensor: Tensor) -> Any:
    """(N, C, H, W) -> NumPy (N, H, W, C), in the same memory if the tensor is channels-last."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous().numpy()
