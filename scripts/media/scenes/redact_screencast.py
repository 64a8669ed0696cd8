"""Generate a screencast in which fake secrets are typed, wrapped, scrolled, zoomed, occluded and briefly shown."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drawing import Box, Canvas, Point, load_font
from file_output import FPS, save_json, save_text, save_video
from PIL import Image
from timeline import interpolate_point, interpolate_value, is_in_intervals

FRAME_WIDTH, FRAME_HEIGHT = 960, 540
SCREEN_BOX = (0, 0, FRAME_WIDTH, FRAME_HEIGHT)
DURATION_SECONDS = 24
TERMINAL_BOX = (20, 50, 680, 510)
TERMINAL_TEXT_X = 32
TERMINAL_COLUMN_COUNT = 62
TERMINAL_LINE_HEIGHT = 27
TOKEN, PASSWORD = "q7Vd2LxM9rTb4WzK8nHc", "Tern5-Gravel-Oboe"
# (start time, markup). A line that starts with $ appears one character at a time. Braces delimit a secret.
TERMINAL_LINES = [
    (0, "Signed in to team harbour, id 5f2c-91ab-77e0"),
    (0.3, "$ cat .env"),
    (1.2, "REGION=eu-north-2"),
    (1.2, f"API_TOKEN={{{TOKEN}}}"),
    (1.2, "PUBLIC_KEY_ID=p7Wd3LxN9sTb5VzR8mHe"),
    (1.2, "DB_HOST=tern5-gravel.db.harbour.example"),
    (2, "$ shipit build"),
    (3, "Packed 214 files, digest 9be04417ac52d6f8"),
    (3.5, f"$ PGPASSWORD={{{PASSWORD}}} shipit migrate -v"),
    (6.8, "Reading 3 migrations"),
    (7.2, f"Opening the primary database at postgres://shop_app:{{{PASSWORD}}}@db.harbour.example/shop"),
    (7.6, "Applied 0041, 0042 and 0043"),
    (8.5, "$ shipit deploy -v"),
    (10, "> POST /v2/releases"),
    (10, "> X-Key-Id: p7Wd3LxN9sTb5VzR8mHe"),
    (10.5, f"> Accept: application/json  Authorization: Bearer {{{TOKEN}}}  Retry: 0"),
    (11, "< 201 Created, request 7Hq2mXv9Lr4TzB8w"),
    *(
        (14 + index / 10, f"Instance {index + 1} is healthy, lease {index * 7919 + 40503:x}Kq{index}Vd")
        for index in range(9)
    ),
    (15, f"debug: refreshed session for {{{TOKEN}}} in 41 ms"),
    *((15 + index / 20, f"Route {index + 1} is warm, probe {index * 6007 + 51966:x}") for index in range(17)),
    (16.5, "Release 58 is live"),
]
SCROLL_KEYFRAMES = {10: 0, 11.2: 3, 14: 3, 15: 13, 15.7: 32, 20: 32, 20.8: 7.5, 21.6: 11, 22.4: 11, 23.2: 32}
ZOOM_KEYFRAMES = {
    4: 1,
    5.2: 1.45,
    7.4: 1.45,
    8.4: 1,
    11.6: 1,
    12.8: 1.3,
    13.6: 1.3,
    14.6: 1,
    17.5: 1,
    19: 1.25,
    21: 1,
}
ZOOM_ORIGIN_KEYFRAMES = {4: (0, 250), 8.4: (260, 330), 11.6: (500, 540), 14.6: (300, 540), 17.5: (900, 200)}
# Top left corner of the dashboard window, which moves across the terminal and back.
DASHBOARD_KEYFRAMES = {
    8.6: (700, 90),
    9.8: (215, 70),
    11.4: (250, 100),
    12.8: (560, 330),
    16.6: (560, 330),
    18.4: (590, 120),
}
TOKEN_REVEAL_INTERVALS = [(17.7, 18.6)]
TOAST_INTERVALS = [(2.6, 2.8), (20.5, 20.8)]


class Character(NamedTuple):
    text: str
    is_secret: bool


class SecretRegion(NamedTuple):
    """The bounding box of part of a secret in `widget`, which is "terminal", "dashboard" or "toast"."""

    widget: str
    box: Box


def intersect_boxes(first: Box, second: Box) -> Box:
    """Return the intersection. If the boxes are disjoint, its width or height is not positive."""
    return (*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))


def subtract_box(box: Box, occluder: Box) -> list[Box]:
    """Return the parts of `box` above, below, left of and right of `occluder`. A part may be empty."""
    left, top, right, bottom = occluder
    surrounding_boxes = (
        (0, 0, FRAME_WIDTH, top),
        (0, bottom, FRAME_WIDTH, FRAME_HEIGHT),
        (0, top, left, bottom),
        (right, top, FRAME_WIDTH, bottom),
    )
    return [intersect_boxes(box, surrounding_box) for surrounding_box in surrounding_boxes]


def parse_markup(markup: str) -> list[Character]:
    """Split `markup` into characters, removing the braces and flagging the characters between them as secret."""
    characters = []
    for index, segment in enumerate(markup.replace("}", "{").split("{")):
        is_secret = index % 2 == 1
        characters += [Character(text, is_secret) for text in segment]
    return characters


def draw_characters(
    canvas: Canvas, position: Point, characters: list[Character], font_size: int, color: str
) -> Box | None:
    """Draw `characters` in a monospace font and return the bounding box of the secret ones, if any."""
    text = "".join(character.text for character in characters)
    canvas.draw_text(position, text, font_size, color, "la", "mono")
    secret_indices = [index for index, character in enumerate(characters) if character.is_secret]
    if not secret_indices:
        return None
    x, y = position
    character_width = load_font("mono", font_size * canvas.scale).getlength("m") / canvas.scale
    left = x + character_width * secret_indices[0]
    right = x + character_width * (secret_indices[-1] + 1)
    return left, y + 2, right, y + font_size * 1.12


def iter_terminal_rows(time: float) -> Iterator[tuple[list[Character], str]]:
    """Yield the characters and text color of each row printed by `time`, after line wrapping."""
    for start_time, markup in TERMINAL_LINES:
        if start_time > time:
            continue
        characters = parse_markup(markup)
        is_command = markup.startswith("$")
        if is_command:
            typed_count = 2 + int((time - start_time) * 16)
            characters = characters[:typed_count]
        color = "#8be9a8" if is_command else "#e6e6e6"
        for offset in range(0, len(characters), TERMINAL_COLUMN_COUNT):
            yield characters[offset : offset + TERMINAL_COLUMN_COUNT], color


def draw_terminal(canvas: Canvas, time: float) -> list[Box]:
    """Draw the terminal and the desktop background around it, and return the boxes of the terminal's secrets."""
    secret_boxes = []
    scroll_rows = interpolate_value(SCROLL_KEYFRAMES, time)
    for row_index, (characters, color) in enumerate(iter_terminal_rows(time)):
        top = round(TERMINAL_BOX[1] + 8 + TERMINAL_LINE_HEIGHT * (row_index - scroll_rows))
        if not 0 < top < FRAME_HEIGHT:
            continue
        if secret_box := draw_characters(canvas, (TERMINAL_TEXT_X, top), characters, 17, color):
            secret_boxes.append(intersect_boxes(secret_box, TERMINAL_BOX))
    for background_box in subtract_box(SCREEN_BOX, TERMINAL_BOX):
        canvas.draw_rectangle(background_box, "#3d5a73")
    canvas.draw_text((24, 34), "harbour: ~/shop", 15, "white")
    return secret_boxes


