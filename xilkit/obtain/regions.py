"""A mask from one click: the region of like colour around a pixel."""

import numpy as np
import torch
from torch import Tensor

from xilkit._util.arrays import rgb
from xilkit._util.checks import number, whole_number
from xilkit.defaults import PHOTOGRAPHS, defaults_for

REACH = 14  # a distance in CIELAB colours


def region_at(image: Tensor, row: int, column: int, reach: float = REACH) -> Tensor:
    """image (C, H, W) -> bool (1, H, W). A larger `reach` takes in colours that differ more."""
    from scipy import ndimage
    from skimage.color import rgb2lab

    at = whole_number("row", row, 0, image.shape[1] - 1), whole_number("column", column, 0, image.shape[2] - 1)
    lab = rgb2lab(rgb(image).numpy() / 255)
    # Shading changes lightness more than hue. In a grey image, lightness is all there is.
    lab[..., 0] *= 0.5 if np.abs(lab[..., 1:]).max() > 3 else 2
    is_photo = defaults_for(image) is PHOTOGRAPHS
    if is_photo:
        lab = ndimage.median_filter(lab, (3, 3, 1))
    pieces, _ = ndimage.label(np.linalg.norm(lab - lab[at], axis=2) <= number("reach", reach))
    region = pieces == pieces[at]
    if is_photo and region.mean() < 0.4:  # an object, not the background: add what is printed on it, and its rim
        rest, _ = ndimage.label(~region)
        areas = np.bincount(rest.ravel())
        holes = (areas[rest] < 2 * region.sum()) & (areas[rest] < areas[1:].max())
        region = ndimage.binary_dilation(region | holes, iterations=2)
    return torch.from_numpy(region)[None]
