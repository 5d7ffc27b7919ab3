"""Picture files, as cameras and editors save them. Each becomes the same upright float32 (3, H, W)."""

import os
import re
import statistics
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from xilkit._readers.archives import JUNK
from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike
from xilkit._util.lazy_images import LazyImages
from xilkit._util.stored import Unreadable

MAX_FILES = 1_000_000
MAX_PIXELS = 160_000_000
MAX_SIDE = 2048
USUAL_SIDE = 160
SLOW = 750e6  # bytes of files, and 50 kB more for each. A larger set is read on demand.

FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF"]  # the last needs a plugin
OTHER_PICTURES = {".heic", ".heif", ".avif", ".jxl", ".psd", ".svg", ".dcm", ".exr", ".tga"}
OTHER_PICTURES |= {".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
WHITES = (255, 1023, 4095, 16383, 65535)  # scanners and cameras put 8, 10, 12, 14 or 16 bits into a 16-bit file
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
_warnings_in_use = threading.Lock()

Size = tuple[int, int]


def files_in(folder: Path) -> list[str]:
    """The files in a folder and below it, without junk, as sorted relative paths with / between their parts."""
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}.")
    found, waiting = [], [("", [folder.resolve()])]  # each with the real folders on the way to it
    while waiting:
        prefix, above = waiting.pop()
        with os.scandir(above[-1]) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(JUNK)):
                if not entry.is_dir():
                    found.append(prefix + entry.name)
                elif not any(place.is_relative_to(Path(entry).resolve()) for place in above):  # a link may lead back
                    waiting.append((f"{prefix}{entry.name}/", [*above, Path(entry).resolve()]))
        if len(found) > MAX_FILES:
            raise ValueError(f"{folder} holds more than the limit of {MAX_FILES:,} files. Use a part of it.")
    return sorted(found)


def pictures_in(folder: Path) -> list[str]:
    """Those of `files_in(folder)` that are pictures."""
    readable = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
    suffixes = {name: os.path.splitext(name)[1].lower() for name in files_in(folder)}
    found = [name for name, suffix in suffixes.items() if suffix in readable]
    if others := [name for name, suffix in suffixes.items() if suffix in OTHER_PICTURES and suffix not in readable]:
        message = (
            f"{len(others):,} of the pictures in {folder}, such as {others[0]}, are in a format that "
            "cannot be read. Export them as JPEG or PNG to use them."
        )
        if not found:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)
    return found


@contextmanager
def opened(path: PathLike, limit: int = MAX_PIXELS) -> Iterator[tuple[Image.Image, int]]:
    """A picture of which only the header has been read, and its EXIF orientation. Errors name the file."""
    path = Path(path).expanduser()
    Image.init()
    try:
        # Pillow warns of large pictures and of odd EXIF data, and all threads share the warning filters.
        with _warnings_in_use, warnings.catch_warnings(action="ignore"):
            picture = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
            orientation = _orientation(picture)
        with picture:
            if picture.width * picture.height > limit:
                raise Image.DecompressionBombError
            yield picture, orientation
    except Image.DecompressionBombError:
        raise Unreadable(f"{path} has more than the limit of {limit:,} pixels. Save a smaller copy.") from None
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = error if path.stat().st_size else "it is empty"
        raise Unreadable(
            f"{path} cannot be read as a picture ({cause}). Copy it again, save it as JPEG or PNG, or delete it."
        ) from None


def _orientation(picture: Image.Image) -> int:
    try:
        value = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)  # PNG's own method decodes the pixels
    except (SyntaxError, ValueError):  # viewers show a picture with damaged EXIF data as it is stored
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


def upright_size(path: PathLike) -> Size:
    """(H, W) of a picture as a viewer shows it. Only the header is read."""
    with opened(path) as (picture, orientation):
        width, height = picture.size
        if picture.format == "TIFF":  # some versions of Pillow have swapped its sides already
            width, height = (picture.getexif()[tag] for tag in (ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength))
    return (width, height) if orientation in SIDEWAYS else (height, width)


