"""What the files of labelling tools say about each picture, and the JSON formats of LabelMe and COCO."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from xilkit._readers.outlines import checked_size, embedded_picture, paint_coco, paint_labelme, plain_number
from xilkit._readers.text_files import read_text
from xilkit._util.stored import Unreadable

MAX_BYTES = 100_000_000
MAX_NESTED = 3_000_000  # lists and objects, each of which takes far more memory than its brackets


@dataclass(frozen=True)
class Shape:
    """A shape as its file records it. Pixels are made later, for one picture at a time."""

    label: str
    where: str
    record: dict[str, Any]
    paint: Callable[[Image.Image, dict[str, Any]], int]


@dataclass(frozen=True)
class Drawing:
    """All that one file says about one picture. `size` is the (H, W) that it states, if it does.

    `alone` says that the file is about this picture only, and so is usually named after it.
    """

    file: Path
    picture: str
    size: tuple[int, int] | None
    alone: bool
    shapes: list[Shape] = field(default_factory=list)

    def paint(self, shapes: Sequence[Shape], size: tuple[int, int]) -> tuple[np.ndarray, list[str]]:
        """bool (H, W): the pixels in any of these shapes. Also where scraps were passed over."""
        with blaming(str(self.file)):
            height, width = checked_size(*size)
        canvas, scraps = Image.new("1", (width, height)), []
        for shape in shapes:
            where = f"{self.file}, {shape.where}"
            with blaming(where):
                scraps += [where] * shape.paint(canvas, shape.record)
        return np.asarray(canvas.convert("L")) > 0, scraps


def read_drawings(path: Path) -> list[Drawing] | None:
    """The contents of a LabelMe or COCO file, or None for any other JSON."""
    text = read_text(path, MAX_BYTES).rstrip()
    # Parsing a large file takes seconds, so what plainly cannot work is refused first.
    if not text.endswith(("}", "]")):
        raise Unreadable(f"{path} is not a whole JSON file (it does not end in a bracket). Export it again.")
    if text.count("[") + text.count("{") > MAX_NESTED:
        raise Unreadable(f"{path} has more than the limit of {MAX_NESTED:,} lists and objects. Export a part of it.")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{path} is not a whole JSON file ({error}). Export it again.") from None
    with blaming(str(path)):
        if isinstance(content, dict) and "shapes" in content:
            return [_labelme(path, content)]
        if isinstance(content, dict) and "annotations" in content:
            return _coco(path, content)
    return None


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Whatever is wrong with a part of a file becomes an error that says where."""
    try:
        yield
    except KeyError as error:
        raise Unreadable(f"{where}: the field {error} is missing. Export it again.") from None
    except (TypeError, AttributeError, OverflowError, OSError, SyntaxError) as error:
        raise Unreadable(f"{where}: a field holds the wrong kind of value ({error}). Export it again.") from None
    except ValueError as error:
        raise Unreadable(f"{where}: {str(error)[:300]}") from None


def _stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    return None if height is None and width is None else checked_size(height, width)


def _text(record: dict[str, Any], key: str) -> str:
    value = record[key] if isinstance(record[key], str) else plain_number(record[key])
    if not isinstance(value, str | int):
        raise ValueError(f"{key} must be text or a whole number, not {value!r:.40}.")
    return str(value)


def _labelme(path: Path, content: dict[str, Any]) -> Drawing:
    size = _stated_size(content.get("imageHeight"), content.get("imageWidth"))
    if size is None and content.get("imageData"):  # early versions state no size
        with embedded_picture(content["imageData"]) as picture:
            size = picture.height, picture.width
    shapes = [
        Shape(_text(shape, "label"), f"shape {n}", shape, paint_labelme) for n, shape in enumerate(content["shapes"], 1)
    ]
    return Drawing(path, _text(content, "imagePath"), size, alone=True, shapes=shapes)


def _coco(path: Path, content: dict[str, Any]) -> list[Drawing]:
    labels = {_text(category, "id"): _text(category, "name") for category in content["categories"]}
    drawings = {}
    for image in content["images"]:
        size = _stated_size(image.get("height"), image.get("width"))
        drawings[_text(image, "id")] = Drawing(path, _text(image, "file_name"), size, alone=False)
    if len(drawings) < len(content["images"]) or len(labels) < len(content["categories"]):
        raise ValueError("Two images or two categories have the same id. If files were joined, read them one by one.")
    for n, record in enumerate(content["annotations"], 1):
        with blaming(f"annotation {n}"):
            image, category = _text(record, "image_id"), _text(record, "category_id")
            if image not in drawings or category not in labels:
                raise ValueError(f"Its image_id {image} or its category_id {category} is not listed in the file.")
            drawings[image].shapes.append(Shape(labels[category], f"annotation {n}", record, paint_coco))
    return list(drawings.values())
