"""Outlines from labelling tools, in the LabelMe and COCO formats, and the pixels that they cover."""

import base64
import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, JpegImagePlugin, PngImagePlugin

from xilkit._readers.masks import MAX_PIXELS
from xilkit._readers.tables import read_text
from xilkit._util.checks import one_of, whole_number

MAX_BYTES = 100_000_000
MAX_COORDINATE = 100_000
STROKE = 10  # pixels across a line or a point, as in LabelMe's own export
POINTS = {  # the fewest and the most that each type of shape has
    "polygon": (3, math.inf),
    "oriented_rectangle": (4, 4),
    "rectangle": (2, 4),
    "circle": (2, 2),
    "line": (2, 2),
    "linestrip": (2, math.inf),
    "point": (1, 1),
    "points": (1, math.inf),
    "mask": (2, 2),
}


@dataclass(frozen=True)
class Shape:
    """A shape as its file records it. Pixels are made later, for one picture at a time."""

    label: str
    where: str
    record: dict[str, Any]


@dataclass(frozen=True)
class Drawing:
    """All that one file says about one picture. `size` is the (H, W) that it states, if it does."""

    file: Path
    picture: str
    size: tuple[int, int] | None
    coco: bool
    shapes: list[Shape] = field(default_factory=list)

    def paint(self, shapes: Sequence[Shape], size: tuple[int, int]) -> np.ndarray:
        """bool (H, W): the pixels in any of these shapes."""
        height, width = _size(*size)
        canvas = Image.new("1", (width, height))
        paint_shape = _paint_coco if self.coco else _paint_labelme
        for shape in shapes:
            with _blaming(f"{self.file}, {shape.where}"):
                paint_shape(canvas, shape.record)
        return np.asarray(canvas.convert("L")) > 0


