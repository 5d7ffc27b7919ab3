"""Masks from arrays and picture files. However one was saved, it becomes the same bool (1, H, W)."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from xilkit.datasets.arrays import as_numpy
from xilkit.files import PathLike, replacing

MAX_PIXELS = 64_000_000
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]


def as_mask(mask: Any, size: tuple[int, ...] | None = None) -> Tensor:
    """(H, W), with or without axes of length 1, as bool, 0/1 or 0/255 -> bool (1, H, W)."""
    if isinstance(mask, str | Path):
        mask = read_mask(mask)
    elif isinstance(mask, Image.Image):
        mask = _marked(mask)
    array = as_numpy(mask)
    if array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8 and array.shape[0] > 1:
        array = _marked(Image.fromarray(array))
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.ndim != 2 or (size is not None and array.shape != size):
        expected = "(H, W)" if size is None else f"{size}, like the image"
        raise ValueError(f"A mask must have the shape {expected}, but this one has {array.shape}.")
    if array.dtype.kind not in "buif" or not np.isfinite(array).all() or array.min(initial=0) < 0:
        raise ValueError("A mask must hold True and False, or numbers from 0 up; this one has others.")
    # Class numbers (0, 1, 2) all count; in a soft mask, what is over half of the strongest value does.
    soft = array.dtype.kind == "f" or len(np.unique(array)) > 16
    return torch.from_numpy(array > (array.max(initial=0) / 2 if soft else 0))[None]


def read_mask(path: PathLike) -> Tensor:
    """bool (1, H, W) from a picture, in which marked pixels are light on dark, or opaque on transparent."""
    path = Path(path).expanduser()
    too_large = f"{path} is too large: a mask may have at most {MAX_PIXELS:,} pixels."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=FORMATS) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise ValueError(too_large)
                lossy = picture.format in ("JPEG", "MPO", "WEBP")
                return torch.from_numpy(_marked(ImageOps.exif_transpose(picture), lossy))[None]
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no mask file {path}.") from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not a whole picture file ({error}). Save it again as PNG.") from None


def write_mask(mask: Any, path: PathLike) -> None:
    """Save a mask as a PNG file, white on black."""
    with replacing(path) as file:
        Image.fromarray(as_mask(mask)[0].numpy().astype(np.uint8) * 255).save(file, "PNG")


def _marked(picture: Image.Image, lossy: bool = False) -> np.ndarray:
    """bool (H, W)"""
    if picture.mode.startswith(("I", "F")):  # 16 or 32 bits, which converting would clip
        strength = np.asarray(picture).astype(np.float32)
    else:
        rgba = np.asarray(picture.convert("RGBA"))
        alpha, colours = rgba[..., 3], rgba[..., :3]
        if alpha.min() < alpha.max() or alpha.max() == 0:
            strength = alpha
        elif lossy:  # JPEG keeps brightness sharp, and smears colour
            strength = np.asarray(picture.convert("L"))
        else:
            strength = colours.max(axis=2)
            if strength.min() > 127:  # coloured ink on white paper
                strength = strength - colours.min(axis=2) if np.ptp(colours, axis=2).any() else strength
    levels = np.unique(strength)
    if lossy and levels[-1] - levels[0] < 16:  # one flat colour, and compression noise
        return strength > 127
    if len(levels) == 1:
        return strength > 0
    if not lossy and len(levels) <= 4 and levels[0] == 0:  # several classes or inks, with hard edges
        return strength > 0
    return strength > (float(levels[0]) + float(levels[-1])) / 2
