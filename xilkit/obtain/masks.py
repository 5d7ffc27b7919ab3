"""Masks from arrays and picture files. However one was saved, it becomes the same bool (1, H, W)."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torch import Tensor

from xilkit.checks import one_of, whole_number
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
    soft = array.dtype.kind == "f" or (array.dtype != bool and len(np.unique(array)) > 16)
    return torch.from_numpy(array > (array.max(initial=0) / 2 if soft else 0))[None]


def as_sentences(marked: Any, document: Any) -> Tensor:
    """Sentence numbers, or a bool mask of them -> bool (1, 1, S)."""
    values, mask = (
        as_numpy(list(marked) if isinstance(marked, set | frozenset) else marked),
        torch.zeros_like(document.present[0]),
    )
    for place in np.flatnonzero(values).tolist() if values.dtype == bool else values.ravel().tolist():
        mask[0, 0, whole_number("A sentence's number", place, 0, int(document.present.sum()) - 1)] = True
    return mask


def read_mask(path: PathLike, ink: str | None = None) -> Tensor:
    """bool (1, H, W) from a picture, in which marked pixels are opaque on transparent, coloured, or white on black.

    A picture that is mostly white could be meant either way: say with ink="dark" or "light" which is marked.
    """
    if ink is not None:
        one_of("ink", ink, ["dark", "light"])
    path = Path(path).expanduser()
    too_large = f"{path} is too large: a mask may have at most {MAX_PIXELS:,} pixels."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=FORMATS) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise ValueError(too_large)
                lossy, ink = picture.format in ("JPEG", "MPO", "WEBP"), ink or picture.info.get("ink")
                return torch.from_numpy(_marked(ImageOps.exif_transpose(picture), ink, str(path), lossy))[None]
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no mask file {path}.") from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not a whole picture file ({error}). Save it again as PNG.") from None


def write_mask(mask: Any, path: PathLike, note: str | None = None) -> None:
    """Save a mask as a PNG file, white on black. `read_note` gives the note back."""
    texts = PngImagePlugin.PngInfo()
    texts.add_text("ink", "light")
    if note is not None:
        texts.add_text("xilkit", note, zip=True)
    with replacing(path) as file:
        Image.fromarray(as_mask(mask)[0].numpy().astype(np.uint8) * 255).save(file, "PNG", pnginfo=texts)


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


def _marked(picture: Image.Image, ink: str | None = "light", name: str = "", lossy: bool = False) -> np.ndarray:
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
    if values.dtype == np.uint8:  # counting is much quicker than sorting a photograph's pixels
        levels = np.flatnonzero(Image.fromarray(values).histogram()).astype(float)
    else:
        levels = np.unique(values).astype(float)
    if lossy and levels[-1] - levels[0] < 16:  # one flat colour, and compression noise
        return values > 127
    if len(levels) == 1 or (not lossy and len(levels) <= 4 and levels[0] == 0):  # classes or inks, with hard edges
        return values > 0
    return values > (levels[0] + levels[-1]) / 2
