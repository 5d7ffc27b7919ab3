"""Find the coloured stickers in a dermoscopy image. Nobody has published masks of them, so these are machine-made.

A sticker is a disc that the border cuts, in a colour unlike the skin's, with a sharp edge. Colour alone would
also find ink, dark corners and large lesions.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from skimage import color, measure, segmentation
from skimage.morphology import convex_hull_image, opening
from torch import Tensor

SIZE = (72, 96)  # the search runs on a small copy
# Colours are CIELAB: lightness from 0 to 100, and two axes of hue. benchmarks/stickers.py scores these settings.
UNLIKE_SKIN = 13  # distance in hue
DARKEST = 30
AREA = (0.003, 0.4)  # of the image
CERTAIN = 0.015  # a smaller sliver counts only beside a sticker of this area, since corners and ink look alike
ROUNDNESS = 0.8  # the share of its convex hull that a region fills
SHARPNESS = 12  # how much the hue changes across the edge


def find_stickers(image: Tensor) -> Tensor:
    """(3, H, W) in [0, 1] -> bool (1, H, W), all False if there is no sticker."""
    small = F.interpolate(image[None], SIZE, mode="bilinear", antialias=True)[0]
    lab = color.rgb2lab(small.permute(1, 2, 0).clamp(0, 1).numpy())
    found, largest = np.zeros(SIZE, dtype=bool), 0.0
    regions = measure.label(_unlike_skin(lab), connectivity=1)
    for number in range(1, regions.max() + 1):
        region = regions == number
        if AREA[0] <= region.mean() <= AREA[1] and _touches_border(region) and not _is_glare(lab[region]):
            disc = convex_hull_image(region)  # with whatever is printed on it
            if region.sum() >= ROUNDNESS * disc.sum() and _sharpness(lab, disc) >= SHARPNESS:
                found, largest = found | ndimage.binary_dilation(disc), max(largest, disc.mean())
    found &= largest >= CERTAIN
    return F.interpolate(torch.from_numpy(found)[None, None].float(), image.shape[1:], mode="bilinear")[0] > 0.5


def _unlike_skin(lab: np.ndarray) -> np.ndarray:
    """(h, w, 3) -> bool (h, w): the superpixels whose mean colour is neither dark nor that of most of the image."""
    pieces = segmentation.slic(lab, 200, compactness=0.08, max_num_iter=4, convert2lab=False, start_label=0)
    means = np.dstack([ndimage.mean(channel, pieces, index=pieces) for channel in lab.transpose(2, 0, 1)])
    bright = means[..., 0] > DARKEST
    if not bright.any():
        return bright
    skin = np.median(means[bright], axis=0)

    def unlike(colours: np.ndarray) -> np.ndarray:
        return (colours[..., 0] > DARKEST) & (np.linalg.norm((colours - skin)[..., 1:], axis=2) > UNLIKE_SKIN)

    # A superpixel can straddle the edge, so there the pixels decide.
    return opening(ndimage.binary_dilation(unlike(means), iterations=2) & unlike(lab))


def _touches_border(region: np.ndarray) -> bool:
    return bool(region[[0, -1]].sum() + region[:, [0, -1]].sum() >= 8)


def _is_glare(colours: np.ndarray) -> bool:
    """(n, 3). Beside a lesion that fills the image, overexposed skin is the odd colour out."""
    lightness, *hue = np.median(colours, axis=0)
    return bool(lightness > 80 and np.linalg.norm(hue) < 15)


def _sharpness(lab: np.ndarray, disc: np.ndarray) -> float:
    """The distance in hue between two thin rings, just inside the disc's edge and just outside."""
    inner = ndimage.binary_erosion(disc, border_value=1)
    outer = ndimage.binary_dilation(disc)
    inside = inner & ~ndimage.binary_erosion(inner, border_value=1)
    outside = ndimage.binary_dilation(outer) & ~outer & (lab[..., 0] > DARKEST)
    if not (inside.any() and outside.any()):
        return 0
    return float(np.linalg.norm((np.median(lab[inside], axis=0) - np.median(lab[outside], axis=0))[1:]))
