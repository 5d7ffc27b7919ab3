"""Masks from picture files. However one was saved, it becomes the same bool (1, H, W)."""

import base64
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from xilkit._readers.mask_values import LARGEST_CLASS, are_class_numbers, has_classes
from xilkit._readers.photos import opened, read_photo
from xilkit._util.checks import number, one_of, whole_number
from xilkit._util.files import PathLike
from xilkit._util.stored import Unreadable

MAX_PIXELS = 64_000_000
LOSSY = ("JPEG", "MPO", "WEBP")


def read_mask(path: PathLike, ink: str | None = None) -> Tensor:
    """bool (1, H, W) from a picture, in which marked pixels are opaque on transparent, coloured, or white on black.

    A picture that is mostly white could be meant either way: say with ink="dark" or "light" which is marked.
    """
    if ink is not None:
        one_of("ink", ink, ["dark", "light"])
    with opened(path, MAX_PIXELS) as (picture, _):
        lossy, ink = picture.format in LOSSY, ink or picture.info.get("ink")
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
    return torch.from_numpy(marked_pixels(picture, ink, str(path), lossy))[None]


def mask_in_picture(picture: PathLike | Image.Image | np.ndarray) -> np.ndarray:
    """A picture, its file or its uint8 colours (H, W, 3 or 4) -> bool (H, W)."""
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    return marked_pixels(picture) if isinstance(picture, Image.Image) else read_mask(picture)[0].numpy()


def read_noted_mask(file: Path, ink: str | None = None) -> tuple[np.ndarray, dict[str, Any]]:
    """bool (H, W), and our note. If nobody has edited the picture, note["exact"] is the mask it was made from."""
    with opened(file, MAX_PIXELS) as (picture, _):
        text = picture.info.get("xilkit", "{}")
    try:
        note = dict(json.loads(text))
        bits = np.unpackbits(np.frombuffer(base64.b64decode(note["bits"]), np.uint8))
        height, width = (whole_number("A side", side, 1) for side in note["shape"])
        exact = bits[: height * width].reshape(height, width) > 0
        number("certainty", note.get("certainty") or 0, most=1)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return read_mask(file, ink)[0].numpy(), {}
    mask = read_mask(file)[0].numpy()
    if np.array_equal(resize_mask(exact, mask.shape), mask):
        note["exact"] = exact
    return mask, note


def looks_drawn(file: Path) -> bool:
    """Whether a picture has black and few other shades, as no photograph does."""
    with suppress(Unreadable), opened(file, MAX_PIXELS) as (picture, _):
        if picture.format not in LOSSY:
            shades = picture.convert("I" if picture.mode.startswith("I") else "L").getcolors(LARGEST_CLASS)
            return any(shade == 0 for _, shade in shades or [])
    return False


def is_copy(file: Path, photograph: Path) -> bool:
    """Labelling tools export the photographs along with the masks, perhaps resized or compressed again."""
    if not looks_drawn(file):
        with suppress(Unreadable), opened(file, MAX_PIXELS):  # if it is damaged or huge, read_mask will say so
            copy, photo = read_photo(file, (32, 32)), read_photo(photograph, (32, 32))
            contrast = (photo - photo.mean()).abs().mean()
            return bool((copy - photo).abs().mean() < 0.15 * contrast + 1 / 255)
    return False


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
    if not np.isfinite(light).all():
        raise Unreadable(f"{name} holds NaN or infinite values. Save it again as PNG.")
    if ink == "dark":
        white = 255 if lossy or not light.any() else light.max()
        return _strong(white - light, lossy)
    if ink is None and _mostly_white(light):
        raise ValueError(
            f"{name} is mostly white, so it may be a dark drawing on white paper. "
            'Say which pixels are marked, with read_mask(path, ink="dark") or ink="light".'
        )
    marked = _strong(light, lossy)
    if marked.all() and light.min() < light.max() and not lossy:
        warnings.warn(
            f"{name or 'A mask'} has class numbers and no background (0), so all of it is marked. "
            "To mark one class, give an array such as np.asarray(picture) == 1.",
            stacklevel=3,
        )
    return marked


def _mostly_white(light: np.ndarray) -> bool:
    white = light > max(light.max() / 2, LARGEST_CLASS)
    edge = np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]])
    return bool(white.mean() > 0.75 and edge.mean() > 0.5)


def _strong(values: np.ndarray, lossy: bool) -> np.ndarray:
    """bool (H, W): the values that count as ink, and not as background."""
    if values.dtype == np.uint8:  # counting is much quicker than sorting a photograph's pixels
        levels = np.flatnonzero(Image.fromarray(values).histogram()).astype(float)
    else:
        levels = np.unique(values).astype(float)
    if lossy and levels[-1] - levels[0] < 16:  # one flat colour, and compression noise
        return values > 127
    if len(levels) == 1 or (not lossy and len(levels) <= 4 and levels[0] == 0):  # one ink, or a few
        return values > 0
    if not lossy and len(levels) > 2 and has_classes(values, levels):
        return values > (0 if are_class_numbers(levels) else levels[0])  # a colour map's background is not black
    return values > (levels[0] + levels[-1]) / 2
