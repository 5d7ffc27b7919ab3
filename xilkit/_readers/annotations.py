"""What the files of labelling tools say about each picture, and the JSON formats of LabelMe and COCO."""

import base64
import io
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from xilkit._readers.canvas import Canvas, as_points, as_size, look_like_fractions
from xilkit._readers.text_files import read_text
from xilkit._util.stored import Unreadable

MAX_BYTES = 100_000_000
MAX_NESTED = 3_000_000  # lists and objects, each of which takes far more memory than its brackets
MAX_LETTERS = 2_000_000  # of one mask's run lengths


class Shape(NamedTuple):
    """A shape as its file records it. Pixels are made later, for one picture at a time, by `paint(canvas, record)`."""

    label: str
    where: str
    record: Any
    paint: Callable[[Canvas, Any], None]


class Drawing(NamedTuple):
    """All that one file says about one picture. `size` is the (H, W) that it states, if it does.

    `alone` says that the file is about this picture only, and so is usually named after it.
    """

    file: Path
    picture: str
    size: tuple[int, int] | None
    shapes: list[Shape]
    alone: bool = False

    def paint(self, shapes: Sequence[Shape], size: tuple[int, int]) -> tuple[np.ndarray, int]:
        """bool (H, W): the pixels in any of these shapes. Also how many scraps were passed over."""
        with blaming(self.file):
            canvas = Canvas(*as_size(*size))
            for shape in shapes:
                with blaming(shape.where):
                    shape.paint(canvas, shape.record)
        return np.asarray(canvas.picture.convert("L")) > 0, canvas.scraps


