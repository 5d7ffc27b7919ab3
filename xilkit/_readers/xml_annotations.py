"""The XML formats of labelling tools: Pascal VOC, with a file for each picture, and CVAT's own."""

import math
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from xilkit._readers.annotations import Drawing, Shape, blaming, pixels_of, run_lengths
from xilkit._readers.canvas import MAX_POINTS, Canvas, as_points, as_size
from xilkit._readers.text_files import existing_file
from xilkit._util.stored import Unreadable

MAX_BYTES = 20_000_000
MAX_ELEMENTS = 300_000


def read_xml_drawings(path: Path) -> list[Drawing]:
    """The contents of a VOC or CVAT file. Any other XML has none."""
    content = existing_file(path, MAX_BYTES).read_bytes()
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise Unreadable(f"{path} has more than the limit of {MAX_ELEMENTS:,} elements. Export a part of it.")
    if b"<!DOCTYPE" in content.replace(b"\0", b""):  # it can define entities that fill the memory, also in UTF-16
        raise Unreadable(f"{path} has a DOCTYPE, which no labelling tool writes. Export it again.")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"{path} cannot be read as XML ({error}). Export it again, in UTF-8.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without its namespace
    with blaming(path):
        if root.tag == "annotation":
            return [_voc(path, root)]
        if root.find("track") is not None:
            raise ValueError('It has the tracks of a video, which name no pictures. Export it as "CVAT for images".')
        return [_cvat(path, image) for image in root.findall("image")] if root.tag == "annotations" else []


def _texts(element: Element | None) -> dict[str, str]:
    """The tag and the text of each child."""
    return {} if element is None else {child.tag: (child.text or "").strip() for child in element}


def _voc(path: Path, root: Element) -> Drawing:
    fields, sides = _texts(root), _texts(root.find("size"))
    height, width = float(sides.get("height") or 0), float(sides.get("width") or 0)
    size = as_size(height, width) if height or width else None  # labelImg sometimes writes 0 and 0
    objects = enumerate(root.findall("object"), 1)
    shapes = [Shape(_texts(element)["name"], f"object {n}", element, _paint_voc) for n, element in objects]
    picture = "/".join(filter(None, [fields.get("folder"), fields.get("filename") or path.stem]))
    return Drawing(path, picture, size, shapes, alone=True)


def _paint_voc(canvas: Canvas, element: Element) -> None:
    outline, turned, box = (_texts(element.find(tag)) for tag in ("polygon", "robndbox", "bndbox"))
    if "x1" in outline:  # Roboflow: x1, y1, x2 and so on
        corners = [outline[f"{axis}{n + 1}"] for n in range(len(outline) // 2) for axis in "xy"]
        canvas.polygon(corners, between_pixels=True)
    elif outline:  # the LabelMe web tool, and CVAT's export for it
        corners = [_texts(point)[axis] for point in element.findall("polygon/pt") for axis in "xy"]
        canvas.polygon(corners, between_pixels=True)
    elif turned:  # roLabelImg: the centre, the sides and an angle in radians
        centre, sides = as_points([turned[key] for key in ("cx", "cy", "w", "h")])
        canvas.box([centre - sides / 2, centre + sides / 2], math.degrees(float(turned["angle"])))
    else:
        # VOC numbers the pixels from 1, and both ends count. CVAT writes decimals, which are the lines between pixels.
        first = 0 if any("." in text for text in box.values()) else 1
        ends = as_points([box[key] for key in ("xmin", "ymin", "xmax", "ymax")])
        degrees = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
        canvas.box([ends.min(axis=0) - first, ends.max(axis=0)], degrees)


def _cvat(path: Path, image: Element) -> Drawing:
    name, size = image.attrib["name"], as_size(image.attrib["height"], image.attrib["width"])
    drawn = [(n, element) for n, element in enumerate(image, 1) if element.tag != "tag"]  # which labels all of it
    shapes = [Shape(element.attrib["label"], f"shape {n} of {name}", element, _paint_cvat) for n, element in drawn]
    return Drawing(path, name, size, shapes)


def _paint_cvat(canvas: Canvas, element: Element) -> None:
    form, fields = element.tag, element.attrib
    # A list that is too long is cut just past the limit, since all of it would take much memory.
    points = fields.get("points", "").replace(";", ",").split(",", 2 * MAX_POINTS + 1)[: 2 * MAX_POINTS + 1]
    if form == "box":
        canvas.box([fields[key] for key in ("xtl", "ytl", "xbr", "ybr")], fields.get("rotation"))
    elif form == "ellipse":
        canvas.ellipse([fields["cx"], fields["cy"]], [fields["rx"], fields["ry"]], fields.get("rotation"))
    elif form == "mask":  # run lengths along each row of a box
        height, width = as_size(fields["height"], fields["width"])
        runs = run_lengths(fields["rle"], lambda text: text.split(","), height, width)
        canvas.stamp(pixels_of(runs, width), [fields["left"], fields["top"]])
    elif form == "polygon":
        canvas.polygon(points, between_pixels=True)
    elif form == "polyline":
        canvas.line(points)
    elif form == "points":
        canvas.dots(points)
    else:
        raise ValueError(f"A {form!r} cannot be read. Draw it as a polygon, or leave its label out.")
