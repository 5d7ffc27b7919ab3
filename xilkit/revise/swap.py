"""Swap: train on each object against other images' backgrounds. It is not in the papers."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._util.arrays import grown
from xilkit.documents import as_images
from xilkit.revise.step import Step
from xilkit.revise.strategy import Change
from xilkit.revise.variation import coin

SWAPPED = 0.9  # of the time; the model also has to know images without seams
DONORS = 8  # in each step; filling one in costs as much as learning from an image


class Swap(Change):
    """Trains on (1 − M) x + M b in place of x. M is x's own "ignore this" mask, and b what lies under a donor's.

    The donor is any image with a mask, of any class, so what lies under M no longer tells anything about the label.
    Only images with a mask are changed: give all of them one, with `xk.obtain.spread`.
    It has no penalty that a constant answer could satisfy, and so no λ and no pull towards a collapse.

    turn: also turn, mirror and move the image at random, or a small network learns a few hundred objects by heart.
          That assumes that they may lie any way up, as leaves do and digits do not. By default the task decides.

    Source: ours, not the papers'; a relative of CE with fill="any_class". Lesson 11.
    """

    name = "Swap"
    explanation = "none"

    def __init__(self, *, turn: bool | None = None) -> None:
        self.turn = turn

    def changed(self, x: Tensor, step: Step) -> Tensor:
        data = step.data
        rows = data.row_in_masks[step.images]
        own = data.masks[rows.clamp(min=0)]
        donors = data.masks[data.with_wrong[torch.randint(len(data.with_wrong), (DONORS,), device=x.device)]]
        in_turn = torch.arange(len(x), device=x.device) % DONORS
        backgrounds = filled_in(as_images(data.x[donors.index]).to(x.dtype), donors.wrong)[in_turn]

        # An outline's pixels are partly the old background, so take those too, half of the time.
        masks = torch.where(coin(x), grown(own.wrong), own.wrong)
        is_swapped = (rows >= 0) & donors.wrong.flatten(1).any(dim=1)[in_turn]
        is_swapped &= torch.rand_like(own.wrong_certainty) < SWAPPED * own.wrong_certainty
        swapped = torch.where(masks & is_swapped.view(-1, 1, 1, 1), backgrounds, x)
        return turned(swapped) if (data.any_way_up if self.turn is None else self.turn) else swapped


def turned(x: Tensor) -> Tensor:
    """(N, C, H, W), each by a random angle, mirrored or not, and moved by up to a tenth of its side."""
    angle, across, down = torch.rand(3, len(x), device=x.device, dtype=x.dtype)
    cos, sin = (2 * math.pi * angle).cos(), (2 * math.pi * angle).sin()
    matrices = torch.stack([cos, -sin, 0.4 * across - 0.2, sin, cos, 0.4 * down - 0.2], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, list(x.shape), align_corners=False)
    x = F.grid_sample(x, grid, mode="nearest", padding_mode="reflection", align_corners=False)  # no blur
    return torch.where(coin(x), x.flip(3), x)


def filled_in(x: Tensor, masks: Tensor) -> Tensor:
    """The images (N, C, H, W) without their objects: what lies under the masks, and elsewhere a blur of that."""
    pure = ~grown(~masks)
    known = torch.where(pure.any(dim=(2, 3), keepdim=True), pure, masks).to(x.dtype)
    return _filled(x * known, known)


def _filled(sums: Tensor, weights: Tensor) -> Tensor:
    """Where nothing is known, take the value from a copy of half the size, which is filled in the same way."""
    means = sums / weights.clamp(min=1e-6)
    if sums.shape[2:] == (1, 1):
        return means
    halved = _filled(*(F.avg_pool2d(each, 2, ceil_mode=True) for each in (sums, weights)))
    return torch.where(weights > 0, means, F.interpolate(halved, sums.shape[2:], mode="bilinear"))
