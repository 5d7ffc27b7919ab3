"""Vary a painted patch before it is pasted, so that one mask stands for many. It is not in the papers.

This assumes that the patch's place and shade are as irrelevant as the patch itself.
"""

import torch
from torch import Tensor

from xilkit._util.arrays import grown
from xilkit.defaults import defaults_for
from xilkit.documents import Batch, Documents

PIXELS = (2, 3)


def varied(donors: Batch, masks: Tensor) -> tuple[Batch, Tensor]:
    """donors (N, C, H, W), masks bool (N, 1, H, W) -> the same, each grown, shaded and mirrored at random.

    A sentence has neither place nor shade, so documents stay as they are.
    """
    if isinstance(donors, Documents):
        return donors, masks

    # Shade: move the patch's brightest value to a random level.
    brightest = (donors * masks).amax(dim=PIXELS, keepdim=True)
    if defaults_for(donors).vary_colour:  # each channel on its own; half keep the colour that really occurs
        shift = (torch.rand_like(brightest) - brightest) * coin(donors)
    else:
        brightest = brightest.amax(dim=1, keepdim=True)
        shift = torch.rand_like(brightest) - brightest
    donors = (donors + shift).clamp(0, 1)

    # Grow, to take in the rim that a quick stroke misses.
    masks = grown(masks)

    # Mirror, which takes a patch in one corner to all four.
    for axis in PIXELS:
        mirror = coin(donors)
        donors = torch.where(mirror, donors.flip(axis), donors)
        masks = torch.where(mirror, masks.flip(axis), masks)
    return donors, masks


def coin(x: Tensor) -> Tensor:
    """bool (N, 1, 1, 1): a toss for each image."""
    return torch.rand_like(x[:, :1, :1, :1]) < 0.5
