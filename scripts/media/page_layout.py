"""Layout of document pages with paragraphs, tables and charts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from drawing import FOREGROUND_COLOR, Box, Canvas, Point, load_font
from PIL import Image

MARGIN = 60
PAGE_COLOR = "#fbfaf6"
# A unit that line wrapping never splits: a Latin word, or one other character with its trailing CJK punctuation.
WRAP_TOKEN_PATTERN = re.compile(r"[!-~£]+ ?|.[，。；：、）]?")


class Page(Canvas):
    """A page with a title and a footer, of the size at which the sandbox renders a PDF page.

    The `add_*` methods draw a block at `cursor_y` and advance `cursor_y` past it.
    """

    def __init__(self, title: str, footer: str, *, landscape: bool = False) -> None:
        width, height = (1280, 904) if landscape else (904, 1280)
        super().__init__(width, height, PAGE_COLOR, scale=3)
        self.draw_text((MARGIN, 60), title, 26, font_name="bold")
        self.draw_line([(MARGIN, 86), (self.width - MARGIN, 86)], line_width=1.5)
        self.draw_text((MARGIN, self.height - 34), footer, 14, "#555555")
        self.cursor_y = 116.0

    def add_heading(self, text: str) -> None:
        self.draw_text((MARGIN, self.cursor_y + 8), text, 19, font_name="bold")
        self.cursor_y += 42

    def add_paragraphs(self, *paragraphs: str, font_size: int = 17) -> None:
        font = load_font("sans", font_size)
        max_line_width = self.width - 2 * MARGIN
        for paragraph in paragraphs:
            line = ""
            for token in WRAP_TOKEN_PATTERN.findall(paragraph):
                if font.getlength(line + token) > max_line_width:
                    self.draw_text((MARGIN, self.cursor_y), line, font_size)
                    self.cursor_y += font_size * 1.5
                    line = ""
                line += token
            self.draw_text((MARGIN, self.cursor_y), line, font_size)
            self.cursor_y += font_size * 2.1

    def add_table(
        self,
        column_widths: Sequence[int],
        rows: Sequence[Sequence[object]],
        row_height: int = 36,
        font_size: int = 16,
    ) -> None:
        """Draw a table whose header is the first of `rows`."""
        for row_index, row in enumerate(rows):
            fill = "#e6e6e0" if row_index == 0 else None
            left, top = MARGIN, self.cursor_y
            for width, cell in zip(column_widths, row, strict=True):
                self.draw_rectangle((left, top, left + width, top + row_height), fill, "#555555")
                self.draw_centered_text((left + width / 2, top + row_height / 2), str(cell), font_size)
                left += width
            self.cursor_y += row_height
        self.cursor_y += 32

    def draw_legend(self, position: Point, colors_by_label: dict[str, str]) -> None:
        x, y = position
        for label, color in colors_by_label.items():
            self.draw_rectangle((x, y - 7, x + 22, y + 7), color)
            self.draw_text((x + 28, y), label, 15)
            x += 56 + load_font("sans", 15).getlength(label)

    def render_scan(self, skew_degrees: float = 0) -> Image.Image:
        """Render the page rotated by `skew_degrees`, at 1.5 times its nominal size so that zooming adds detail."""
        return self.image.reduce(2).rotate(skew_degrees, Image.Resampling.BICUBIC, fillcolor=PAGE_COLOR)


@dataclass(frozen=True)
class Plot:
    """A chart that maps `x_range` and `y_range` onto `box`. Set `y_transform` for a nonlinear y axis."""

    canvas: Canvas
    box: Box
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    y_transform: Callable[[float], float] = float

    def convert_data_to_pixel(self, x: float, y: float) -> Point:
        left, top, right, bottom = self.box
        min_x, max_x = self.x_range
        min_y, max_y = map(self.y_transform, self.y_range)
        x_fraction = (x - min_x) / (max_x - min_x)
        y_fraction = (self.y_transform(y) - min_y) / (max_y - min_y)
        return left + x_fraction * (right - left), bottom - y_fraction * (bottom - top)

    def draw_y_axis(self, major_ticks: Sequence[float], minor_ticks: Sequence[float] = ()) -> None:
        """Draw the horizontal grid lines, the labels of `major_ticks` and the plot border."""
        for ticks, color in ((minor_ticks, "#e0e0dc"), (major_ticks, "#b0b0ac")):
            for y in ticks:
                self.canvas.draw_line([self.convert_data_to_pixel(x, y) for x in self.x_range], color)
        for y in major_ticks:
            _, pixel_y = self.convert_data_to_pixel(0, y)
            self.canvas.draw_text((self.box[0] - 8, pixel_y), f"{y:,g}", 14, anchor="rm")
        self.canvas.draw_rectangle(self.box, outline=FOREGROUND_COLOR)

    def draw_x_axis(self, tick_labels: dict[float, str], *, show_grid: bool = True) -> None:
        for x, label in tick_labels.items():
            if show_grid:
                self.canvas.draw_line([self.convert_data_to_pixel(x, y) for y in self.y_range], "#c4c4c0")
            pixel_x, _ = self.convert_data_to_pixel(x, self.y_range[0])
            self.canvas.draw_centered_text((pixel_x, self.box[3] + 16), label, 14)

    def draw_axis_titles(self, x_title: str, y_title: str) -> None:
        left, top, right, bottom = self.box
        self.canvas.draw_centered_text(((left + right) / 2, bottom + 40), x_title, 15)
        self.canvas.draw_text((left - 30, top - 20), y_title, 15)

    def draw_curve(self, points: Sequence[Point], color: str, *, show_markers: bool = True) -> None:
        pixels = [self.convert_data_to_pixel(x, y) for x, y in points]
        self.canvas.draw_line(pixels, color, 2.2)
        if show_markers:
            for pixel in pixels:
                self.canvas.draw_circle(pixel, 3.6, color)

    def draw_bar(self, x: float, width: float, min_y: float, max_y: float, color: str) -> None:
        top_left = self.convert_data_to_pixel(x - width / 2, max_y)
        bottom_right = self.convert_data_to_pixel(x + width / 2, min_y)
        self.canvas.draw_rectangle((*top_left, *bottom_right), color)
