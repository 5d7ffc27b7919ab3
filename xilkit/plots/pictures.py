"""Images and maps as pixels. The figures and the Lab share these, so they agree in every colour."""

import base64
import io
import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from xilkit._util.arrays import rgb
from xilkit.defaults import PHOTOGRAPHS, defaults_for

# Okabe and Ito's palette, which stays distinct under all common kinds of colour blindness.
ORANGE, SKY, GREEN, BLUE, VERMILION, PINK = "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, "#777777", "#B8A800")
POSITIVE, NEGATIVE = torch.tensor([255.0, 150, 0]), torch.tensor([30.0, 150, 255])


def overlay(image: Tensor, map: Tensor | None = None) -> np.ndarray:
    """image (C, H, W), map (1, H, W) -> uint8 (H, W, 3). Orange is positive and blue negative.

    Each map is scaled by its own largest magnitude, so print `peak(map)` beside it.
    """
    pixels = rgb(image)
    if map is not None:
        values = map.detach().cpu().double()[0, :, :, None].nan_to_num()
        size = values.abs()
        largest = size.max().clamp(min=1e-300)
        if defaults_for(image) is PHOTOGRAPHS:  # it must stay visible, and a few pixels must not set the scale
            usual = size.flatten().kthvalue(math.ceil(0.99 * size.numel())).values
            dimmed, strength = 0.85, 0.55 * (size / (usual or largest)).clamp(max=1) ** 2
        else:
            dimmed, strength = 0.6, size / largest
        pixels = dimmed * pixels * (1 - strength) + torch.where(values > 0, POSITIVE, NEGATIVE) * strength
    return pixels.round().byte().numpy()


def peak(map: Tensor) -> str:
    largest = map.float().abs().max().item()
    return "blank map" if largest == 0 else f"max {float(f'{largest:.2g}'):g}"  # two digits, and 120 for 1.2e+02


def data_url(pixels: np.ndarray, longest: int = 2048) -> str:
    buffer, picture = io.BytesIO(), Image.fromarray(pixels)
    picture.thumbnail((longest, longest))
    picture.save(buffer, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