@contextmanager
def blaming(where: object) -> Iterator[None]:
    """Whatever is wrong with a part of a file becomes an error that says where."""
    try:
        yield
    except KeyError as error:
        raise Unreadable(f"{where}: the field {error} is missing. Export it again.") from None
    except (TypeError, AttributeError, OverflowError, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable(f"{where}: a field holds the wrong kind of value ({error}). Export it again.") from None
    except ValueError as error:
        raise Unreadable(f"{where}: {str(error)[:300]}") from None


def read_drawings(path: Path) -> list[Drawing]:
    """The contents of a LabelMe or COCO file. Any other JSON has none."""
    text = read_text(path, MAX_BYTES)
    if text.count("[") + text.count("{") > MAX_NESTED:
        raise Unreadable(f"{path} has more than the limit of {MAX_NESTED:,} lists and objects. Export a part of it.")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{path} is not a whole JSON file ({error}). Export it again.") from None
    with blaming(path):
        if isinstance(content, dict) and "shapes" in content:
            return [_labelme(path, content)]
        return _coco(path, content) if isinstance(content, dict) and "annotations" in content else []


def _labelme(path: Path, content: dict[str, Any]) -> Drawing:
    size = as_size(content["imageHeight"], content["imageWidth"]) if content.get("imageHeight") else None
    if size is None and content.get("imageData"):  # early versions state no size
        size = _embedded(content["imageData"]).size[::-1]
    shapes = [
        Shape(str(each["label"]), f"shape {n}", each, _paint_labelme) for n, each in enumerate(content["shapes"], 1)
    ]
    return Drawing(path, str(content["imagePath"]), size, shapes, alone=True)


def _paint_labelme(canvas: Canvas, shape: dict[str, Any]) -> None:
    form, points = shape.get("shape_type") or "polygon", as_points(shape["points"])
    # X-AnyLabeling gives all four corners, which may be turned.
    if form == "rectangle" and len(points) > 1 and len(set(points[:, 0])) <= 2:
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        canvas.polygon([left, top, right, top, right, bottom, left, bottom])
    elif form in ("polygon", "rectangle", "oriented_rectangle", "rotation"):
        canvas.polygon(points)
    elif form == "circle" and len(points) == 2:  # the centre, and a point on the rim
        canvas.dots(points[0], math.dist(*points))
    elif form in ("point", "points") and len(points):
        canvas.dots(points)
    elif form in ("line", "linestrip"):
        canvas.line(points)
    elif form == "mask" and len(points):  # a small picture, and the corners of its box
        canvas.stamp(np.asarray(_embedded(shape["mask"]).convert("L")) > 0, points.min(axis=0))
    else:
        raise ValueError(f"A {form!r:.40} with {len(points)} points cannot be read. Draw it as a polygon.")


def _embedded(text: str) -> Image.Image:
    """A picture in base64, of which only the header has been read."""
    picture = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG", "JPEG"])
    as_size(picture.height, picture.width)
    return picture


def _coco(path: Path, content: dict[str, Any]) -> list[Drawing]:
    def text(value: Any) -> str:
        return str(value).removesuffix(".0")  # converters write the id 3 as 3.0 or "3"

    labels = {text(category["id"]): str(category["name"]) for category in content["categories"]}
    drawings = {}
    for image in content["images"]:
        size = as_size(image["height"], image["width"]) if image.get("height") else None
        drawings[text(image["id"])] = Drawing(path, str(image["file_name"]), size, [])
    if len(drawings) < len(content["images"]) or len(labels) < len(content["categories"]):
        raise ValueError("Two images or two categories have the same id. If files were joined, read them one by one.")
    for n, record in enumerate(content["annotations"], 1):
        image, category = text(record["image_id"]), text(record["category_id"])
        if image not in drawings or category not in labels:
            raise ValueError(f"annotation {n} has the image_id {image} and category_id {category}. One is not listed.")
        drawings[image].shapes.append(Shape(labels[category], f"annotation {n}", record, _paint_coco))
    return list(drawings.values())


def _paint_coco(canvas: Canvas, annotation: dict[str, Any]) -> None:
    outlines = annotation.get("segmentation")
    if isinstance(outlines, dict):
        _paint_columns(canvas, outlines["counts"], *as_size(*outlines["size"]))
    elif outlines and outlines != [[]]:
        parts = outlines if isinstance(outlines[0], list) else [outlines]
        # A stray part within the first pixel would be mistaken for an outline in fractions.
        kept = [part for part in parts if not look_like_fractions(as_points(part))] or parts
        canvas.scraps += len(parts) - len(kept)
        for outline in kept:
            canvas.polygon(outline, between_pixels=True)
    elif len(annotation["bbox"]) == 4 and min(as_points(annotation["bbox"])[1]) >= 0:
        attributes = annotation.get("attributes")  # CVAT's
        degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
        canvas.box(as_points(annotation["bbox"]).cumsum(axis=0), degrees)
    else:
        raise ValueError("Its bbox must be [x, y, width, height]. If it has an angle, export the boxes as polygons.")


def _paint_columns(canvas: Canvas, counts: Any, height: int, width: int) -> None:
    """COCO's run lengths go down each column in turn. pycocotools would fill a mask that is cut short with garbage."""
    if (width, height) != canvas.picture.size:
        raise ValueError(
            f"Its mask is {width}×{height}, but its image is {canvas.picture.width}×{canvas.picture.height}."
        )
    runs = run_lengths(counts, _unpack, height, width)
    # Only the columns that the shape spans are made: whole ones come off the first run, and off the last if it is off.
    left, runs[0] = divmod(int(runs[0]), height)
    if len(runs) % 2:
        runs[-1] %= height
    canvas.stamp(pixels_of(runs, height).T, (left, 0))


def run_lengths(counts: Any, unpack: Callable[[str], Any], height: int, width: int) -> np.ndarray:
    """How many pixels are off, on, off and so on. If the counts are text, `unpack` makes numbers of it."""
    if isinstance(counts, str) and len(counts) > MAX_LETTERS:
        raise ValueError(f"Its counts are longer than the limit of {MAX_LETTERS:,} characters.")
    runs = np.array(unpack(counts) if isinstance(counts, str) else counts, dtype=float)
    if runs.sum() != height * width or (runs < 0).any() or (runs % 1).any():
        raise ValueError(f"Its counts must be whole numbers that add up to {width}×{height}. Export it again.")
    return runs.astype(int)


def pixels_of(runs: np.ndarray, length: int) -> np.ndarray:
    """bool (lines, length)"""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, length)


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
            runs.append(value + runs[-2] if len(runs) > 2 else value)  # from the fourth on, differences are stored
            value = bits = 0
    return runs
