"""Drawing primitives for shapes and text. Coordinates are pixels, with the origin at the top left."""

import copy
import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Self

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
Size = tuple[float, float]
# (left, top, right, bottom)
Box = tuple[float, float, float, float]
FOREGROUND_COLOR = "#1c1f24"
# Font name -> (file name, face index). Face 2 of the Noto CJK collections is Simplified Chinese.
FONT_FILES = {
    "sans": ("NotoSansCJK-Regular.ttc", 2),
    "bold": ("NotoSansCJK-Bold.ttc", 2),
    "mono": ("DejaVuSansMono.ttf", 0),
    "italic": ("DejaVuSerif-Italic.ttf", 0),
}


@cache
def load_font(font_name: str, font_size: float) -> ImageFont.FreeTypeFont:
    file_name, face_index = FONT_FILES[font_name]
    return ImageFont.truetype(file_name, font_size, face_index)


def convert_polar_to_point(center: Point, radius: float, degrees: float) -> Point:
    """Return the point `radius` away from `center`, at `degrees` counterclockwise from the positive x axis."""
    radians = math.radians(degrees)
    return center[0] + radius * math.cos(radians), center[1] - radius * math.sin(radians)


def build_centered_box(center: Point, width: float, height: float) -> Box:
    x, y = center
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


class Canvas:
    """A supersampled RGB image.

    Pillow does not antialias shapes, so `image` is `scale` times the nominal size and `render_image` downsamples it.
    """

    def __init__(self, width: int, height: int, background_color: str = "white", scale: int = 2) -> None:
        self.width, self.height, self.scale = width, height, scale
        self.image = Image.new("RGB", (width * scale, height * scale), background_color)
        self._image_draw = ImageDraw.Draw(self.image)

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.image = self.image.copy()
        clone._image_draw = ImageDraw.Draw(clone.image)
        return clone

    def render_image(self) -> Image.Image:
        """Return the image downsampled to `width` x `height`."""
        return self.image.reduce(self.scale)

    def draw_text(
        self,
        position: Point,
        text: str,
        font_size: float = 16,
        fill: str = FOREGROUND_COLOR,
        anchor: str = "lm",
        font_name: str = "sans",
    ) -> None:
        font = load_font(font_name, font_size * self.scale)
        self._image_draw.text(self._scale_coordinates(position), text, fill, font, anchor)

    def draw_centered_text(
        self,
        center: Point,
        text: str,
        font_size: float = 16,
        fill: str = FOREGROUND_COLOR,
        font_name: str = "sans",
    ) -> None:
        self.draw_text(center, text, font_size, fill, "mm", font_name)

    def draw_rectangle(
        self,
        box: Box,
        fill: str | None = None,
        outline: str | None = None,
        line_width: float = 1,
        corner_radius: float = 0,
    ) -> None:
        self._image_draw.rounded_rectangle(
            self._scale_coordinates(box),
            corner_radius * self.scale,
            fill,
            outline,
            self._scale_line_width(line_width),
        )

    def draw_ellipse(
        self, box: Box, fill: str | None = None, outline: str | None = None, line_width: float = 1
    ) -> None:
        self._image_draw.ellipse(
            self._scale_coordinates(box), fill, outline, self._scale_line_width(line_width)
        )

    def draw_circle(
        self,
        center: Point,
        radius: float,
        fill: str | None = None,
        outline: str | None = None,
        line_width: float = 1,
    ) -> None:
        self.draw_ellipse(build_centered_box(center, 2 * radius, 2 * radius), fill, outline, line_width)

    def draw_line(self, points: Sequence[Point], fill: str = FOREGROUND_COLOR, line_width: float = 1) -> None:
        scaled_points = [self._scale_coordinates(point) for point in points]
        self._image_draw.line(scaled_points, fill, self._scale_line_width(line_width), "curve")

    def draw_dashed_line(
        self,
        points: Sequence[Point],
        fill: str = FOREGROUND_COLOR,
        line_width: float = 1,
        dash_length: float = 7,
    ) -> None:
        for (x1, y1), (x2, y2) in pairwise(points):
            step_count = max(round(math.dist((x1, y1), (x2, y2)) / dash_length), 1)
            endpoints = [
                (x1 + (x2 - x1) * step / step_count, y1 + (y2 - y1) * step / step_count)
                for step in range(step_count + 1)
            ]
            segments = list(pairwise(endpoints))
            for segment in segments[::2]:
                self.draw_line(segment, fill, line_width)

    def draw_polygon(
        self, points: Sequence[Point], fill: str | None = None, outline: str | None = None
    ) -> None:
        scaled_points = [self._scale_coordinates(point) for point in points]
        self._image_draw.polygon(scaled_points, fill, outline, self._scale_line_width(1))

    def _scale_coordinates(self, coordinates: Sequence[float]) -> tuple[int, ...]:
        return tuple(round(coordinate * self.scale) for coordinate in coordinates)

    def _scale_line_width(self, line_width: float) -> int:
        return max(round(line_width * self.scale), 1)