def read_photo(path: PathLike, size: Size, white: int = 65535) -> Tensor:
    """float32 (3, H, W) in [0, 1]: the whole picture, upright, stretched to size=(H, W). `white` is for 16 bits."""
    height, width = size
    with opened(path) as (picture, orientation):
        orientation = 1 if picture.format == "TIFF" else orientation  # Pillow turns it while loading
        if white < 65535 and _has_16_bits(picture):
            picture = _in_8_bits(_all_16_bits(picture), white)
        elif picture.format == "TIFF":
            picture.load()
        stored = (height, width) if orientation in SIDEWAYS else (width, height)
        draft = picture.draft(None, (2 * stored[0], 2 * stored[1]))  # a JPEG can be decoded at down to 1/8 size
        small = as_rgb(picture, white).resize(stored, Image.Resampling.BILINEAR, box=draft[1] if draft else None)
    # Turning the small copy is quicker. It gets only the orientation, since other EXIF data may be damaged.
    small.info.clear()
    small.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(small, in_place=True)
    return torch.from_numpy(np.asarray(small).transpose(2, 0, 1).astype(np.float32, order="C") / 255)


def as_rgb(picture: Image.Image, white: int = 65535) -> Image.Image:
    """Any mode -> 8-bit RGB, with white behind whatever is transparent."""
    if picture.mode.startswith(("I", "F")):  # 16 or 32 bits, which converting would clip
        picture = _in_8_bits(np.asarray(picture), white)
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _in_8_bits(values: np.ndarray, white: int) -> Image.Image:
    white = max(white, white_above(values.max()))  # it may use more bits than the rest of its set
    if values.dtype.kind == "f":
        white = 1 if values.max() <= 1 else 255
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}, not from 0 to {white}")
    return Image.fromarray((values.astype(np.float32) * (255 / white)).round().astype(np.uint8))


def _has_16_bits(picture: Any) -> bool:
    return picture.mode.startswith("I") or bool(re.search("RGBA?;16", str(picture.tile)))


def _all_16_bits(picture: Any) -> np.ndarray:
    """(H, W) or (H, W, 3). Of a colour, Pillow keeps the upper byte, or the lower one if told the other byte order."""

    def swapped(args: Any) -> Any:
        if isinstance(args, tuple):
            return swapped(args[0]), *args[1:]
        return args[:-1] + ("L" if args.endswith("B") else "B")

    if picture.mode.startswith("I"):
        return np.asarray(picture)
    with Image.open(picture.filename) as lower:
        lower.tile = [tile._replace(args=swapped(tile.args)) for tile in lower.tile]
        return (256 * np.asarray(picture, np.uint16) + np.asarray(lower))[..., :3]


def white_above(peak: float) -> int:
    """The largest value of the fewest bits that hold `peak`."""
    return next((white for white in WHITES if peak <= white), WHITES[-1])


def spread(count: int, most: int = 200) -> list[int]:
    """At most `most` rows to stand for a whole set. They are evenly spaced, since it may be sorted by class."""
    steps = min(count, most)
    return [step * count // steps for step in range(steps)]


def usual_size(paths: Sequence[PathLike], size: int | Size | None) -> Size:
    """(H, W) for a set of pictures. `size` is (H, W), or the longer side, or None for at most 160."""
    return fitting_size([upright_size(paths[row]) for row in spread(len(paths))], size)


def fitting_size(sizes: Sequence[Size], size: int | Size | None) -> Size:
    """`usual_size` for images whose (H, W) are known."""
    if isinstance(size, tuple | list) and len(size) == 2:
        return whole_number("The height", size[0], 1, MAX_SIDE), whole_number("The width", size[1], 1, MAX_SIDE)
    if size is None:
        size = min(USUAL_SIDE, statistics.median_low(map(max, sizes)))
    longer = whole_number("size, if it is not (height, width),", size, 1, MAX_SIDE)
    ratio = statistics.median_low(height / width for height, width in sizes)
    if ratio > 1:
        return longer, max(1, round(longer / ratio))
    return max(1, round(longer * ratio)), longer


def load_photos(paths: Sequence[PathLike], size: Size, lazy: bool | None = None) -> Tensor:
    """float32 (N, 3, H, W), or a stand-in that reads on demand: by default, if the set is large."""
    here = os.getcwd()  # the working folder may change
    files = tuple(os.path.join(here, path) for path in paths)
    if lazy is None and sum(50_000 + os.path.getsize(file) for file in files) > SLOW:
        lazy = True
    peaks = []  # a set's 16-bit pictures share one scale, so that a dark one stays darker than the others
    for row in spread(len(files), 32):
        with suppress(ValueError, OSError), opened(files[row]) as (picture, _):  # it is named when it is read
            if _has_16_bits(picture):
                peaks.append(_all_16_bits(picture).max())
    read = partial(_read_row, files, size, white_above(max(peaks, default=WHITES[-1])))
    return LazyImages(read, torch.arange(len(files)), (3, *size)).load(lazy, threads=4)


def _read_row(files: Sequence[str], size: Size, white: int, row: int) -> Tensor:
    return read_photo(files[row], size, white)