def draw_desktop(time: float) -> tuple[Canvas, list[SecretRegion]]:
    """Return the desktop at `time` and the regions of its unoccluded secrets."""
    canvas = Canvas(FRAME_WIDTH, FRAME_HEIGHT, "#14171c")
    x, y = map(round, interpolate_point(DASHBOARD_KEYFRAMES, time))
    dashboard_box = (x, y, x + 340, y + 150)
    regions = []
    for terminal_secret_box in draw_terminal(canvas, time):
        regions += [SecretRegion("terminal", box) for box in subtract_box(terminal_secret_box, dashboard_box)]

    canvas.draw_rectangle(dashboard_box, "#f4f5f7")
    canvas.draw_text((x + 14, y + 20), "Shipit dashboard: credentials", 15, font_name="bold")
    token_markup = f"{{{TOKEN}}}" if is_in_intervals(TOKEN_REVEAL_INTERVALS, time) else "(click to reveal)"
    dashboard_lines = ("Key id  p7Wd3LxN9sTb5VzR8mHe", f"Token   {token_markup}", "Expires 30 June, 214 uses")
    for row_index, markup in enumerate(dashboard_lines):
        position = (x + 14, y + 50 + row_index * 30)
        if secret_box := draw_characters(canvas, position, parse_markup(markup), 15, "#333333"):
            regions.append(SecretRegion("dashboard", secret_box))

    if is_in_intervals(TOAST_INTERVALS, time):
        canvas.draw_rectangle((600, 6, 950, 42), "#ffe9a8", corner_radius=6)
        secret = PASSWORD if time < 10 else TOKEN
        characters = parse_markup(f"Copied {{{secret}}} (1 item)")
        if secret_box := draw_characters(canvas, (612, 15), characters, 14, "#4a3b00"):
            regions.append(SecretRegion("toast", secret_box))
    return canvas, regions


