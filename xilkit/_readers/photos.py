"""Picture files, as cameras and editors save them. Each becomes the same upright float32 (3, H, W)."""

import os
import re
import statistics
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from xilkit._util import lazy_images
from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike

MAX_FILES = 1_000_000
MAX_PIXELS = 160_000_000
MAX_SIDE = 2048
USUAL_SIDE = 160
SAMPLE = 200  # files that stand for a whole set
PATIENCE = 15  # seconds; a set that would take longer to read is read lazily
SECONDS_PER_FILE, SECONDS_PER_BYTE = 1e-3, 2e-8

FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF"]  # the last needs a plugin
OTHER_PICTURES = {".heic", ".heif", ".avif", ".jxl", ".psd", ".svg", ".dcm", ".exr", ".tga"}
OTHER_PICTURES |= {".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
JUNK = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
WHITES = (255, 1023, 4095, 16383, 65535)  # scanners and cameras put 8, 10, 12, 14 or 16 bits into a 16-bit file
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
_warnings_in_use = threading.Lock()

Size = tuple[int, int]


def pictures_in(folder: PathLike) -> list[str]:
    """The picture files in a folder and below it, as sorted relative paths with / between their parts."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}.")
    readable = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
    found, unreadable = [], []
    for count, name in enumerate(_walk(str(folder), "", [folder.resolve()])):
        if count == MAX_FILES:
            raise ValueError(f"{folder} holds more than the limit of {MAX_FILES:,} files. Use a part of it.")
        suffix = os.path.splitext(name)[1].lower()
        if suffix in readable:
            found.append(name)
        elif suffix in OTHER_PICTURES:
            unreadable.append(name)
    if unreadable:
        message = (
            f"{len(unreadable):,} of the pictures in {folder}, such as {min(unreadable)}, are in a format that "
            "cannot be read. Export them as JPEG or PNG to use them."
        )
        if not found:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)
    return sorted(found)


def _walk(folder: str, prefix: str, above: list[Path]) -> Iterator[str]:
    """Every name below a folder. `above` holds the real folders on the way here, to which no link may lead back."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(JUNK):
                continue
            if not entry.is_dir():
                yield prefix + entry.name
                continue
            real = Path(entry.path).resolve() if entry.is_symlink() else above[-1] / entry.name
            if not any(place.is_relative_to(real) for place in above):
                yield f"{prefix}{entry.name}/"
                yield from _walk(entry.path, f"{prefix}{entry.name}/", [*above, real])


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[Image.Image, int]]:
    """A picture of which only the header has been read, and its EXIF orientation. Errors name the file."""
    path = Path(path).expanduser()
    Image.init()
    try:
        with ExitStack() as stack:
            # Pillow warns of large pictures and of odd EXIF data, and all threads share the warning filters.
            with _warnings_in_use, warnings.catch_warnings(action="ignore"):
                picture = stack.enter_context(Image.open(path, formats=[f for f in FORMATS if f in Image.OPEN]))
                orientation = _orientation(picture)
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield picture, orientation
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Save a smaller copy.") from None
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no picture {path}. Was it moved or renamed?") from None
    except PermissionError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = error if path.stat().st_size else "it is empty"
        raise ValueError(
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
        if white < 65535 and _has_deep_colours(picture):
            picture = _in_8_bits(_deep_colours(picture), white)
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


def _has_deep_colours(picture: Any) -> bool:
    return bool(re.search("RGBA?;16", str(picture.tile)))


def _deep_colours(picture: Any) -> np.ndarray:
    """(H, W, 3), of 16 bits. Pillow keeps each value's upper byte, and the lower one if told the other byte order."""

    def swapped(args: Any) -> Any:
        if isinstance(args, tuple):
            return swapped(args[0]), *args[1:]
        return args[:-1] + ("L" if args.endswith("B") else "B")

    with Image.open(picture.filename) as lower:
        lower.tile = [tile._replace(args=swapped(tile.args)) for tile in lower.tile]
        return (256 * np.asarray(picture, np.uint16) + np.asarray(lower))[..., :3]


def white_above(peak: float) -> int:
    """The largest value of the fewest bits that hold `peak`."""
    return next((white for white in WHITES if peak <= white), WHITES[-1])


def _white_of_set(files: Sequence[str]) -> int:
    """One scale for all of a set's 16-bit pictures, so that a dark one stays darker than the others."""
    peaks = []
    for row in spread(len(files), 32):
        with suppress(ValueError, OSError), opened(files[row]) as (picture, _):  # it is named when it is read
            if picture.mode.startswith("I") or _has_deep_colours(picture):
                peaks.append(np.max(_deep_colours(picture) if _has_deep_colours(picture) else np.asarray(picture)))
    return white_above(max(peaks, default=WHITES[-1]))


def spread(count: int, most: int = SAMPLE) -> list[int]:
    """At most `most` evenly spaced rows, since a set may be sorted by class."""
    steps = min(count, most)
    return [step * count // steps for step in range(steps)]


def usual_size(paths: Sequence[PathLike], size: int | Size | None) -> Size:
    """(H, W) for a set of pictures. `size` is (H, W), or the longer side, or None for at most 160."""
    sample = [] if isinstance(size, tuple | list) else spread(len(paths))
    return fitting_size([upright_size(paths[row]) for row in sample], size)


def fitting_size(sizes: Sequence[Size], size: int | Size | None) -> Size:
    """`usual_size` for images whose (H, W) are known."""
    if isinstance(size, tuple | list):
        if len(size) != 2:
            raise ValueError(f"size must be the longer side or (height, width), not {size!r}.")
        return whole_number("The height", size[0], 1, MAX_SIDE), whole_number("The width", size[1], 1, MAX_SIDE)
    if not sizes:
        raise ValueError("There are no pictures to take a size from.")
    if size is None:
        size = min(USUAL_SIDE, statistics.median_low(map(max, sizes)))
    longer = whole_number("size", size, 1, MAX_SIDE)
    ratio = statistics.median_low(height / width for height, width in sizes)
    if ratio > 1:
        return longer, max(1, round(longer / ratio))
    return max(1, round(longer * ratio)), longer


def load_photos(paths: Sequence[PathLike], size: Size, lazy: bool | None = None) -> Tensor:
    """float32 (N, 3, H, W), or a stand-in that reads on demand: by default, if the set is large or slow to read."""
    here = os.getcwd()  # the working folder may change
    files = tuple(os.path.join(here, path) for path in paths)
    size = fitting_size([], size)
    read = partial(_read_row, files, size, _white_of_set(files))
    images = lazy_images.LazyImages(read, torch.arange(len(files)), (3, *size))
    return loaded(images, lazy, slow=lazy is None and _seconds_to_read(files) > PATIENCE, threads=4)


def loaded(images: lazy_images.LazyImages, lazy: bool | None, *, slow: bool = False, threads: int = 1) -> Tensor:
    """(N, C, H, W): the images in memory, or else their stand-in if that is asked for or they are too many."""
    if lazy or (lazy is None and (slow or images.nbytes > lazy_images.IN_MEMORY)):
        return cast(Tensor, images)
    if images.nbytes > lazy_images.AT_ONCE:
        raise ValueError(
            f"{len(images):,} images would take {images.nbytes / 1e9:.1f} GB, and the limit is "
            f"{lazy_images.AT_ONCE / 1e9:.0f} GB. Pass lazy=True or a smaller size."
        )
    whole = torch.empty(images.shape)
    with ThreadPoolExecutor(threads) as pool:
        map_rows = pool.map if threads > 1 else map  # a user's Dataset may work only in the thread that made it
        for place, image in enumerate(map_rows(images.read, images.rows.tolist())):
            whole.numpy()[place] = image.numpy()  # PyTorch would start threads of its own for each copy
    return whole


def _read_row(files: Sequence[str], size: Size, white: int, row: int) -> Tensor:
    return read_photo(files[row], size, white)


def _seconds_to_read(files: Sequence[str]) -> float:
    sizes = [os.path.getsize(files[row]) for row in spread(len(files)) if os.path.exists(files[row])]
    return len(files) * (SECONDS_PER_FILE + SECONDS_PER_BYTE * statistics.fmean(sizes or [0]))
