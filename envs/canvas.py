"""Simple pictures of the built-in tasks, drawn without a display."""

import math
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

Point = tuple[float, float]

INK, BLUE, ORANGE, GREY = "#1f2933", "#2563eb", "#ea7317", "#c3cad3"

_SIZE = (480, 320)
_OVERSAMPLING = 2  # Pillow draws without smoothing, so draw large and shrink


class Canvas:
    """Draws in metres, with y up. The picture is `width` wide around `centre`."""

    def __init__(self, width: float, centre: Point = (0.0, 0.0)) -> None:
        self._image = Image.new("RGB", [side * _OVERSAMPLING for side in _SIZE], "white")
        self._draw = ImageDraw.Draw(self._image)
        self._scale = self._image.width / width
        self._centre = centre

    def line(self, points: Iterable[Point], thickness: float, colour: str) -> None:
        pixels = [self._pixel(point) for point in points]
        self._draw.line(pixels, colour, round(thickness * self._scale), joint="curve")

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        (x, y), size = self._pixel(centre), radius * self._scale
        self._draw.ellipse((x - size, y - size, x + size, y + size), colour)

    def rod(self, pivot: Point, angle: float, length: float, colour: str = ORANGE) -> Point:
        """Draw a rod at `angle` clockwise from upright, and return where it ends."""
        tip = (pivot[0] + length * math.sin(angle), pivot[1] + length * math.cos(angle))
        self.line([pivot, tip], 0.08 * length, colour)
        self.disc(tip, 0.04 * length, colour)
        self.disc(pivot, 0.06 * length, INK)
        return tip

    def picture(self) -> np.ndarray:
        return np.asarray(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: Point) -> Point:
        return (
            self._image.width / 2 + (point[0] - self._centre[0]) * self._scale,
            self._image.height / 2 - (point[1] - self._centre[1]) * self._scale,
        )