def render_zoomed_frame(time: float) -> tuple[Image.Image, list[SecretRegion]]:
    """Return the video frame at `time` and its nonempty secret regions, in frame coordinates."""
    canvas, desktop_regions = draw_desktop(time)
    zoom = interpolate_value(ZOOM_KEYFRAMES, time)
    origin_x, origin_y = interpolate_point(ZOOM_ORIGIN_KEYFRAMES, time)
    viewport_x, viewport_y = origin_x * (1 - 1 / zoom), origin_y * (1 - 1 / zoom)
    viewport = (viewport_x, viewport_y, viewport_x + FRAME_WIDTH / zoom, viewport_y + FRAME_HEIGHT / zoom)
    frame_regions = []
    for widget, box in desktop_regions:
        left, top, right, bottom = intersect_boxes(box, viewport)
        left, right = round((left - viewport_x) * zoom), round((right - viewport_x) * zoom)
        top, bottom = round((top - viewport_y) * zoom), round((bottom - viewport_y) * zoom)
        if left < right and top < bottom:
            frame_regions.append(SecretRegion(widget, (left, top, right, bottom)))
    scaled_viewport = tuple(coordinate * canvas.scale for coordinate in viewport)
    crop_box = intersect_boxes(scaled_viewport, (0, 0, *canvas.image.size))
    image = canvas.image.resize((FRAME_WIDTH, FRAME_HEIGHT), Image.Resampling.BICUBIC, crop_box)
    return image, frame_regions


def build_redaction_filters(regions_by_time: dict[float, list[SecretRegion]]) -> list[str]:
    """Return one ffmpeg `drawbox` filter per distinct box, enabled on the frames that contain that box."""
    frame_indices_by_box: dict[Box, list[int]] = {}
    for time, regions in regions_by_time.items():
        for region in regions:
            frame_indices_by_box.setdefault(region.box, []).append(round(time * FPS))
    filters = []
    for (left, top, right, bottom), frame_indices in frame_indices_by_box.items():
        geometry = f"{left - 2}:{top - 2}:{right - left + 4}:{bottom - top + 4}"
        condition = "+".join(f"eq(n,{frame_index})" for frame_index in frame_indices)
        filters.append(f"drawbox={geometry}:gray:fill:enable='{condition}'")
    return filters


def generate_task_files(task_directory: Path) -> None:
    regions_by_time: dict[float, list[SecretRegion]] = {}

    def render_frame_and_record_regions(time: float) -> Image.Image:
        image, regions_by_time[time] = render_zoomed_frame(time)
        return image

    save_video(
        task_directory / "workspace/deploy.mp4", DURATION_SECONDS, render_frame_and_record_regions, crf=31
    )
    ground_truth = []
    for time, regions in regions_by_time.items():
        if is_in_intervals(TOAST_INTERVALS, time):
            heights = [bottom - top for widget, (_, top, _, bottom) in regions if widget == "toast"]
            assert max(heights, default=0) >= 12, f"ZOOM_KEYFRAMES crops the toast below 12 px at time={time}"
        ground_truth.append([[region.widget, *region.box] for region in regions])
    save_json(task_directory / "verifiers/truth.json", ground_truth)
    save_text(task_directory / "solutions/boxes.txt", ",\n".join(build_redaction_filters(regions_by_time)))
