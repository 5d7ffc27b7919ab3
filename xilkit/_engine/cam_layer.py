"""Which layer GradCAM reads by default, and how to see any layer's output as feature maps (N, F, h, w).

a plain CNN        its last convolution
ResNet, ConvNeXt   the last block, since the last convolution lies in a side branch
DenseNet           the norm after the last block
ViT, Swin          the norm before the last attention; after that, a patch no longer reaches the class token
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from xilkit._util.checks import one_of

BLOCKS = {"BasicBlock", "Bottleneck", "ResNetBasicLayer", "ResNetBottleNeckLayer"}
BLOCKS |= {"PreActBasic", "PreActBottleneck", "BottleneckBlock"}
BLOCKS |= {"CNBlock", "ConvNeXtBlock", "ConvNextLayer", "ConvNextV2Layer"}
LAYOUTS = ("channels_first", "channels_last", "tokens")
LIBRARIES = ("torchvision", "timm", "transformers")  # in all of these, the tokens that are no patches come first
Grid = tuple[int, int]


class CamSearch:
    """What one pass shows. It holds layers by name only, so that it keeps no model alive."""

    def __init__(self) -> None:
        self.layer = ""
        self.is_unknown = False  # it is a transformer, but not of a kind whose layer is known
        self.patches: Grid | None = None  # of the first patch embedding
        self.has_channels_last = False
        self.is_from_a_library = False
        self._on_patches, self._latest, self._embedding = False, "", ""

    @property
    def is_found(self) -> bool:
        return bool(self.layer) and not self.is_unknown

    @contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, layer in model.named_modules():
                if isinstance(layer, torch.jit.ScriptModule):  # it takes no hooks
                    continue
                self.is_from_a_library |= type(layer).__module__.startswith(LIBRARIES)
                hooks.enter_context(layer.register_forward_hook(lambda *call, name=name: self._ended(name, *call)))
                if _is_attention(layer):
                    hooks.enter_context(
                        layer.register_forward_pre_hook(lambda _, inputs, name=name: self._attends(name, inputs))
                    )
            yield
        # A library's network that has nothing later to offer than its patches, or a convolution inside an MLP.
        is_poor = self.layer == self._embedding or "mlp" in self.layer.split(".")
        self.is_unknown |= self.is_from_a_library and bool(self.layer) and is_poor

    def _ended(self, name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
        output = first_tensor(output)
        if output is None or isinstance(layer, nn.Identity | nn.Dropout):
            return
        self._latest = name if "Norm" in type(layer).__name__ else ""
        if output.ndim != 4:
            return
        self.has_channels_last |= _acts_on_the_last_axis(layer)
        is_named = type(layer).__name__ in BLOCKS or name.rpartition(".")[2] == "norm5"
        is_map = output.shape[2:].numel() > 1  # a 1×1 output, as in squeeze-and-excitation, is none
        if is_map and (isinstance(layer, nn.Conv2d) or is_named):
            self.layer, self.is_unknown = name, False
            self._on_patches = isinstance(layer, nn.Conv2d) and layer.stride == layer.kernel_size != (1, 1)
            if self._on_patches and self.patches is None:
                self.patches, self._embedding = (output.shape[2], output.shape[3]), name

    def _attends(self, name: str, inputs: Any) -> None:
        x = first_tensor(inputs)
        if not self.is_from_a_library and x is not None and x.ndim == 4:  # an attention block in a CNN of one's own
            return
        if not self._on_patches:
            self.is_unknown |= self.is_from_a_library
        else:
            block = self._latest.rpartition(".")[0]
            is_its_norm = bool(self._latest) and (not block or name.startswith(f"{block}."))
            self.layer, self.is_unknown = self._latest, not is_its_norm


def _is_attention(layer: nn.Module) -> bool:
    has_heads = any(hasattr(layer, name) for name in ("num_heads", "num_attention_heads", "n_heads", "heads"))
    return has_heads and any(word in type(layer).__name__ for word in ("Attention", "Attn"))


def _acts_on_the_last_axis(layer: nn.Module) -> bool:
    """Not LayerNorm's subclasses, which libraries write to turn an image round and back."""
    return isinstance(layer, nn.Linear) or (type(layer) is nn.LayerNorm and len(layer.normalized_shape) == 1)


