"""The pixels that the shapes of labelling tools cover. All coordinates are (x, y)."""

import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from xilkit._readers.masks import MAX_PIXELS

MAX_POINTS = 50_000  # of one outline
MAX_CROSSINGS = 200  # of a row by one outline, on average
MAX_COORDINATE = 100_000
STROKE = 10  # pixels across a line or a point, as in LabelMe's own export


class Canvas:
    """A 1-bit picture. It counts the `scraps` that it passes over: outlines that a slip of the mouse has left."""

    def __init__(self, height: int, width: int) -> None:
        self.picture, self.scraps = Image.new("1", (width, height)), 0
        self._pen = ImageDraw.Draw(self.picture)

    def polygon(self, corners: Any, between_pixels: bool = False) -> None:
        """LabelMe's corners are pixels, as Pillow's are. Those of the other tools lie `between_pixels`."""
        points = self._outline(corners, fewest=3)
        if points is None:
            return
        if between_pixels:
            if look_like_fractions(points):
                raise ValueError("Its coordinates are fractions of the picture's size, and must be in pixels.")
            points = points.round()
            points = np.minimum(points, np.maximum(points.max(axis=0) - 1, points.min(axis=0)))  # the far edges move in
        # Pillow's time grows with the square of the edges that cross a row, so a scribble could take hours.
        rows = points[:, 1].clip(0, self.picture.height)
        if abs(np.diff(rows)).sum() > MAX_CROSSINGS * max(np.ptp(rows), 1):
            raise ValueError(f"Its outline runs up and down more than the limit of {MAX_CROSSINGS} times.")
        self._pen.polygon(points.ravel().tolist(), fill=1, outline=1)

    def box(self, corners: Any, degrees: Any = 0) -> None:
        """Two opposite corners, between pixels, as they were before the box was turned."""
        (left, top), (right, bottom) = as_points(corners)
        self._turned(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]), degrees)

    def ellipse(self, centre: Any, radii: Any, degrees: Any = 0) -> None:
        angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
        self._turned(as_points(centre) + as_points(radii) * np.stack([np.cos(angles), np.sin(angles)], axis=1), degrees)

    def dots(self, centres: Any, radius: float = STROKE / 2) -> None:
        for centre in self._inside(as_points(centres), margin=radius):
            self._pen.ellipse([*(centre - radius), *(centre + radius)], fill=1)

    def line(self, through: Any) -> None:
        if (points := self._outline(through, fewest=2)) is not None:
            self._pen.line(points.ravel().tolist(), fill=1, width=STROKE)

    def stamp(self, pixels: np.ndarray, corner: Any) -> None:
        """bool (h, w), placed with its upper left corner there."""
        (left, top), _ = self._inside(as_points(corner) + np.array([[0, 0], pixels.shape[::-1]]))
        self.picture.paste(1, (int(left), int(top)), Image.fromarray(pixels))

    def _turned(self, points: np.ndarray, degrees: Any) -> None:
        """Fill the polygon (N, 2), turned clockwise on the screen about its centre."""
        if angle := math.radians(_numbers(degrees or 0)):
            cos, sin, centre = math.cos(angle), math.sin(angle), points.mean(axis=0)
            points = centre + (points - centre) @ np.array([[cos, sin], [-sin, cos]])
        self.polygon(points, between_pixels=True)

    def _outline(self, values: Any, fewest: int) -> np.ndarray | None:
        points = as_points(values)
        self.scraps += len(points) < fewest
        return None if len(points) < fewest else self._inside(points, margin=0.5)

    def _inside(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        width, height = self.picture.size
        if (points.max(axis=0) + margin < 0).any() or (points.min(axis=0) - margin > (width, height)).any():
            raise ValueError(f"It lies outside the picture's {width}×{height}. Was the picture resized?")
        return points


def look_like_fractions(points: np.ndarray) -> bool:
    return bool((points <= 1).all() and (points % 1).any())


def as_points(values: Any) -> np.ndarray:
    """(N, 2), from pairs or from a flat list of x and y in turn."""
    numbers = _numbers(values)
    if numbers.size > 2 * MAX_POINTS:
        raise ValueError(f"It has more than the limit of {MAX_POINTS:,} points.")
    if numbers.size % 2:
        raise ValueError("Each of its points needs an x and a y.")
    return numbers.reshape(-1, 2)


def _numbers(values: Any) -> Any:
    numbers = np.array(values, dtype=float)
    if not (abs(numbers) <= MAX_COORDINATE).all():  # NaN fails too
        raise ValueError(f"Coordinates must be numbers from -{MAX_COORDINATE:,} to {MAX_COORDINATE:,}, and not NaN.")
    return numbers


def as_size(height: Any, width: Any) -> tuple[int, int]:
    """Converters write 3 as 3.0 or "3"."""
    height, width = float(height), float(width)
    if not (height >= 1 and width >= 1 and height * width <= MAX_PIXELS):
        raise ValueError(f"Its size is {width:g}×{height:g}, but must be from 1 to the limit of {MAX_PIXELS:,} pixels.")
    return round(height), round(width)