def read_drawings(path: Path) -> list[Drawing] | None:
    """The contents of a LabelMe or COCO file, or None for any other JSON."""
    text = read_text(path, MAX_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a whole JSON file ({error}). Export it again.") from None
    with _blaming(str(path)):
        if isinstance(content, dict) and "shapes" in content:
            return [_labelme(path, content)]
        if isinstance(content, dict) and "annotations" in content:
            return _coco(path, content)
    return None


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    """Whatever is wrong with a part of a file becomes a ValueError that says where."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{where}: the field {error} is missing. Export it again.") from None
    except (TypeError, AttributeError, OverflowError, OSError, SyntaxError) as error:
        raise ValueError(f"{where}: a field holds the wrong kind of value ({error}). Export it again.") from None
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


def _plain(value: Any) -> Any:
    """Converters write 3 as 3.0 or "3"."""
    whole = (isinstance(value, float) and value.is_integer()) or (isinstance(value, str) and value.isdecimal())
    return int(value) if whole else value


def _size(height: Any, width: Any) -> tuple[int, int]:
    height, width = whole_number("The height", _plain(height), 1), whole_number("The width", _plain(width), 1)
    if height * width > MAX_PIXELS:
        raise ValueError(f"A size of {width:,}×{height:,} is over the limit of {MAX_PIXELS:,} pixels.")
    return height, width


def _stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    return None if height is None and width is None else _size(height, width)


def _text(record: dict[str, Any], key: str) -> str:
    value = record[key] if isinstance(record[key], str) else _plain(record[key])
    if not isinstance(value, str | int):
        raise ValueError(f"{key} must be text or a whole number, not {value!r:.40}.")
    return str(value)


def _numbers(values: Any) -> np.ndarray:
    numbers = np.array(values, dtype=float)
    if not (abs(numbers) <= MAX_COORDINATE).all():  # NaN fails too
        raise ValueError(f"Coordinates must be numbers from -{MAX_COORDINATE:,} to {MAX_COORDINATE:,}, and not NaN.")
    return numbers


def _check_inside(canvas: Image.Image, points: np.ndarray) -> None:
    if (points.max(axis=0) < 0).any() or (points.min(axis=0) > canvas.size).any():
        raise ValueError(f"It lies outside the picture's {canvas.width}×{canvas.height}. Was the picture resized?")


def _labelme(path: Path, content: dict[str, Any]) -> Drawing:
    size = _stated_size(content.get("imageHeight"), content.get("imageWidth"))
    if size is None and content.get("imageData"):  # early versions state no size
        with _embedded(content["imageData"]) as picture:
            size = picture.height, picture.width
    shapes = [Shape(_text(shape, "label"), f"shape {n}", shape) for n, shape in enumerate(content["shapes"], 1)]
    return Drawing(path, _text(content, "imagePath"), size, False, shapes)


def _embedded(text: str) -> Image.Image:
    """A picture in base64, of which only the header has been read."""
    data = base64.b64decode(text)
    reader = PngImagePlugin.PngImageFile if data.startswith(b"\x89PNG") else JpegImagePlugin.JpegImageFile
    picture = reader(io.BytesIO(data))
    _size(picture.height, picture.width)
    return picture


def _paint_labelme(canvas: Image.Image, shape: dict[str, Any]) -> None:
    form = one_of("shape_type", shape.get("shape_type") or "polygon", POINTS)
    points, pen = _numbers(shape["points"]), ImageDraw.Draw(canvas)
    fewest, most = POINTS[form]
    if points.shape[1:] != (2,) or not fewest <= len(points) <= most:
        needed = f"{fewest} or more" if most > fewest else fewest
        raise ValueError(f"A {form} needs {needed} points, each [x, y]. Draw it again.")
    if form != "circle":
        _check_inside(canvas, points)
    if form == "rectangle":
        pen.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1)
    elif form == "circle":  # the centre, and a point on the rim
        radius = math.dist(*points)
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1)
    elif form in ("point", "points"):
        for point in points:
            pen.ellipse([*(point - STROKE / 2), *(point + STROKE / 2)], fill=1)
    elif form in ("line", "linestrip"):
        pen.line(points.ravel().tolist(), fill=1, width=STROKE)
    elif form == "mask":  # a small picture, placed at the first corner of its box
        with _embedded(shape["mask"]) as picture:
            left, top = points.min(axis=0)
            canvas.paste(1, (int(left), int(top)), Image.fromarray(np.asarray(picture.convert("L")) > 0))
    else:
        pen.polygon(points.ravel().tolist(), fill=1, outline=1)


def _coco(path: Path, content: dict[str, Any]) -> list[Drawing]:
    labels = {_text(category, "id"): _text(category, "name") for category in content["categories"]}
    drawings = {}
    for image in content["images"]:
        size = _stated_size(image.get("height"), image.get("width"))
        drawings[_text(image, "id")] = Drawing(path, _text(image, "file_name"), size, True)
    if len(drawings) < len(content["images"]) or len(labels) < len(content["categories"]):
        raise ValueError("Two images or two categories have the same id. If files were joined, read them one by one.")
    for n, record in enumerate(content["annotations"], 1):
        with _blaming(f"annotation {n}"):
            image, category = _text(record, "image_id"), _text(record, "category_id")
            if image not in drawings or category not in labels:
                raise ValueError(f"Its image_id {image} or its category_id {category} is not listed in the file.")
            drawings[image].shapes.append(Shape(labels[category], f"annotation {n}", record))
    return list(drawings.values())


def _paint_coco(canvas: Image.Image, annotation: dict[str, Any]) -> None:
    outlines = annotation.get("segmentation")
    if isinstance(outlines, dict):
        return _paint_runs(canvas, outlines)
    if not outlines or outlines == [[]]:
        box = _numbers(annotation["bbox"])
        if box.shape != (4,) or box[2:].min() < 0:
            raise ValueError("Without a segmentation, it needs a bbox [x, y, width, height].")
        x, y, width, height = box
        outlines = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    elif not isinstance(outlines[0], list):  # a single polygon
        outlines = [outlines]
    for outline in outlines:
        numbers = _numbers(outline)
        if numbers.size < 6 or numbers.size % 2:
            raise ValueError("A polygon needs x and y for each of 3 or more points.")
        if numbers.max() <= 1 and (numbers % 1).any():
            raise ValueError("Its coordinates are fractions of the picture's size, and COCO's must be in pixels.")
        points = numbers.reshape(-1, 2).round()
        _check_inside(canvas, points)
        # COCO counts the lines between pixels and Pillow the pixels, so the far edges move in by one.
        points = np.minimum(points, np.maximum(points.max(axis=0) - 1, points.min(axis=0)))
        ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=1, outline=1)


def _paint_runs(canvas: Image.Image, code: dict[str, Any]) -> None:
    """Run-length coding: how many pixels are off, on, off and so on, down each column in turn.

    pycocotools does not check the sum, and fills the rest of a mask that is cut short with whatever was in memory.
    """
    height, width = _size(*code["size"])
    if (width, height) != canvas.size:
        raise ValueError(f"Its mask is {width}×{height}, but its image is {canvas.width}×{canvas.height}.")
    runs = np.array(_unpack(code["counts"]) if isinstance(code["counts"], str) else code["counts"], dtype=float)
    if runs.ndim != 1 or not (runs >= 0).all() or runs.sum() != height * width or (runs % 1).any():
        raise ValueError(f"Its counts must be whole numbers that add up to {width}×{height}. Export it again.")
    runs = runs.astype(int)
    is_on = np.arange(len(runs)) % 2 == 1
    # Only the columns that the shape spans are made: whole ones come off the first run, and off the last if it is off.
    left, runs[0] = divmod(int(runs[0]), height)
    if not is_on[-1]:
        runs[-1] %= height
    columns = np.repeat(is_on, runs).reshape(-1, height)
    canvas.paste(1, (left, 0), Image.fromarray(columns.T))


def _unpack(text: str) -> list[int]:
    """Each letter is "0" plus five bits of a signed number, lowest first, plus 32 if the number goes on."""
    runs: list[int] = []
    value = bits = 0
    for letter in text:
        goes_on, digit = divmod(ord(letter) - ord("0"), 32)
        if goes_on not in (0, 1) or bits > 60:
            raise ValueError("Its compressed counts are damaged. Export it again.")
        value, bits = value + (digit << bits), bits + 5
        if not goes_on:
            if digit >= 16:  # the highest bit is the sign
                value -= 1 << bits
            if len(runs) > 2:  # from the fourth on, differences are stored
                value += runs[-2]
            runs.append(value)
            value = bits = 0
    return runs