def first_tensor(output: Any) -> Tensor | None:
    """Layers of transformers often return a tuple."""
    first = output[0] if isinstance(output, tuple) and output else output
    return first if isinstance(first, Tensor) else None


def as_maps(
    output: Tensor, layer: nn.Module, x: Tensor, search: CamSearch, layout: str | None
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The layer's output for the images x as (N, F, h, w), and the function that turns such maps back."""
    if output.ndim not in (3, 4) or len(output) != len(x):
        raise ValueError(f"The model gets no feature map (N, F, h, w) or tokens (N, T, F) from the layer {layer}.")
    image = x.shape[2], x.shape[3]
    layout = _layout(output, layer, image, search) if layout is None else one_of("layout", layout, LAYOUTS)
    if (layout == "tokens") != (output.ndim == 3):
        raise ValueError(f"The layer's output is {tuple(output.shape)}, which is not the layout {layout!r}.")
    if layout == "channels_first":
        return output, lambda maps: maps
    if layout == "channels_last":
        return output.permute(0, 3, 1, 2), lambda maps: maps.permute(0, 2, 3, 1).contiguous()
    grid = _grid_of(output.shape[1], image, search)
    if grid is None:
        raise ValueError(f"{output.shape[1]} tokens do not make a grid over the image. Choose another layer=.")
    others, patches = output.split([output.shape[1] - math.prod(grid), math.prod(grid)], dim=1)
    return patches.mT.unflatten(2, grid), lambda maps: torch.cat([others, maps.flatten(2).mT], dim=1)


def _layout(output: Tensor, layer: nn.Module, image: Grid, search: CamSearch) -> str:
    is_last = _acts_on_the_last_axis(layer)
    if output.ndim == 3:
        grid, other = (_grid_of(count, image, search) for count in output.shape[1:])
        order_is_known = grid is not None and (search.is_from_a_library or math.prod(grid) == output.shape[1])
        if order_is_known and (is_last or isinstance(layer, nn.LayerNorm) or other is None):
            return "tokens"
    elif is_last:
        return "channels_last"
    elif not search.has_channels_last or isinstance(layer, nn.Conv2d) or type(layer).__name__ in BLOCKS:
        return "channels_first"
    else:
        first, last = (
            _has_the_shape_of(sides, search.patches or image) for sides in (output.shape[2:], output.shape[1:3])
        )
        if first != last:
            return "channels_first" if first else "channels_last"
    raise ValueError(
        f"GradCAM cannot tell how to read the output {tuple(output.shape)} of this {type(layer).__name__}. Say so: "
        'gradcam.using(layout="channels_first") for (N, F, h, w), "channels_last" for (N, h, w, F), or "tokens" for '
        "(N, T, F) with the patches in rows, after any class token."
    )


def _has_the_shape_of(sides: torch.Size, whole: Grid) -> bool:
    return sides[0] <= whole[0] and abs(sides[0] * whole[1] / whole[0] - sides[1]) <= 1


def _grid_of(tokens: int, image: Grid, search: CamSearch) -> Grid | None:
    """Beside the patches there may be a class token and a few registers. Swin halves the grid at each stage."""
    if search.patches is None:
        grids = [(image[0] // side, image[1] // side) for side in range(1, min(image) + 1)]
    else:
        grids = [(math.ceil(search.patches[0] / 2**k), math.ceil(search.patches[1] / 2**k)) for k in range(5)]
    exact = [grid for grid in grids if math.prod(grid) == tokens]
    nearly = [grid for grid in (grids[:1] if search.patches else grids) if 0 < tokens - math.prod(grid) <= 9]
    return next(iter(exact + nearly), None)
