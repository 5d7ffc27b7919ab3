"""Masks from picture files. However one was saved, it becomes the same bool (1, H, W)."""

import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torch import Tensor

from xilkit._util.checks import one_of
from xilkit._util.files import PathLike

MAX_PIXELS = 64_000_000
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]


def read_mask(path: PathLike, ink: str | None = None) -> Tensor:
    """bool (1, H, W) from a picture, in which marked pixels are opaque on transparent, coloured, or white on black.

    A picture that is mostly white could be meant either way: say with ink="dark" or "light" which is marked.
    """
    if ink is not None:
        one_of("ink", ink, ["dark", "light"])
    path = Path(path).expanduser()
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=FORMATS) as picture,
        ):
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            lossy, ink = picture.format in ("JPEG", "MPO", "WEBP"), ink or picture.info.get("ink")
            return torch.from_numpy(marked_pixels(ImageOps.exif_transpose(picture), ink, str(path), lossy))[None]
    except Image.DecompressionBombError:
        raise ValueError(f"{path} is too large: a mask may have at most {MAX_PIXELS:,} pixels.") from None
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no mask file {path}.") from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not a whole picture file ({error}). Save it again as PNG.") from None


def mask_in_picture(picture: PathLike | Image.Image | np.ndarray) -> np.ndarray:
    """A picture, its file or its uint8 colours (H, W, 3 or 4) -> bool (H, W)."""
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    return marked_pixels(picture) if isinstance(picture, Image.Image) else read_mask(picture)[0].numpy()


def read_note(path: PathLike) -> str | None:
    try:
        with PngImagePlugin.PngImageFile(Path(path).expanduser()) as picture:  # only the header is read
            return picture.info.get("xilkit")
    except (OSError, SyntaxError, ValueError):
        return None


def resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """bool (H, W) -> bool `size`. Shrinking loses no marked pixel, and exactly undoes enlarging."""
    for axis in (1, 0):
        old, new = mask.shape[axis], size[axis]
        few, many = sorted((old, new))
        cells = (2 * np.arange(many) + 1) * few // (2 * many)  # the coarse pixel under each fine pixel's centre
        if new > old:
            mask = mask.take(cells, axis)
        elif new < old:
            mask = np.logical_or.reduceat(mask, np.searchsorted(cells, np.arange(new)), axis)
    return mask


def marked_pixels(picture: Image.Image, ink: str | None = "light", name: str = "", lossy: bool = False) -> np.ndarray:
    """bool (H, W)"""
    if picture.mode.startswith(("I", "F")):  # 16 or 32 bits, which converting would clip
        light = np.asarray(picture)
    elif picture.mode in ("1", "L") and not picture.has_transparency_data:  # the usual case, in far less memory
        light = np.asarray(picture.convert("L"))
    else:
        rgba = np.asarray(picture.convert("RGBA"))
        alpha, colours = rgba[..., 3], rgba[..., :3]
        if alpha.min() <= alpha.max() / 2:  # some of it is transparent
            return _strong(alpha, lossy)
        # JPEG keeps brightness sharp, and smears colour.
        light = np.asarray(picture.convert("L")) if lossy else colours.max(axis=2)
        if np.ptp(colours, axis=2).max() > 64 and (colours.min(axis=2) > 230).mean() > 0.5:  # colour on white paper
            return _strong(255 - (light if lossy else colours.min(axis=2)), lossy)
    marked = _strong(light, lossy)
    edge = np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]])
    if ink is None and light.max() > 1 and marked.mean() > 0.75 and edge.mean() > 0.5:
        raise ValueError(
            f"{name} is mostly white, so it may be a dark drawing on white paper. "
            'Say which pixels are marked, with read_mask(path, ink="dark") or ink="light".'
        )
    return ~marked if ink == "dark" else marked


def _strong(values: np.ndarray, lossy: bool) -> np.ndarray:
    """bool (H, W): the values that count as ink, and not as background."""
    if values.dtype == np.uint8:  # counting is much quicker than sorting a photograph's pixels
        levels = np.flatnonzero(Image.fromarray(values).histogram()).astype(float)
    else:
        levels = np.unique(values).astype(float)
    if lossy and levels[-1] - levels[0] < 16:  # one flat colour, and compression noise
        return values > 127
    if len(levels) == 1 or (not lossy and len(levels) <= 4 and levels[0] == 0):  # classes or inks, with hard edges
        return values > 0
    return values > (levels[0] + levels[-1]) / 2
