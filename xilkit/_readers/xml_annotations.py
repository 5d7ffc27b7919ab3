"""The XML formats of labelling tools: Pascal VOC, with a file for each picture, and CVAT's own."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from xilkit._readers.annotations import Drawing, Shape, blaming
from xilkit._readers.outlines import MAX_POINTS, checked_size, paint_brush, paint_coco, paint_ellipse, paint_labelme
from xilkit._readers.text_files import existing_file
from xilkit._util.stored import Unreadable

MAX_BYTES = 20_000_000
MAX_ELEMENTS = 300_000
PIECE = 1_000_000  # bytes; the parser reads a long tag again with each piece, and stops only between two


class _Builder(ElementTree.TreeBuilder):
    """Stops early at what would fill the memory."""

    elements = 0

    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, which no labelling tool writes")

    def start(self, tag: Any, attributes: Any) -> Element:
        self.elements += 1
        if self.elements > MAX_ELEMENTS:
            raise ValueError(f"it has more than the limit of {MAX_ELEMENTS:,} elements")
        return super().start(tag.rpartition("}")[2], attributes)  # without its namespace


def read_xml_drawings(path: Path) -> list[Drawing] | None:
    """The contents of a VOC or CVAT file, or None for any other XML."""
    existing_file(path, MAX_BYTES)
    parser = ElementTree.XMLParser(target=_Builder())
    try:
        with open(path, "rb") as file:
            for piece in iter(lambda: file.read(PIECE), b""):
                parser.feed(piece)
        root = parser.close()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"{path} cannot be read as XML ({error}). Export it again, in UTF-8.") from None
    with blaming(str(path)):
        if root.tag == "annotation":
            return [_voc(path, root)]
        if root.tag == "annotations":
            return _cvat(path, root)
    return None


def _texts(element: Element | None) -> dict[str, str]:
    """The tag and the text of each child."""
    return {} if element is None else {child.tag: (child.text or "").strip() for child in element}


def _voc(path: Path, root: Element) -> Drawing:
    fields, sides = _texts(root), _texts(root.find("size"))
    height, width = float(sides.get("height") or 0), float(sides.get("width") or 0)
    size = checked_size(height, width) if height or width else None  # labelImg sometimes writes 0 and 0
    shapes = []
    for n, element in enumerate(root.findall("object"), 1):
        with blaming(f"object {n}"):
            shapes.append(Shape(_texts(element)["name"], f"object {n}", _voc_record(element), paint_coco))
    picture = "/".join(filter(None, [fields.get("folder"), fields.get("filename") or path.stem]))
    return Drawing(path, picture, size, alone=True, shapes=shapes)


def _voc_record(element: Element) -> dict[str, Any]:
    """An object as COCO would have it."""
    outline, turned = _texts(element.find("polygon")), _texts(element.find("robndbox"))
    if "x1" in outline:  # Roboflow: x1, y1, x2 and so on
        return {"segmentation": [[outline[f"{axis}{n + 1}"] for n in range(len(outline) // 2) for axis in "xy"]]}
    if outline:  # the LabelMe web tool, and CVAT's export for it
        return {"segmentation": [[_texts(point)[axis] for point in element.findall("polygon/pt") for axis in "xy"]]}
    if turned:  # roLabelImg: the centre, the sides and an angle in radians
        x, y, width, height, angle = (float(turned[key]) for key in ("cx", "cy", "w", "h", "angle"))
        return _box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, math.degrees(angle))
    attributes = [_texts(attribute) for attribute in element.findall("attributes/attribute")]  # CVAT's
    degrees = next((each["value"] for each in attributes if each.get("name") == "rotation"), 0)
    box = _texts(element.find("bndbox"))
    (left, right), (top, bottom) = (sorted(float(box[axis + end]) for end in ("min", "max")) for axis in "xy")
    # VOC numbers the pixels from 1, and both ends count. CVAT writes decimals, which are the lines between pixels.
    first = 0 if any("." in text for text in box.values()) else 1
    return _box(left - first, top - first, right, bottom, degrees)


def _box(left: Any, top: Any, right: Any, bottom: Any, degrees: Any) -> dict[str, Any]:
    left, top, right, bottom = map(float, (left, top, right, bottom))
    bbox = [min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)]
    return {"bbox": bbox, "attributes": {"rotation": float(degrees)}}


def _cvat(path: Path, root: Element) -> list[Drawing]:
    if root.find("track") is not None:
        raise ValueError('It has the tracks of a video, which name no pictures. Export it as "CVAT for images".')
    drawings = []
    for image in root.findall("image"):
        size = checked_size(float(image.attrib["height"]), float(image.attrib["width"]))
        drawing = Drawing(path, image.attrib["name"], size, alone=False)
        for n, element in enumerate(image, 1):
            if element.tag != "tag":  # a tag labels the whole picture
                where = f"shape {n} of {drawing.picture}"
                with blaming(where):
                    drawing.shapes.append(_cvat_shape(element, where))
        drawings.append(drawing)
    return drawings


def _cvat_shape(element: Element, where: str) -> Shape:
    fields = element.attrib
    label = fields["label"]
    if element.tag == "box":
        box = _box(fields["xtl"], fields["ytl"], fields["xbr"], fields["ybr"], fields.get("rotation", 0))
        return Shape(label, where, box, paint_coco)
    if element.tag == "ellipse":
        return Shape(label, where, fields, paint_ellipse)
    if element.tag == "mask":
        return Shape(label, where, fields, paint_brush)
    listed = fields.get("points", "")
    if listed.count(",") + listed.count(";") > 2 * MAX_POINTS:
        raise ValueError(f"It has more than the limit of {MAX_POINTS:,} points.")
    points = [point.split(",") for point in listed.split(";")]
    if element.tag == "polygon":
        return Shape(label, where, {"segmentation": [points]}, paint_coco)
    # Of the others, a cuboid or a skeleton is refused only if its label is asked for.
    form = "linestrip" if element.tag == "polyline" else element.tag
    return Shape(label, where, {"shape_type": form, "points": points}, paint_labelme)
